import { describe, FeedError, invalid } from '../errors';
import { isPlainObject } from '../util/checks';
import { type DType, DTYPES, formatShape } from './dtype';
import { NDArray } from './ndarray';
import { childPath, describePath, isBranch, mapLeaves } from './nest';
import { MAX_DEPTH } from './snapshot';
import type { Element, Leaf, Nest } from './types';

export interface ArraySpec {
  dtype: DType;
  /** Null stands for an axis whose length varies. */
  shape: (number | null)[];
}

/** An element's structure, with an ArraySpec at each leaf. A primitive has the dtype that it batches as, and rank 0. */
export type ElementSpec = Nest<ArraySpec | null>;

const PRIMITIVE_DTYPES: Partial<Record<string, DType>> = {
  number: 'float64',
  bigint: 'int64',
  boolean: 'bool',
  string: 'string',
};

function specOfLeaf(leaf: Leaf): ArraySpec | null {
  if (leaf instanceof NDArray) return { dtype: leaf.dtype, shape: leaf.shape.slice() };
  const dtype = PRIMITIVE_DTYPES[typeof leaf];
  return dtype ? { dtype, shape: [] } : null;
}

export function specOf(element: Element): ElementSpec {
  return mapLeaves(element, specOfLeaf);
}

export function isArraySpec(spec: unknown): spec is ArraySpec {
  return isPlainObject(spec) && typeof spec.dtype === 'string';
}

export function anElementSpec(spec: unknown, subject: string, depth = 0): ElementSpec {
  const isAxis = (length: unknown): boolean => length === null || (Number.isSafeInteger(length) && Number(length) >= 0);
  if (spec === null) return null;
  if (isArraySpec(spec)) {
    if (DTYPES.includes(spec.dtype) && Array.isArray(spec.shape) && spec.shape.every(isAxis)) {
      return { dtype: spec.dtype, shape: spec.shape.slice() };
    }
  } else if (depth < MAX_DEPTH && (Array.isArray(spec) || isPlainObject(spec))) {
    return mapBranch(spec, (item) => anElementSpec(item, subject, depth + 1));
  }
  throw invalid("a nest of { dtype, shape }, such as { dtype: 'float32', shape: [null, 28] },", subject, spec);
}

function mapBranch(branch: object, change: (item: ElementSpec, key: string) => ElementSpec): ElementSpec {
  const entries = Object.entries(branch).map(([key, item]) => [key, change(item as ElementSpec, key)] as const);
  return Array.isArray(branch) ? entries.map(([, item]) => item) : Object.fromEntries(entries);
}

/** The same spec with the first axis of every array unknown. */
export function withUnknownFirstAxis(spec: ElementSpec): ElementSpec {
  if (spec === null) return null;
  if (!isArraySpec(spec)) return mapBranch(spec, withUnknownFirstAxis);
  return { dtype: spec.dtype, shape: spec.shape.map((length, axis) => (axis === 0 ? null : length)) };
}

function describeSpec(spec: ElementSpec): string {
  return isArraySpec(spec) ? `${spec.dtype} ${formatShape(spec.shape)}` : describe(spec);
}

function sameKeys(a: object, b: object): boolean {
  const keys = Object.keys(a);
  return (
    Array.isArray(a) === Array.isArray(b) &&
    keys.length === Object.keys(b).length &&
    keys.every((key) => Object.hasOwn(b, key))
  );
}

/** The narrowest spec that holds both. */
export function mergeSpecs(a: ElementSpec, b: ElementSpec, path = ''): ElementSpec {
  if (a === null || b === null) return a ?? b;
  if (isArraySpec(a) && isArraySpec(b) && a.dtype === b.dtype && a.shape.length === b.shape.length) {
    return { dtype: a.dtype, shape: a.shape.map((length, axis) => (length === b.shape[axis] ? length : null)) };
  }
  if (!isArraySpec(a) && !isArraySpec(b) && sameKeys(a, b)) {
    return mapBranch(a, (item, key) => mergeSpecs(item, (b as Record<string, ElementSpec>)[key], childPath(path, key)));
  }
  throw new FeedError(
    'FAILED_PRECONDITION',
    `The elements have no one spec: ${describePath(path)} is ${describeSpec(a)} in one and ${describeSpec(b)} in another`,
  );
}

/** Throws, naming the field, unless the element fits the spec. */
export function checkAgainstSpec(element: Element, spec: ElementSpec, path = ''): void {
  if (isBranch(element)) {
    if (spec !== null && !isArraySpec(spec) && sameKeys(element, spec)) {
      for (const [key, item] of Object.entries(element))
        checkAgainstSpec(item, (spec as Record<string, ElementSpec>)[key], childPath(path, key));
      return;
    }
  } else {
    const found = specOfLeaf(element);
    if (found === null || spec === null) return;
    const fits = (shape: ArraySpec['shape']): boolean =>
      shape.length === found.shape.length &&
      shape.every((length, axis) => length === null || length === found.shape[axis]);
    if (isArraySpec(spec) && spec.dtype === found.dtype && fits(spec.shape)) return;
  }
  throw new FeedError(
    'INVALID_ARGUMENT',
    `The elementSpec says that ${describePath(path)} is ${describeSpec(spec)}, but it is ${describeSpec(specOf(element))}`,
  );
}
