// Tells images from other arrays.
import { type DType, isReal } from '../../element/dtype';
import { NDArray } from '../../element/ndarray';
import type { Leaf } from '../../element/types';

/** Smaller arrays are more likely to be boxes or points. One without channels has less to show that it is not. */
const MIN_SIDE = 5;
const MIN_GREY_SIDE = 8;

export interface ImageLayout {
  height: number;
  width: number;
  channels: number;
  channelsFirst: boolean;
}

export function layoutOf({ dtype, shape }: { dtype: DType; shape: readonly number[] }): ImageLayout | undefined {
  if (!isReal(dtype)) return undefined;
  if (shape.length === 2) {
    const [height, width] = shape;
    return Math.min(height, width) >= MIN_GREY_SIDE ? { height, width, channels: 1, channelsFirst: false } : undefined;
  }
  if (shape.length !== 3) return undefined;
  const [a, b, c] = shape;
  return [
    { height: a, width: b, channels: c, channelsFirst: false },
    { height: b, width: c, channels: a, channelsFirst: true },
  ].find(({ height, width, channels }) => [1, 3, 4].includes(channels) && Math.min(height, width) >= MIN_SIDE);
}

/** The bytes of a file or record, if a leaf could be one. */
export function bytesIn(leaf: Leaf): Uint8Array | undefined {
  if (!(leaf instanceof NDArray)) return undefined;
  if (leaf.dtype === 'uint8' && leaf.shape.length === 1) return leaf.data as Uint8Array;
  return leaf.dtype === 'bytes' && leaf.data.length === 1 ? (leaf.data[0] as Uint8Array) : undefined;
}

const SIGNATURE = /^(\xff\xd8\xff|\x89PNG\r\n|GIF8[79]a|RIFF.{4}WEBP|BM.{4}\0{4})/s;

export function isEncodedImage(leaf: Leaf): boolean {
  const bytes = bytesIn(leaf);
  return bytes !== undefined && SIGNATURE.test(String.fromCharCode(...bytes.subarray(0, 12)));
}
