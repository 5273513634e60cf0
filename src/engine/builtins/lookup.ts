import { singleColumn } from '../../element/columns';
import { allocate } from '../../element/memory';
import { NDArray } from '../../element/ndarray';
import type { Element } from '../../element/types';
import { describe, refuse } from '../../errors';
import type { StepOf } from '../../graph/builtin';
import { keyOf } from '../../graph/condition';
import { valuesOf } from '../aggregates/fields';
import type { Pass } from './work';

/** For each vocabulary of a node, the id of each value's key. */
export type Ids = ReadonlyMap<unknown, number>[];

export function lookupPass({ table = 0, unknown }: StepOf<'lookup'>, tables: () => Ids): Pass {
  function idsOf(values: ArrayLike<unknown>, shape: readonly number[]): NDArray {
    const [ids, out] = [tables()[table], allocate('int32', values.length)];
    for (let at = 0; at < out.length; at++) {
      const value = values[at];
      if (typeof value === 'object' && value !== null)
        refuse(`ops.lookup() takes a value, or a list or an array of values, and received ${describe(value)}`);
      out[at] =
        ids.get(keyOf(value)) ??
        unknown ??
        refuse(
          `${describe(value)} is not in the vocabulary of ops.lookup(). Give such values an id with the option "unknown"`,
        );
    }
    return new NDArray('int32', shape, out);
  }
  const ofLeaf = (leaf: Element): NDArray => {
    if (leaf instanceof NDArray) return idsOf(valuesOf(leaf), leaf.shape);
    return Array.isArray(leaf) ? idsOf(leaf, [leaf.length]) : idsOf([leaf], []);
  };
  return (field, work) => {
    try {
      if (typeof field.columns?.layout === 'number')
        return work.replace(field, singleColumn(ofLeaf(field.columns.arrays[0])));
    } catch {
      // Each element fails below, with its own position.
    }
    return work.replace(field, work.each(field.views(), ofLeaf));
  };
}
