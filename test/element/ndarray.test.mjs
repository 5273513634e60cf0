import t from 'tap';
import { Dataset, NDArray, ndarray } from 'tensorfeed';

const account = (array) => [array.dtype, array.shape, array.toArray()];

t.test('ndarray() infers the dtype and the shape', async (t) => {
  t.strictSame(account(ndarray([[1, 2.5]])), ['float64', [1, 2], [[1, 2.5]]]);
  t.strictSame(account(ndarray(3n)), ['int64', [], 3n]);
  t.strictSame(account(ndarray([true, false])), ['bool', [2], [true, false]]);
  t.strictSame(account(ndarray('é')), ['string', [], 'é']);
  t.strictSame(account(ndarray([Buffer.of(1, 2)])), ['bytes', [1], [Uint8Array.of(1, 2)]]);
  t.strictSame(account(ndarray([[], []])), ['float64', [2, 0], [[], []]]);
  t.strictSame(account(ndarray(Uint8ClampedArray.of(1, 2), [2, 1])), ['uint8', [2, 1], [[1], [2]]]);
});

t.test('ndarray() converts to the dtype that is named', async (t) => {
  t.strictSame(ndarray([0.5, -65504, 1e9, 2 ** -24], [4], 'float16').toArray(), [0.5, -65504, Infinity, 2 ** -24]);
  t.strictSame(ndarray([1.5, NaN], [2], 'bfloat16').toArray(), [1.5, NaN]);
  t.strictSame(ndarray(Uint16Array.of(0x3c00), [], 'float16').toArray(), 1, 'a Uint16Array holds bits');
  t.strictSame(account(ndarray([1, 2], undefined, 'complex64')), ['complex64', [1], [[1, 2]]]);
  t.strictSame(ndarray([2n ** 64n - 1n, 1], [2], 'uint64').toArray(), [2n ** 64n - 1n, 1n]);
  t.strictSame(ndarray(Int8Array.of(-1), [1], 'float32').data, Float32Array.of(-1));
});

t.test("a typed array of the dtype's kind is not copied", async (t) => {
  const data = new Float32Array(4);
  t.equal(ndarray(data, [2, 2]).data, data);
  const buffer = Buffer.from('abc');
  t.equal(ndarray(buffer).data.buffer, buffer.buffer);
  t.equal(ndarray(buffer).data.constructor, Uint8Array);
});

t.test('ndarray() refuses what it would have to change', async (t) => {
  const refuses = (args, message) => t.throws(() => ndarray(...args), { code: 'INVALID_ARGUMENT', message });
  refuses([[1, 256], [2], 'uint8'], /uint8 can hold for item 1 of ndarray\(\), received 256/);
  refuses([[1.5], [1], 'int32'], /received 1.5/);
  refuses([[NaN], [1], 'int64'], /received NaN/);
  refuses([[2], [1], 'bool'], /bool can hold/);
  refuses([Uint8Array.of(2), [1], 'bool'], /bool can hold/);
  refuses([[2n ** 63n]], /int64 can hold/);
  refuses([[0.5, 2n ** 60n + 1n]], /int64 can hold for item 0/);
  refuses([Int8Array.of(-1), [1], 'uint8'], /received -1/);
  refuses([[1, 'a']], /item 1/);
  refuses([[[1], [2, 3]]], /nested arrays of one shape/);
  refuses([[[1], 2]], /nested arrays of one shape/);
  refuses([[1, 2, 3], [2]], /Expected 2 values for shape \[2\], received 3/);
  refuses([[1], [-1]], /axis 0/);
  refuses([[1], 1], /array of lengths/);
  refuses([[1], [1], 'float'], /one of 'bool'/);
  refuses([[1, 2, 3], undefined, 'complex64'], /values for shape/);
  refuses([null], /received null/);
  const endless = [];
  refuses([Object.assign(endless, [endless])], /ndarray\(\)/);
});

t.test('leaves arrive as what they were, and typed arrays as NDArrays', async (t) => {
  const primitives = { a: 0.1, b: [2n ** 70n, true, 'x', null, undefined], c: {} };
  const [{ typed, ...rest }] = await Dataset.fromTensors({ ...primitives, typed: Int16Array.of(1, 2) }).toArray();
  t.strictSame(rest, primitives);
  t.type(typed, NDArray);
  t.strictSame(account(typed), ['int16', [2], [1, 2]]);
});

t.test('what cannot be an element is refused, with its place', async (t) => {
  t.throws(
    () => Dataset.fromTensors({ a: [0, { when: new Date() }] }),
    /field "a\[1\].when", received an instance of Date/,
  );
  t.throws(() => Dataset.fromTensors(() => 1), /the element, received a function/);
  t.throws(() => Dataset.fromTensors(new ArrayBuffer(1)), /an instance of ArrayBuffer/);
  const loop = {};
  t.throws(() => Dataset.fromTensors(Object.assign(loop, { loop })), /contains itself/);
});

t.test('an array of rank 0 acts as its value, and any other refuses to', async (t) => {
  const label = ndarray(Uint8Array.of(3), []);
  t.strictSame([label < 5, label > 5, label + 1, ['a', 'b', 'c', 'd'][label]], [true, false, 4, 'd']);
  const pair = ndarray(Uint8Array.of(3, 4));
  t.throws(() => pair < 5, { code: 'INVALID_ARGUMENT', message: /uint8 \[2\] is not a single value/ });
  t.throws(() => pair + 1, { code: 'INVALID_ARGUMENT' });
  t.equal(`${pair}`, 'NDArray of uint8 [2]');
});
