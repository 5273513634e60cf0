import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { NDArray } from 'tensorfeed';
import { TestCluster } from 'tensorfeed/testing';

import { plan } from '../../dist/engine/plan/plan.js';
import { graphOf } from '../../dist/graph/node.js';

export { range as upTo, sorted } from '../support/service.mjs';
export const viaJson = (value) => JSON.parse(JSON.stringify(value));

/** An element with nested JavaScript arrays in place of its NDArrays. */
export function plain(element) {
  if (element instanceof NDArray) return element.toArray();
  if (Array.isArray(element)) return element.map(plain);
  if (typeof element !== 'object' || element === null) return element;
  return Object.fromEntries(Object.entries(element).map(([key, value]) => [key, plain(value)]));
}

/** The next `most` elements of an iterator, which stays open. */
export async function pull(iterator, most = Infinity) {
  const elements = [];
  while (elements.length < most) {
    const { done, value } = await iterator.next();
    if (done) break;
    elements.push(plain(value));
  }
  return elements;
}

export const read = (dataset, options) => pull(dataset.iterator(options));

/** The state after `count` elements, as it comes back from a file. */
export async function stateAfter(dataset, count, options) {
  const iterator = dataset.iterator(options);
  await pull(iterator, count);
  await iterator.return();
  return viaJson(iterator.state());
}

/** How a dataset's last operator runs. A filtered stage of positions counts as streamed. */
export function stageOf(dataset) {
  const { kind, sparse } = plan(graphOf(dataset));
  return sparse ? 'streamed' : kind;
}

export function scratch(t) {
  const folder = mkdtempSync(join(tmpdir(), 'tensorfeed-test-'));
  t.teardown(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export async function startCluster(t, workers = 1) {
  const cluster = await TestCluster.start({ workers });
  t.teardown(() => cluster.stop());
  return cluster;
}

/** fast-check's options. PROPERTY_SCALE multiplies the number of cases, and PROPERTY_SEED picks others. */
export function cases(count, seedOffset = 0) {
  const { PROPERTY_SCALE = 1, PROPERTY_SEED = 1 } = process.env;
  return {
    numRuns: Math.ceil(count * PROPERTY_SCALE),
    seed: 1000 * Number(PROPERTY_SEED) + seedOffset,
    includeErrorInReport: true,
  };
}

const IDX_TYPES = {
  uint8: [8, 1, 'writeUInt8'],
  int8: [9, 1, 'writeInt8'],
  int16: [11, 2, 'writeInt16BE'],
  int32: [12, 4, 'writeInt32BE'],
  float32: [13, 4, 'writeFloatBE'],
  float64: [14, 8, 'writeDoubleBE'],
};

/** The bytes of an IDX file. */
export function idxBytes(dtype, shape, values) {
  const [code, width, write] = IDX_TYPES[dtype];
  const first = 4 + 4 * shape.length;
  const bytes = Buffer.alloc(first + width * values.length);
  bytes.set([0, 0, code, shape.length]);
  shape.forEach((length, axis) => bytes.writeUInt32BE(length, 4 + 4 * axis));
  values.forEach((value, at) => bytes[write](value, first + width * at));
  return bytes;
}
