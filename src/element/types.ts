import type { DType } from './dtype';
import type { NDArray } from './ndarray';

export type Primitive = number | bigint | boolean | string | null | undefined;
export type Leaf = Primitive | NDArray;
export type Nest<T> = T | Nest<T>[] | { [key: string]: Nest<T> };

/** What a dataset yields: plain objects and arrays, whose leaves are NDArrays and primitives. */
export type Element = Nest<Leaf>;

/** A tfjs tensor, known by its shape so that tfjs need not be loaded. */
export interface TensorLike {
  readonly dtype: string;
  readonly shape: readonly number[];
  dataSync(): unknown;
}

interface DTypeByTag {
  Int8Array: 'int8';
  Uint8Array: 'uint8';
  Uint8ClampedArray: 'uint8';
  Int16Array: 'int16';
  Uint16Array: 'uint16';
  Int32Array: 'int32';
  Uint32Array: 'uint32';
  BigInt64Array: 'int64';
  BigUint64Array: 'uint64';
  Float32Array: 'float32';
  Float64Array: 'float64';
}

export type DTypeOfView<T> = T extends { [Symbol.toStringTag]: infer Tag extends keyof DTypeByTag }
  ? DTypeByTag[Tag]
  : DType;

/** Any other array needs a case of its own: mapped by keys, a list that may hold lists would be expanded without end. */
export type Tuple = readonly [] | readonly [unknown, ...unknown[]];

/** The element that a value becomes: its typed arrays and tensors arrive as NDArrays. */
export type ElementOf<T> = T extends Leaf
  ? T
  : T extends ArrayBufferView
    ? NDArray<DTypeOfView<T>>
    : T extends TensorLike
      ? NDArray
      : T extends Tuple
        ? { -readonly [K in keyof T]: ElementOf<T[K]> }
        : T extends readonly (infer Item)[]
          ? ElementOf<Item>[]
          : { -readonly [K in keyof T]: ElementOf<T[K]> };

declare const ITEM: unique symbol;

/** A batch of primitives. It remembers their type, which `unbatch` gives back. */
export type BatchOf<Item, D extends DType> = NDArray<D> & { readonly [ITEM]?: Item };

/** A batch of elements: the same structure, with an NDArray at each leaf. */
export type Batched<T> =
  T extends NDArray<infer D>
    ? typeof ITEM extends keyof T
      ? BatchOf<T, D>
      : NDArray<D>
    : T extends number
      ? BatchOf<number, 'float64'>
      : T extends bigint
        ? BatchOf<bigint, 'int64' | 'uint64'>
        : T extends boolean
          ? BatchOf<boolean, 'bool'>
          : T extends string
            ? BatchOf<string, 'string'>
            : T extends Tuple
              ? { [K in keyof T]: Batched<T[K]> }
              : T extends readonly (infer Item)[]
                ? Batched<Item>[]
                : { [K in keyof T]: Batched<T[K]> };

interface PrimitiveByDType {
  float64: number;
  int64: bigint;
  uint64: bigint;
  bool: boolean;
  string: string;
}

/** One element of a batch. An array of rank 1 whose dtype is that of a primitive gives primitives. */
export type Unbatched<T> =
  T extends NDArray<infer D>
    ? typeof ITEM extends keyof T
      ? NonNullable<T[typeof ITEM & keyof T]>
      : NDArray<D> | PrimitiveByDType[D & keyof PrimitiveByDType]
    : T extends Tuple
      ? { [K in keyof T]: Unbatched<T[K]> }
      : T extends readonly (infer Item)[]
        ? Unbatched<Item>[]
        : { [K in keyof T]: Unbatched<T[K]> };

/** One slice of what `fromTensorSlices` takes. */
export type SliceOf<T> = T extends readonly (infer Item)[]
  ? ElementOf<Item>
  : T extends NDArray | ArrayBufferView | TensorLike
    ? ElementOf<T>
    : { -readonly [K in keyof T]: SliceOf<T[K]> };
