import assert from 'node:assert/strict';
import { NDArray } from '../../dist/element/ndarray.js';
import { captureFunction, reviveFunction } from '../../dist/graph/capture/index.js';

export const capture = (fn) => captureFunction(fn, 'the function given to map()');

/** Copies a nest as the wire does, with its arrays inside larger memory, and fails on what the wire cannot carry. */
export function overWire(nest, depth = 0) {
  assert.ok(depth < 10, 'the nest is shallow');
  if (typeof nest === 'string') return Buffer.from(nest).toString();
  if (nest === null || ['number', 'bigint', 'boolean', 'undefined'].includes(typeof nest)) return nest;
  if (Array.isArray(nest)) return nest.map((item) => overWire(item, depth + 1));
  if (nest instanceof NDArray) {
    const { dtype, shape, data } = nest;
    if (Array.isArray(data)) return new NDArray(dtype, [...shape], structuredClone(data));
    const pooled = new (Buffer.isBuffer(data) ? Uint8Array : data.constructor)(data.length + 128);
    pooled.set(data, 64);
    return new NDArray(dtype, [...shape], pooled.subarray(64, 64 + data.length));
  }
  assert.equal(Object.getPrototypeOf(nest), Object.prototype);
  return Object.fromEntries(Object.entries(nest).map(([key, value]) => [key, overWire(value, depth + 1)]));
}

export const send = (fn) => reviveFunction(overWire(capture(fn)));

/** What a captured value is on the other side. */
export const sendValue = (value) => send(() => value)();

/** Builds a function from text, for code that an ES module cannot hold. */
export const sloppy = (body, variables = {}) =>
  new Function(...Object.keys(variables), body)(...Object.values(variables));
