// Columns of which some differ in length from row to row, as lists of tokens do.
import { native } from '../native/addon';
import {
  bytesOfColumns,
  canJoin,
  type Columns,
  gatherColumns,
  joinColumns,
  leafOf,
  rowShape,
  sliceColumns,
} from './columns';
import { bytesOf, bytesPerValue, type FixedDType, isFixed, sameShape, sizeOf, type TypedArray } from './dtype';
import { allocateArray, bytesOfArray, copyPart, copyValues, recycle, viewPart } from './memory';
import { NDArray } from './ndarray';
import { mapLeaves } from './nest';
import { type ArrayStacker, stackEqualShapes, tryStack } from './stack';
import type { Element, Leaf } from './types';

/** The arrays of one leaf, end to end along their first axis. Their other axes are alike, and their dtype has a fixed width. */
export class RaggedArray {
  /** Row `i` lies from `offsets[i]` up to `offsets[i + 1]`, and the rows fill `values`. */
  constructor(
    readonly values: NDArray,
    readonly offsets: Float64Array,
  ) {}

  /** As `lengths` say, which add up to the length of `values`. */
  static of(values: NDArray, lengths: ArrayLike<number>): RaggedArray {
    return new RaggedArray(values, offsetsOf(lengths));
  }

  get lengths(): NDArray<'float64'> {
    const { offsets } = this;
    const lengths = new Float64Array(offsets.length - 1);
    for (let at = 0; at < lengths.length; at++) lengths[at] = offsets[at + 1] - offsets[at];
    return new NDArray('float64', [lengths.length], lengths);
  }

  /** One array, if the rows have one length, and that is not 0. */
  compact(): NDArray | this {
    const { values, offsets } = this;
    const [rows, length] = [offsets.length - 1, offsets[1]];
    if (!(length > 0 && offsets.every((offset, at) => offset === at * length))) return this;
    return new NDArray(values.dtype, [rows, length, ...rowShape(values)], values.data);
  }

  /** The values of rows [start, end), as `part` makes them: a copy or a view. */
  part(start: number, end: number, part: typeof copyPart): NDArray {
    const { values, offsets } = this;
    const shape = values.shape.slice();
    shape[0] = 1;
    const first = offsets[start] * sizeOf(shape);
    shape[0] = offsets[end] - offsets[start];
    return part(values, first, shape);
  }
}

/** Where `ragged` has an array for a column, `columns` has the lengths of its rows. */
export interface RaggedColumns {
  columns: Columns;
  ragged: (RaggedArray | undefined)[];
}

export const isRagged = ({ ragged }: RaggedColumns): boolean => ragged.some(Boolean);

function offsetsOf(lengths: ArrayLike<number>): Float64Array {
  const offsets = new Float64Array(lengths.length + 1);
  for (let at = 0; at < lengths.length; at++) offsets[at + 1] = offsets[at] + lengths[at];
  return offsets;
}

/** Takes the ragged ones out of some arrays. */
export function raggedColumns(
  { layout, primitive }: Omit<Columns, 'arrays'>,
  leaves: readonly (NDArray | RaggedArray)[],
): RaggedColumns {
  return {
    columns: { layout, primitive, arrays: leaves.map((leaf) => (leaf instanceof NDArray ? leaf : leaf.lengths)) },
    ragged: leaves.map((leaf) => (leaf instanceof NDArray ? undefined : leaf)),
  };
}

/** `make` gives the values for the lengths that `columns` has. */
function withValues(
  { ragged }: RaggedColumns,
  columns: Columns,
  make: (old: RaggedArray, offsets: Float64Array, column: number) => NDArray,
): RaggedColumns {
  const renewed = ragged.map((old, column) => {
    const offsets = old && offsetsOf(columns.arrays[column].data as Float64Array);
    return old && offsets && new RaggedArray(make(old, offsets, column), offsets);
  });
  return { columns, ragged: renewed };
}

const allocateLike = (values: NDArray, length: number): NDArray =>
  allocateArray(values.dtype, [length, ...rowShape(values)]);

function concatenate(arrays: readonly NDArray[]): NDArray {
  const length = arrays.reduce((sum, { shape }) => sum + shape[0], 0);
  const out = allocateLike(arrays[0], length);
  let filled = 0;
  for (const array of arrays) {
    const count = sizeOf(array.shape);
    copyValues(array, 0, count, out, filled);
    filled += count;
  }
  return out;
}

/** One element, whose arrays are made by `part`: as copies, or as views. */
export function raggedRowOf(
  { columns, ragged }: RaggedColumns,
  at: number,
  part: typeof copyPart,
  raggedPart = part,
): Element {
  return mapLeaves(
    columns.layout,
    (column): Leaf => ragged[column]?.part(at, at + 1, raggedPart) ?? leafOf(columns, column, at, part),
  );
}

/** The same rows, with a copy of the ragged values. */
export function withOwnValues({ columns, ragged }: RaggedColumns): RaggedColumns {
  return { columns, ragged: ragged.map((old) => old && new RaggedArray(concatenate([old.values]), old.offsets)) };
}

/** A view of some consecutive rows. */
export function sliceRagged(table: RaggedColumns, start: number, end: number): RaggedColumns {
  return withValues(table, sliceColumns(table.columns, start, end), (old) => old.part(start, end, viewPart));
}

/** A copy of the rows at `places`. */
export function gatherRagged(table: RaggedColumns, places: Float64Array): RaggedColumns {
  return withValues(table, gatherColumns(table.columns, places), ({ values, offsets }, wanted) => {
    const unit = sizeOf(rowShape(values)) * bytesPerValue(values.dtype as FixedDType);
    const [starts, ends] = [new Float64Array(places.length), new Float64Array(places.length)];
    for (let at = 0; at < places.length; at++) {
      starts[at] = unit * offsets[places[at]];
      ends[at] = unit * offsets[places[at] + 1];
    }
    const out = allocateLike(values, wanted[places.length]);
    native.gatherRanges(bytesOf(values.data as TypedArray), starts, ends, bytesOf(out.data as TypedArray));
    return out;
  });
}

/** A column of equal arrays as a ragged one. */
function asRagged(column: NDArray): RaggedArray | undefined {
  const { dtype, shape, data } = column;
  if (shape.length < 2) return undefined;
  const [rows, length, ...rest] = shape;
  return RaggedArray.of(new NDArray(dtype, [rows * length, ...rest], data), new Float64Array(rows).fill(length));
}

const areAlike = (a: NDArray, b: NDArray): boolean => a.dtype === b.dtype && sameShape(rowShape(a), rowShape(b));

/** A copy of all parts' rows, `length` in all, if their structures allow it. A column is ragged if it is so in any part. */
export function tryJoinRagged(parts: readonly RaggedColumns[], length: number): RaggedColumns | undefined {
  const like: (RaggedArray | undefined)[] = [];
  for (const { ragged } of parts) ragged.forEach((array, column) => (like[column] ??= array));
  const alike: RaggedColumns[] = [];
  for (const part of parts) {
    const { columns, ragged } = part;
    const leaves = columns.arrays.map((array, at) => ragged[at] ?? (like[at] && asRagged(array)) ?? array);
    const fits = (array: RaggedArray | undefined, at: number): boolean =>
      !array || (leaves[at] instanceof RaggedArray && areAlike(array.values, leaves[at].values));
    if (!like.every(fits)) return undefined;
    alike.push(like.every((array, at) => !array || ragged[at]) ? part : raggedColumns(columns, leaves));
  }
  const dense = alike.map(({ columns }) => columns);
  if (!dense.every((columns) => canJoin(dense[0], columns))) return undefined;
  return withValues(alike[0], joinColumns(dense, length), (_old, _offsets, column) =>
    concatenate(alike.map(({ ragged }) => (ragged[column] as RaggedArray).values)),
  );
}

/** Columns that give back exactly these elements, if there are such. */
export function tryStackRagged(rows: Element[]): RaggedColumns | undefined {
  const byLengths = new Map<NDArray, RaggedArray>();
  const stackArrays: ArrayStacker = (arrays, path) => {
    const [first] = arrays;
    const fits = (array: NDArray): boolean => array.shape.length > 0 && areAlike(first, array);
    if (!isFixed(first.dtype) || arrays.every(({ shape }) => shape[0] === first.shape[0]) || !arrays.every(fits))
      return stackEqualShapes(arrays, path);
    const lengths = Float64Array.from(arrays, ({ shape }) => shape[0]);
    const column = new NDArray('float64', [lengths.length], lengths);
    byLengths.set(column, RaggedArray.of(concatenate(arrays), lengths));
    return column;
  };
  const columns = tryStack(rows, stackArrays);
  return columns && { columns, ragged: columns.arrays.map((array) => byLengths.get(array)) };
}

export function bytesOfRagged({ columns, ragged }: RaggedColumns): number {
  return ragged.reduce((bytes, array) => bytes + (array ? bytesOfArray(array.values) : 0), bytesOfColumns(columns));
}

export function recycleRagged({ columns, ragged }: RaggedColumns): void {
  columns.arrays.forEach(recycle);
  for (const array of ragged) if (array) recycle(array.values);
}
