/* eslint-disable @typescript-eslint/no-require-imports -- They are ES modules, and sources cannot await an import. */
import type * as Flechette from '@uwdata/flechette' with { 'resolution-mode': 'import' };
import type * as Blocks from '@uwdata/flechette/dist/types/decode/block.js' with { 'resolution-mode': 'import' };
import type * as Schemas from '@uwdata/flechette/dist/types/decode/schema.js' with { 'resolution-mode': 'import' };
import type * as Tables from '@uwdata/flechette/dist/types/decode/table-from-ipc.js' with {
  'resolution-mode': 'import',
};
import type * as Encoding from '@uwdata/flechette/dist/types/encode/encode-ipc.js' with { 'resolution-mode': 'import' };
import type * as Flatbuffers from '@uwdata/flechette/dist/types/util/read.js' with { 'resolution-mode': 'import' };
import type * as Messages from '@uwdata/flechette/dist/types/decode/message.js' with { 'resolution-mode': 'import' };
import { native } from '../../../native/addon';

export type DataType = Flechette.DataType;
export type Schema = Flechette.Schema;
export type RecordBatch = Flechette.RecordBatch;
export type Batch = Flechette.Batch<unknown>;

const flechette = require('@uwdata/flechette/src/index.js') as typeof Flechette;
export const { field, tableFromIPC, Type } = flechette;
// Its public functions need a whole file and decode every column. These let us read only what is wanted.
export const { decodeBlocks } = require('@uwdata/flechette/src/decode/block.js') as typeof Blocks;
export const { decodeSchema } = require('@uwdata/flechette/src/decode/schema.js') as typeof Schemas;
export const { createTable } = require('@uwdata/flechette/src/decode/table-from-ipc.js') as typeof Tables;
export const { encodeIPC } = require('@uwdata/flechette/src/encode/encode-ipc.js') as typeof Encoding;
export const { readInt16, readObject } = require('@uwdata/flechette/src/util/read.js') as typeof Flatbuffers;
export const { decodeMessage } = require('@uwdata/flechette/src/decode/message.js') as typeof Messages;

for (const [type, codec] of [
  [flechette.CompressionType.LZ4_FRAME, 'lz4Frame'],
  [flechette.CompressionType.ZSTD, 'zstd'],
] as const) {
  const decode = (packed: Uint8Array, bytes?: number): Uint8Array => {
    const out = new Uint8Array(bytes ?? 0);
    if (out.length > 0 && !native.decompress(codec, packed, out)) throw new Error(`a buffer is not sound ${codec}`);
    return out;
  };
  // The program may use flechette too. Data that is no smaller is written as it is.
  if (!flechette.getCompressionCodec(type)) flechette.setCompressionCodec(type, { decode, encode: (bytes) => bytes });
}
