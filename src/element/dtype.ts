/** What `NDArray.data` is for each dtype. Half floats hold their bits; complex numbers alternate real and imaginary. */
export interface DataByDType {
  bool: Uint8Array;
  int8: Int8Array;
  uint8: Uint8Array;
  int16: Int16Array;
  uint16: Uint16Array;
  int32: Int32Array;
  uint32: Uint32Array;
  int64: BigInt64Array;
  uint64: BigUint64Array;
  float16: Uint16Array;
  bfloat16: Uint16Array;
  float32: Float32Array;
  float64: Float64Array;
  complex64: Float32Array;
  string: string[];
  bytes: Uint8Array[];
}

export type DType = keyof DataByDType;
export type FixedDType = Exclude<DType, 'string' | 'bytes'>;
export type RealDType = Exclude<FixedDType, 'complex64'>;
export type TypedArray = DataByDType[FixedDType];

interface TypedArrayConstructor {
  new (length: number): TypedArray;
  new (buffer: ArrayBufferLike, byteOffset?: number, length?: number): TypedArray;
  readonly BYTES_PER_ELEMENT: number;
  readonly name: string;
}

export const ARRAY_TYPES: Record<FixedDType, TypedArrayConstructor> = {
  bool: Uint8Array,
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
  complex64: Float32Array,
};

export const DTYPES = [...Object.keys(ARRAY_TYPES), 'string', 'bytes'] as readonly DType[];
export const REAL_DTYPES = DTYPES.filter(isReal);

export function isFixed(dtype: DType): dtype is FixedDType {
  return dtype !== 'string' && dtype !== 'bytes';
}

export function isReal(dtype: DType): dtype is RealDType {
  return isFixed(dtype) && dtype !== 'complex64';
}

/** Entries of `data` that one value takes. */
export function slotsPerValue(dtype: DType): number {
  return dtype === 'complex64' ? 2 : 1;
}

export function bytesPerValue(dtype: FixedDType): number {
  return ARRAY_TYPES[dtype].BYTES_PER_ELEMENT * slotsPerValue(dtype);
}

const DTYPES_BY_TAG = new Map<string, FixedDType>([
  ['Int8Array', 'int8'],
  ['Uint8Array', 'uint8'],
  ['Uint8ClampedArray', 'uint8'],
  ['Int16Array', 'int16'],
  ['Uint16Array', 'uint16'],
  ['Int32Array', 'int32'],
  ['Uint32Array', 'uint32'],
  ['BigInt64Array', 'int64'],
  ['BigUint64Array', 'uint64'],
  ['Float16Array', 'float16'],
  ['Float32Array', 'float32'],
  ['Float64Array', 'float64'],
]);

/** The dtype that a typed array stands for, or undefined for any other value. */
export function dtypeOfTypedArray(value: unknown): FixedDType | undefined {
  return ArrayBuffer.isView(value) ? DTYPES_BY_TAG.get((value as TypedArray)[Symbol.toStringTag]) : undefined;
}

export function bytesOf(view: ArrayBufferView): Uint8Array {
  return new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
}

export function sizeOf(shape: readonly number[]): number {
  let size = 1;
  for (const length of shape) size *= length;
  return size;
}

export function sameShape(a: readonly number[], b: readonly number[]): boolean {
  if (a.length !== b.length) return false;
  for (let axis = 0; axis < a.length; axis++) if (a[axis] !== b[axis]) return false;
  return true;
}

export function formatShape(shape: readonly (number | null)[]): string {
  return `[${shape.map(String).join(', ')}]`;
}
