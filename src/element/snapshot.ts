import { describe, FeedError } from '../errors';
import { isPlainObject } from '../util/checks';
import { ARRAY_TYPES, dtypeOfTypedArray, type FixedDType } from './dtype';
import { copyBytes, copyPart } from './memory';
import { assertIntact, NDArray } from './ndarray';
import { childPath, describePath, setKey } from './nest';
import type { Element, TensorLike } from './types';

export const MAX_DEPTH = 64;

export function isTensor(value: unknown): value is TensorLike {
  const tensor = value as Partial<TensorLike> | null | undefined;
  return typeof tensor?.dataSync === 'function' && typeof tensor.dtype === 'string' && Array.isArray(tensor.shape);
}

function fromView(view: ArrayBufferView, dtype: FixedDType, shape?: readonly number[]): NDArray {
  const data = new ARRAY_TYPES[dtype](copyBytes(view).buffer);
  return new NDArray(dtype, shape ?? [data.length], data);
}

function fromTensor(tensor: TensorLike): NDArray {
  const values = tensor.dataSync();
  const shape = tensor.shape.slice();
  if (tensor.dtype === 'string') return new NDArray('string', shape, (values as string[]).slice());
  // tfjs's JavaScript and WebGPU backends widen a tensor by changing its label, and leave its values as they were.
  const widened = tensor.dtype === 'float32' ? Float32Array : tensor.dtype === 'int32' ? Int32Array : undefined;
  if (widened && dtypeOfTypedArray(values) !== tensor.dtype)
    return new NDArray(tensor.dtype as FixedDType, shape, new widened(values as ArrayLike<number>));
  return fromView(values as ArrayBufferView, tensor.dtype as FixedDType, shape);
}

/** Carries the keys that lead to a bad value up the stack, so that the usual case builds no paths. */
class Unsupported extends Error {
  readonly keys: (string | number)[] = [];
}

function take(value: unknown, depth: number): Element {
  if (typeof value !== 'object' || value === null) {
    if (typeof value === 'function' || typeof value === 'symbol') throw new Unsupported(describe(value));
    return value as Element;
  }
  if (value instanceof NDArray) {
    const array = value as NDArray;
    assertIntact(array);
    return copyPart(array, 0, array.shape.slice());
  }
  const dtype = dtypeOfTypedArray(value);
  if (dtype) return fromView(value as ArrayBufferView, dtype);
  if (isTensor(value)) return fromTensor(value);
  if (depth >= MAX_DEPTH) {
    throw new FeedError('INVALID_ARGUMENT', `An element nests more than ${MAX_DEPTH} deep, or contains itself`);
  }
  if (Array.isArray(value)) return Array.from(value, (item, at) => takeChild(item, at, depth));
  if (!isPlainObject(value)) throw new Unsupported(describe(value));
  const record: Record<string, Element> = {};
  for (const key of Object.keys(value)) setKey(record, key, takeChild(value[key], key, depth));
  return record;
}

function takeChild(value: unknown, key: string | number, depth: number): Element {
  try {
    return take(value, depth + 1);
  } catch (error) {
    if (error instanceof Unsupported) error.keys.unshift(key);
    throw error;
  }
}

/** Makes an element of a user's value. It is a copy, so the user may reuse or change the original at once. */
export function snapshot(value: unknown): Element {
  try {
    return take(value, 0);
  } catch (error) {
    if (!(error instanceof Unsupported)) throw error;
    throw new FeedError(
      'INVALID_ARGUMENT',
      'Expected a primitive, an NDArray, a typed array, a tensor, an array or a plain object for ' +
        `${describePath(error.keys.reduce<string>(childPath, ''))}, received ${error.message}`,
    );
  }
}
