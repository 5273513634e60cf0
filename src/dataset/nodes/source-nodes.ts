import { singleColumn } from '../../element/columns';
import { NDArray } from '../../element/ndarray';
import { bytesOfElement, childPath, describePath, setKey } from '../../element/nest';
import { isTensor, MAX_DEPTH, snapshot } from '../../element/snapshot';
import { tryStack } from '../../element/stack';
import type { Element, Nest } from '../../element/types';
import '../../engine/operators/source';
import { zipOf } from '../../engine/operators/zip';
import { FeedError, invalid } from '../../errors';
import { Constant } from '../../graph/constant';
import { aDataset, type GraphNode, type NodeOf, type Table } from '../../graph/node';
import { freezeListing } from '../../sources/frozen';
import { expandPaths, type Paths } from '../../sources/paths';
import { aFiniteNumber, isPlainObject, satisfying } from '../../util/checks';

// Checks the arguments of the sources, and makes their nodes.

/** Items below this size are stored as columns, where they are alike. */
const SMALL_ITEM_BYTES = 16 << 10;

export function rangeNode(first: unknown, second: unknown, givenStep: unknown): GraphNode {
  const aStop = satisfying('a number', (value): value is number => typeof value === 'number' && !Number.isNaN(value));
  const start = second === undefined ? 0 : aFiniteNumber(first, 'the start of range()');
  const stop = aStop(second === undefined ? first : second, 'the stop of range()');
  const step = aFiniteNumber(givenStep, 'the step of range()');
  if (step === 0) throw invalid('a number other than 0', 'the step of range()', step);
  const steps = Math.max(0, Math.ceil((stop - start) / step));
  // Rounding may count one step too many, as from 1 to 1.3 by 0.1.
  const overshoots = steps > 0 && Math.sign(step) * (start + (steps - 1) * step - stop) >= 0;
  const size = overshoots ? steps - 1 : steps;
  if (size < Infinity && !Number.isSafeInteger(size))
    throw invalid('fewer than 2^53 numbers, or Infinity', 'the stop of range()', stop);
  return { op: 'range', inputs: [], args: { start, step, size: size < Infinity ? size : undefined } };
}

const tableNode = (size: number, table: Table): NodeOf<'slices'> => ({
  op: 'slices',
  inputs: [],
  args: { size },
  data: Constant.of(table),
});

export function itemsNode(items: readonly unknown[]): NodeOf<'slices'> {
  const rows = Array.from(items, (item): Element => snapshot(item));
  const columns = rows.length > 1 && bytesOfElement(rows[0]) < SMALL_ITEM_BYTES ? tryStack(rows) : undefined;
  return tableNode(rows.length, columns ? { columns } : { rows });
}

export function listFilesNode(patterns: Paths): GraphNode {
  const paths = expandPaths(patterns, 'listFiles()');
  return { ...itemsNode(paths), files: freezeListing(paths) };
}

/** Zips the leaves of a nest, of which `nodeOf` tells a leaf from a branch. */
function zipNest(
  nest: unknown,
  owner: string,
  nodeOf: (value: unknown, path: string) => GraphNode | undefined,
): GraphNode {
  const inputs: GraphNode[] = [];
  const visit = (value: unknown, path: string, depth: number): Nest<number> => {
    const node = nodeOf(value, path);
    if (node) return inputs.push(node) - 1;
    if (depth >= MAX_DEPTH)
      throw new FeedError(
        'INVALID_ARGUMENT',
        `The argument of ${owner} nests more than ${MAX_DEPTH} deep, or contains itself`,
      );
    if (Array.isArray(value)) return value.map((item, at) => visit(item, childPath(path, at), depth + 1));
    const layout: Record<string, Nest<number>> = {};
    for (const [key, item] of Object.entries(value as object))
      setKey(layout, key, visit(item, childPath(path, key), depth + 1));
    return layout;
  };
  const layout = visit(nest, '', 0);
  if (inputs.length === 0) throw invalid('at least one input', owner, nest);
  return typeof layout === 'number' ? inputs[0] : zipOf(inputs, layout);
}

export function zipNode(datasets: unknown): GraphNode {
  return zipNest(datasets, 'zip()', (value, path) =>
    Array.isArray(value) || isPlainObject(value)
      ? undefined
      : aDataset(value, path === '' ? 'zip()' : `${describePath(path)} of zip()`),
  );
}

export function slicesNode(data: unknown): GraphNode {
  let first: { path: string; size: number } | undefined;
  return zipNest(data, 'fromTensorSlices()', (value, path) => {
    if (isPlainObject(value) && !isTensor(value)) return undefined;
    const array =
      value instanceof NDArray || ArrayBuffer.isView(value) || isTensor(value)
        ? (snapshot(value) as NDArray)
        : undefined;
    const size = Array.isArray(value) ? value.length : array?.shape.at(0);
    if (size === undefined) {
      const subject = path === '' ? 'fromTensorSlices()' : `${describePath(path)} of fromTensorSlices()`;
      throw invalid('an array, an NDArray or tensor of rank 1 or more, or an object of them', subject, value);
    }
    first ??= { path, size };
    if (size !== first.size) {
      const sizes = `${describePath(first.path)} has ${first.size} and ${describePath(path)} has ${size}`;
      throw new FeedError(
        'INVALID_ARGUMENT',
        `Expected the same number of slices in each field of fromTensorSlices(), but ${sizes}`,
      );
    }
    return array ? tableNode(size, { columns: singleColumn(array) }) : itemsNode(value as unknown[]);
  });
}
