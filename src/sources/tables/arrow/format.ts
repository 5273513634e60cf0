import type { Look } from '../../ahead';
import { type ByteReader, describeStart, notOfFormat, readBytes } from '../../storage';
import type { ByteRange, Footer, Piece, TableFormat } from '../format';
import { inColumn } from '../in-column';
import { type Batch, type DataType, tableFromIPC, Type } from './library';
import { type Message, messageAt } from './messages';
import { childrenOf, typeOf, vectorOf } from './vectors';

const MARK = 'ARROW1';
const MARK_BYTES = 8;
const TRAILER_BYTES = 4 + MARK.length;
/** Batches are often of 1,000 rows, and a split joins them up to this size. */
const SPLIT_BYTES = 4 << 20;
const HEADER_GUESS_BYTES = 4 << 10;
const AS_STORED = { useBigInt: true, useBigIntTimestamp: true, useDecimalInt: true };

/** What a range of a piece is. A batch's header is followed by the ranges of its body that are wanted. */
const [WHOLE_MESSAGE, BATCH_HEADER, BATCH_PART] = [0, 1, 2];

/** How many buffers a column has in a batch's body. `variadic` has the further counts of its views, and loses them. */
function buffersOf(type: DataType, variadic: number[]): number {
  const inner = (own: number): number => childrenOf(type).reduce((sum, child) => sum + buffersOf(child, variadic), own);
  switch (type.typeId) {
    case Type.Null:
    case Type.RunEndEncoded:
      return inner(0);
    case Type.Struct:
    case Type.FixedSizeList:
      return inner(1);
    case Type.Union:
      return inner(1 + type.mode);
    case Type.Utf8:
    case Type.LargeUtf8:
    case Type.Binary:
    case Type.LargeBinary:
    case Type.ListView:
    case Type.LargeListView:
      return inner(3);
    case Type.Utf8View:
    case Type.BinaryView:
      return 2 + (variadic.shift() ?? 0);
    default:
      return inner(2);
  }
}

interface Field {
  name: string;
  type: DataType;
}

/** A message, with the range of each column in its body if it is a batch. */
interface Located {
  start: number;
  bodyStart: number;
  end: number;
  columns?: Float64Array;
}

function locate({ start, bodyStart, end, batch }: Message, fields: Field[]): Located {
  if (!batch) return { start, bodyStart, end };
  const [variadic, columns] = [[...batch.variadic], new Float64Array(2 * fields.length)];
  let next = 0;
  fields.forEach(({ type }, at) => {
    const regions = batch.regions.slice(next, (next += buffersOf(type, variadic))).filter(({ length }) => length > 0);
    if (regions.length === 0) return;
    columns[2 * at] = bodyStart + Math.min(...regions.map(({ offset }) => offset));
    columns[2 * at + 1] = bodyStart + Math.max(...regions.map(({ offset, length }) => offset + length));
    if (!(columns[2 * at] >= bodyStart && columns[2 * at + 1] <= end))
      throw new Error('a column lies outside its batch');
  });
  return { start, bodyStart, end, columns };
}

function pieceOf(messages: Located[], rows: number, fields: Field[]): Piece {
  const rangesOf = (names: readonly string[]): ByteRange[] =>
    messages.flatMap(({ start, bodyStart, end, columns }): ByteRange[] => {
      if (!columns) return [[start, end, WHOLE_MESSAGE]];
      const ranges: ByteRange[] = [[start, bodyStart, BATCH_HEADER]];
      fields.forEach(({ name }, at) => {
        const [from, to, last] = [columns[2 * at], columns[2 * at + 1], ranges[ranges.length - 1]];
        if (!names.includes(name) || from === to) return;
        if (last[2] === BATCH_PART && from >= last[1] && from - last[1] <= 64) last[1] = to;
        else ranges.push([from, to, BATCH_PART]);
      });
      return ranges;
    });
  const bytesOf = (names: readonly string[]): number =>
    rangesOf(names).reduce((sum, [start, end, kind]) => sum + (kind === BATCH_PART ? end - start : 0), 0);
  return { rows, rangesOf, bytesOf };
}

/** Where the stream begins and ends. */
function streamIn(file: ByteReader): [start: number, end: number] {
  const head = readBytes(file, 0, MARK_BYTES);
  if (head.length === MARK_BYTES && head.readInt32LE(0) === -1) return [0, file.bytes];
  if (head.toString('latin1', 0, MARK.length) !== MARK)
    throw notOfFormat(file.path, 'an Arrow file or stream', describeStart(head));
  const trailer = readBytes(file, Math.max(0, file.bytes - TRAILER_BYTES), TRAILER_BYTES);
  if (trailer.toString('latin1', 4) !== MARK) throw new Error('it is cut short, or still being written');
  // Some writers pad the mark to 64 bytes.
  const padding = readBytes(file, MARK_BYTES, 64).findIndex((byte) => byte !== 0);
  return [MARK_BYTES + padding - (padding % 8), file.bytes - TRAILER_BYTES - trailer.readInt32LE(0)];
}

/** A stream has no footer, so every header is read. */
function* look(file: ByteReader): Look<Footer> {
  yield [0, HEADER_GUESS_BYTES];
  const [start, streamEnd] = streamIn(file);
  const schema = messageAt(file, start, streamEnd);
  if (!schema?.schema) throw new Error('it has no schema');
  const { fields, endianness } = schema.schema;
  if (endianness) throw notOfFormat(file.path, 'little-endian', 'write it again on another machine');

  const [pieces, dictionaries] = [[] as Piece[], new Map<number, Located[]>()];
  let open: { messages: Located[]; rows: number; start: number } | undefined;
  let headerBytes = HEADER_GUESS_BYTES;
  for (let offset = schema.end; ;) {
    yield [offset, offset + headerBytes];
    const message = messageAt(file, offset, streamEnd);
    if (open && (!message || message.end - open.start > SPLIT_BYTES)) {
      pieces.push(pieceOf(open.messages, open.rows, fields));
      open = undefined;
    }
    if (!message) break;
    const [located, { batch, dictionary }] = [locate(message, fields), message];
    if (batch) {
      open ??= { messages: [locate(schema, fields), ...[...dictionaries.values()].flat()], rows: 0, start: offset };
      open.rows += batch.length ?? 0;
      headerBytes = Math.max(headerBytes, message.bodyStart - offset);
    }
    if (dictionary)
      dictionaries.set(dictionary.id, [...((dictionary.isDelta && dictionaries.get(dictionary.id)) || []), located]);
    open?.messages.push(located);
    offset = message.end;
  }
  return { fields: fields.map(({ name, type }) => [name, typeOf(type)]), pieces, schemaOf: () => '' };
}

export const arrow: TableFormat = {
  ending: /\.(arrows?|feather|ipc)$/i,
  look,
  *read(file, { columns, ranges, rowsPerBlock }) {
    const messages: Uint8Array[] = [];
    let base = 0;
    for (const [start, end, kind] of ranges) {
      // The columns that are not wanted stay zeros, which take no memory until they are touched.
      if (kind !== BATCH_PART)
        messages.push(new Uint8Array((messageAt(file, (base = start), file.bytes)?.end ?? 0) - start));
      file.readInto(messages[messages.length - 1].subarray(start - base, end - base), start);
    }
    const table = tableFromIPC(messages, AS_STORED);
    const wanted = columns.map((name) => table.getChildAt(table.names.indexOf(name)).data as Batch[]);
    for (const [place, { length }] of table.getChildAt(0).data.entries()) {
      for (let start = 0; start < length; start += rowsPerBlock) {
        const end = Math.min(length, start + rowsPerBlock);
        yield [
          end - start,
          wanted.map((batches, at) => inColumn(columns[at], () => vectorOf(batches[place], start, end))),
        ];
      }
    }
  },
};
