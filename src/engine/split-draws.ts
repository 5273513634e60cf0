import { basename, sep } from 'node:path';
import { NDArray } from '../element/ndarray';
import { leavesByPath } from '../element/nest';
import type { Element } from '../element/types';
import { describe, FeedError } from '../errors';
import type { ArrayFile, ImageList, RecordIndex } from '../graph/file-args';
import { type GraphNode, listedPaths, nameOf, type Op, type Table } from '../graph/node';
import { native } from '../native/addon';
import { sliceCount } from '../sources/arrays/describe';
import { pathAt } from '../sources/image-folder';
import { positionsPerFile } from '../sources/records/source';
import { lastAtMost, runStarts } from '../sources/source';
import { hashText, mix } from './random';

// What decides an element's part in a split(). Users' trained models depend on every value that this file computes.

/** After these, a source position stands for no one element of the source. */
const LOSE_PLACES = new Set<Op>([
  'batch',
  'bucketByLength',
  'unbatch',
  'flatMap',
  'interleave',
  'concatenate',
  'sample',
  'registered',
]);

/** The source whose positions a node's elements have. A zipped element has those of its first part. */
export function sourceOf(node: GraphNode): GraphNode {
  if (!LOSE_PLACES.has(node.op)) return node.inputs.length > 0 ? sourceOf(node.inputs[0]) : node;
  const fix = node.op === 'registered' ? 'Split the dataset before it is registered' : 'Call split() before it';
  throw new FeedError(
    'INVALID_ARGUMENT',
    `split() goes by each element's place in its source, which is not known after ${nameOf(node)}(). ${fix}, or name a field to go by with { key }`,
  );
}

/** A file keeps its name when it is moved or compressed. */
export const plainNameOf = (path: string): string => basename(path).replace(/\.(gz|zst)$/, '');

/** Names for files that are one element each. Those of one name, as in 1/scan.npy and 2/scan.npy, keep their folders. */
function distinctNames(paths: readonly string[]): string[] {
  const names = paths.map(plainNameOf);
  let unsure = names.map((_, at) => at);
  for (let depth = 2; unsure.length > 0; depth++) {
    const firstPaths = new Map(unsure.map((at) => [names[at], paths[at]]));
    const shared = new Set(unsure.filter((at) => firstPaths.get(names[at]) !== paths[at]).map((at) => names[at]));
    unsure = unsure.filter((at) => shared.has(names[at]));
    for (const at of unsure) names[at] = paths[at].split(sep).slice(-depth).join('/');
  }
  return names;
}

type PlaceHash = (position: number) => number;

function ofWholeFiles(paths: readonly string[]): PlaceHash {
  const names = distinctNames(paths);
  return (position) => hashText(names[position]);
}

/** A hash of the place of a source's element: its file's name and its offset, or else its position. `data` is the node's. */
export function placeHashOf(source: GraphNode, data: unknown): PlaceHash {
  if (source.op === 'slices' && source.files) return ofWholeFiles(listedPaths(data as Table));
  if (source.op === 'imageFolder')
    return (at) =>
      hashText(
        pathAt(data as ImageList, at)
          .split(sep)
          .slice(-2)
          .join('/'),
      );
  if (source.op !== 'records' && source.op !== 'arrays') return (position) => position;

  const paths = source.files.map(({ path }) => path);
  if (source.op === 'arrays' && !source.args.slices) return ofWholeFiles(paths);
  const files = paths.map((path) => hashText(plainNameOf(path)));
  if (source.op === 'records' && source.args.count === undefined) {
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
  const value: unknown = field instanceof NDArray && field.shape.length === 0 ? field.toArray() : field;
  if (value === null || value === undefined || Number.isNaN(value)) {
    throw new FeedError(
      'INVALID_ARGUMENT',
      `The field "${key}" is ${describe(value)}, which names no part. Filter such elements out before split()`,
    );
  }
  return hashText(typeof value === 'object' ? native.fingerprint(value) : String(value as string | number));
}
