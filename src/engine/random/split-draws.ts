import { basename, sep } from 'node:path';
import { NDArray } from '../../element/ndarray';
import { leavesByPath } from '../../element/nest';
import type { Element, Leaf } from '../../element/types';
import { describe, FeedError } from '../../errors';
import type { ArrayFile, ImageList, RecordIndex } from '../../graph/file-args';
import { type GraphNode, listedPaths, nameOf, type Op, type Table, traitsOf } from '../../graph/node';
import { nodesOf } from '../../graph/walk';
import { native } from '../../native/addon';
import { sliceCount } from '../../sources/arrays/describe';
import { pathAt } from '../../sources/image-folder';
import { positionsPerFile } from '../../sources/records/source';
import { lastAtMost, runStarts } from '../../sources/source';
import { withoutQuery } from '../../util/urls';
import { hashText, mix } from './keys';

// What decides an element's part in a split(). Users' trained models depend on every value that this file computes.

/** After these, a source position stands for no one element of the source. */
const losesPlaces = (node: GraphNode): boolean =>
  ['groups', 'expands', 'mixes', 'hides'].includes(traitsOf(node).elements);

const FIXES: Partial<Record<Op, string>> = {
  registered: 'Split the dataset before it is registered',
  generator: 'Use fromTensorSlices()',
  zip: 'Shuffle after zip() and split()',
};

/** The source whose positions a node's elements have. A zipped element has those of its first part. */
export function sourceOf(node: GraphNode): GraphNode {
  // The other parts of a zip may pair up otherwise in each epoch.
  const isShuffled = (input: GraphNode): boolean =>
    nodesOf(input).some(({ op }) => op === 'shuffle' || op === 'sample');
  if (!losesPlaces(node) && !node.inputs.slice(1).some(isShuffled))
    return node.inputs.length > 0 ? sourceOf(node.inputs[0]) : node;
  const fix = FIXES[node.op] ?? 'Call split() before it';
  throw new FeedError(
    'INVALID_ARGUMENT',
    `split() goes by each element's place in its source, which is not known after ${nameOf(node)}(). ${fix}, or name a field to go by with { key }`,
  );
}

/** A file keeps its name when it is moved or compressed. */
export const plainNameOf = (path: string): string => basename(withoutQuery(path)).replace(/\.(gz|zst)$/, '');

type PlaceHash = (position: number) => number;

const ofWholeFiles =
  (paths: readonly string[]): PlaceHash =>
  (position) =>
    hashText(plainNameOf(paths[position]));

/** A hash of the place of a source's element: its file's name and its offset, or else its position. `data` is the node's. */
export function placeHashOf(source: GraphNode, data: unknown): PlaceHash {
  if (source.op === 'slices' && source.files) return ofWholeFiles(listedPaths(data as Table));
  if (source.op === 'imageFolder')
    return (at) =>
      hashText(
        withoutQuery(pathAt(data as ImageList, at))
          .split(sep)
          .slice(-2)
          .join('/'),
      );
  if (source.op !== 'records' && source.op !== 'arrays' && source.op !== 'table') return (position) => position;

  const paths = source.files.map(({ path }) => path);
  if (source.op === 'arrays' && !source.args.slices) return ofWholeFiles(paths);
  const files = paths.map((path) => hashText(plainNameOf(path)));
  if (source.op === 'table' || (source.op === 'records' && source.args.count === undefined)) {
    const stride = positionsPerFile(source.files);
    return (position) => mix(files[Math.floor(position / stride)], position % stride);
  }
  const index = source.op === 'records' ? (data as RecordIndex) : undefined;
  const firsts = index?.firsts ?? runStarts((data as ArrayFile[]).map(sliceCount));
  return (position) => {
    const file = lastAtMost(firsts, position);
    return mix(files[file], index ? index.starts.data[position] : position - firsts[file]);
  };
}

/** The same for 7, 7n and '7', as one file may give a key as a number and another as text. */
export function keyHashOf(element: Element, key: string): number {
  const leaves = leavesByPath(element);
  const leaf = leaves.find(([path]) => path === key);
  if (!leaf) {
    const fields = leaves.map(([path]) => path).join(', ') || 'none';
    throw new FeedError('INVALID_ARGUMENT', `The element has no field "${key}" to split by. Its fields are: ${fields}`);
  }
  const [, field] = leaf;
  const value = field instanceof NDArray && field.shape.length === 0 ? (field.toArray() as Leaf) : field;
  if (value === null || value === undefined || Number.isNaN(value)) {
    throw new FeedError(
      'INVALID_ARGUMENT',
      `The field "${key}" is ${describe(value)}, which names no part. Filter such elements out before split()`,
    );
  }
  return hashText(typeof value === 'object' ? native.fingerprint(value) : String(value));
}
