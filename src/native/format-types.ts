import type { RealDType } from '../element/dtype';

/** `deflate` is a bare stream, as in a zip archive. */
export type Packing = 'gzip' | 'zlib' | 'deflate' | 'zstd';

declare const UNPACKER: unique symbol;
export interface Unpacker {
  readonly [UNPACKER]: true;
}

/** What native/addon exports of native/formats. A "record" is one of a TFRecord file, with its header and checksums. */
export interface FormatFunctions {
  /** The length of the data of the record that `bytes` begin with, or -1 if its header is not sound. */
  recordLength(bytes: Uint8Array): number;
  /** Where the first sound header begins, or -1. */
  findRecord(bytes: Uint8Array): number;
  /** The ends of the leading records that are whole, and have sound headers and at most `maxDataBytes`. */
  recordEnds(bytes: Uint8Array, maxDataBytes: number): Float64Array;
  /** For each record: 0 if it is sound, 1 for a bad header, 2 if it is cut short, 3 for bad data. */
  checkRecords(bytes: Uint8Array, starts: Float64Array, ends: Float64Array): Uint8Array;
  /** Frees a buffer that is not the pool's, and leaves its views empty. */
  discard(buffer: ArrayBufferLike): void;
  writeRecord(data: Uint8Array, out: Uint8Array): void;

  openUnpacker(packing: Packing): Unpacker;
  /** `whole` says that the stream may end here. */
  unpack(
    unpacker: Unpacker,
    input: Uint8Array,
    out: Uint8Array,
  ): { consumed: number; produced: number; whole: boolean };
  closeUnpacker(unpacker: Unpacker): void;

  /** False unless the input is sound, and fills `out` exactly. */
  decompress(codec: 'none' | 'lz4' | 'lz4Frame' | 'zstd' | 'snappy', packed: Uint8Array, out: Uint8Array): boolean;
  /** Fills `out` from Parquet's runs and packed groups. Of levels, it gives the least. */
  decodeHybrid(input: Uint8Array, bitWidth: number, out: Uint8Array): number;
  decodeHybrid(input: Uint8Array, bitWidth: number, out: Uint32Array): void;
  lookUp(dictionary: ArrayBufferView, from: RealDType, indices: Uint32Array, to: RealDType, out: ArrayBufferView): void;
}
