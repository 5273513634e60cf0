import { NDArray } from '../../element/ndarray';
import { FeedError, hasCode } from '../../errors';
import type { TableIndex } from '../../graph/file-args';
import type { NodeOf } from '../../graph/node';
import { isRemote, type Range } from '../ahead';
import { openFrozen } from '../frozen';
import { positionsPerFile } from '../records/source';
import type { PlacedRows, SplitSource } from '../source';
import { type ByteRange, windowsOf } from './format';
import { tableFormatOf } from './formats';
import { asDamage } from './in-column';
import type { Partition } from './partitions';
import { nullVector, structVector, toRows, type Vector } from './vector';

const BLOCK_BYTES = 1 << 20;
const BLOCK_ROWS = 8192;

function splitAt({ splits, ranges }: TableIndex, split: number) {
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

/** A split is a row group, or some batches. An element's position is its file and its row there, in one. */
export function tableSource({ args, files, data }: NodeOf<'table'>): SplitSource {
  const stride = positionsPerFile(files);

  function* readSplit(index: TableIndex, split: number): Generator<PlacedRows> {
    const { file, first, rows, bytes, ranges } = splitAt(index, split);
    const { schema, partition } = index.files[file];
    const columns = args.columns.filter((name) => !Object.hasOwn(partition, name));
    const rowsPerBlock = Math.max(1, Math.min(BLOCK_ROWS, Math.floor((BLOCK_BYTES * rows) / bytes)));
    const reader = openFrozen(files[file]);
    let next = file * stride + first;
    try {
      for (const [length, vectors] of tableFormatOf(args.format).read(reader, {
        schema: index.schemas[schema],
        columns,
        ranges,
        rows,
        rowsPerBlock,
      })) {
        let at = 0;
        const fields = args.columns.map((name): [string, Vector] => [
          name,
          Object.hasOwn(partition, name) ? constantVector(partition[name], length) : vectors[at++],
        ]);
        const positions = new Float64Array(length);
        for (let row = 0; row < length; row++) positions[row] = next + row;
        yield { ...toRows(structVector(length, fields)), positions };
        next += length;
      }
    } catch (cause) {
      const error = asDamage(reader.path, cause);
      if (hasCode(error, 'UNIMPLEMENTED'))
        throw new FeedError(error.code, `Could not read ${reader.path}: ${error.message}`);
      if (!hasCode(error, 'DATA_LOSS')) throw error;
      // Each row that is lost keeps its place, as the footer has counted it.
      for (const end = file * stride + first + rows; next < end; next += BLOCK_ROWS) {
        const positions = Float64Array.from({ length: Math.min(BLOCK_ROWS, end - next) }, (_, row) => next + row);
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
      const { file, ranges } = splitAt(index, split);
      const windows = windowsOf(ranges);
      return ranges.map(([start], at): Range => [files[file], start, start + windows[at]]).sort((a, b) => a[1] - b[1]);
    };
  }

  return {
    splits: args.splits,
    rowsPerSplit: Math.max(1, Math.round(args.count / Math.max(1, args.splits))),
    size: args.count,
    rangesOf: files.some(isRemote) ? rangesOf : undefined,
    async *read(start, end) {
      const index = await data.load();
      for (let split = start; split < end; split++) yield* readSplit(index, split);
    },
    placeOf: (position) => `row ${position % stride} of ${files[Math.floor(position / stride)].path}`,
  };
}
