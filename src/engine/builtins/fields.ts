import { bytesOfColumns, type Columns, singleColumn } from '../../element/columns';
import { bytesOfArray, copyPart } from '../../element/memory';
import { childPath, describePath, isBranch, mapLeaves, setKey } from '../../element/nest';
import { tryStack } from '../../element/stack';
import type { Element, Leaf, Nest } from '../../element/types';
import { describe, FeedError } from '../../errors';
import type { Block } from '../blocks/block';
import { PackedBlock } from '../blocks/packed-block';
import type { Work } from './work';

/** The keys that lead to a leaf. */
export type Path = readonly string[];

function leafAt<T extends Leaf>(root: Nest<T>, path: Path, takesLists = false): T {
  const place = (depth: number): string => describePath(path.slice(0, depth).reduce(childPath, ''));
  let nest = root;
  for (const [depth, name] of path.entries()) {
    if (!isBranch(nest) || !Object.hasOwn(nest, name)) {
      const has = isBranch(nest) ? `It has: ${Object.keys(nest).join(', ')}` : 'It is a single value';
      throw new FeedError('INVALID_ARGUMENT', `There is no field "${name}" in ${place(depth)}. ${has}`);
    }
    nest = (nest as Record<string, Nest<T>>)[name];
  }
  if (!isBranch(nest) || (takesLists && Array.isArray(nest))) return nest as T;
  const fix = 'Name the field, as in map({ image: ops.scale(1 / 255) })';
  throw new FeedError(
    'INVALID_ARGUMENT',
    `Expected an array or a number for ${place(path.length)}, received ${describe(nest)}. ${fix}`,
  );
}

/** A copy of a nest's structure, with `valueOf(n)` at the end of path n. */
function withFields<T extends Leaf>(nest: Nest<T>, paths: Path[], valueOf: (field: number) => Nest<T>): Nest<T> {
  if (paths[0].length === 0) return valueOf(0);
  const copy = mapLeaves(nest, (leaf) => leaf);
  paths.forEach((path, field) => {
    let parent = copy as Record<string, Nest<T>>;
    for (const name of path.slice(0, -1)) parent = parent[name] as typeof parent;
    setKey(parent, path[path.length - 1], valueOf(field));
  });
  return copy;
}

/** One leaf of each element, or a plain list if it `takesLists`, as a block. Elements that lack it fail. */
export function fieldOf(block: Block, path: Path, work: Work, takesLists = false): Block {
  if (block instanceof PackedBlock && path.length === 0) return block;
  const { columns } = block;
  try {
    if (columns) {
      const column = leafAt(columns.layout, path);
      return block.withContent(singleColumn(columns.arrays[column], columns.primitive[column]));
    }
  } catch {
    // Each element fails below, with its own position.
  }
  return block.withContent(work.each(block.views(), (row: Element) => leafAt(row, path, takesLists)));
}

/** The rest of the elements as columns, if they are alike. The fields at `paths` only hold places. */
function restAsColumns(block: Block, paths: Path[], work: Work): Columns | undefined {
  if (block.columns) return block.columns;
  const rows = work.each(block.views(), (row: Element) => withFields<Leaf>(row, paths, () => 0));
  const standIn = rows.find((row) => row !== undefined);
  return tryStack(rows.map((row) => row ?? standIn));
}

function joinAsColumns(block: Block, rest: Columns, paths: Path[], fields: Block[], work: Work): Block {
  const parts = [rest, ...fields.map((field) => field.content as Columns)];
  const all = parts.flatMap(({ arrays, primitive }) =>
    arrays.map((array, at) => ({ array, primitive: primitive[at] })),
  );
  let first = rest.arrays.length;
  const grafted = withFields(rest.layout, paths, (field) => {
    const { layout, arrays } = parts[field + 1];
    first += arrays.length;
    return mapLeaves(layout, (column) => first - arrays.length + column);
  });
  const kept: number[] = [];
  const layout = mapLeaves(grafted, (column) => kept.push(column) - 1);
  let arrays = kept.map((column) => all[column].array);

  // Copying a few borrowed labels spares the reader a copy of all that was made here.
  const isBorrowed = (at: number): boolean => block.shared && rest === block.columns && kept[at] < rest.arrays.length;
  const borrowed = arrays.reduce((bytes, array, at) => bytes + (isBorrowed(at) ? bytesOfArray(array) : 0), 0);
  const shared = fields.some((field) => field.shared) || borrowed > bytesOfColumns(parts[1]);
  if (!shared) arrays = arrays.map((array, at) => (isBorrowed(at) ? copyPart(array, 0, array.shape) : array));
  const primitive = kept.map((column) => all[column].primitive);
  return block.withContent({ layout, arrays, primitive }, work.gaps.length > 0 ? work.gaps : undefined, shared);
}

/** The block with each of `fields` at its path. */
export function withFieldsOf(block: Block, paths: Path[], fields: Block[], work: Work): Block {
  const gaps = work.gaps.length > 0 ? work.gaps : undefined;
  if (paths[0].length === 0) return block.withContent(fields[0].content, gaps, fields[0].shared);
  const rest = fields.every((field) => field.columns) ? restAsColumns(block, paths, work) : undefined;
  if (rest) return joinAsColumns(block, rest, paths, fields, work);

  const values = fields.map((field) => field.views());
  const rows = work.each(block.views(), (row: Element, at) => withFields(row, paths, (field) => values[field][at]));
  const shared = [block, ...fields].some((part) => part.shared || (part.columns && part.length > 1));
  return block.withContent(rows, gaps, shared);
}
