// Visits the values of a block's elements, field by field.
import { convert } from '../../element/convert';
import { isReal, sizeOf } from '../../element/dtype';
import { NDArray } from '../../element/ndarray';
import { childPath, isBranch } from '../../element/nest';
import type { Element, Leaf, Nest } from '../../element/types';
import type { Block } from '../blocks/block';

/** The name of an element that is no object. */
export const WHOLE = 'value';

/** Hears of some values of a field, which lie in so many elements that it has not heard of. */
export type Visit = (field: string, values: ArrayLike<unknown>, elements: number) => void;

export function valuesOf(array: NDArray): ArrayLike<unknown> {
  const { dtype, data } = array;
  if (dtype === 'bool') return Array.from(data as Uint8Array, Boolean);
  if (dtype === 'float16' || dtype === 'bfloat16') return convert(array, 'float32').data;
  return isReal(dtype) || dtype === 'string' ? data : new Array<object>(sizeOf(array.shape)).fill(array);
}

/** The items of a list are values of one field. Those of a list that is the whole element, as from `zip`, are fields. */
function walk<T extends Leaf>(
  nest: Nest<T>,
  path: string,
  leaf: (field: string, leaf: T | undefined, empty?: true) => void,
): void {
  if (!isBranch(nest)) leaf(path || WHOLE, nest);
  else if (!Array.isArray(nest)) for (const key of Object.keys(nest)) walk(nest[key], childPath(path, key), leaf);
  else if (path === '') nest.forEach((item, at) => walk(item, String(at), leaf));
  else if (nest.length === 0) leaf(path, undefined, true);
  else for (const item of nest) walk(item, path, leaf);
}

/** `wants` says which fields. With `asWhole`, a list that is the whole element is one field. */
export function visitFields(block: Block, wants: (field: string) => boolean, asWhole: boolean, visit: Visit): void {
  const { columns, length } = block;
  const rootOf = (nest: unknown): string => (asWhole && Array.isArray(nest) ? WHOLE : '');
  const seen = new Map<string, number>();
  const hear = (field: string, values: () => ArrayLike<unknown>, row: number, elements: number): void => {
    if (!wants(field)) return;
    visit(field, values(), seen.get(field) === row ? 0 : elements);
    seen.set(field, row);
  };
  if (columns) {
    walk(columns.layout, rootOf(columns.layout), (field, column) =>
      hear(field, () => (column === undefined ? [] : valuesOf(columns.arrays[column])), 0, length),
    );
    return;
  }
  block.views().forEach((element: Element, row) => {
    walk(element, rootOf(element), (field, leaf, empty) =>
      hear(field, () => (empty ? [] : leaf instanceof NDArray ? valuesOf(leaf) : [leaf]), row, 1),
    );
  });
}
