import { randomUUID } from 'node:crypto';
import { stampSources } from '../../engine/cache/source-stamps';
import { type Measure, type SavedPart, savesByUnits } from '../../engine/operators/save';
import { takeNode } from '../../engine/operators/take';
import { plan } from '../../engine/plan/plan';
import { whyUnrepeatable } from '../../engine/plan/repeatable';
import { FeedError, invalid } from '../../errors';
import type { ColumnType } from '../../graph/file-args';
import { attachmentsOf, type GraphNode } from '../../graph/node';
import { fingerprintOf, signaturesOf } from '../../graph/signature';
import { nodesOf } from '../../graph/walk';
import { native } from '../../native/addon';
import { absolute, type Paths, patternsOf } from '../../sources/paths';
import { joinTypes } from '../../sources/saved/element-type';
import {
  isPart,
  type Manifest,
  MANIFEST_NAME,
  nameOfPart,
  PLAN_NAME,
  readManifest,
  readPlan,
  SAVE_FORMATS,
  type SaveFormat,
  type SavePlan,
  textOf,
} from '../../sources/saved/manifest';
import { DRAFT_PREFIX, Folder } from '../../storage/folder';
import { checkOptions, oneOf } from '../../util/checks';
import { notice } from '../../util/notice';
import { type ReportProgress, withProgress } from '../../util/progress';
import type { DrawnSeed } from '../iteration/drawn-seed';
import { WholeEpoch } from '../iteration/whole-epoch';
import { partUnitsOf } from './part-size';

export interface SaveOptions {
  /** 'tensorfeed' keeps every dtype and nest, and 'parquet' is for other programs too. Default: 'tensorfeed'. */
  format?: SaveFormat;
}

/** So many elements show how large they are. Parquet's columns need more, as a field may often be null. */
const MEASURED = { tensorfeed: 16, parquet: 1000 };

export function folderOf(path: unknown, owner: string): Folder {
  if (Array.isArray(path)) throw invalid('one folder', owner, path);
  return new Folder(absolute(patternsOf(path as Paths, owner)[0]));
}

class Pipeline extends WholeEpoch {
  /** Whether a second run gives the same elements, as far as can be checked here. */
  get isRepeatable(): boolean {
    return (
      !whyUnrepeatable(this.input, plan, true) &&
      !nodesOf(this.input).some(({ op }) => op === 'generator' || op === 'registered')
    );
  }

  /** Of the operators, their functions with all that those depend on, and the files as they are now. */
  async identity(format: SaveFormat): Promise<string> {
    const nodes = nodesOf(this.input);
    const hidden = await Promise.all(nodes.flatMap((node) => attachmentsOf(node).fn?.hiddenInputs() ?? []));
    const [operators, stage] = [fingerprintOf(signaturesOf(this.input)), plan(this.input)];
    // A fingerprint leaves distribute() out, but its place decides what a part is made of.
    const units = savesByUnits(stage) ? [stage.kind, stage.units] : null;
    return native.fingerprint([format, operators, units, hidden, await stampSources(nodes, () => undefined)]);
  }
}

async function planFor(pipeline: Pipeline, identity: string, format: SaveFormat, seed: number): Promise<SavePlan> {
  const typed = format === 'parquet';
  const measuring = (input: GraphNode): GraphNode => ({
    op: 'measure',
    inputs: [takeNode(input, MEASURED[format])],
    args: { typed },
  });
  let [count, bytes, type] = [0, 0, { kind: 'null' } as ColumnType];
  for await (const [size, own] of pipeline.run<Measure>(measuring, seed))
    [count, bytes, type] = [count + 1, bytes + size, joinTypes(type, own ?? type)];
  const bytesPerRow = Math.max(1, Math.ceil(bytes / Math.max(1, count)));
  return {
    identity,
    seed,
    format,
    partUnits: partUnitsOf(pipeline.input, bytesPerRow),
    bytesPerRow,
    type: typed ? type : undefined,
  };
}

function taken(folder: Folder, what: string): FeedError {
  return new FeedError(
    'ALREADY_EXISTS',
    `${folder.path} holds ${what}, which save() never overwrites. Choose another folder, or delete this one`,
  );
}

const OF_ANOTHER = 'of another pipeline, or of other files or in another format';
const totalOf = (parts: Manifest['parts']): number => parts.reduce((sum, [, count]) => sum + count, 0);

/** The plan of the save that the folder has begun, which is this pipeline's. */
async function claim(
  folder: Folder,
  pipeline: Pipeline,
  identity: string,
  format: SaveFormat,
  seed: number,
): Promise<SavePlan> {
  const names = folder.names().filter((name) => !name.startsWith(DRAFT_PREFIX));
  if (!names.includes(PLAN_NAME)) {
    if (names.length > 0) throw taken(folder, `other files, such as ${names[0]}`);
    const own = await planFor(pipeline, identity, format, seed);
    if (await folder.writeText(PLAN_NAME, textOf(own), true)) return own;
  }
  const found = readPlan(folder);
  if (found.identity !== identity)
    throw taken(
      folder,
      `an unfinished save ${pipeline.isRepeatable ? OF_ANOTHER : 'of elements that may not come again'}`,
    );
  return found;
}

async function writeParts(
  folder: Folder,
  pipeline: Pipeline,
  { seed, format, partUnits, type }: SavePlan,
  report: ReportProgress,
): Promise<Manifest['parts']> {
  const saving = (input: GraphNode): GraphNode => ({
    op: 'save',
    inputs: [input],
    args: { folder: folder.path, format, partUnits, type },
  });
  const [parts, total] = [[] as Manifest['parts'], plan(saving(pipeline.input)).cardinality];
  let [done, elements] = [0, 0];
  for await (const [number, count] of pipeline.run<SavedPart>(saving, seed)) {
    if (count > 0) parts.push([nameOfPart(number, format), count]);
    [done, elements] = [done + 1, elements + count];
    report(elements, total ? done / total : undefined);
  }
  return parts;
}

/** Gives the number of elements. `drawn` stands in for a seed that the pipeline lacks. */
export async function save(root: GraphNode, path: unknown, options: unknown, drawn: DrawnSeed): Promise<number> {
  const { format = 'tensorfeed' } = checkOptions(options, 'save()', { format: oneOf(SAVE_FORMATS) });
  const [folder, pipeline] = [folderOf(path, 'save()'), new Pipeline(root)];
  const identity = pipeline.isRepeatable ? await pipeline.identity(format) : randomUUID();
  if (folder.has(MANIFEST_NAME)) {
    const manifest = readManifest(folder);
    if (manifest.identity !== identity) throw taken(folder, pipeline.isRepeatable ? `a save ${OF_ANOTHER}` : 'a save');
    const names = new Set(folder.names());
    // Parts that have been deleted since are written again.
    if (manifest.parts.every(([name]) => names.has(name))) {
      notice(
        `${folder.path} holds this save already, so nothing is written. To write it anew, delete the folder`,
        'info',
      );
      return totalOf(manifest.parts);
    }
  }
  const [settled, parts] = await withProgress('Saving', 'element', async (report) => {
    const claimed = await claim(folder, pipeline, identity, format, drawn.value);
    return [claimed, await writeParts(folder, pipeline, claimed, report)] as const;
  });

  const [names, listed] = [new Set(folder.names()), new Set(parts.map(([name]) => name))];
  const lost = parts.find(([name]) => !names.has(name));
  if (lost)
    throw new FeedError(
      'NOT_FOUND',
      `A worker has written ${folder.pathOf(lost[0])}, but it is not there. Save to a store, or to a folder that all workers share`,
    );
  const manifest: Manifest = { ...settled, parts };
  await folder.writeText(MANIFEST_NAME, textOf(manifest));
  folder.remove([...names].filter((name) => name.startsWith(DRAFT_PREFIX) || (isPart(name) && !listed.has(name))));
  return totalOf(parts);
}
