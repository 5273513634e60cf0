import { describe, FeedError } from '../errors';
import type { Columns } from './columns';
import { formatShape, sameShape, sizeOf } from './dtype';
import { allocate, allocateArray, copyValues } from './memory';
import { NDArray } from './ndarray';
import { type Branch, childPath, describePath, isBranch, setKey } from './nest';
import type { Element, Leaf, Nest, Primitive } from './types';

/** Makes one column of a field's arrays, which share a dtype. */
export type ArrayStacker = (arrays: NDArray[], path: string) => NDArray;

function describeValue(value: Element): string {
  if (value instanceof NDArray) return `a ${value.dtype} array of shape ${formatShape(value.shape)}`;
  return isBranch(value) || value === null || value === undefined ? describe(value) : `a ${typeof value}`;
}

function mismatch(path: string, first: Element, other: Element, fix: string): FeedError {
  const difference = `${describeValue(first)} in one and ${describeValue(other)} in another`;
  return new FeedError('INVALID_ARGUMENT', `The elements differ: ${describePath(path)} is ${difference}. ${fix}`);
}

export const stackEqualShapes: ArrayStacker = (arrays, path) => {
  const [{ dtype, shape }] = arrays;
  const other = arrays.find((array) => !sameShape(array.shape, shape));
  if (other) throw mismatch(path, arrays[0], other, 'Use paddedBatch() to pad them to one shape');
  const column = allocateArray(dtype, [arrays.length, ...shape]);
  const count = sizeOf(shape);
  arrays.forEach((array, at) => copyValues(array, 0, count, column, at * count));
  return column;
};

function stackBigInts(values: bigint[], path: string): NDArray {
  const shape = [values.length];
  if (values.every((value) => BigInt.asIntN(64, value) === value))
    return new NDArray('int64', shape, BigInt64Array.from(values));
  const unfit = values.find((value) => BigInt.asUintN(64, value) !== value);
  if (unfit === undefined) return new NDArray('uint64', shape, BigUint64Array.from(values));
  throw new FeedError(
    'OUT_OF_RANGE',
    `The values of ${describePath(path)}, such as ${unfit}, fit neither int64 nor uint64`,
  );
}

function stackPrimitives(values: Element[], path: string): NDArray {
  const shape = [values.length];
  switch (typeof values[0]) {
    case 'number': {
      const data = allocate('float64', values.length);
      data.set(values as number[]);
      return new NDArray('float64', shape, data);
    }
    case 'boolean':
      return new NDArray('bool', shape, Uint8Array.from(values, Number));
    case 'string':
      return new NDArray('string', shape, values.slice() as string[]);
    case 'bigint':
      return stackBigInts(values as bigint[], path);
    default:
      throw new FeedError(
        'INVALID_ARGUMENT',
        `No array can hold ${describePath(path)}, which is ${describe(values[0])}. Fill it in or drop it with map()`,
      );
  }
}

/** A primitive as an array of rank 0, of the dtype that it batches as. */
export function scalarOf(value: NonNullable<Primitive>, path = ''): NDArray {
  const { dtype, data } = stackPrimitives([value], path);
  return new NDArray(dtype, [], data);
}

class Stacker {
  readonly arrays: NDArray[] = [];
  readonly primitive: boolean[] = [];

  constructor(
    private readonly stackArrays: ArrayStacker,
    private readonly keyOrderMatters: boolean,
  ) {}

  stack(values: Element[], path: string): Nest<number> {
    const [first] = values;
    const at = values.findIndex(this.#differsFrom(first));
    if (at >= 0) {
      const fix =
        Array.isArray(first) && Array.isArray(values[at])
          ? 'A plain array is a structure, not a sequence: make it an NDArray or a typed array, and use paddedBatch()'
          : 'Give them one structure and dtype with map()';
      throw mismatch(path, first, values[at], fix);
    }

    if (!isBranch(first)) {
      const isArray = first instanceof NDArray;
      this.primitive.push(!isArray);
      return (
        this.arrays.push(isArray ? this.stackArrays(values as NDArray[], path) : stackPrimitives(values, path)) - 1
      );
    }
    const child = (key: string | number): Nest<number> =>
      this.stack(
        values.map((value) => (value as Record<string, Element>)[key]),
        childPath(path, key),
      );
    if (Array.isArray(first)) return first.map((_, key) => child(key));
    const layout: Record<string, Nest<number>> = {};
    for (const key of Object.keys(first)) setKey(layout, key, child(key));
    return layout;
  }

  #differsFrom(first: Element): (value: Element) => boolean {
    if (first instanceof NDArray) return (value) => !(value instanceof NDArray) || value.dtype !== first.dtype;
    if (!isBranch(first)) return (value) => typeof value !== typeof first;
    if (Array.isArray(first)) return (value) => !Array.isArray(value) || value.length !== first.length;
    const keys = Object.keys(first);
    const hasKeys = (value: Branch<Leaf>): boolean => {
      const own = Object.keys(value);
      const has = (key: string, at: number): boolean =>
        own[at] === key || (!this.keyOrderMatters && Object.hasOwn(value, key));
      return own.length === keys.length && keys.every(has);
    };
    return (value) => !isBranch(value) || Array.isArray(value) || !hasKeys(value);
  }
}

function run(stacker: Stacker, rows: Element[]): Columns {
  return { layout: stacker.stack(rows, ''), arrays: stacker.arrays, primitive: stacker.primitive };
}

/** Copies one or more elements into columns, or says which field keeps them apart. */
export function stack(rows: Element[], stackArrays = stackEqualShapes): Columns {
  return run(new Stacker(stackArrays, false), rows);
}

/** Columns that give back exactly these elements, if there are such. */
export function tryStack(rows: Element[], stackArrays = stackEqualShapes): Columns | undefined {
  try {
    return run(new Stacker(stackArrays, true), rows);
  } catch (error) {
    if (error instanceof FeedError) return undefined;
    throw error;
  }
}
