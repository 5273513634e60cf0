import { types } from 'node:util';
import { isFixed } from '../../element/dtype';
import { assertIntact, NDArray } from '../../element/ndarray';
import { type Usage, WHOLE } from './analyze';
import type { Entry, Slot, ValueRecord } from './format';
import type { MemoryPlan } from './memory';
import type { Place } from './place';
import { captureTensor, isTensor } from './tensors';

/** What the capture of one value needs from the capture as a whole. */
export interface Encoder {
  readonly memory: MemoryPlan;
  /** `place` is lazy because most values are primitives, which need none. */
  slot(value: unknown, place: () => Place, usage?: Usage): Slot;
}

/** From this length, an array of numbers travels as one block. */
const PACKED_LENGTH = 64;

export function isNative(fn: object): boolean {
  return /^function[^(]*\(\) \{\s*\[native code\]\s*\}$/.test(Function.prototype.toString.call(fn));
}

/** The built-in class that a value is directly an instance of. By name, as each vm context has classes of its own. */
function builtinClassOf(value: object): string | undefined {
  const prototype = Object.getPrototypeOf(value) as object | null;
  if (prototype === null || prototype === Object.prototype) return 'Object';
  if (prototype === Array.prototype) return 'Array';
  if (prototype === Buffer.prototype) return 'Buffer';
  if (prototype === URL.prototype) return 'URL';
  const constructor: unknown = Object.getOwnPropertyDescriptor(prototype, 'constructor')?.value;
  return typeof constructor === 'function' && isNative(constructor) ? constructor.name : undefined;
}

export function isPlainObject(value: object): boolean {
  if (typeof value === 'function') return false;
  const type = builtinClassOf(value);
  // esbuild's wrapper of a CommonJS module shares the prototype of its exports, which may be a function.
  return type === 'Object' || type === 'Function';
}

export function enumerableKeys(value: object): (string | symbol)[] {
  return Reflect.ownKeys(value).filter((key) => Object.prototype.propertyIsEnumerable.call(value, key));
}

export function captureProperties(value: object, place: Place, encoder: Encoder): Entry[] {
  return enumerableKeys(value).map((key) => captureProperty(value, key, WHOLE, place, encoder));
}

/** A getter is read once, now: that is how compilers expose a module's exports. */
export function captureProperty(
  holder: object,
  key: string | symbol,
  usage: Usage,
  at: Place,
  encoder: Encoder,
): Entry {
  const place = (): Place => at.member(key);
  return [encoder.slot(key, place), encoder.slot(readProperty(holder, key, place), place, usage)];
}

export function readProperty(holder: object, key: string | symbol, place: () => Place): unknown {
  try {
    return Reflect.get(holder, key);
  } catch (cause) {
    throw place().refuse(`could not be read (${String(cause)})`, 'Initialise it before the dataset is read', cause);
  }
}

/** Any object but a function or a plain one. */
export function captureData(value: object, place: Place, encoder: Encoder): ValueRecord {
  const type = builtinClassOf(value);
  if (type === 'Array' && Array.isArray(value)) return captureArray(value, place, encoder);
  if (type && (ArrayBuffer.isView(value) || types.isAnyArrayBuffer(value))) return encoder.memory.add(value, type);
  if (type === 'Date' && types.isDate(value)) return { kind: 'date', time: value.getTime() };
  if (type === 'URL') return { kind: 'url', href: (value as URL).href };
  if (type === 'RegExp' && types.isRegExp(value)) {
    const { source, flags, lastIndex } = value;
    return { kind: 'regexp', source: encoder.slot(source, () => place), flags, lastIndex };
  }
  if (type === 'Set' && types.isSet(value)) {
    return { kind: 'set', items: Array.from(value, (item) => encoder.slot(item, () => place.then('.values()'))) };
  }
  if (type === 'Map' && types.isMap(value)) {
    const entries = Array.from(value, ([key, item]): Entry => {
      const access = (): string => (typeof key === 'string' ? `.get(${JSON.stringify(key)})` : '.values()');
      return [encoder.slot(key, () => place.then('.keys()')), encoder.slot(item, () => place.then(access()))];
    });
    return { kind: 'map', entries };
  }
  if (value instanceof NDArray) return captureNDArray(value as NDArray, place, encoder);
  if (isTensor(value)) {
    if (value.isDisposed) throw place.refuse('is a disposed tensor', 'Keep it until the dataset has been read');
    return captureTensor(value);
  }
  const name = (value.constructor as { name?: string } | undefined)?.name;
  throw place.refuse(
    name && name !== 'Object' ? `is an instance of ${name}` : 'is not a plain object',
    'Copy the data that the function needs into plain constants',
  );
}

function captureArray(array: unknown[], place: Place, encoder: Encoder): ValueRecord {
  const { length } = array;
  const keys = Object.keys(array);
  // Indexes come first, so this finds both holes and named properties.
  if (keys.length !== length || (length > 0 && keys[length - 1] !== String(length - 1))) {
    return { kind: 'irregularArray', length, properties: captureProperties(array, place, encoder) };
  }
  if (length >= PACKED_LENGTH && array.every((item) => typeof item === 'number')) {
    return { kind: 'numbers', items: new NDArray('float64', [length], new Float64Array(array)) };
  }
  return { kind: 'array', items: Array.from(array, (item, at) => encoder.slot(item, () => place.member(at))) };
}

function captureNDArray(value: NDArray, place: Place, encoder: Encoder): ValueRecord {
  try {
    assertIntact(value);
  } catch (cause) {
    throw place.refuse('is an NDArray that no longer holds its data', 'Copy it before releasing it', cause);
  }
  const { dtype, shape, data } = value;
  if (!isFixed(dtype)) return { kind: 'variableLengthNdarray', value };
  return { kind: 'ndarray', dtype, shape: [...shape], data: encoder.slot(data, () => place.member('data')) };
}

export function captureSymbol(symbol: symbol, place: Place): ValueRecord {
  const key = symbol.description?.replace(/^Symbol\./, '') ?? '';
  if (Reflect.get(Symbol, key) === symbol) return { kind: 'symbol', key, registered: false };
  const registeredKey = Symbol.keyFor(symbol);
  if (registeredKey === undefined) throw place.refuse('is a unique symbol', 'Use Symbol.for()');
  return { kind: 'symbol', key: registeredKey, registered: true };
}

/** UTF-8, and so the wire, has no room for half of a surrogate pair. */
export function hasLoneSurrogate(text: string): boolean {
  return /\p{Surrogate}/u.test(text);
}

export function captureCodeUnits(text: string): ValueRecord {
  const units = Uint16Array.from({ length: text.length }, (_, at) => text.charCodeAt(at));
  return { kind: 'utf16', units: new NDArray('uint16', [units.length], units) };
}
