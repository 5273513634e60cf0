import type { RealDType } from '../element/dtype';

/** The codes of native/kernels/augment.cc, with their arguments. A `fill` is a value for each channel. */
export const ADJUSTMENTS = {
  /** These three, and `sharpness`, take a factor, of which 1 changes nothing. */
  brightness: 0,
  contrast: 1,
  saturation: 2,
  /** Turns of the colour wheel. */
  hue: 3,
  sharpness: 4,
  /** The bits to keep. */
  posterize: 5,
  /** The least value to invert. */
  solarize: 6,
  autoContrast: 7,
  equalize: 8,
  /** The channels of the result. */
  grey: 9,
  /** The six numbers of a matrix from the result's pixels to the source's, and a fill. */
  nearest: 10,
  bilinear: 11,
  /** The weights down, and those across, each after their count. */
  blur: 12,
  /** A place in BORDERS; the left, top, right and bottom; and a fill. */
  pad: 13,
  /** The top, left, height and width; and a fill, or a seed for noise. */
  erase: 14,
  noise: 15,
} as const;

export const BORDERS = ['constant', 'edge', 'reflect', 'symmetric'] as const;

export interface AugmentFunctions {
  /** `program` has each adjustment's code, the number of its arguments, and those. To erase, `out` may be the image. */
  augmentImage(
    image: ArrayBufferView,
    dtype: RealDType,
    height: number,
    width: number,
    program: Float64Array,
    out: ArrayBufferView,
  ): void;
  /** Leaves `share` of each of `own`, and adds the rest of each of `other`. */
  mixValues(own: Float32Array, other: Float32Array, share: number): void;
  /** Copies `rows` runs of `bytes`, whose starts lie `stride` apart in both. */
  copyRows(from: Uint8Array, to: Uint8Array, stride: number, bytes: number, rows: number): void;
}
