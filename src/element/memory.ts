import { native } from '../native/addon';
import type { NativeBlockHandle } from '../native/types';
import {
  ARRAY_TYPES,
  bytesOf,
  bytesPerValue,
  type DataByDType,
  type DType,
  type FixedDType,
  isFixed,
  sizeOf,
  slotsPerValue,
  type TypedArray,
} from './dtype';
import { borrowing, giveBack } from './garbage';
import { NDArray } from './ndarray';

/** Arrays of this size or more live in the native pool, aligned so that tfjs adopts them without a copy. */
export const MIN_POOLED_BYTES = 32 << 10;
/** From this size on, an element travels in buffers of its own, which the reader hands out without a copy. */
export const OWN_BUFFER_BYTES = 16 << 10;

/** Room for `count` values, which the caller must fill: pooled memory is not cleared. */
export function allocate<D extends FixedDType>(dtype: D, count: number): DataByDType[D] {
  const bytes = count * bytesPerValue(dtype);
  const Type = ARRAY_TYPES[dtype];
  if (bytes < MIN_POOLED_BYTES) return new Type(count * slotsPerValue(dtype)) as DataByDType[D];
  return new Type(borrowing(bytes, () => native.allocate(bytes))) as DataByDType[D];
}

/** As `allocate`, for bytes that are read from a file. It is the only view of its buffer. */
export function allocateBuffer(bytes: number): Buffer {
  return bytes < MIN_POOLED_BYTES ? Buffer.allocUnsafeSlow(bytes) : Buffer.from(allocate('uint8', bytes).buffer);
}

/** Frees a buffer that was read into, whether or not it is the pool's, and leaves its views empty. */
export function freeBuffer(buffer: ArrayBufferLike): void {
  if (buffer.byteLength >= MIN_POOLED_BYTES) giveBack(buffer);
  if (buffer.byteLength > 0) native.discard(buffer);
}

/** What a handle has kept in the core. */
export function openHandle({ handle, bytes }: NativeBlockHandle): unknown {
  return borrowing(bytes, () => native.openBlockHandle(handle));
}

/** An array whose values the caller must fill. */
export function allocateArray(dtype: DType, shape: readonly number[]): NDArray {
  return new NDArray(dtype, shape, isFixed(dtype) ? allocate(dtype, sizeOf(shape)) : new Array<string>(sizeOf(shape)));
}

/** Copies `count` values between arrays of one dtype, bit for bit. */
export function copyValues(source: NDArray, from: number, count: number, target: NDArray, to: number): void {
  if (isFixed(source.dtype)) {
    const slots = slotsPerValue(source.dtype);
    const data = source.data as Uint8Array;
    const part = count * slots === data.length ? data : data.subarray(from * slots, (from + count) * slots);
    (target.data as Uint8Array).set(part, to * slots);
    return;
  }
  const items: (string | Uint8Array)[] = target.data as string[];
  for (let i = 0; i < count; i++) {
    const item = (source.data as (string | Uint8Array)[])[from + i];
    items[to + i] = typeof item === 'string' ? item : copyBytes(item);
  }
}

export function copyBytes(view: ArrayBufferView): Uint8Array {
  const copy = allocate('uint8', view.byteLength);
  copy.set(bytesOf(view));
  return copy;
}

/** A new array of `shape`, copied from the values at `from` on. */
export function copyPart(source: NDArray, from: number, shape: readonly number[]): NDArray {
  const { dtype } = source;
  const count = sizeOf(shape);
  if (isFixed(dtype) && count * bytesPerValue(dtype) < MIN_POOLED_BYTES) {
    const slots = slotsPerValue(dtype);
    return new NDArray(dtype, shape, (source.data as TypedArray).slice(from * slots, (from + count) * slots));
  }
  const copy = allocateArray(dtype, shape);
  copyValues(source, from, count, copy, 0);
  return copy;
}

/** An array of `shape` over the same memory, from the value at `from` on. */
export function viewPart({ dtype, data }: NDArray, from: number, shape: readonly number[]): NDArray {
  const slots = slotsPerValue(dtype);
  const [start, end] = [from * slots, (from + sizeOf(shape)) * slots];
  return new NDArray(dtype, shape, Array.isArray(data) ? data.slice(start, end) : data.subarray(start, end));
}

/** Gives an array's pooled memory back now, and leaves the array empty. */
export function recycle({ data }: NDArray): void {
  for (const view of Array.isArray(data) ? data : [data]) {
    if (typeof view === 'string') return;
    if (view.byteLength >= MIN_POOLED_BYTES) giveBack(view.buffer);
  }
}

export function bytesOfArray({ data }: NDArray): number {
  if (!Array.isArray(data)) return data.byteLength;
  let bytes = 0;
  for (const item of data) bytes += 16 + item.length;
  return bytes;
}
