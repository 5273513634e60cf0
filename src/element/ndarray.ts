import { FeedError } from '../errors';
import { native } from '../native/addon';
import { type DataByDType, type DType, sizeOf, slotsPerValue } from './dtype';

type ValueOf<D extends DType> = D extends 'bool'
  ? boolean
  : D extends 'int64' | 'uint64'
    ? bigint
    : D extends 'complex64'
      ? [real: number, imaginary: number]
      : D extends 'string'
        ? string
        : D extends 'bytes'
          ? Uint8Array
          : number;

export type Nested<T> = T | Nested<T>[];

/** A dense array in row-major order. Make one with `ndarray()`, which checks its arguments. */
export class NDArray<D extends DType = DType> {
  readonly dtype: D;
  readonly shape: readonly number[];
  readonly data: DataByDType[D];

  /** @internal */
  constructor(dtype: D, shape: readonly number[], data: DataByDType[D]) {
    this.dtype = dtype;
    this.shape = shape;
    this.data = data;
  }

  /** The values as nested JavaScript arrays; at rank 0, the value itself. */
  toArray(): Nested<ValueOf<D>> {
    assertIntact(this);
    const read = readerOf(this);
    let next = 0;
    const build = (axis: number): unknown =>
      axis === this.shape.length ? read(next++) : Array.from({ length: this.shape[axis] }, () => build(axis + 1));
    return build(0) as Nested<ValueOf<D>>;
  }

  /** Without this, `label < 5` would be false for every label. @internal */
  [Symbol.toPrimitive](hint: string): unknown {
    const value: unknown = this.shape.length === 0 ? this.toArray() : this;
    if (typeof value !== 'object') return value;
    const name = `NDArray of ${this.dtype} [${this.shape.join(', ')}]`;
    if (hint === 'string') return name;
    throw new FeedError('INVALID_ARGUMENT', `An ${name} is not a single value. Use its data or toArray()`);
  }
}

native.setArrayClass(NDArray);

export function assertIntact({ data, dtype, shape }: NDArray): void {
  if (data.length !== sizeOf(shape) * slotsPerValue(dtype)) {
    throw new FeedError(
      'FAILED_PRECONDITION',
      'This NDArray no longer holds its data: it was released, transferred or resized. Copy what you need first',
    );
  }
}

function readerOf({ data, dtype }: NDArray): (at: number) => unknown {
  switch (dtype) {
    case 'bool':
      return (at) => data[at] !== 0;
    case 'float16':
      return (at) => decodeHalf(data[at] as number, 10, 31);
    case 'bfloat16':
      return (at) => decodeHalf(data[at] as number, 7, 255);
    case 'complex64':
      return (at) => [data[2 * at], data[2 * at + 1]];
    default:
      return (at) => data[at];
  }
}

function decodeHalf(bits: number, fractionBits: number, topExponent: number): number {
  const sign = bits & 0x8000 ? -1 : 1;
  const exponent = (bits >> fractionBits) & topExponent;
  const fraction = (bits & ((1 << fractionBits) - 1)) / 2 ** fractionBits;
  const bias = topExponent >> 1;
  if (exponent === topExponent) return fraction === 0 ? sign * Infinity : NaN;
  return sign * (exponent === 0 ? fraction * 2 ** (1 - bias) : (1 + fraction) * 2 ** (exponent - bias));
}
