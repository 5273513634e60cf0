import type { RealDType } from '../element/dtype';

/** A cast to `to`, and then perhaps `x * factor + offset` or `(x - mean) / std` along the last axis. */
export interface Conversion {
  to: RealDType;
  factor?: number;
  offset?: number;
  mean?: number[];
  std?: number[];
}

/** One item that a kernel could not do. `status` is gRPC's. */
export interface KernelFailure {
  at: number;
  status: number;
  message: string;
}

export interface DecodeOptions {
  channels: number;
  dtype: 'uint8' | 'uint16';
  autoOrient: boolean;
  maxPixels: number;
  /** Left out for colours, so that such a graph keeps its id. */
  palette?: 'indices';
}

/** `nearest` keeps the dtype, `antialiasBytes` takes and gives uint8, and the others give float32. */
export const FILTERS = { nearest: 0, bilinear: 1, antialias: 2, antialiasBytes: 3 } as const;

export interface ImageRecipe {
  /** How to decode the inputs, or the dtype of their pixels. */
  from: DecodeOptions | RealDType;
  filter: (typeof FILTERS)[keyof typeof FILTERS];
  steps: Conversion[];
}

/**
 * An image's height, width and channels; then for its rows, and again for its columns: a window's start, length and
 * whether it is mirrored, the length that it is resized to, and the window that is kept of that.
 */
export const IMAGE_JOB_LENGTH = 17;

export type FeatureDType = Exclude<RealDType, 'float16' | 'bfloat16' | 'float64'> | 'string' | 'bytes';

export interface FeatureRequest {
  key: string;
  dtype: FeatureDType;
  sequence: boolean;
  /** The values in the feature or in each step. With `variable`, any multiple of it. */
  count: number;
  variable: boolean;
  required: boolean;
}

/** Records as places in one buffer. */
export interface PackedRecords {
  bytes: Uint8Array;
  starts: Float64Array;
  ends: Float64Array;
}

/** One feature of many records. */
export interface ParsedFeature extends Pick<FeatureRequest, 'key' | 'dtype' | 'sequence'> {
  values: ArrayBuffer;
  /** For each record the number of values, or of steps in a sequence; -1 where it is missing or the record failed. */
  lengths: Float64Array;
  /** Where each string or bytes value ends. */
  ends?: Float64Array;
  stepLengths?: Float64Array;
}

/** What native/addon exports of native/kernels. */
export interface KernelFunctions {
  gather(rows: ArrayBufferView, rowBytes: number, positions: Float64Array, out: ArrayBufferView): void;
  gatherRanges(bytes: Uint8Array, starts: Float64Array, ends: Float64Array, out: Uint8Array): void;
  convert(input: ArrayBufferView, from: RealDType, channels: number, steps: Conversion[], out: ArrayBufferView): void;
  transpose(
    input: ArrayBufferView,
    valueBytes: number,
    shape: readonly number[],
    order: number[],
    out: ArrayBufferView,
  ): void;
  /** Writes each file's height, width and channels. */
  measureImages(files: ArrayBufferView[], options: DecodeOptions, shapes: Float64Array): KernelFailure[];
  transformImages(
    recipe: ImageRecipe,
    inputs: ArrayBufferView[],
    jobs: Int32Array,
    outputs: ArrayBufferView[],
  ): KernelFailure[];
  /** Without requests, it reads all that the first record has. */
  parseExamples(
    records: Uint8Array[] | PackedRecords,
    requests?: FeatureRequest[],
  ): { features: ParsedFeature[]; failures: KernelFailure[] };
}
