import { isPlainObject } from '../util/checks';
import { type Columns, joinColumns, sliceColumns } from './columns';
import { ARRAY_TYPES, type DType, dtypeOfTypedArray, isFixed, sameShape } from './dtype';
import { allocateArray, recycle } from './memory';
import { NDArray } from './ndarray';
import { forEachLeaf, isBranch, setKey } from './nest';
import type { Element, Nest } from './types';

/** Gives false if the value is not like the model, and may then have written a part of it. */
type Write = (value: unknown, at: number) => boolean;

const DTYPES_BY_TYPE: Partial<Record<string, DType>> = {
  number: 'float64',
  bigint: 'int64',
  boolean: 'bool',
  string: 'string',
};

function arrayWriter({ dtype, shape, data: model }: NDArray, column: Uint8Array): Write {
  const { length } = model;
  const Type = isFixed(dtype) && shape.length === 1 && dtypeOfTypedArray(model) === dtype && ARRAY_TYPES[dtype];
  return (value, at) => {
    const isAlike = value instanceof NDArray && value.dtype === dtype && sameShape(value.shape, shape);
    const data = (isAlike ? value.data : Type && value instanceof Type && value) as Uint8Array | false;
    if (!data || data.length !== length) return false;
    if (length > 0) column.set(data, at * length);
    return true;
  };
}

/** Copies users' values into columns while they are like a model, which spares each the arrays and objects of a snapshot. */
export class ColumnWriter {
  /** Of the strings that have been written. */
  characters = 0;
  readonly write: Write;
  readonly #columns: Columns = { layout: 0, arrays: [], primitive: [] };

  private constructor(
    model: Element,
    readonly capacity: number,
  ) {
    [this.#columns.layout, this.write] = this.#plan(model);
  }

  /** Undefined unless columns can hold every leaf of the model. */
  static like(model: Element, capacity: number): ColumnWriter | undefined {
    const fits: boolean[] = [];
    forEachLeaf(model, (leaf) =>
      fits.push(leaf instanceof NDArray ? isFixed(leaf.dtype) : (typeof leaf) in DTYPES_BY_TYPE),
    );
    return fits.length > 0 && fits.every(Boolean) ? new ColumnWriter(model, capacity) : undefined;
  }

  /** The first `length` rows. Nothing may be written afterwards. */
  finish(length: number): Columns {
    if (length === this.capacity) return this.#columns;
    const written = joinColumns([sliceColumns(this.#columns, 0, length)], length);
    for (const column of this.#columns.arrays) if (isFixed(column.dtype)) recycle(column);
    return written;
  }

  #plan(model: Element): [layout: Nest<number>, write: Write] {
    if (Array.isArray(model)) {
      const items = model.map((item) => this.#plan(item));
      const write: Write = (value, at) =>
        Array.isArray(value) && value.length === items.length && items.every(([, own], key) => own(value[key], at));
      return [items.map(([layout]) => layout), write];
    }
    if (isBranch(model)) return this.#planRecord(model);
    const { arrays, primitive } = this.#columns;
    const isArray = model instanceof NDArray;
    const column = isArray
      ? allocateArray(model.dtype, [this.capacity, ...model.shape])
      : allocateArray(DTYPES_BY_TYPE[typeof model] as DType, [this.capacity]);
    primitive.push(!isArray);
    return [arrays.push(column) - 1, isArray ? arrayWriter(model, column.data as Uint8Array) : this.#writerOf(column)];
  }

  #planRecord(model: Record<string, Element>): [layout: Nest<number>, write: Write] {
    const [keys, layout] = [Object.keys(model), {} as Record<string, Nest<number>>];
    const writers = keys.map((key) => {
      const [inner, write] = this.#plan(model[key]);
      setKey(layout, key, inner);
      return write;
    });
    const write: Write = (value, at) => {
      if (!isPlainObject(value)) return false;
      const own = Object.keys(value);
      if (own.length !== keys.length) return false;
      for (let place = 0; place < own.length; place++)
        if (own[place] !== keys[place] || !writers[place](value[own[place]], at)) return false;
      return true;
    };
    return [layout, write];
  }

  /** Each kind of column has a function of its own, which V8 then compiles for one kind of array. */
  #writerOf({ dtype, data }: NDArray): Write {
    const items = data as unknown[];
    switch (dtype) {
      case 'float64':
        return (value, at) => typeof value === 'number' && ((items[at] = value), true);
      case 'bool':
        return (value, at) => typeof value === 'boolean' && ((items[at] = Number(value)), true);
      case 'int64':
        return (value, at) => typeof value === 'bigint' && ((items[at] = value), items[at] === value);
      default:
        return (value, at) => typeof value === 'string' && ((this.characters += (items[at] = value).length), true);
    }
  }
}
