import type { Columns } from '../../element/columns';
import { sizeOf } from '../../element/dtype';
import { allocate, allocateArray, copyValues } from '../../element/memory';
import { NDArray } from '../../element/ndarray';
import { mapLeaves } from '../../element/nest';
import type { Nest } from '../../element/types';
import type { ArrayFile, StoredArray } from '../../graph/file-args';
import type { FrozenFile, NodeOf } from '../../graph/node';
import { native } from '../../native/addon';
import { nextTurn, turnIsOver } from '../../util/event-loop';
import { isRemote, type Range, scattered } from '../ahead';
import { openFrozen, withFrozen } from '../frozen';
import { madeOnce } from '../made-once';
import { lastAtMost, type OpenSource, type PlacedRows, runStarts, type Source, type SplitSource } from '../source';
import { sliceCount } from './describe';
import { bytesOfValues, canSeek, makeArray, readWhole, toRowMajor, ValueStream } from './stored';

type ArraysNode = NodeOf<'arrays'>;

const READ_BYTES = 1 << 20;
const READ_ROWS = 4096;

const layoutOf = ({ args: { fields } }: ArraysNode): Nest<number> =>
  fields ? Object.fromEntries(fields.map((name, at) => [name, at])) : 0;

const columnsOf = (node: ArraysNode, arrays: NDArray[]): Columns => ({
  layout: layoutOf(node),
  arrays,
  primitive: arrays.map(() => false),
});

const bytesPerSlice = ({ arrays }: ArrayFile): number =>
  arrays.reduce((sum, array) => sum + bytesOfValues(array, array.shape.slice(1)), 0);

function placeOfSlice({ files, data, args }: ArraysNode, position: number): string | undefined {
  if (!data.atHand || position >= args.count) return undefined;
  const firsts = runStarts(data.atHand.map(sliceCount));
  const file = lastAtMost(firsts, position);
  return `slice ${position - firsts[file]} of ${files[file].path}`;
}

async function loadValues(
  frozen: FrozenFile,
  { packing }: ArrayFile,
  array: StoredArray,
  onStep: () => void,
): Promise<NDArray> {
  const reader = openFrozen(frozen);
  const stream = new ValueStream(reader, packing, array);
  try {
    const values = allocate('uint8', bytesOfValues(array, array.shape));
    for (let at = 0; at === 0 || at < values.length; at += READ_BYTES) {
      stream.read(values.subarray(at, at + READ_BYTES));
      onStep();
      if (turnIsOver()) await nextTurn();
    }
    return new NDArray('uint8', [values.length], array.columnMajor ? toRowMajor(values, array) : values);
  } finally {
    stream.close();
    reader.close();
  }
}

async function openSlices(node: ArraysNode, space: string): Promise<OpenSource> {
  const stored = await node.data.load();
  const firsts = runStarts(stored.map(sliceCount));
  // An array that allows no seeking is held in memory, once for all threads.
  const held: (Uint8Array | undefined)[][] = stored.map(() => []);
  for (const [file, one] of stored.entries()) {
    for (const [field, array] of one.arrays.entries()) {
      if (canSeek(one, array)) continue;
      const load = (onStep: () => void): Promise<NDArray> => loadValues(node.files[file], one, array, onStep);
      held[file][field] = ((await madeOnce(space, `${file}/${field}`, load)) as NDArray<'uint8'>).data;
    }
  }

  const readRows = (file: number, field: number, rows: Float64Array): NDArray => {
    const array = stored[file].arrays[field];
    const rowBytes = bytesOfValues(array, array.shape.slice(1));
    return makeArray(array, [rows.length, ...array.shape.slice(1)], (out) => {
      const values = held[file][field];
      if (values) {
        native.gather(values, rowBytes, rows, out);
        return;
      }
      withFrozen(node.files[file], (reader) => {
        for (let at = 0, end = 1; at < rows.length; at = end++) {
          while (rows[end] === rows[end - 1] + 1) end++;
          reader.readInto(out.subarray(at * rowBytes, end * rowBytes), array.start + rows[at] * rowBytes);
        }
      });
    });
  };

  const readAcrossFiles = (positions: Float64Array): NDArray[] => {
    const placesByFile = new Map<number, number[]>();
    positions.forEach((position, at) => {
      const file = lastAtMost(firsts, position);
      if (!placesByFile.get(file)?.push(at)) placesByFile.set(file, [at]);
    });
    return stored[0].arrays.map(({ dtype, shape }, field) => {
      const size = sizeOf(shape.slice(1));
      const out = allocateArray(dtype, [positions.length, ...shape.slice(1)]);
      for (const [file, places] of placesByFile) {
        const part = readRows(
          file,
          field,
          Float64Array.from(places, (at) => positions[at] - firsts[file]),
        );
        places.forEach((at, row) => copyValues(part, row * size, size, out, at * size));
      }
      return out;
    });
  };

  const rangesOf = (positions: Float64Array): Range[] =>
    stored[0].arrays.flatMap((_, field) =>
      Array.from(positions).flatMap((position) => {
        const file = lastAtMost(firsts, position);
        const array = stored[file].arrays[field];
        const rowBytes = bytesOfValues(array, array.shape.slice(1));
        const start = array.start + (position - firsts[file]) * rowBytes;
        return held[file][field] ? [] : [scattered(node.files[file], start, start + rowBytes)];
      }),
    );

  return {
    bytesPerRow: bytesPerSlice(stored[0]),
    rangesOf: node.files.some(isRemote) ? rangesOf : undefined,
    read(positions) {
      const file = lastAtMost(firsts, positions[0]);
      const [first, end] = [firsts[file], firsts[file + 1]];
      if (stored.length > 1 && positions.some((position) => position < first || position >= end))
        return { content: columnsOf(node, readAcrossFiles(positions)) };
      const rows = first === 0 ? positions : positions.map((position) => position - first);
      return {
        content: columnsOf(
          node,
          stored[file].arrays.map((_, field) => readRows(file, field, rows)),
        ),
      };
    },
  };
}

export function arraySlices(node: ArraysNode): Source {
  let opening: Promise<OpenSource> | undefined;
  return {
    size: node.args.count,
    open: (space) =>
      (opening ??= openSlices(node, space()).catch((error: unknown) => {
        opening = undefined;
        throw error;
      })),
    placeOf: (position) => placeOfSlice(node, position),
  };
}

/** An element from each file. */
export function wholeArrays(node: ArraysNode): Source {
  const { files } = node;
  const bytesPerRow = files.reduce((sum, { bytes }) => sum + bytes, 0) / files.length;
  return {
    size: files.length,
    async open() {
      const stored = await node.data.load();
      const readFile = (file: number): Nest<NDArray> =>
        withFrozen(files[file], (reader) =>
          mapLeaves(layoutOf(node), (field: number) =>
            readWhole(reader, stored[file].packing, stored[file].arrays[field]),
          ),
        );
      return {
        bytesPerRow,
        read: (positions) => ({ content: Array.from(positions, readFile) }),
        rangesOf: files.some(isRemote)
          ? (positions) => Array.from(positions, (file) => [files[file], 0, READ_BYTES])
          : undefined,
      };
    },
    placeOf: (position) => files.at(position)?.path,
  };
}

/** For compressed arrays that are too large to hold. Each file is a split. */
export function streamedSlices(node: ArraysNode): SplitSource {
  const { files, args } = node;

  function* readFile(stored: ArrayFile, file: number, first: number): Generator<PlacedRows> {
    const reader = openFrozen(files[file]);
    const streams = stored.arrays.map((array) => new ValueStream(reader, stored.packing, array));
    try {
      const step = Math.max(1, Math.min(READ_ROWS, Math.floor(READ_BYTES / bytesPerSlice(stored))));
      for (let at = 0; at < sliceCount(stored); at += step) {
        const length = Math.min(step, sliceCount(stored) - at);
        const arrays = stored.arrays.map((array, field) =>
          makeArray(array, [length, ...array.shape.slice(1)], (bytes) => streams[field].read(bytes)),
        );
        yield {
          content: columnsOf(node, arrays),
          positions: Float64Array.from({ length }, (_, row) => first + at + row),
        };
      }
    } finally {
      for (const stream of streams) stream.close();
      reader.close();
    }
  }

  return {
    splits: files.length,
    rowsPerSplit: Math.max(1, Math.round(args.count / files.length)),
    size: args.count,
    async *read(start, end) {
      const stored = await node.data.load();
      const firsts = runStarts(stored.map(sliceCount));
      for (let file = start; file < end; file++) yield* readFile(stored[file], file, firsts[file]);
    },
    placeOf: (position) => placeOfSlice(node, position),
  };
}
