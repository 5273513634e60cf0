import { bytesOfArray, copyPart, recycle } from './memory';
import { NDArray } from './ndarray';
import type { Element, Leaf, Nest } from './types';

export type Branch<T> = Nest<T>[] | Record<string, Nest<T>>;

export function isBranch<T extends Leaf>(nest: Nest<T>): nest is Branch<T> {
  return typeof nest === 'object' && nest !== null && !(nest instanceof NDArray);
}

/** Assigns as an own key, even one named `__proto__`. */
export function setKey<T>(record: Record<string, T>, key: string, value: T): void {
  if (key !== '__proto__') record[key] = value;
  else Object.defineProperty(record, key, { value, enumerable: true, writable: true, configurable: true });
}

export function mapLeaves<T extends Leaf, U>(nest: Nest<T>, change: (leaf: T) => U): Nest<U> {
  if (!isBranch(nest)) return change(nest);
  if (Array.isArray(nest)) return nest.map((item) => mapLeaves(item, change));
  const mapped: Record<string, Nest<U>> = {};
  for (const key of Object.keys(nest)) setKey(mapped, key, mapLeaves(nest[key], change));
  return mapped;
}

/** What these keys lead to, if anything. */
export const nestAt = <T extends Leaf>(nest: Nest<T> | undefined, keys: readonly string[]): Nest<T> | undefined =>
  keys.reduce(
    (inner, key) =>
      isBranch(inner) && Object.hasOwn(inner, key) ? (inner as Record<string, Nest<T>>)[key] : undefined,
    nest,
  );

export function forEachLeaf<T extends Leaf>(nest: Nest<T>, visit: (leaf: T) => void): void {
  if (!isBranch(nest)) visit(nest);
  else for (const item of Array.isArray(nest) ? nest : Object.values(nest)) forEachLeaf(item, visit);
}

const copyLeaf = (leaf: Leaf): Leaf => (leaf instanceof NDArray ? copyPart(leaf, 0, leaf.shape.slice()) : leaf);

export function copyElement(element: Element): Element {
  return mapLeaves(element, copyLeaf);
}

/** About how much memory an element holds. */
export function bytesOfElement(element: Element): number {
  if (typeof element === 'number' || typeof element === 'boolean') return 8;
  let bytes = 0;
  forEachLeaf(element, (leaf) => {
    bytes += leaf instanceof NDArray ? 64 + bytesOfArray(leaf) : 8 + (typeof leaf === 'string' ? leaf.length : 0);
  });
  return bytes;
}

export function recycleElement(element: Element): void {
  forEachLeaf(element, (leaf) => {
    if (leaf instanceof NDArray) recycle(leaf);
  });
}

/** The place of a leaf in its element, as `image` or `boxes[0].x`. The element itself is ''. */
export function childPath(path: string, key: string | number): string {
  if (typeof key === 'number') return `${path}[${key}]`;
  return path === '' ? key : `${path}.${key}`;
}

export function describePath(path: string): string {
  return path === '' ? 'the element' : `field "${path}"`;
}

export function leavesByPath(element: Element, path = ''): [path: string, leaf: Leaf][] {
  if (!isBranch(element)) return [[path, element]];
  return Object.entries(element).flatMap(([key, item]) =>
    leavesByPath(item, childPath(path, Array.isArray(element) ? Number(key) : key)),
  );
}
