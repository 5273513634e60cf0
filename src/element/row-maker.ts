import { compileFunction } from 'node:vm';
import { type Columns, leafOf } from './columns';
import type { copyPart } from './memory';
import type { Element, Leaf, Nest } from './types';

const MAX_KNOWN = 256;

type Make = (data: unknown[], leaf: (column: number, at: number) => Leaf, at: number) => Element;

const known = new Map<string, Make>();

function literalOf(layout: Nest<number>, columns: Columns): string {
  if (typeof layout === 'number') {
    const isPlain = columns.primitive[layout] && columns.arrays[layout].dtype !== 'bool';
    return isPlain ? `data[${layout}][at]` : `leaf(${layout}, at)`;
  }
  if (Array.isArray(layout)) return `[${layout.map((item) => literalOf(item, columns)).join()}]`;
  // Only a computed key makes a field of this name.
  const keyOf = (name: string): string => (name === '__proto__' ? '["__proto__"]' : JSON.stringify(name));
  const fields = Object.entries(layout).map(([name, item]) => `${keyOf(name)}:${literalOf(item, columns)}`);
  return `{${fields.join()}}`;
}

/** As `rowOf`, for many rows. It compiles a literal, which V8 makes many times faster than an object that grows key by key. */
export function rowMaker(columns: Columns, part: typeof copyPart): (at: number) => Element {
  const source = `return ${literalOf(columns.layout, columns)};`;
  const make = known.get(source) ?? (compileFunction(source, ['data', 'leaf', 'at']) as Make);
  if (known.size >= MAX_KNOWN) known.clear();
  known.set(source, make);
  const data = columns.arrays.map((array) => array.data);
  const leaf = (column: number, at: number): Leaf => leafOf(columns, column, at, part);
  return (at) => make(data, leaf, at);
}
