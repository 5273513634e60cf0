// Functions and built-ins give the same elements whether a block holds them by row or by column.
import assert from 'node:assert/strict';
import t from 'tap';
import { Dataset, ndarray, ops } from 'tensorfeed';
import { snapshot } from '../../dist/element/snapshot.js';
import { upTo } from './helpers.mjs';

const COUNT = 6000;
const reused = new Int16Array(3);
const USUAL = {
  number: (id) => id / 3,
  vector: (id) => reused.fill(id),
  nest: (id) => ({
    ['__proto__']: `name ${id}`,
    'a"\n${b}': [id % 2 === 0, BigInt(-id)],
    7: ndarray(Float32Array.of(id, 1), [2, 1]),
    flags: ndarray([id % 3 === 0]),
    none: new Float32Array(0),
  }),
  pair: (id) => ({ a: id, b: 1n, c: Uint8Array.of(id) }),
};
const ODD = [
  null,
  'text',
  new Int16Array(4),
  new Uint16Array(3),
  ndarray(new Int16Array(3), [1, 3]),
  { b: 1n, a: 1, c: Uint8Array.of(1) },
  { a: 1, b: 2n ** 63n, c: Uint8Array.of(1) },
  { a: 1, b: 1n, c: ndarray([true]) },
  { a: 1, b: 1n, c: Uint8Array.of(1), d: 1 },
];

t.test("a function's results are kept as they were given, among gaps and odd ones", async (t) => {
  for (const [name, usual] of Object.entries(USUAL)) {
    const make = (id) =>
      id === 500 || (id > 1000 && id % 500 === 400) ? ODD[Math.floor(id / 500) % ODD.length] : usual(id);
    const isKept = (id) => id % 7 !== 3;
    // Each block then meets one odd element, mostly after many usual ones.
    const parts = upTo(COUNT / 500).map((part) => Dataset.range(500 * part, 500 * (part + 1)));
    const made = await Promise.all(
      parts.map((ids) =>
        ids
          .filter(isKept)
          .map(make)
          .map((row) => row)
          .toArray(),
      ),
    );
    const expected = upTo(COUNT)
      .filter(isKept)
      .map((id) => snapshot(make(id)));
    t.doesNotThrow(() => assert.deepEqual(made.flat(), expected), name);
    t.strictSame(
      made.flat().map((row) => Object.keys(row ?? {}).join()),
      expected.map((row) => Object.keys(row ?? {}).join()),
    );
  }
});

t.test('a result that is no element fails alone', async (t) => {
  const rows = Dataset.range(COUNT).map((id) => ({ id: id === 700 ? Symbol.iterator : id }));
  await t.rejects(rows.toArray(), /position 700.*field "id"/);
  const ids = (await rows.ignoreErrors().toArray()).map(({ id }) => id);
  t.strictSame(
    ids,
    upTo(COUNT).filter((id) => id !== 700),
  );
});

t.test('ops.stack() casts any number of fields, and leaves the others whole', async (t) => {
  const KINDS = [Float64Array, Int8Array, Float32Array, Uint32Array];
  const columnOf = (at) => KINDS[at % KINDS.length].from(upTo(COUNT), (id) => (id * (at + 1)) % 100);
  for (const [width, dtype] of [
    [1, 'float64'],
    [4, 'uint8'],
    [6, 'int16'],
    [11, 'float32'],
  ]) {
    const fields = Object.fromEntries(upTo(width).map((at) => [`x${at}`, columnOf(at)]));
    const rows = Dataset.fromTensorSlices({ ...fields, id: Float64Array.from(upTo(COUNT)) });
    const [{ id, x }] = await rows
      .map({ x: ops.stack(Object.keys(fields), { dtype }) })
      .batch(COUNT)
      .toArray();
    t.strictSame([x.dtype, x.shape], [dtype, [COUNT, width]]);
    assert.deepEqual([...id.data], upTo(COUNT));
    assert.deepEqual(
      [...x.data],
      upTo(COUNT).flatMap((row) => Object.values(fields).map((column) => column[row])),
    );
  }
});
