import { describe, FeedError, invalid } from '../errors';
import { convert } from './convert';
import { bytesOf } from './dtype';
import { NDArray } from './ndarray';
import { isBranch } from './nest';
import type { Element } from './types';

/** The lists of a tf.train.Feature, by field number. */
const LISTS = { bytes: 1, float32: 2, int64: 3 } as const;

export type FeatureKind = keyof typeof LISTS;

type Values =
  | { kind: 'bytes'; items: Uint8Array[] }
  | { kind: 'float32'; items: Float32Array }
  | { kind: 'int64'; items: BigInt64Array };

const refusal = (name: string, problem: string): FeedError =>
  new FeedError('INVALID_ARGUMENT', `An Example cannot hold field "${name}": ${problem}`);

function toBytes(name: string, item: string | Uint8Array): Uint8Array {
  if (typeof item !== 'string') return item;
  if (/\p{Surrogate}/u.test(item)) throw refusal(name, `${describe(item)} has half of a surrogate pair`);
  return Buffer.from(item);
}

function integer(name: string, value: number | bigint): Values {
  if (value < 2 ** 63 && value >= -(2 ** 63)) return { kind: 'int64', items: BigInt64Array.of(BigInt(value)) };
  throw refusal(name, `${value} does not fit int64. Store it as a string`);
}

function floats(name: string, items: Float64Array): Values {
  const changed = items.find((item) => Number.isInteger(item) && Math.fround(item) !== item);
  if (changed === undefined) return { kind: 'float32', items: new Float32Array(items) };
  throw refusal(name, `float32 would change ${changed}. Use ops.cast('int64'), or ops.cast('float32') to round it`);
}

function valuesOfArray(name: string, array: NDArray): Values {
  const { dtype, data, shape } = array;
  if (Array.isArray(data)) return { kind: 'bytes', items: data.map((item) => toBytes(name, item)) };
  if (dtype === 'uint8' && shape.length === 1) return { kind: 'bytes', items: [data as Uint8Array] };
  if (dtype === 'complex64') throw refusal(name, 'it has no list for complex64');
  if (dtype === 'float64') return floats(name, data as Float64Array);
  if (dtype === 'uint64') for (const item of data) integer(name, item);
  const kind = dtype.includes('float') ? 'float32' : 'int64';
  return { kind, items: dtype === kind ? data : convert(array, kind).data } as Values;
}

function valuesOf(name: string, value: Element, kind: FeatureKind | undefined): Values {
  if (value instanceof NDArray) return valuesOfArray(name, value);
  switch (typeof value) {
    case 'number':
      return Number.isInteger(value) && kind !== 'float32'
        ? integer(name, value)
        : floats(name, Float64Array.of(value));
    case 'bigint':
      return integer(name, value);
    case 'boolean':
      return integer(name, Number(value));
    case 'string':
      return { kind: 'bytes', items: [toBytes(name, value)] };
    default:
      throw refusal(
        name,
        `it is ${describe(value)}, and Examples are flat. Make it an NDArray, or fields of their own`,
      );
  }
}

const MAX_VARINT_BYTES = 10;
const DELIMITED = 2;

/**
 * Writes a message from its end to its start, so that each field's length is known by the time that it is due. The
 * protobuf library's writer copies a field at each level of nesting, and takes two to four times as long.
 */
class BackwardWriter {
  #bytes = Buffer.allocUnsafe(2048);
  #length = 0;

  field(number: number, writeContent: () => void): void {
    const before = this.#length;
    writeContent();
    this.varint(this.#length - before);
    this.varint((number << 3) | DELIMITED);
  }

  bytes(content: Uint8Array): void {
    this.#makeRoom(content.length);
    this.#bytes.set(content, this.#bytes.length - (this.#length += content.length));
  }

  /** Of a 64-bit integer in two unsigned halves. */
  varint(low: number, high = 0): void {
    this.#makeRoom(MAX_VARINT_BYTES);
    const size = Math.ceil((high > 0 ? 64 - Math.clz32(high) : 32 - Math.clz32(low | 1)) / 7);
    let at = this.#bytes.length - (this.#length += size);
    for (let left = size; left > 0; left--, low = (low >>> 7) | (high << 25), high >>>= 7)
      this.#bytes[at++] = (low & 0x7f) | (left > 1 ? 0x80 : 0);
  }

  finish(): Uint8Array {
    return new Uint8Array(this.#bytes.subarray(this.#bytes.length - this.#length));
  }

  #makeRoom(more: number): void {
    if (this.#length + more <= this.#bytes.length) return;
    const grown = Buffer.allocUnsafe(2 * this.#bytes.length + more);
    this.#bytes.copy(grown, grown.length - this.#bytes.length);
    this.#bytes = grown;
  }
}

function writeList(writer: BackwardWriter, { kind, items }: Values): void {
  if (kind === 'int64') {
    const halves = new Uint32Array(items.buffer, items.byteOffset, 2 * items.length);
    writer.field(1, () => {
      for (let at = halves.length - 2; at >= 0; at -= 2) writer.varint(halves[at], halves[at + 1]);
    });
  } else {
    for (const item of kind === 'bytes' ? items.toReversed() : [bytesOf(items)])
      writer.field(1, () => writer.bytes(item));
  }
}

/**
 * A flat object as a tf.train.Example. Shapes are not stored, and a field that is null or undefined is left out.
 * A whole number is an int64, and any other a float. Readers need one kind for a feature, so the records of a file
 * share `kinds`: it remembers each field's first, and a later value that cannot be of that kind is refused.
 */
export function encodeExample(element: Element, kinds = new Map<string, FeatureKind>()): Uint8Array {
  if (!isBranch(element) || Array.isArray(element))
    throw invalid('an object of numbers, strings and arrays', 'an Example', element);
  const features: [name: string, values: Values][] = [];
  for (const [name, value] of Object.entries(element)) {
    if (value === null || value === undefined) continue;
    const kind = kinds.get(name);
    const values = valuesOf(name, value, kind);
    if (kind && kind !== values.kind) {
      const fix = kind === 'int64' && values.kind === 'float32' ? "Use ops.cast('float32') on it" : 'Give it one dtype';
      throw refusal(name, `it is ${values.kind} here, and was ${kind} in an earlier element. ${fix}`);
    }
    kinds.set(name, values.kind);
    features.unshift([name, values]);
  }

  const writer = new BackwardWriter();
  const writeEntry = (name: string, values: Values): void => {
    writer.field(2, () => writer.field(LISTS[values.kind], () => writeList(writer, values)));
    writer.field(1, () => writer.bytes(toBytes(name, name)));
  };
  writer.field(1, () => features.forEach(([name, values]) => writer.field(1, () => writeEntry(name, values))));
  return writer.finish();
}
