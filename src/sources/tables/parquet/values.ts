// Decodes the values of a page, and turns what is stored into what it means.
import { ARRAY_TYPES, type TypedArray } from '../../../element/dtype';
import type { Element } from '../../../element/types';
import { FeedError } from '../../../errors';
import { native } from '../../../native/addon';
import { decimalOf, type ScalarType } from '../column-type';
import { asBuffer, bytesElement, halvesToNumbers, textIn, type Values } from '../vector';
import { byteStreamSplit, deltaBinaryUnpack, deltaByteArray, deltaLengthByteArray, readPlain } from './library';
import { decimalIn, type LeafShape } from './schema';

type Stored = TypedArray | Uint8Array[] | string[];

const NUMBERS: Partial<Record<string, (typeof ARRAY_TYPES)['int32']>> = {
  INT32: Int32Array,
  INT64: BigInt64Array,
  FLOAT: Float32Array,
  DOUBLE: Float64Array,
};
const UNIX_EPOCH_IN_JULIAN_DAYS = 2_440_588n;
const MICROSECONDS_IN_A_DAY = 86_400_000_000n;

const cutShort = (): Error => new Error('a page has fewer values than it says');

/** A view of the page, which may move its bytes to align them. */
function plainNumbers(page: Buffer, count: number, Type: (typeof ARRAY_TYPES)['int32']): TypedArray {
  const bytes = count * Type.BYTES_PER_ELEMENT;
  if (bytes > page.length) throw cutShort();
  const start = page.byteOffset - (page.byteOffset % Type.BYTES_PER_ELEMENT);
  if (start < page.byteOffset) new Uint8Array(page.buffer).copyWithin(start, page.byteOffset, page.byteOffset + bytes);
  return new Type(page.buffer, start, count);
}

function plainStrings(page: Buffer, count: number): string[] {
  const strings = new Array<string>(count);
  for (let [at, offset] = [0, 0]; at < count; at++) {
    const end = offset + 4 + page.readUInt32LE(offset);
    if (end > page.length) throw cutShort();
    strings[at] = textIn(page, offset + 4, end);
    offset = end;
  }
  return strings;
}

/** Each is the nanoseconds of a day, and then that day. For a far year Spark lets both overflow, which wrapping undoes. */
function plainMicroseconds(page: Buffer, count: number): BigInt64Array {
  if (12 * count > page.length) throw cutShort();
  return BigInt64Array.from({ length: count }, (_, at) => {
    const days = BigInt(page.readInt32LE(12 * at + 8)) - UNIX_EPOCH_IN_JULIAN_DAYS;
    return days * MICROSECONDS_IN_A_DAY + page.readBigInt64LE(12 * at) / 1000n;
  });
}

function storedValues(page: Buffer, count: number, encoding: string, { element, type: meaning }: LeafShape): Stored {
  const { type = 'BYTE_ARRAY', type_length: width } = element;
  const reader = { view: new DataView(page.buffer, page.byteOffset, page.length), offset: 0 };
  const filled = <T>(out: T, decode: (from: typeof reader, count: number, out: T) => void): T => (
    decode(reader, count, out),
    out
  );
  const decode = (): unknown => {
    const Type = NUMBERS[type];
    const isText = type === 'BYTE_ARRAY' && (meaning as ScalarType).dtype === 'string' && !decimalIn(element);
    switch (encoding) {
      case 'PLAIN':
        if (type === 'INT96') return plainMicroseconds(page, count);
        return Type
          ? plainNumbers(page, count, Type)
          : isText
            ? plainStrings(page, count)
            : readPlain(reader, type, count, width);
      case 'RLE':
        return filled(new Uint8Array(count), (_, __, out) => native.decodeHybrid(page.subarray(4), 1, out));
      case 'DELTA_BINARY_PACKED':
        return filled(type === 'INT32' ? new Int32Array(count) : new BigInt64Array(count), deltaBinaryUnpack);
      case 'DELTA_LENGTH_BYTE_ARRAY':
        return filled(new Array<Uint8Array>(count), deltaLengthByteArray);
      case 'DELTA_BYTE_ARRAY':
        return filled(new Array<Uint8Array>(count), deltaByteArray);
      case 'BYTE_STREAM_SPLIT':
        return byteStreamSplit(reader, count, type, width);
      default:
        throw new FeedError('UNIMPLEMENTED', `it has the encoding ${encoding}. Write the file with another`);
    }
  };
  const values = count === 0 ? [] : decode();
  if (reader.offset > page.length) throw cutShort();
  return values as Stored;
}

const signedOf = (bytes: Uint8Array): bigint =>
  BigInt.asIntN(8 * bytes.length, BigInt(`0x0${asBuffer(bytes).toString('hex')}`));

function meaningOf(stored: Stored, { element, type: meaning, inList }: LeafShape): Values {
  const [type, decimal] = [meaning as ScalarType, decimalIn(element)];
  if (decimal) {
    const values = Array.from(stored as ArrayLike<Uint8Array | number | bigint>, (value) =>
      decimalOf(typeof value === 'object' ? signedOf(value) : BigInt(value), decimal.scale, type),
    );
    return type.dtype === 'string' ? values : new Float64Array(values as number[]);
  }
  if (!Array.isArray(stored)) {
    const isUnsigned = type.dtype === 'uint32' || type.dtype === 'uint64';
    return isUnsigned
      ? new ARRAY_TYPES[type.dtype as 'uint32'](stored.buffer, stored.byteOffset, stored.length)
      : stored;
  }
  const items = stored as Uint8Array[];
  switch (type.dtype) {
    case 'bool':
      return Uint8Array.from(items, Number);
    case 'float16': {
      const bits = Uint16Array.from(items, (pair) => pair[0] | (pair[1] << 8));
      return inList ? bits : halvesToNumbers(bits);
    }
    case 'string':
      return typeof stored[0] === 'string'
        ? (stored as Element[])
        : items.map((item) => textIn(asBuffer(item), 0, item.length));
    default:
      return items.map(bytesElement);
  }
}

/** Numbers and bytes may be views of the page. */
export function decodeValues(page: Buffer, count: number, encoding: string, leaf: LeafShape): Values {
  return meaningOf(storedValues(page, count, encoding, leaf), leaf);
}
