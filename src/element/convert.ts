import { FeedError } from '../errors';
import { native } from '../native/addon';
import { isReal, type RealDType, sizeOf, type TypedArray } from './dtype';
import { allocate } from './memory';
import { NDArray } from './ndarray';

export interface Affine {
  factor: number;
  offset: number;
}

/** Casts, and scales in the same pass, with the native kernel. */
export function convert<D extends RealDType>(array: NDArray, to: D, affine?: Affine): NDArray<D> {
  const { dtype, shape } = array;
  if (!isReal(dtype)) throw new FeedError('INVALID_ARGUMENT', `Expected real numbers to convert, received ${dtype}`);
  const out = allocate(to, sizeOf(shape));
  native.convert(array.data as TypedArray, dtype, out, to, affine?.factor, affine?.offset);
  return new NDArray(to, shape, out);
}
