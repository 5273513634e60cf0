import { NDArray } from '../../element/ndarray';
import { FeedError, hasCode } from '../../errors';
import type { TableIndex } from '../../graph/file-args';
import type { NodeOf } from '../../graph/node';
import { isRemote, type Range } from '../ahead';
import { openFrozen } from '../frozen';
import { positionsPerFile } from '../records/source';
import type { Cut, PlacedRows, StripSource } from '../source';
import type { ByteRange } from './format';
import { tableFormatOf } from './formats';
import { asDamage } from './in-column';
import type { Partition } from './partitions';
import { nullVector, structVector, toRows, type Vector } from './vector';

const BLOCK_ROWS = 8192;
/** The size of a block, and what is fetched of a split before its first row is read and kept ahead from then on. */
const USUAL = { blockBytes: 1 << 20, windowBytes: 16 << 20 };
const IN_STRIPS = { blockBytes: 256 << 10, windowBytes: 2 << 20 };
const LEAST_WINDOW_BYTES = 256 << 10;

/** How much of each range is fetched ahead: all of it if the split is small, and otherwise its share. */
function windowsOf(ranges: readonly ByteRange[], windowBytes: number): number[] {
  const total = ranges.reduce((sum, [start, end]) => sum + end - start, 0);
  return ranges.map(([start, end]) =>
    Math.min(end - start, Math.max(LEAST_WINDOW_BYTES, Math.ceil(((end - start) * windowBytes) / total))),
  );
}

export function splitAt({ splits, ranges }: TableIndex, split: number) {
  const [file, first, rows, bytes, end] = splits.data.subarray(5 * split);
  const start = split > 0 ? splits.data[5 * split - 1] : 0;
  const rangeAt = (_: unknown, at: number): ByteRange =>
    [...ranges.data.subarray(3 * (start + at), 3 * (start + at + 1))] as ByteRange;
  return { file, first, rows, bytes, ranges: Array.from({ length: end - start }, rangeAt) };
}

function constantVector(value: Partition[string], length: number): Vector {
  if (value === null) return nullVector(length);
  const array =
    typeof value === 'number'
      ? new NDArray('float64', [length], new Float64Array(length).fill(value))
      : new NDArray('string', [length], new Array<string>(length).fill(value));
  return { length, array, primitive: true };
}

/** Inside a generator, this loop would have V8 compile all of that again and again. */
function positionsFrom(first: number, length: number): Float64Array {
  const positions = new Float64Array(length);
  for (let row = 0; row < length; row++) positions[row] = first + row;
  return positions;
}

/** A split is a row group, or some batches. An element's position is its file and its row there, in one. */
export function tableSource({ args, files, data }: NodeOf<'table'>, cut?: Cut): StripSource {
  const [stride, { perGroup = 1 }] = [positionsPerFile(files), cut ?? {}];
  const { blockBytes, windowBytes } = cut ? IN_STRIPS : USUAL;

  /** With a `cut`, a split is a part of a row group. */
  function partAt(index: TableIndex, split: number): ReturnType<typeof splitAt> & { skip: number } {
    const group = splitAt(index, Math.floor(split / perGroup));
    const [skip, end] = [0, 1].map((step) => Math.floor((((split % perGroup) + step) * group.rows) / perGroup));
    const rows = end - skip;
    return { ...group, first: group.first + skip, skip, rows, bytes: (group.bytes * rows) / group.rows };
  }

  function* readSplit(index: TableIndex, split: number): Generator<PlacedRows> {
    const { file, first, skip, rows, bytes, ranges } = partAt(index, split);
    if (rows === 0) return;
    const { schema, partition } = index.files[file];
    const columns = args.columns.filter((name) => !Object.hasOwn(partition, name));
    const rowsPerBlock = Math.max(1, Math.min(BLOCK_ROWS, Math.floor((blockBytes * rows) / bytes)));
    const reader = openFrozen(files[file]);
    let next = file * stride + first;
    try {
      for (const [length, vectors] of tableFormatOf(args.format).read(reader, {
        schema: index.schemas[schema],
        columns,
        ranges,
        windows: windowsOf(ranges, windowBytes),
        skip,
        rows,
        rowsPerBlock,
      })) {
        let at = 0;
        const fields = args.columns.map((name): [string, Vector] => [
          name,
          Object.hasOwn(partition, name) ? constantVector(partition[name], length) : vectors[at++],
        ]);
        yield { ...toRows(structVector(length, fields)), positions: positionsFrom(next, length) };
        next += length;
      }
    } catch (cause) {
      const error = asDamage(reader.path, cause);
      if (hasCode(error, 'UNIMPLEMENTED'))
        throw new FeedError(error.code, `Could not read ${reader.path}: ${error.message}`);
      if (!hasCode(error, 'DATA_LOSS')) throw error;
      // Each row that is lost keeps its place, as the footer has counted it.
      for (const end = file * stride + first + rows; next < end; next += BLOCK_ROWS) {
        const positions = positionsFrom(next, Math.min(BLOCK_ROWS, end - next));
        yield {
          content: Array.from(positions, () => undefined),
          errors: Array.from(positions, () => error),
          positions,
        };
      }
    } finally {
      reader.close();
    }
  }

  async function rangesOf(): Promise<(split: number) => Range[]> {
    const index = await data.load();
    return (split) => {
      const { file, ranges, skip } = partAt(index, split);
      const windows = windowsOf(ranges, skip > 0 ? 0 : windowBytes);
      return ranges.map(([start], at): Range => [files[file], start, start + windows[at]]).sort((a, b) => a[1] - b[1]);
    };
  }

  return {
    splits: args.splits * perGroup,
    rowsPerSplit: Math.max(1, Math.round(args.count / Math.max(1, args.splits * perGroup))),
    size: args.count,
    rangesOf: files.some(isRemote) ? rangesOf : undefined,
    async *read(start, end) {
      const index = await data.load();
      for (let split = start; split < end; split++) yield* readSplit(index, split);
    },
    async sizes() {
      const { splits } = await data.load();
      return (split) => splits.data[5 * Math.floor(split / perGroup) + 2];
    },
    placeOf: (position) => `row ${position % stride} of ${files[Math.floor(position / stride)].path}`,
  };
}
