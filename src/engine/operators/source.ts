import { attachmentsOf, type GraphNode, type NodeOf } from '../../graph/node';
import { native } from '../../native/addon';
import { fetchedAhead } from '../../sources/ahead';
import { arraySlices, streamedSlices, wholeArrays } from '../../sources/arrays/source';
import { canSeek } from '../../sources/arrays/stored';
import { stampAnewFor } from '../../sources/frozen';
import { imageFolderSource } from '../../sources/image-folder';
import { rangeSource } from '../../sources/range';
import { checkIndex, mayOutliveIndex } from '../../sources/records/check-index';
import {
  indexedRecords,
  recordDecoder,
  type StreamedArgs,
  streamedRecords,
  undecodedRecords,
} from '../../sources/records/source';
import { recordStrips, surveyRecords } from '../../sources/records/strips';
import { savedSource } from '../../sources/saved/source';
import { slicesSource } from '../../sources/slices';
import type { OpenSource, PlacedRows, Rows, Source, SplitSource, StripSource } from '../../sources/source';
import { tableSource } from '../../sources/tables/source';
import { surveyTable } from '../../sources/tables/survey';
import { Block, type Blocks, type Positions, rowsPerBlock } from '../blocks/block';
import { asPacked, PackedBlock } from '../blocks/packed-block';
import { namePlaces } from '../blocks/places';
import { RaggedBlock } from '../blocks/ragged-block';
import { stampSources } from '../cache/source-stamps';
import { freshPartOf, oncePerIteration, spaceOf } from '../cache/spaces';
import { defineOperator } from '../plan/operator';
import { breathe, type Host, type Indexed, type Kernel, type Run, type StageBody, type Streamed } from '../plan/stage';

/** The objects of so few records die young, which costs the collector little. */
const DECODED_ROWS = 1024;
/** How far ahead of their use the bytes of objects are fetched. */
const BLOCKS_AHEAD = 4;
const SPLITS_AHEAD = 2;

function blockOf({ content, shared, errors }: Rows, positions: Positions): Block {
  if ('records' in content) return new PackedBlock(content.records, positions, content.owned);
  const gaps = errors?.map((error) => error && ({ kind: 'failed', error } as const));
  if ('ragged' in content) return new RaggedBlock(content, positions, gaps, !shared);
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
      const partOf = (numbers: Float64Array, part: number): Float64Array =>
        numbers.subarray(part * step, (part + 1) * step);
      const blockAt = (part: number): Block =>
        blockOf(table.read(partOf(index, part)), { index: partOf(index, part), pass: partOf(pass, part) });
      const [end, { rangesOf }] = [Math.ceil(index.length / step), table];
      if (rangesOf) {
        for await (const part of fetchedAhead({ start: 0, end, depth: BLOCKS_AHEAD }, (at) =>
          rangesOf(partOf(index, at)),
        )) {
          yield blockAt(part);
          await breathe(run);
        }
        return;
      }
      for (let part = 0; part < end; part++) {
        yield blockAt(part);
        await breathe(run);
      }
    },
  };
}

function fromSplits(node: GraphNode, source: SplitSource): Streamed {
  namePlaces(node, source.placeOf);
  let lastEnd = 0;
  async function* readFetched(start: number, end: number, { host }: Run): AsyncGenerator<PlacedRows> {
    // On a worker the next split is mostly another thread's, and a second one is running anyway.
    const guessEnd = host.jobId === undefined && start === lastEnd ? source.splits : end;
    lastEnd = end;
    const rangesOf = (await source.rangesOf?.()) ?? (() => []);
    for await (const split of fetchedAhead({ start, end, guessEnd, depth: SPLITS_AHEAD, once: true }, rangesOf))
      yield* source.read(split, split + 1);
  }
  return {
    kind: 'streamed',
    units: source.splits,
    rowsPerUnit: source.rowsPerSplit,
    remote: source.rangesOf !== undefined,
    cardinality: source.size,
    async *read(start, end, run) {
      stampAnewFor(run.host.jobId, attachmentsOf(node).files);
      for await (const rows of source.rangesOf ? readFetched(start, end, run) : source.read(start, end)) {
        const index = rows.positions;
        run.probe?.(index);
        yield blockOf(rows, { index, pass: new Float64Array(index.length).fill(run.keys.pass) });
        await breathe(run);
      }
    },
  };
}

const fromStrips = (node: GraphNode, source: StripSource): Streamed => ({
  ...fromSplits(node, source),
  sizes: () => source.sizes(),
});

defineOperator('range', { elements: 'reads', plan: (node) => fromSource(node, rangeSource(node.args)) });
defineOperator('imageFolder', { elements: 'reads', plan: (node) => fromSource(node, imageFolderSource(node)) });
defineOperator('slices', {
  elements: 'reads',
  name: () => 'fromTensorSlices',
  plan: (node) => fromSource(node, slicesSource(node)),
});

defineOperator('table', {
  elements: 'reads',
  name: ({ args }) => args.format,
  plan: (node) => fromSplits(node, tableSource(node)),
  survey: surveyTable,
  strips: (node, cut) => fromStrips(node, tableSource(node, cut)),
});

defineOperator('saved', { elements: 'reads', name: () => 'load', plan: (node) => fromSource(node, savedSource(node)) });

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

defineOperator('arrays', {
  elements: 'reads',
  name: ({ args }) => args.format,
  plan(node) {
    if (!node.args.indexed) return fromSplits(node, streamedSlices(node));
    return node.args.slices ? fromArraySlices(node) : fromSource(node, wholeArrays(node));
  },
});

/** A registered dataset may be read long after it was indexed. A worker checks that again whenever the files change. */
function checkIndexOnce(node: NodeOf<'records'>, host: Host): Promise<string> {
  return oncePerIteration(node, host, 'index', async (onStep) => {
    const part = await freshPartOf(spaceOf(node, host), await stampSources([node], onStep));
    if (native.findShared(part, 'checked') === undefined) await checkIndex(node);
    native.share(part, 'checked', true);
    return part;
  });
}

function fromRecords(node: NodeOf<'records'>): StageBody {
  const { args, files, data } = node;
  if (args.count === undefined) return fromSplits(node, streamedRecords(args, files));
  const source = indexedRecords(args, files, data as NonNullable<typeof data>);
  return fromSource(node, source, async (host) => {
    if (host.byId && mayOutliveIndex(node)) await checkIndexOnce(node, host);
    return source.open(() => spaceOf(node, host));
  });
}

/** Decodes what `undecodedRecords` gives, in any order. */
function decoding({ args, files }: NodeOf<'records'>): Kernel {
  let decode: ReturnType<typeof recordDecoder> | undefined;
  async function* decodeAll(block: PackedBlock, run: Run): Blocks {
    const [{ bytes, starts, ends }, { index, pass }] = [block.records, block];
    // A TFRecord's records stay where they lie, and whatever parses them frees their buffer.
    const inPlace = args.format === 'tfRecord';
    // The rows of CSV go into columns, and make no objects.
    const most = args.format === 'csv' ? Infinity : DECODED_ROWS;
    const step = inPlace ? block.length : Math.min(most, rowsPerBlock(block.bytes / block.length));
    let viewed = false;
    for (let at = 0; at < block.length; at += step) {
      const part = (numbers: Float64Array): Float64Array => numbers.subarray(at, at + step);
      const rows = (decode ??= recordDecoder(args, files))(
        { bytes, starts: part(starts), ends: part(ends) },
        part(index),
        inPlace && block.handOver(),
      );
      viewed ||= rows.shared === true || 'records' in rows.content;
      yield blockOf(rows, { index: part(index), pass: part(pass) }).withCheckpoint(block.checkpointAt(at));
      await breathe(run);
    }
    if (!viewed) block.recycle();
  }
  return async function* ([blocks], run) {
    for await (const block of blocks) {
      if (!block.gaps) yield* decodeAll(asPacked(block), run);
      // Damage that ends a file stands in for a record.
      for (let at = 0; block.gaps && at < block.length; at++) {
        const row = block.slice(at, at + 1);
        yield* row.gaps ? [row] : decodeAll(asPacked(row), run);
      }
    }
  };
}

defineOperator('records', {
  elements: 'reads',
  name: ({ args }) => args.format,
  plan: fromRecords,
  kernel: decoding,
  undecoded: (node) =>
    node.args.count === undefined ? fromSplits(node, undecodedRecords(node.args, node.files)) : undefined,
  survey: ({ args, files }) => (args.count === undefined ? surveyRecords(args, files) : undefined),
  strips: (node, cut) => fromStrips(node, recordStrips(node.args as StreamedArgs, node.files, cut)),
});
