import { type Columns, withLayout } from '../../element/columns';
import { convert } from '../../element/convert';
import { formatShape, isReal, type RealDType, sameShape, sizeOf } from '../../element/dtype';
import { recycleLeftovers } from '../../element/leftovers';
import { allocate } from '../../element/memory';
import { NDArray } from '../../element/ndarray';
import { isBranch, mapLeaves, nestAt, setKey } from '../../element/nest';
import type { Element, Leaf, Nest } from '../../element/types';
import { describe, refuse } from '../../errors';
import type { StepOf } from '../../graph/builtin';
import { pathOf } from '../../graph/condition';
import { native } from '../../native/addon';
import type { Block } from '../blocks/block';
import type { Path } from './fields';
import { toArray, type Work } from './work';

export interface StackAt {
  path: Path;
  step: StepOf<'stack'>;
}

type Fields<T> = Record<string, Nest<T>>;

/** Puts each stack at its path. It takes its fields from the object there, or else from beside it, where they then go. */
function restacked<T extends Leaf>(
  nest: Nest<T>,
  stacks: StackAt[],
  join: (leaves: Nest<T>[], step: StackAt['step']) => T,
): Nest<T> {
  const copy = mapLeaves(nest, (leaf) => leaf);
  const made = stacks.map(({ path, step }) => {
    const home = isBranch(nestAt(nest, path)) ? path : path.slice(0, -1);
    const owner = nestAt(nest, home);
    if (!isBranch(owner)) refuse(`Expected an object for ops.stack(), received ${describe(owner)}`);
    const leaves = step.fields.map((name) => {
      const keys = [...home, ...pathOf(name, (whole) => Object.hasOwn(owner, whole))];
      const [leaf, parent] = [nestAt(nest, keys), nestAt(copy, keys.slice(0, -1))];
      if (leaf === undefined)
        refuse(`There is no field "${name}" to stack. The fields are: ${Object.keys(owner).join(', ')}`);
      if (isBranch(parent) && !Array.isArray(parent)) Reflect.deleteProperty(parent, keys[keys.length - 1]);
      return leaf;
    });
    return join(leaves, step);
  });
  if (stacks[0].path.length === 0) return made[0];
  stacks.forEach(({ path }, at) =>
    setKey<Nest<T>>(nestAt(copy, path.slice(0, -1)) as Fields<T>, path[path.length - 1], made[at]),
  );
  return copy;
}

const isFloat = (dtype: RealDType): boolean => dtype.includes('float');

/** Along a new last axis. */
function stackArrays(arrays: NDArray[], { fields, dtype }: StackAt['step']): NDArray {
  const [{ shape }] = arrays;
  for (const [place, array] of arrays.entries()) {
    if (!isReal(array.dtype))
      refuse(
        `Field "${fields[place]}" is ${array.dtype}, which ops.stack() cannot take. Make ids of it with ops.lookup() in an earlier map()`,
      );
    if (!sameShape(array.shape, shape))
      refuse(
        `Fields "${fields[0]}" and "${fields[place]}" have the shapes ${formatShape(shape)} and ${formatShape(array.shape)}, and ops.stack() needs one`,
      );
    if (!isFloat(dtype) && isFloat(array.dtype) && (array.data as Float64Array).includes(NaN))
      refuse(`Field "${fields[place]}" is NaN, which ops.stack() cannot make ${dtype} of`);
  }
  const [size, reals] = [sizeOf(shape), arrays as NDArray<RealDType>[]];
  const out = allocate(dtype, size * arrays.length);
  native.stack(
    reals.map(({ data }) => data),
    reals.map((array) => array.dtype),
    size,
    dtype,
    out,
  );
  return new NDArray(dtype, [...shape, arrays.length], out);
}

function stackLeaves(leaves: Element[], step: StackAt['step']): NDArray {
  const values = leaves.map((leaf, at) => {
    if (isBranch(leaf) || (leaf === null && !isFloat(step.dtype)))
      refuse(`Field "${step.fields[at]}" is ${describe(leaf)}, which ops.stack() cannot make ${step.dtype} of`);
    return leaf ?? NaN;
  });
  if (!isFloat(step.dtype) || !values.every((value) => typeof value === 'number'))
    return stackArrays(values.map(toArray), step);
  return convert(new NDArray('float64', [values.length], Float64Array.from(values)), step.dtype);
}

function stackColumns({ layout, arrays, primitive }: Columns, stacks: StackAt[]): Columns {
  const all = [...arrays];
  const joined = restacked(layout, stacks, (places, step) => {
    if (!places.every((place) => typeof place === 'number')) throw new Error('A field is no array');
    const columns = places.map((place) => arrays[place]);
    return all.push(stackArrays(columns, step)) - 1;
  });
  return withLayout({ arrays: all, primitive: [...primitive, ...stacks.map(() => false)] }, joined);
}

/** The block with the stacks in place of their fields. */
export function withStacks(block: Block, stacks: StackAt[], work: Work): Block {
  const shared = block.shared && stacks[0].path.length > 0;
  try {
    if (block.columns) {
      const stacked = stackColumns(block.columns, stacks);
      if (!block.shared) recycleLeftovers(block.columns, stacked);
      return block.withContent(stacked, block.gaps, shared);
    }
  } catch {
    // Each element fails below, with its own position.
  }
  const rows = work.each(block.views(), (row: Element) => restacked<Leaf>(row, stacks, stackLeaves));
  return block.withContent(rows, work.gaps.length > 0 ? work.gaps : undefined, shared || block.columns !== undefined);
}
