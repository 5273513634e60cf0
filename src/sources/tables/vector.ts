// A column's values for some rows, and how they become elements. Parquet and Arrow share this.
import { isUtf8 } from 'node:buffer';
import { isFixed, type TypedArray } from '../../element/dtype';
import { allocate, bytesOfArray, OWN_BUFFER_BYTES, viewPart } from '../../element/memory';
import { NDArray } from '../../element/ndarray';
import { setKey } from '../../element/nest';
import { isRagged, RaggedArray, raggedColumns } from '../../element/ragged';
import type { Element, Nest } from '../../element/types';
import type { Rows } from '../source';
import { primitiveOf, type ScalarType } from './column-type';

/** `valid` has 0 for each null, and is left out where there is none. */
export type Vector = { length: number; valid?: Uint8Array } & (
  | { array: NDArray; primitive: boolean }
  | { fields: [name: string, vector: Vector][] }
  | { lists: RaggedArray }
  | { items: Element[] }
);

/** Scalars: numbers in a typed array, or strings, or arrays of bytes. */
export type Values = TypedArray | Element[];

/** Outside a list a number is a JavaScript number, whatever its width in the file. */
export const dtypeInRow = (type: ScalarType, inList: boolean): ScalarType['dtype'] =>
  !inList && primitiveOf(type) === 'number' ? 'float64' : type.dtype;

export function allocateValues(dtype: ScalarType['dtype'], count: number): Values {
  return isFixed(dtype) ? allocate(dtype, count) : new Array<Element>(count);
}

export const halvesToNumbers = (bits: Uint16Array): Float64Array =>
  new Float64Array(new NDArray('float16', [bits.length], bits).toArray() as number[]);

export function textIn(bytes: Buffer, start: number, end: number): string {
  const text = bytes.toString('utf8', start, end);
  if (text.includes('\uFFFD') && !isUtf8(bytes.subarray(start, end))) throw new Error('a string is not UTF-8');
  return text;
}

export const asBuffer = ({ buffer, byteOffset, byteLength }: ArrayBufferView): Buffer =>
  Buffer.from(buffer, byteOffset, byteLength);

/** A Buffer would not do in an NDArray: its slice() does not copy. */
export const bytesElement = ({ buffer, byteOffset, length }: Uint8Array): NDArray =>
  new NDArray('uint8', [length], new Uint8Array(buffer, byteOffset, length));

export function scalarVector(dtype: ScalarType['dtype'], values: Values, valid?: Uint8Array): Vector {
  const { length } = values;
  if (dtype === 'bytes') return { length, valid, items: values as Element[] };
  return { length, valid, array: new NDArray(dtype, [length], values as TypedArray), primitive: true };
}

export const nullVector = (length: number): Vector => ({ length, items: new Array<Element>(length).fill(null) });

function itemsIgnoringNulls(vector: Vector): ArrayLike<Element> {
  if ('items' in vector) return vector.items;
  if ('lists' in vector)
    return Array.from({ length: vector.length }, (_, at) => vector.lists.part(at, at + 1, viewPart));
  if ('fields' in vector) {
    const rows = Array.from({ length: vector.length }, (): Record<string, Element> => ({}));
    for (const [name, field] of vector.fields) {
      const items = itemsOf(field);
      for (let at = 0; at < rows.length; at++) setKey(rows[at], name, items[at]);
    }
    return rows;
  }
  const { array, primitive, length } = vector;
  if (!primitive) return Array.from({ length }, (_, at) => viewPart(array, at * array.shape[1], [array.shape[1]]));
  return array.dtype === 'bool' || array.dtype === 'float16'
    ? (array.toArray() as Element[])
    : (array.data as ArrayLike<Element>);
}

/** The arrays among them are views of the vector's memory. */
export function itemsOf(vector: Vector): ArrayLike<Element> {
  const [items, { valid }] = [itemsIgnoringNulls(vector), vector];
  return valid ? Array.from(items, (item, at) => (valid[at] ? item : null)) : items;
}

const partOf = (items: ArrayLike<Element>, start: number, end: number): Element[] =>
  Array.prototype.slice.call(items, start, end) as Element[];

/** List `i` has the items from `offsets[i]` up to `offsets[i + 1]`. One of numbers is an NDArray, unless it holds a null. */
export function listVector(offsets: Float64Array, child: Vector, valid?: Uint8Array): Vector {
  const length = offsets.length - 1;
  if (offsets[length] !== child.length) throw new Error('its lists and their items disagree');
  const numbers = 'array' in child && child.primitive && isFixed(child.array.dtype) ? child.array : undefined;
  if (offsets.some((offset, at) => at > 0 && !(offsets[at - 1] <= offset)))
    throw new Error('a list ends before it begins');
  if (numbers && !child.valid && !valid && offsets[0] === 0) {
    const lists = new RaggedArray(numbers, offsets).compact();
    if (lists instanceof NDArray) return { length, array: lists, primitive: false };
    if (bytesOfArray(numbers) < OWN_BUFFER_BYTES * length) return { length, lists };
  }

  let all: ArrayLike<Element> | undefined;
  const items = new Array<Element>(length);
  for (let at = 0; at < length; at++) {
    const [start, end] = [offsets[at], offsets[at + 1]];
    const isArray = numbers && !child.valid?.subarray(start, end).includes(0);
    items[at] = isArray ? viewPart(numbers, start, [end - start]) : partOf((all ??= itemsOf(child)), start, end);
  }
  return { length, valid, items };
}

/** A map with keys of text is an object, and any other a list of pairs. */
export function mapVector(offsets: Float64Array, [keys, values]: Vector[], valid?: Uint8Array): Vector {
  const hasNames = 'array' in keys && keys.array.dtype === 'string';
  if (keys.length !== values.length) throw new Error('its keys and values disagree');
  const valueItems = itemsOf(values);
  const pairs = Array.from(itemsOf(keys), (key, at) => [key, valueItems[at]]);
  const lists = itemsOf(listVector(offsets, { length: pairs.length, items: pairs }));
  const items = Array.from(lists, (list) => (hasNames ? Object.fromEntries(list as [string, Element][]) : list));
  return { length: items.length, valid, items };
}

export function structVector(length: number, fields: [string, Vector][], valid?: Uint8Array): Vector {
  if (fields.some(([, field]) => field.length !== length)) throw new Error('its columns differ in length');
  return { length, valid, fields };
}

function layoutOf(vector: Vector, leaves: (NDArray | RaggedArray)[], primitive: boolean[]): Nest<number> | undefined {
  if (vector.valid ?? 'items' in vector) return undefined;
  if ('array' in vector || 'lists' in vector) {
    primitive.push('array' in vector && vector.primitive);
    return leaves.push('array' in vector ? vector.array : vector.lists) - 1;
  }
  const layout: Record<string, Nest<number>> = {};
  for (const [name, field] of 'fields' in vector ? vector.fields : []) {
    const inner = layoutOf(field, leaves, primitive);
    if (inner === undefined) return undefined;
    setKey(layout, name, inner);
  }
  return layout;
}

/** Columns stay columns, unless these rows have a null, bytes, or lists that are nested or long. */
export function toRows(vector: Vector): Rows {
  const [leaves, primitive] = [[] as (NDArray | RaggedArray)[], [] as boolean[]];
  const layout = layoutOf(vector, leaves, primitive);
  if (layout === undefined) return { content: itemsOf(vector) as Element[], shared: true };
  const table = raggedColumns({ layout, primitive }, leaves);
  return { content: isRagged(table) ? table : table.columns };
}
