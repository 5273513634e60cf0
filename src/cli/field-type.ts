import { NDArray } from '../element/ndarray';
import type { Leaf } from '../element/types';

export interface FieldType {
  /** A dtype, or a primitive's type. Where elements differ, all of them. */
  dtype: string;
  /** Left out for a primitive. An axis that varies is null. */
  shape?: (number | null)[];
}

/** What some values of one field have in common. */
export function typeOfField(leaves: Leaf[]): FieldType {
  const types = leaves.map((leaf) => (leaf instanceof NDArray ? leaf.dtype : leaf === null ? 'null' : typeof leaf));
  const shapes = leaves.flatMap((leaf) => (leaf instanceof NDArray ? [leaf.shape] : []));
  const shape = shapes.at(0)?.map((length, axis) => (shapes.every((other) => other[axis] === length) ? length : null));
  return { dtype: [...new Set(types)].join(' | '), shape };
}
