// An Arrow stream is a run of messages, each a header and a body. A file is a stream between a mark and a footer.
import { type ByteReader, readBytes } from '../../storage';
import {
  decodeBlocks,
  decodeMessage,
  decodeSchema,
  readInt16,
  readObject,
  type RecordBatch,
  type Schema,
} from './library';

const [SCHEMA, DICTIONARY, BATCH] = [1, 2, 3];
const CONTINUATION = -1;
const MAX_PACKED_DICTIONARY_ENTRIES = 1 << 26;

export interface Message {
  start: number;
  bodyStart: number;
  end: number;
  schema?: Schema;
  batch?: RecordBatch;
  dictionary?: { id: number; isDelta: boolean; data: RecordBatch };
}

const unsound = (): Error => new Error("a message's header is not sound");

/** flechette reads past a header's end as zeros, so a damaged count would have it fill all memory. */
function withBounds(bytes: Uint8Array): Uint8Array {
  return new Proxy(bytes, {
    get(target, key) {
      const value: unknown = Reflect.get(target, key);
      if (value === undefined) throw unsound();
      return typeof value === 'function' ? (value.bind(target) as unknown) : value;
    },
  });
}

/** Reads a header, and not its body. Undefined at the stream's end. */
export function messageAt(file: ByteReader, start: number, streamEnd: number): Message | undefined {
  if (start >= streamEnd) return undefined;
  const prefix = readBytes(file, start, 8);
  const prefixBytes = prefix.length >= 4 && prefix.readInt32LE(0) === CONTINUATION ? 8 : 4;
  const length = prefix.length < prefixBytes ? -1 : prefix.readInt32LE(prefixBytes - 4);
  if (length === 0) return undefined;
  const bodyStart = start + prefixBytes + length;
  if (length < 0 || bodyStart > streamEnd) throw new Error('it is cut short');

  const header = withBounds(readBytes(file, start + prefixBytes, length));
  // flechette takes the header and then the body as parts of one buffer, and asks the body only for its length.
  const subarray = (from: number, to: number): unknown => (from === prefixBytes ? header : { byteLength: to - from });
  const { type, index, content } = decodeMessage(Object.assign(prefix, { subarray }), 0);
  const message: Message = { start, bodyStart, end: start + index };
  if (message.end > streamEnd) throw new Error('it is cut short');
  if (type === SCHEMA) message.schema = content as Schema;
  if (type === BATCH) message.batch = content as RecordBatch;
  if (type === DICTIONARY) message.dictionary = content as Message['dictionary'];

  const { batch, dictionary } = message;
  if (batch && batch.nodes.at(0)?.length !== batch.length) throw unsound();
  const most = dictionary?.data.compression ? MAX_PACKED_DICTIONARY_ENTRIES : 8 * (message.end - start);
  if (dictionary?.data.nodes.some((node) => node.length > most)) throw unsound();
  return message;
}

/** A file's schema, and where its messages start. Its dictionaries come first, as they hold for all of its batches. */
export function footerAt(file: ByteReader, start: number, end: number): { schema?: Schema; starts: number[] } {
  const field = readObject(withBounds(readBytes(file, start, end - start)), 0);
  const [VERSION, SCHEMA_FIELD, DICTIONARIES, BATCHES] = [4, 6, 8, 10];
  const version = field(VERSION, readInt16, 0) as NonNullable<Schema['version']>;
  return {
    schema: field(SCHEMA_FIELD, (bytes, at) => decodeSchema(bytes, at, version)),
    starts: [DICTIONARIES, BATCHES].flatMap((list) => field(list, decodeBlocks, []).map(({ offset }) => offset)),
  };
}
