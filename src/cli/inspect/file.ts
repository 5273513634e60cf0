import { Dataset } from '../../dataset/dataset';
import { ops } from '../../dataset/ops/ops';
import type { NDArray } from '../../element/ndarray';
import { leavesByPath } from '../../element/nest';
import type { Element, Leaf } from '../../element/types';
import { type Block, START } from '../../engine/blocks/block';
import { plan } from '../../engine/plan/plan';
import type { Host, Stage } from '../../engine/plan/stage';
import type { SplitsState } from '../../engine/run/merged-splits';
import { openStage } from '../../engine/run/open';
import { FeedError, withoutSecrets } from '../../errors';
import { type GraphNode, graphOf } from '../../graph/node';
import { FINDERS, haveOneLength } from '../../sources/arrays/describe';
import { detectFormat, type FileFormat } from '../../sources/detect';
import { absolute, expandPaths, filesUnder, isFolder, patternsOf } from '../../sources/paths';
import { MANIFEST_NAME, PLAN_NAME } from '../../sources/saved/manifest';
import { withFile } from '../../sources/storage';
import { tableFormatOf } from '../../sources/tables/formats';
import { Folder } from '../../storage/folder';
import { systemClock } from '../../util/clock';
import { type ReportProgress, withProgress } from '../../util/progress';
import { type FieldType, typeOfField } from '../field-type';

export const FORMATS = [
  'tfRecord',
  'imageFolder',
  'csv',
  'jsonLines',
  'textLines',
  'npy',
  'npz',
  'safetensors',
  'idx',
  'webDataset',
  'parquet',
  'arrow',
  'load',
] as const;

/** Fields are told from this many elements. */
const SAMPLE_ROWS = 100;
const SAMPLE_BYTES = 64 << 20;

export interface InspectOptions {
  rows: number;
  format?: FileFormat | 'imageFolder' | 'load';
  options?: object;
}

export interface Field extends FieldType {
  name: string;
}

export interface Report {
  path: string;
  format: string;
  count: number;
  classes?: readonly string[];
  fields: Field[];
  rows: Element[];
  /** How many records gave no element, and why the first did not. */
  damaged: number;
  firstDamage?: string;
}

function fieldsOf(sample: Element[]): Field[] {
  const leavesByName = new Map<string, Leaf[]>();
  for (const element of sample) {
    for (const [path, leaf] of leavesByPath(element)) {
      // The items of a list count as one field.
      const name = path.replace(/\[\d+\]/g, '[]');
      if (!leavesByName.get(name)?.push(leaf)) leavesByName.set(name, [leaf]);
    }
  }
  return Array.from(leavesByName, ([name, leaves]) => ({ name, ...typeOfField(leaves) }));
}

/** How much has been read: of the elements where their number is known, and otherwise of the splits. */
function shareOf(stage: Stage, { checkpoint: [state] }: Block, count: number): number | undefined {
  if (stage.cardinality) return count / stage.cardinality;
  if (stage.kind === 'gathered' || stage.units < 2 || !state) return undefined;
  const [nextUnit, , , [open]] = state as SplitsState;
  return (open?.[0] ?? nextUnit) / stage.units;
}

/** Reads by blocks, as counting needs no element made. `whole` reads on after the sample. */
async function survey(dataset: Dataset<unknown>, rows: number, whole: boolean, report?: ReportProgress) {
  const unused = (): never => {
    throw new FeedError('INTERNAL', 'A file source reads no service, and ignores no error');
  };
  const host: Host = { clock: systemClock, readService: unused, onIgnored: unused };
  const keys = { seed: 0, seeded: false, branch: 0, epoch: 0, pass: 0 };
  const found = { sample: [] as Element[], count: 0, damaged: 0, firstDamage: undefined as string | undefined };
  let bytes = 0;
  const wantsMore = (): boolean =>
    found.sample.length < rows || (found.sample.length < SAMPLE_ROWS && bytes < SAMPLE_BYTES);
  const stage = plan(graphOf(dataset) as GraphNode);
  for await (const block of openStage(stage, { host, keys, signal: new AbortController().signal }, START)) {
    const errors = block.gaps?.flatMap((gap) => gap?.error ?? []) ?? [];
    found.count += block.length - errors.length;
    found.damaged += errors.length;
    found.firstDamage ??= errors.at(0)?.message;
    for (let at = 0; at < block.length && wantsMore(); at++)
      if (!block.gaps?.[at]) found.sample.push(block.row(at, true));
    bytes += block.bytes;
    report?.(found.count, shareOf(stage, block, found.count + found.damaged));
    if (!whole && !wantsMore()) break;
  }
  return found;
}

function open(path: string, format: NonNullable<InspectOptions['format']>, options: object = {}): Dataset<unknown> {
  // Such as a model's weights.
  const isWhole =
    (format === 'npz' || format === 'safetensors') &&
    !('fields' in options) &&
    !haveOneLength(withFile(path, FINDERS[format]));
  const sources: Record<typeof format, (path: string, options: object) => Dataset<unknown>> = Dataset;
  return sources[format](path, isWhole ? { slices: false, ...options } : options);
}

function formatOfFolder(path: string): NonNullable<InspectOptions['format']> {
  const folder = new Folder(absolute(path));
  if (folder.has(MANIFEST_NAME) || folder.has(PLAN_NAME)) return 'load';
  const files = filesUnder(path);
  const holds = (format: 'parquet' | 'arrow'): boolean =>
    files.some(([file]) => tableFormatOf(format).ending.test(file));
  return (['parquet', 'arrow'] as const).find(holds) ?? 'imageFolder';
}

export async function inspectPath(location: string, { rows, options, ...named }: InspectOptions): Promise<Report> {
  const [given] = patternsOf(location, 'inspect');
  const path = isFolder(given) ? undefined : expandPaths(given, 'inspect')[0];
  const format = named.format ?? (path === undefined ? formatOfFolder(given) : withFile(path, detectFormat));
  const dataset = open(given, format, options);
  const isRecords = graphOf(dataset)?.op === 'records' || dataset.cardinality() === null;
  const { count, ...found } = await withProgress('Inspecting', 'element', (report) =>
    survey(dataset, rows, isRecords, report),
  );
  let { sample } = found;
  let kind: string = format;
  if (format === 'tfRecord' && sample.length > 0) {
    const examples = await survey(Dataset.fromTensorSlices(sample as NDArray[]).map(ops.parseExample()), rows, true);
    if (examples.damaged === 0) [sample, kind] = [examples.sample, 'tfRecord of Examples'];
  }
  return {
    path: withoutSecrets(given),
    format: kind,
    count: isRecords ? count : (dataset.cardinality() as number),
    classes: (dataset as { classNames?: string[] }).classNames,
    fields: fieldsOf(sample),
    rows: sample.slice(0, rows),
    damaged: found.damaged,
    firstDamage: found.firstDamage,
  };
}
