// Takes elements apart: into named fields, and batches into their rows.
import { sizeOf } from '../../element/dtype';
import { viewPart } from '../../element/memory';
import { NDArray } from '../../element/ndarray';
import { childPath, isBranch } from '../../element/nest';
import type { Element, Leaf } from '../../element/types';
import { type GraphNode, traitsOf } from '../../graph/node';
import { layoutOf } from './image-layout';

/** The leaves of an element by their paths. The items of a list share one, which ends in `[]`. */
export type Fields = Map<string, Leaf[]>;

/** An element that is an array of at most so many is a tuple, such as `[xs, ys]`, and not a list. */
const MAX_TUPLE_LENGTH = 8;

export function fieldsOf(element: Element): Fields {
  const fields: Fields = new Map();
  const visit = (nest: Element, path: string): void => {
    if (!isBranch(nest)) {
      if (!fields.get(path)?.push(nest)) fields.set(path, [nest]);
    } else if (!Array.isArray(nest)) {
      for (const [key, item] of Object.entries(nest)) visit(item, childPath(path, key));
    } else if (nest === element && nest.length <= MAX_TUPLE_LENGTH) {
      nest.forEach((item, at) => visit(item, childPath(path, at)));
    } else {
      const items = `${path}[]`;
      for (const item of nest) visit(item, items);
    }
  };
  visit(element, '');
  return fields;
}

/** The array at one place of the first axis. */
export function sliceOf(array: NDArray, at: number): NDArray {
  const shape = array.shape.slice(1);
  return viewPart(array, at * sizeOf(shape), shape);
}

/** The most rows of each batch that the pipeline's operators make, the outermost first. */
export function batchSizesOf(node: GraphNode): number[] {
  const inputs = node.inputs.map(batchSizesOf);
  const axes = inputs.length > 0 ? Math.min(...inputs.map(({ length }) => length)) : 0;
  const before = Array.from({ length: axes }, (_, axis) => Math.max(...inputs.map((sizes) => sizes[axis])));
  if (node.op === 'batch') return [node.args.size, ...before];
  if (node.op === 'bucketByLength') return [Math.max(...node.args.sizes), ...before];
  if (node.op === 'unbatch') return before.slice(1);
  return ['groups', 'expands'].includes(traitsOf(node).elements) ? [] : before;
}

const hasRows = (leaf: Leaf): leaf is NDArray => leaf instanceof NDArray && leaf.shape.length > 0;

/** For batches that no operator made, as a generator's: all fields have rows, which are images, or inputs and labels. */
function looksBatched(leaves: Leaf[]): boolean {
  if (!leaves.every(hasRows)) return false;
  const isStack = ({ dtype, shape }: NDArray): boolean =>
    !layoutOf({ dtype, shape }) && layoutOf({ dtype, shape: shape.slice(1) }) !== undefined;
  const ranks = new Set(leaves.map(({ shape }) => shape.length));
  return leaves.some(isStack) || (ranks.has(1) && ranks.size > 1);
}

/** Up to `most` rows of a batch, or the element itself. A single value beside a batch goes with each row. */
export function examplesIn(fields: Fields, [size = -1, ...inner]: number[], most: number): Fields[] {
  const leaves = [...fields.values()].flat();
  const lengths = [...new Set(leaves.filter(hasRows).map(({ shape }) => shape[0]))];
  // A function may have made something else of a batch, such as one mosaic.
  if (lengths.length !== 1 || (lengths[0] > size && !looksBatched(leaves))) return [fields];
  const examples: Fields[] = [];
  for (let at = 0; at < lengths[0] && examples.length < most; at++) {
    const rowOf = (leaf: Leaf): Leaf => (hasRows(leaf) ? sliceOf(leaf, at) : leaf);
    const row: Fields = new Map(Array.from(fields, ([name, own]) => [name, own.map(rowOf)]));
    examples.push(...(inner.length > 0 ? examplesIn(row, inner, most - examples.length) : [row]));
  }
  return examples;
}
