// What Arrow's types mean, and how flechette's batches become vectors.
import type { Element } from '../../../element/types';
import type { ColumnType } from '../../../graph/file-args';
import { lastAtMost } from '../../source';
import { decimalOf, decimalType, scalar, type ScalarType } from '../column-type';
import {
  allocateValues,
  asBuffer,
  bytesElement,
  dtypeInRow,
  halvesToNumbers,
  itemsOf,
  listVector,
  mapVector,
  nullVector,
  scalarVector,
  structVector,
  textIn,
  type Vector,
} from '../vector';
import { type Batch, type DataType, Type } from './library';

const UNITS = ['s', 'ms', 'us', 'ns'] as const;
const MS_IN_A_DAY = 86_400_000;

export function typeOf(type: DataType): ColumnType {
  switch (type.typeId) {
    case Type.Null:
      return { kind: 'null' };
    case Type.Bool:
      return scalar('bool');
    case Type.Int:
      return scalar(`${type.signed ? '' : 'u'}int${type.bitWidth}`);
    case Type.Float:
      return scalar((['float16', 'float32', 'float64'] as const)[type.precision]);
    case Type.Decimal:
      return decimalType(type.precision);
    case Type.Date:
      return scalar('int32', 'day');
    case Type.Time:
      return scalar(type.bitWidth === 32 ? 'int32' : 'int64', UNITS[type.unit]);
    case Type.Timestamp:
    case Type.Duration:
      return scalar('int64', UNITS[type.unit]);
    case Type.Utf8:
    case Type.LargeUtf8:
    case Type.Utf8View:
      return scalar('string');
    case Type.Binary:
    case Type.LargeBinary:
    case Type.BinaryView:
    case Type.FixedSizeBinary:
      return scalar('bytes');
    case Type.List:
    case Type.LargeList:
    case Type.FixedSizeList:
      return { kind: 'list', item: typeOf(type.children[0].type) };
    case Type.Map: {
      const [key, value] = childrenOf(type.children[0].type).map(typeOf);
      return { kind: 'map', key, value };
    }
    case Type.Struct:
      return { kind: 'struct', fields: type.children.map((field) => [field.name, typeOf(field.type)]) };
    case Type.Dictionary:
      return typeOf(type.dictionary);
    default:
      return { kind: 'unsupported', name: Object.entries(Type).find(([, id]) => id === type.typeId)?.[0] ?? 'unknown' };
  }
}

export const childrenOf = (type: DataType): DataType[] =>
  'children' in type ? type.children.map((field) => field.type) : [];

function validOf(batch: Batch, start: number, length: number): Uint8Array | undefined {
  if (!batch.nullCount) return undefined;
  const valid = Uint8Array.from({ length }, (_, at) => Number(batch.isValid(start + at)));
  return valid.includes(0) ? valid : undefined;
}

function bytesAt(batch: Batch, at: number): Uint8Array {
  if ('view' in batch) return (batch.view as (index: number) => Uint8Array)(at);
  if (batch.type.typeId === Type.FixedSizeBinary) return batch.value(at) as Uint8Array;
  const [start, end, values] = [Number(batch.offsets[at]), Number(batch.offsets[at + 1]), batch.values as Uint8Array];
  if (!(start >= 0 && start <= end && end <= values.length)) throw new Error('a value lies outside its buffer');
  return values.subarray(start, end);
}

/** Decodes an entry when it is first named, as a split may use few of them. */
export class Dictionary {
  readonly #parts: Batch[] = [];
  readonly #starts = [0];
  readonly #entries = new Map<number, Element>();

  add(part: Batch): void {
    this.#starts.push(this.#starts[this.#parts.length] + part.length);
    this.#parts.push(part);
  }

  at(index: number): Element {
    const known = this.#entries.get(index);
    if (known !== undefined) return known;
    const part = lastAtMost(this.#starts, index);
    if (!(index >= 0 && part < this.#parts.length)) throw new Error('it names an entry that its dictionary lacks');
    const at = index - this.#starts[part];
    const entry = itemsOf(vectorOf(this.#parts[part], at, at + 1))[0];
    this.#entries.set(index, entry);
    return entry;
  }
}

/** For each batch of indices. */
export const dictionaryByBatch = new WeakMap<Batch, Dictionary | undefined>();

/** Gives the value that an index of a dictionary batch stands for. */
function entryReader(batch: Batch): (at: number) => Element {
  const dictionary = dictionaryByBatch.get(batch) ?? new Dictionary();
  return (at) => dictionary.at(Number(batch.values[at]));
}

/** For what is not stored as the numbers that it means. */
function readerOf(batch: Batch, meaning: ScalarType): ((at: number) => Element) | undefined {
  const { type } = batch;
  if (type.typeId === Type.Dictionary) return entryReader(batch);
  if (type.typeId === Type.Decimal)
    return (at) => decimalOf(BigInt(batch.value(at) as bigint | number), type.scale, meaning);
  if (type.typeId === Type.Date) return (at) => Math.floor((batch.value(at) as number) / MS_IN_A_DAY);
  if (meaning.dtype === 'bool') return (at) => batch.value(at) as boolean;
  if (meaning.dtype === 'bytes') return (at) => bytesElement(bytesAt(batch, at));
  if (meaning.dtype !== 'string') return undefined;
  return (at) => {
    const bytes = bytesAt(batch, at);
    return textIn(asBuffer(bytes), 0, bytes.length);
  };
}

function scalarsOf(batch: Batch, type: ScalarType, [start, end]: number[], inList: boolean): Vector {
  const [length, read] = [end - start, readerOf(batch, type)];
  // A dictionary's entries are numbers already.
  const dtype = dtypeInRow(type, inList && !(read && type.dtype === 'float16'));
  const values = allocateValues(dtype, length);
  let valid = validOf(batch, start, length);
  if (read) {
    for (let at = 0; at < length; at++) {
      const value = !valid || valid[at] ? read(start + at) : null;
      if (value === null) (valid ??= new Uint8Array(length).fill(1))[at] = 0;
      else (values as Element[])[at] = value;
    }
  } else {
    const stored = batch.values.subarray(start, end);
    if (stored.length < length) throw new Error('it has fewer values than it says');
    (values as Float64Array).set(
      (type.dtype === 'float16' && !inList ? halvesToNumbers(stored as Uint16Array) : stored) as Float64Array,
    );
  }
  return scalarVector(dtype, values, valid);
}

/** The slots of a batch from `start` up to `end`. */
export function vectorOf(batch: Batch, start: number, end: number, inList = false): Vector {
  if (!(start >= 0 && start <= end && end <= batch.length)) throw new Error('it has fewer values than it says');
  const [{ type, children }, meaning, length] = [batch, typeOf(batch.type), end - start];
  if (meaning.kind === 'null') return nullVector(length);
  if (meaning.kind === 'scalar') return scalarsOf(batch, meaning, [start, end], inList);
  const valid = validOf(batch, start, length);
  if (type.typeId === Type.Dictionary) {
    const read = entryReader(batch);
    return { length, items: Array.from({ length }, (_, at) => (!valid || valid[at] ? read(start + at) : null)) };
  }
  if (meaning.kind === 'struct')
    return structVector(
      length,
      meaning.fields.map(([name], at) => [name, vectorOf(children[at] as Batch, start, end)]),
      valid,
    );

  const offsetAt = (at: number): number =>
    type.typeId === Type.FixedSizeList ? at * type.stride : Number(batch.offsets[at]);
  const [first, last] = length === 0 ? [0, 0] : [offsetAt(start), offsetAt(end)];
  const offsets = Float64Array.from({ length: length + 1 }, (_, at) =>
    length === 0 ? 0 : offsetAt(start + at) - first,
  );
  const child = children[0] as Batch;
  if (meaning.kind === 'list') return listVector(offsets, vectorOf(child, first, last, true), valid);
  return mapVector(
    offsets,
    child.children.map((side) => vectorOf(side as Batch, first, last)),
    valid,
  );
}
