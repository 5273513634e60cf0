import assert from 'node:assert/strict';
import { runInNewContext } from 'node:vm';
import t from 'tap';
import { NDArray } from '../../dist/element/ndarray.js';
import { capture, send, sendValue } from './helpers.mjs';

const VALUES = {
  primitives: [0, -0, NaN, -Infinity, 0.1, 2n ** 80n, -(2n ** 63n), '', 'é🙂', true, null, undefined],
  'half a surrogate pair': { '\udc00': 'a\ud800b' },
  'nested objects': { b: { list: [1, [2, {}]] }, a: undefined, ref: 0 },
  'an object without a prototype': Object.assign(Object.create(null), { a: 1 }),
  'a key named __proto__': JSON.parse('{"__proto__": {"a": 1}}'),
  'many numbers': Array.from({ length: 1000 }, (_, i) => (i === 5 ? -0 : i / 3)),
  'an array with holes': Object.assign(new Array(5), { 1: 'a' }),
  'an array with properties': Object.assign([1, 2], { unit: 'px' }),
  'a Map': new Map([
    [{ id: 1 }, 'object'],
    ['key', new Set([1, 'two', [3]])],
  ]),
  'a Date': new Date(1234567),
  'a RegExp': Object.assign(/a\/(?<b>c)/giu, { lastIndex: 2 }),
  symbols: { [Symbol.for('key')]: Symbol.iterator },
  'signed arrays': [Int8Array.of(-1), Int16Array.of(-2), Int32Array.of(-3), BigInt64Array.of(-4n)],
  'unsigned arrays': [Uint8Array.of(1), Uint16Array.of(2), Uint32Array.of(3), BigUint64Array.of(4n)],
  'float arrays': [Float32Array.of(0.5), Float64Array.of(0.1), new Float32Array(0)],
  'other bytes': [Buffer.from('abc'), Uint8ClampedArray.of(300), new DataView(Uint8Array.of(1, 2, 3).buffer, 1)],
  ArrayBuffers: [Uint8Array.of(1, 2, 3).buffer, new ArrayBuffer(0)],
  NDArrays: [
    new NDArray('int32', [2, 2], Int32Array.of(1, 2, 3, 4)),
    new NDArray('bool', [], Uint8Array.of(1)),
    new NDArray('bfloat16', [1], Uint16Array.of(0x3f80)),
    new NDArray('string', [2], ['a', 'b']),
    new NDArray('bytes', [1], [Uint8Array.of(7)]),
  ],
};

for (const [name, value] of Object.entries(VALUES)) {
  t.test(`copies ${name}`, async (t) => {
    const copy = sendValue(value);
    t.not(copy, value);
    t.doesNotThrow(() => assert.deepStrictEqual(copy, value));
    t.strictSame(Object.keys(copy), Object.keys(value));
  });
}

t.test('copies a URL', async (t) => {
  t.equal(sendValue(new URL('file:///data/a?b=1')).searchParams.get('b'), '1');
});

t.test('copies data made in another vm context', async (t) => {
  const copy = sendValue(runInNewContext('({ list: [1], map: new Map([[1, 2]]), data: Int8Array.of(3) })'));
  t.strictSame(copy, { list: [1], map: new Map([[1, 2]]), data: Int8Array.of(3) });
});

t.test('keeps shared references and cycles', async (t) => {
  const shared = { map: new Map(), list: [] };
  shared.map.set(shared, shared.list);
  shared.list.push(shared);
  const holder = { shared };
  const [first, second] = send(() => [shared, holder.shared])();
  t.equal(first, second);
  t.equal(first.map.get(first)[0], first);
});

t.test('copies a chain deeper than the stack', async (t) => {
  let chain = null;
  for (let i = 0; i < 20_000; i++) chain = { next: chain };
  let length = 0;
  for (let link = sendValue(chain); link; link = link.next) length++;
  t.equal(length, 20_000);
});

t.test('takes only the members that the function reads', async (t) => {
  const config = { image: { size: 2, lock: new WeakMap() }, 'a-b': 3, secret: 'hunter2' };
  const fn = (x) => x * config.image.size + config?.['a-b'] + (config.missing?.deep ?? 0);
  t.equal(send(fn)(10), 23);
  t.notMatch(JSON.stringify(capture(fn)), 'hunter2');
});

t.test('takes the whole object when any use can see it all', async (t) => {
  const table = { a: 1, b: 2 };
  const keys = () => Object.keys(table);
  t.strictSame(send(() => [table.b, keys()])(), [2, ['a', 'b']]);
  t.equal(send((key) => table[key])('b'), 2);
  t.match(send(() => table.valueOf())(), { a: 1, b: 2 });
});

t.test('reads a getter once, at capture', async (t) => {
  let reads = 0;
  const source = Object.defineProperty({}, 'value', { get: () => ++reads });
  const revived = send(() => source.value);
  t.strictSame([revived(), revived()], [1, 1]);
});

t.test('lets a function write to its own copy of an object', async (t) => {
  const memo = { calls: 0 };
  const revived = send(() => ++memo.calls);
  t.strictSame([revived(), revived(), memo.calls], [1, 2, 0]);
});

t.test('views that overlap still do', async (t) => {
  const floats = new Float32Array(4);
  const bits = new Uint32Array(floats.buffer, 4, 1);
  const bytes = new Uint8Array(floats.buffer, 3, 5);
  const one = floats.subarray(1, 2);
  t.strictSame(send(() => (one.fill(1), [bits[0], bytes[4]]))(), [0x3f800000, 0x3f]);
  t.equal(send(() => (floats.fill(2), new DataView(floats.buffer).getUint32(0, true)))(), 0x40000000);
});

t.test('wraps only the bytes in view, without a copy', async (t) => {
  const all = new Float32Array(1000);
  const part = all.subarray(10, 12);
  const arrays = capture(() => part).records.flatMap(({ data }) => (data instanceof NDArray ? [data] : []));
  t.equal(arrays.length, 1);
  t.equal(arrays[0].data.buffer, all.buffer);
  t.strictSame(arrays[0].shape, [2]);
});

t.test('gives the same nest wherever the bytes lie', async (t) => {
  const over = (a, b) => capture(() => [a, b]);
  const pool = Buffer.from('ab..cd..ab');
  t.strictSame(over(pool.subarray(8), pool.subarray(4, 6)), over(pool.subarray(0, 2), Buffer.from('cd')));
});
