import type * as Writer from 'hyparquet-writer' with { 'resolution-mode': 'import' };
import { NDArray } from '../../element/ndarray';
import { bytesOfElement, childPath, describePath, isBranch } from '../../element/nest';
import type { Element } from '../../element/types';
import { FeedError } from '../../errors';
import type { ColumnType } from '../../graph/file-args';
import type { ScalarType } from '../tables/column-type';
import type { SchemaElement } from '../tables/parquet/library';
import { checkFits } from './element-type';
import type { PartWriter } from './frames-part';

/** The writer holds a row group as JavaScript values, which take several times this. */
const ROW_GROUP_BYTES = 8 << 20;

function leafOf(dtype: ScalarType['dtype']): Omit<SchemaElement, 'name'> {
  const integer = /^(u?)int(\d+)$/.exec(dtype);
  if (integer) {
    const converted_type = `${integer[1] && 'U'}INT_${integer[2]}` as 'INT_8';
    return { type: integer[2] === '64' ? 'INT64' : 'INT32', converted_type };
  }
  const others: Record<string, Omit<SchemaElement, 'name'>> = {
    bool: { type: 'BOOLEAN' },
    float16: { type: 'FIXED_LEN_BYTE_ARRAY', type_length: 2, logical_type: { type: 'FLOAT16' } },
    float32: { type: 'FLOAT' },
    float64: { type: 'DOUBLE' },
    string: { type: 'BYTE_ARRAY', converted_type: 'UTF8' },
    bytes: { type: 'BYTE_ARRAY' },
  };
  return others[dtype];
}

function schemaOf(name: string, type: ColumnType): SchemaElement[] {
  const own = { name, repetition_type: 'OPTIONAL' } as const;
  if (type.kind === 'scalar') return [{ ...own, ...leafOf(type.dtype) }];
  if (type.kind === 'struct')
    return [{ ...own, num_children: type.fields.length }, ...type.fields.flatMap((field) => schemaOf(...field))];
  if (type.kind !== 'list') return [{ ...own, type: 'INT32', logical_type: { type: 'NULL' } }];
  const repeated = { name: 'list', repetition_type: 'REPEATED', num_children: 1 } as const;
  return [{ ...own, converted_type: 'LIST', num_children: 1 }, repeated, ...schemaOf('element', type.item)];
}

/** A copy in plain values, as the writer takes them. */
function plainOf(element: Element, path: string): unknown {
  if (typeof element === 'bigint' && BigInt.asIntN(64, element) !== element)
    throw new FeedError(
      'OUT_OF_RANGE',
      `${element} in ${describePath(path)} does not fit int64. Make it a string, or an array of uint64`,
    );
  if (element instanceof NDArray) {
    const { dtype, shape, data } = element;
    if (dtype === 'uint8' && shape.length === 1) return data.slice();
    return (
      dtype === 'bytes'
        ? new NDArray(
            dtype,
            shape,
            (data as Uint8Array[]).map((item) => new Uint8Array(item)),
          )
        : element
    ).toArray();
  }
  if (!isBranch(element)) return element;
  if (Array.isArray(element)) return element.map((item) => plainOf(item, path));
  // With no prototype, a field that a row lacks is never found there.
  const row = Object.create(null) as Record<string, unknown>;
  for (const [name, field] of Object.entries(element)) row[name] = plainOf(field, childPath(path, name));
  return row;
}

export function parquetWriter(write: (bytes: Uint8Array) => void, type: ColumnType): PartWriter {
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- Few programs write Parquet.
  const { ByteWriter, ParquetWriter } = require('hyparquet-writer') as typeof Writer;
  const fields = type.kind === 'struct' ? type.fields : [];
  const buffer = new ByteWriter();
  const schema = [{ name: 'root', num_children: fields.length }, ...fields.flatMap((field) => schemaOf(...field))];
  const writer = new ParquetWriter({ writer: buffer, schema: schema as never });
  let [rows, bytes] = [[] as Record<string, unknown>[], 0];
  const drain = (): void => {
    write(buffer.getBytes());
    buffer.index = 0;
  };
  const flush = (): void => {
    const columnData = fields.map(([name]) => ({ name, data: rows.map((row) => row[name] ?? null) }));
    if (rows.length > 0) void writer.write({ columnData, rowGroupSize: rows.length });
    drain();
    [rows, bytes] = [[], 0];
  };
  return {
    add(element) {
      checkFits(element, type);
      rows.push(plainOf(element, '') as Record<string, unknown>);
      if ((bytes += bytesOfElement(element)) >= ROW_GROUP_BYTES) flush();
    },
    settle: () => undefined,
    finish() {
      flush();
      void writer.finish();
      drain();
    },
  };
}
