import { describe, FeedError, invalid } from '../errors';
import { aCount, oneOf } from '../util/checks';
import { convert } from './convert';
import {
  ARRAY_TYPES,
  type DType,
  DTYPES,
  dtypeOfTypedArray,
  type FixedDType,
  formatShape,
  isFixed,
  sizeOf,
  slotsPerValue,
  type TypedArray,
} from './dtype';
import { NDArray, type Nested } from './ndarray';
import type { DTypeOfView } from './types';

const MAX_RANK = 32;
const aDType = oneOf(DTYPES);

function flatten(values: unknown): { items: unknown[]; shape: number[] } {
  const shape: number[] = [];
  for (let first = values; Array.isArray(first) && shape.length <= MAX_RANK; first = first[0]) shape.push(first.length);
  if (shape.length === 1 && !(values as unknown[]).some(Array.isArray)) return { items: values as unknown[], shape };
  const items: unknown[] = [];
  const visit = (value: unknown, axis: number): void => {
    if (Array.isArray(value) ? value.length !== shape[axis] : axis < shape.length) {
      throw invalid(`nested arrays of one shape, ${formatShape(shape)},`, 'the data of ndarray()', value);
    }
    if (Array.isArray(value)) for (const item of value) visit(item, axis + 1);
    else items.push(value);
  };
  visit(values, 0);
  return { items, shape };
}

function inferDType(items: unknown[] = []): DType {
  // float64 would round a bigint.
  const item = typeof items[0] === 'number' ? items.find((other) => typeof other === 'bigint') : items[0];
  if (item instanceof Uint8Array) return 'bytes';
  const byType: Partial<Record<string, DType>> = { bigint: 'int64', boolean: 'bool', string: 'string' };
  return byType[typeof item] ?? 'float64';
}

function refuseItem(item: unknown, at: number, dtype: DType): never {
  throw new FeedError(
    'INVALID_ARGUMENT',
    `Expected a value that ${dtype} can hold for item ${at} of ndarray(), received ${describe(item)}`,
  );
}

const NUMBER_TYPES = new Set<DType>(['int8', 'uint8', 'int16', 'uint16', 'int32', 'uint32', 'float32', 'float64']);

/** The usual case in one pass: numbers that `dtype` can hold. */
function encodeNumbers(items: ArrayLike<unknown>, dtype: FixedDType): TypedArray | undefined {
  const data = new ARRAY_TYPES[dtype](items.length);
  const rounds = dtype === 'float32' || dtype === 'float64';
  for (let at = 0; at < items.length; at++) {
    const item = items[at];
    if (typeof item !== 'number') return undefined;
    data[at] = item;
    if (!rounds && data[at] !== item) return undefined;
  }
  return data;
}

function encode(items: ArrayLike<unknown>, dtype: DType): NDArray['data'] {
  const numbers = isFixed(dtype) && NUMBER_TYPES.has(dtype) && encodeNumbers(items, dtype);
  if (numbers) return numbers;
  const list = Array.from(items);
  const expect = (test: (item: unknown) => boolean): void => {
    const at = list.findIndex((item) => !test(item));
    if (at >= 0) refuseItem(list[at], at, dtype);
  };
  if (!isFixed(dtype)) {
    expect((item) => (dtype === 'string' ? typeof item === 'string' : item instanceof Uint8Array));
    // A Buffer is a Uint8Array whose slice() does not copy.
    return (dtype === 'string' ? list : (list as Uint8Array[]).map(plainView)) as string[];
  }
  expect((item) => ['number', 'bigint', 'boolean'].includes(typeof item));
  if (dtype === 'float16' || dtype === 'bfloat16') {
    return convert(new NDArray('float64', [list.length], Float64Array.from(list, Number)), dtype).data;
  }
  const data = new ARRAY_TYPES[dtype](list.length);
  const rounds = dtype === 'float32' || dtype === 'float64' || dtype === 'complex64';
  const wide = dtype === 'int64' || dtype === 'uint64';
  for (const [at, item] of (list as (number | bigint | boolean)[]).entries()) {
    if (!rounds && !Number.isInteger(Number(item))) refuseItem(item, at, dtype);
    const value = wide ? BigInt(item) : Number(item);
    data[at] = value;
    if ((!rounds && data[at] !== value) || (dtype === 'bool' && value > 1)) refuseItem(item, at, dtype);
  }
  return data;
}

const plainView = (view: Uint8Array): Uint8Array => new Uint8Array(view.buffer, view.byteOffset, view.length);

function adopt(view: TypedArray, own: DType, dtype: DType): NDArray['data'] {
  if (!isFixed(dtype))
    throw invalid(`an array of ${dtype === 'string' ? 'strings' : 'Uint8Arrays'}`, `dtype ${dtype}`, view);
  const Type = ARRAY_TYPES[dtype];
  if (!isFixed(own) || Type !== ARRAY_TYPES[own]) return encode(view, dtype);
  const unfit = dtype === 'bool' ? (view as Uint8Array).findIndex((byte) => byte > 1) : -1;
  if (unfit >= 0) refuseItem(view[unfit], unfit, dtype);
  return view.constructor === Type ? view : new Type(view.buffer, view.byteOffset, view.length);
}

/**
 * Makes an NDArray. A typed array of the dtype's own kind is used as it is, without a copy; for float16 and bfloat16
 * that is a Uint16Array of bits. Other data is converted, and refused where an integer dtype cannot hold a value.
 */
export function ndarray<T extends ArrayBufferView>(data: T, shape?: readonly number[]): NDArray<DTypeOfView<T>>;
export function ndarray(data: Nested<number>, shape?: readonly number[]): NDArray<'float64'>;
export function ndarray(data: Nested<bigint>, shape?: readonly number[]): NDArray<'int64'>;
export function ndarray(data: Nested<boolean>, shape?: readonly number[]): NDArray<'bool'>;
export function ndarray(data: Nested<string>, shape?: readonly number[]): NDArray<'string'>;
export function ndarray(data: Nested<Uint8Array>[], shape?: readonly number[]): NDArray<'bytes'>;
export function ndarray<D extends DType>(
  data: ArrayBufferView | Nested<number | bigint | boolean | string | Uint8Array>,
  shape: readonly number[] | undefined,
  dtype: D,
): NDArray<D>;
export function ndarray(data: unknown, shape?: readonly number[], dtype?: DType): NDArray {
  if (shape !== undefined && !Array.isArray(shape))
    throw invalid('an array of lengths', 'the shape of ndarray()', shape);
  const own = dtypeOfTypedArray(data);
  const nested = own ? undefined : flatten(data);
  const type = dtype === undefined ? (own ?? inferDType(nested?.items)) : aDType(dtype, 'the dtype of ndarray()');
  const values = own ? adopt(data as TypedArray, own, type) : encode(nested?.items ?? [], type);

  const count = values.length / slotsPerValue(type);
  const natural = nested && type !== 'complex64' ? nested.shape : [Math.floor(count)];
  const axes = (shape ?? natural).map((length, axis) => aCount(length, `axis ${axis} of the shape of ndarray()`));
  if (axes.length > MAX_RANK) throw invalid(`at most ${MAX_RANK} axes`, 'the shape of ndarray()', axes);
  if (sizeOf(axes) !== count) throw invalid(`${sizeOf(axes)} values`, `shape ${formatShape(axes)}`, count);
  return new NDArray(type, axes, values);
}
