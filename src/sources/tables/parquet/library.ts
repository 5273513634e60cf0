/* eslint-disable @typescript-eslint/no-require-imports -- They are ES modules, and sources cannot await an import. */
import type * as Hyparquet from 'hyparquet' with { 'resolution-mode': 'import' };
import type * as Column from 'hyparquet/src/column.js' with { 'resolution-mode': 'import' };
import type * as Delta from 'hyparquet/src/delta.js' with { 'resolution-mode': 'import' };
import type * as Encoding from 'hyparquet/src/encoding.js' with { 'resolution-mode': 'import' };
import type * as Plain from 'hyparquet/src/plain.js' with { 'resolution-mode': 'import' };

export type SchemaTree = Hyparquet.SchemaTree;
export type SchemaElement = Hyparquet.SchemaElement;
export type FileMetadata = Hyparquet.FileMetaData;
export type PageHeader = ReturnType<typeof Column.parquetHeader>;

export const { parquetMetadata, parquetSchema } = require('hyparquet') as typeof Hyparquet;
export const { parquetHeader } = require('hyparquet/src/column.js') as typeof Column;
export const { deltaBinaryUnpack, deltaByteArray, deltaLengthByteArray } =
  require('hyparquet/src/delta.js') as typeof Delta;
export const { byteStreamSplit } = require('hyparquet/src/encoding.js') as typeof Encoding;
export const { readPlain } = require('hyparquet/src/plain.js') as typeof Plain;
