import type { Look } from '../../ahead';
import { type ByteReader, describeStart, notOfFormat, readBytes } from '../../storage';
import type { ByteRange, Footer, Piece, TableFormat } from '../format';
import { inColumn } from '../in-column';
import { columnsIn, decodeColumns, dictionariesOf, joinSpans, type Span } from './bodies';
import { type Batch, type DataType, encodeIPC, type Schema, tableFromIPC } from './library';
import { footerAt, type Message, messageAt } from './messages';
import { Dictionary, typeOf, vectorOf } from './vectors';

const MARK = 'ARROW1';
const MARK_BYTES = 8;
const TRAILER_BYTES = 4 + MARK.length;
/** Batches are often of 1,000 rows, and a split joins them up to this size. */
const SPLIT_BYTES = 4 << 20;
const HEADER_GUESS_BYTES = 4 << 10;

/** What a range of a piece is. A batch's header is followed by the parts of its body that are wanted. */
const [DICTIONARY, BATCH_HEADER, BATCH_PART] = [0, 1, 2];

/** A dictionary, or a batch with the span of each column. */
type Located = Pick<Message, 'start' | 'bodyStart' | 'end'> & ({ id: number } | { spans: Float64Array });

/** The columns of a schema, by name and by place. */
class Fields {
  readonly types: DataType[];
  readonly #places: Map<string, number>;

  constructor({ fields }: Schema) {
    this.types = fields.map(({ type }) => type);
    this.#places = new Map(fields.map(({ name }, at) => [name, at]));
  }

  placesOf(names: readonly string[]): number[] {
    return names.map((name) => this.#places.get(name) as number);
  }

  dictionariesOf(places: number[]): Map<number, DataType> {
    return new Map(places.flatMap((at) => dictionariesOf(this.types[at])));
  }
}

function pieceOf(messages: Located[], rows: number, fields: Fields): Piece {
  function rangesOf(names: readonly string[]): ByteRange[] {
    const places = fields.placesOf(names);
    const needed = fields.dictionariesOf(places);
    return messages.flatMap((message): ByteRange[] => {
      const { start, bodyStart, end } = message;
      if ('id' in message) return needed.has(message.id) ? [[start, end, DICTIONARY]] : [];
      const parts = joinSpans(places.map((at): Span => [message.spans[2 * at], message.spans[2 * at + 1]]));
      return [[start, bodyStart, BATCH_HEADER], ...parts.map((part): ByteRange => [...part, BATCH_PART])];
    });
  }
  const bytesOf = (names: readonly string[]): number =>
    rangesOf(names).reduce((sum, [start, end, kind]) => sum + (kind === BATCH_PART ? end - start : 0), 0);
  return { rows, rangesOf, bytesOf };
}

interface Contents {
  schema?: Schema;
  end: number;
  /** Whether a footer lists the messages, so that none of them ends the stream. */
  isListed?: boolean;
  /** Where the message after `last` starts, or the first. */
  next(last?: Message): number;
}

/** A file is read by its footer, as Polars begins its files with no proper stream. */
function* contentsOf(file: ByteReader): Look<Contents> {
  yield [0, HEADER_GUESS_BYTES];
  const head = readBytes(file, 0, MARK_BYTES);
  if (head.length === MARK_BYTES && head.readInt32LE(0) === -1) {
    const first = messageAt(file, 0, file.bytes);
    return { schema: first?.schema, end: file.bytes, next: (last = first) => last?.end ?? file.bytes };
  }
  if (head.toString('latin1', 0, MARK.length) !== MARK)
    throw notOfFormat(file.path, 'an Arrow file or stream', describeStart(head));
  const trailerStart = Math.max(0, file.bytes - TRAILER_BYTES);
  yield [trailerStart, file.bytes];
  const trailer = readBytes(file, trailerStart, TRAILER_BYTES);
  if (trailer.toString('latin1', 4) !== MARK) throw new Error('it is cut short, or still being written');
  const end = trailerStart - trailer.readUInt32LE(0);
  if (end < MARK_BYTES) throw new Error('its footer is longer than the file');
  yield [end, trailerStart];
  const { schema, starts } = footerAt(file, end, trailerStart);
  let at = 0;
  const next = (): number => {
    if (at === starts.length) return end;
    if (!(starts[at] >= MARK_BYTES && starts[at] < end)) throw new Error('its footer names a batch that it lacks');
    return starts[at++];
  };
  return { schema, end, isListed: true, next };
}

/** Only a batch's own header has its number of rows, so every header is read. */
function* look(file: ByteReader): Look<Footer> {
  const contents = yield* contentsOf(file);
  const { schema } = contents;
  if (!schema) throw new Error('it has no schema');
  if (schema.endianness) throw notOfFormat(file.path, 'little-endian', 'write it again on another machine');

  const [fields, pieces, dictionaries] = [new Fields(schema), [] as Piece[], new Map<number, Located[]>()];
  let open: { messages: Located[]; rows: number; room: number } | undefined;
  let headerBytes = HEADER_GUESS_BYTES;
  for (let offset = contents.next(); ;) {
    yield [offset, offset + headerBytes];
    const message = messageAt(file, offset, contents.end);
    if (open && (!message || (open.room -= message.end - offset) < 0)) {
      pieces.push(pieceOf(open.messages, open.rows, fields));
      open = undefined;
    }
    if (!message && contents.isListed && offset < contents.end)
      throw new Error('its footer names a batch that it lacks');
    if (!message) break;
    const { start, bodyStart, end, batch, dictionary } = message;
    if (batch) {
      if (!open) {
        const messages = [...dictionaries.values()].flat();
        // Each split reads its dictionaries, so it is no smaller than they are.
        const bytes = messages.reduce((sum, one) => sum + one.end - one.start, 0);
        open = { messages, rows: 0, room: Math.max(SPLIT_BYTES, bytes) - (end - start) };
      }
      const spans = Float64Array.from(columnsIn(message, batch, fields.types).flatMap(({ span }) => span));
      open.messages.push({ start, bodyStart, end, spans });
      open.rows += batch.length ?? 0;
      headerBytes = Math.max(headerBytes, bodyStart - start);
    } else if (dictionary) {
      const { id, isDelta } = dictionary;
      const [located, parts] = [{ start, bodyStart, end, id }, (isDelta && dictionaries.get(id)) || []];
      parts.push(located);
      dictionaries.set(id, parts);
      open?.messages.push(located);
    }
    offset = contents.next(message);
  }
  return {
    fields: schema.fields.map(({ name, type }) => [name, typeOf(type)]),
    pieces,
    schemaOf: () => Buffer.from(encodeIPC({ schema: { fields: schema.fields } }).finish() ?? []).toString('base64'),
  };
}

let last: { schema: string; fields: Fields } | undefined;

function fieldsOf(schema: string): Fields {
  if (last?.schema !== schema)
    last = { schema, fields: new Fields(tableFromIPC(Buffer.from(schema, 'base64')).schema) };
  return last.fields;
}

export const arrow: TableFormat = {
  ending: /\.(arrows?|feather|ipc)$/i,
  look,
  *read(file, { schema, columns, ranges, rowsPerBlock }) {
    const fields = fieldsOf(schema);
    const places = fields.placesOf(columns);
    const [entryTypes, dictionaries] = [fields.dictionariesOf(places), new Map<number, Dictionary>()];
    for (const [offset, , kind] of ranges) {
      const message = kind === BATCH_PART ? undefined : messageAt(file, offset, file.bytes);
      if (message?.dictionary) {
        const { id, isDelta, data } = message.dictionary;
        const own = columnsIn(message, data, [entryTypes.get(id) as DataType]);
        const [batch] = decodeColumns(file, message, data, own, dictionaries);
        const entries = (isDelta && dictionaries.get(id)) || new Dictionary();
        if (batch) entries.add(batch);
        dictionaries.set(id, entries);
      }
      const length = message?.batch?.length;
      if (!message?.batch || !length) continue;
      const all = columnsIn(message, message.batch, fields.types);
      const wanted = places.map((at) => all[at]);
      const batches = decodeColumns(file, message, message.batch, wanted, dictionaries) as Batch[];
      for (let start = 0; start < length; start += rowsPerBlock) {
        const end = Math.min(length, start + rowsPerBlock);
        yield [end - start, batches.map((batch, at) => inColumn(columns[at], () => vectorOf(batch, start, end)))];
      }
    }
  },
};
