import { attachmentsOf, type GraphNode, type NodeOf } from '../../graph/node';
import { native } from '../../native/addon';
import { arraySlices, streamedSlices, wholeArrays } from '../../sources/arrays/source';
import { canSeek } from '../../sources/arrays/stored';
import { stampAnewFor } from '../../sources/frozen';
import { imageFolderSource } from '../../sources/image-folder';
import { rangeSource } from '../../sources/range';
import { checkIndex, mayOutliveIndex } from '../../sources/records/check-index';
import { indexedRecords, streamedRecords } from '../../sources/records/source';
import { slicesSource } from '../../sources/slices';
import type { OpenSource, Rows, Source, SplitSource } from '../../sources/source';
import { Block, type Positions, rowsPerBlock } from '../blocks/block';
import { PackedBlock } from '../blocks/packed-block';
import { namePlaces } from '../blocks/places';
import { stampSources } from '../cache/source-stamps';
import { freshPartOf, oncePerIteration, spaceOf } from '../cache/spaces';
import { breathe, type Host, type Indexed, type Operator, type Streamed } from '../plan/stage';

function blockOf({ content, shared, errors }: Rows, positions: Positions): Block {
  if ('records' in content) return new PackedBlock(content.records, positions, content.owned);
  const gaps = errors?.map((error) => error && ({ kind: 'failed', error } as const));
  return new Block(content, positions, gaps, shared);
}

function fromSource(
  node: GraphNode,
  source: Source,
  open = (host: Host): Promise<OpenSource> | OpenSource => source.open(() => spaceOf(node, host)),
): Indexed {
  namePlaces(node, source.placeOf);
  return {
    kind: 'indexed',
    sparse: false,
    units: source.size,
    cardinality: source.size,
    async *gather({ index, pass }, run) {
      run.probe?.(index);
      stampAnewFor(run.host.jobId, attachmentsOf(node).files);
      const table = await open(run.host);
      const step = rowsPerBlock(table.bytesPerRow);
      for (let at = 0; at < index.length; at += step) {
        const positions = { index: index.subarray(at, at + step), pass: pass.subarray(at, at + step) };
        yield blockOf(table.read(positions.index), positions);
        await breathe(run);
      }
    },
  };
}

function fromSplits(node: GraphNode, source: SplitSource): Streamed {
  namePlaces(node, source.placeOf);
  return {
    kind: 'streamed',
    units: source.splits,
    rowsPerUnit: source.rowsPerSplit,
    cardinality: source.size,
    async *read(start, end, run) {
      stampAnewFor(run.host.jobId, attachmentsOf(node).files);
      for await (const rows of source.read(start, end)) {
        const index = rows.positions;
        run.probe?.(index);
        yield blockOf(rows, { index, pass: new Float64Array(index.length).fill(run.keys.pass) });
        await breathe(run);
      }
    },
  };
}

export const range: Operator<'range'> = (node) => fromSource(node, rangeSource(node.args));
export const slices: Operator<'slices'> = (node) => fromSource(node, slicesSource(node));
export const imageFolder: Operator<'imageFolder'> = (node) => fromSource(node, imageFolderSource(node));

/** Arrays that allow no seeking are held in memory. A worker holds them past its job, while their files are unchanged. */
function fromArraySlices(node: NodeOf<'arrays'>): Indexed {
  let [source, sourceSpace] = [arraySlices(node), ''];
  let holds: boolean | undefined;
  return fromSource(node, source, async (host) => {
    holds ??= (await node.data.load()).some((file) => file.arrays.some((array) => !canSeek(file, array)));
    let space = spaceOf(node, host);
    if (holds && host.jobId !== undefined) {
      const whole = space;
      space = await oncePerIteration(node, host, 'held', async (onStep) =>
        freshPartOf(whole, await stampSources([node], onStep)),
      );
    }
    if (space !== sourceSpace) [source, sourceSpace] = [arraySlices(node), space];
    return source.open(() => space);
  });
}

export const arrays: Operator<'arrays'> = (node) => {
  if (!node.args.indexed) return fromSplits(node, streamedSlices(node));
  return node.args.slices ? fromArraySlices(node) : fromSource(node, wholeArrays(node));
};

/** A registered dataset may be read long after it was indexed. A worker checks that again whenever the files change. */
function checkIndexOnce(node: NodeOf<'records'>, host: Host): Promise<string> {
  return oncePerIteration(node, host, 'index', async (onStep) => {
    const part = await freshPartOf(spaceOf(node, host), await stampSources([node], onStep));
    if (native.findShared(part, 'checked') === undefined) await checkIndex(node);
    native.share(part, 'checked', true);
    return part;
  });
}

export const records: Operator<'records'> = (node) => {
  const { args, files, data } = node;
  if (args.count === undefined) return fromSplits(node, streamedRecords(args, files));
  const source = indexedRecords(args, files, data as NonNullable<typeof data>);
  return fromSource(node, source, async (host) => {
    if (host.byId && mayOutliveIndex(node)) await checkIndexOnce(node, host);
    return source.open(() => spaceOf(node, host));
  });
};
