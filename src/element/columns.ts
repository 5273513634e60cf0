import { native } from '../native/addon';
import { bytesPerValue, isFixed, sameShape, sizeOf, type TypedArray } from './dtype';
import { allocateArray, bytesOfArray, copyPart, copyValues, viewPart } from './memory';
import { NDArray } from './ndarray';
import { mapLeaves } from './nest';
import type { Element, Leaf, Nest } from './types';

/** Elements of one structure, stored leaf by leaf, so that work on them costs nothing for each element. */
export interface Columns {
  /** The elements' structure. Each leaf is the number of its column. */
  layout: Nest<number>;
  /** The first axis of each runs over the elements. */
  arrays: NDArray[];
  /** Whether a column's leaves are primitives and not arrays. */
  primitive: boolean[];
}

export function singleColumn(array: NDArray, primitive = false): Columns {
  return { layout: 0, arrays: [array], primitive: [primitive] };
}

export const rowShape = (column: NDArray): number[] => column.shape.slice(1);

export function leafOf({ arrays, primitive }: Columns, column: number, at: number, part: typeof copyPart): Leaf {
  const array = arrays[column];
  if (primitive[column]) return array.dtype === 'bool' ? array.data[at] !== 0 : (array.data[at] as Leaf);
  const shape = rowShape(array);
  return part(array, at * sizeOf(shape), shape);
}

/** One element, whose arrays are made by `part`: as copies, or as views of the columns. */
export function rowOf(columns: Columns, at: number, part: typeof copyPart): Element {
  const { layout } = columns;
  if (typeof layout === 'number') return leafOf(columns, layout, at, part);
  return mapLeaves(layout, (column) => leafOf(columns, column, at, part));
}

function withArrays(columns: Columns, make: (array: NDArray, row: number[], column: number) => NDArray): Columns {
  return { ...columns, arrays: columns.arrays.map((array, column) => make(array, rowShape(array), column)) };
}

/** Only the columns that `layout` names, in that structure. */
export function withLayout({ arrays, primitive }: Omit<Columns, 'layout'>, layout: Nest<number>): Columns {
  const kept: number[] = [];
  return {
    layout: mapLeaves(layout, (column) => kept.push(column) - 1),
    arrays: kept.map((column) => arrays[column]),
    primitive: kept.map((column) => primitive[column]),
  };
}

/** A view of some consecutive rows. */
export function sliceColumns(columns: Columns, start: number, end: number): Columns {
  return withArrays(columns, (array, row) => viewPart(array, start * sizeOf(row), [end - start, ...row]));
}

/** A copy of the rows at `positions`. */
export function gatherColumns(columns: Columns, positions: Float64Array): Columns {
  return withArrays(columns, (array, row) => {
    const out = allocateArray(array.dtype, [positions.length, ...row]);
    const count = sizeOf(row);
    if (isFixed(array.dtype)) {
      native.gather(array.data as TypedArray, count * bytesPerValue(array.dtype), positions, out.data as TypedArray);
    } else {
      positions.forEach((position, at) => copyValues(array, position * count, count, out, at * count));
    }
    return out;
  });
}

/** Views every `size` consecutive rows as one. */
export function groupColumns(columns: Columns, groups: number, size: number): Columns {
  const grouped = withArrays(columns, ({ dtype, data }, row) => new NDArray(dtype, [groups, size, ...row], data));
  return { ...grouped, primitive: columns.primitive.map(() => false) };
}

export function canJoin(a: Columns, b: Columns): boolean {
  return (
    (a.layout === b.layout || JSON.stringify(a.layout) === JSON.stringify(b.layout)) &&
    a.arrays.every((array, column) => {
      const other = b.arrays[column];
      const alike = array.dtype === other.dtype && a.primitive[column] === b.primitive[column];
      return alike && sameShape(rowShape(array), rowShape(other));
    })
  );
}

/** A copy of all parts' rows, `length` in all. */
export function joinColumns(parts: Columns[], length: number): Columns {
  return withArrays(parts[0], ({ dtype }, row, column) => {
    const out = allocateArray(dtype, [length, ...row]);
    let filled = 0;
    for (const { arrays } of parts) {
      const count = sizeOf(arrays[column].shape);
      copyValues(arrays[column], 0, count, out, filled);
      filled += count;
    }
    return out;
  });
}

export function bytesOfColumns({ arrays }: Columns): number {
  return arrays.reduce((bytes, array) => bytes + bytesOfArray(array), 0);
}
