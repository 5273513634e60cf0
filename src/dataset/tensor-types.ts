import type { NDArray } from '../element/ndarray';
import type { ElementOf, Tuple } from '../element/types';
import type { ElementContext } from '../engine/run/invoke';
import type { FromTfjs, TensorTools } from '../tfjs/tensor-function';

/** The second argument of a function that `mapTensors` calls. */
export interface TensorContext extends ElementContext, TensorTools {}

/** An element with a tensor in place of each number, boolean and numeric array. */
export type Tensors<T> = T extends string | bigint | null | undefined | NDArray<'string' | 'bytes'>
  ? T
  : T extends number | boolean | NDArray
    ? FromTfjs
    : T extends Tuple
      ? { [K in keyof T]: Tensors<T[K]> }
      : T extends readonly (infer Item)[]
        ? Tensors<Item>[]
        : { [K in keyof T]: Tensors<T[K]> };

/** An element made of a function's result, in which whatever has no type is taken for a tensor. */
export type FromTensors<R> = 0 extends 1 & R
  ? NDArray
  : R extends
        NDArray | ArrayBufferView | { dataSync(): unknown } | string | number | bigint | boolean | null | undefined
    ? ElementOf<R>
    : R extends Tuple
      ? { -readonly [K in keyof R]: FromTensors<R[K]> }
      : R extends readonly (infer Item)[]
        ? FromTensors<Item>[]
        : { -readonly [K in keyof R]: FromTensors<R[K]> };
