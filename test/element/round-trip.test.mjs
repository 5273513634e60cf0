import assert from 'node:assert/strict';
import fc from 'fast-check';
import t from 'tap';
import { Dataset, NDArray, ndarray } from 'tensorfeed';
import { native } from '../../dist/native/addon.js';
import { cases, startCluster } from '../dataset/helpers.mjs';

const CODECS = ['none', 'lz4', 'zstd', 'snappy'];
const ARRAY_TYPES = {
  bool: Uint8Array,
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
  complex64: Float32Array,
};

const codeUnit = fc.oneof(fc.nat(0x7f), fc.nat(0xffff), fc.integer({ min: 0xd800, max: 0xdfff }));
const text = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.array(codeUnit).map((units) => String.fromCharCode(...units)),
  fc.constantFrom('', '__proto__', 'constructor', 'dtype', '0', '\0', '\ufffd', '\ufeffa', 'ключ', '😀'),
);

const primitive = fc.oneof(
  fc.double(),
  fc.constantFrom(-0, NaN, Infinity, null, undefined, true, false, 2n ** 63n, -(2n ** 63n), 2n ** 64n),
  fc.bigInt(),
  fc.bigInt({ min: -5n, max: 5n }),
  text,
);

/** Signalling and quiet NaNs with payloads, and -0, for 32 and 64 bits. */
const SPECIAL_BITS = ['0100807f', '3412c0ff', '00000080', '010000000000f07f', '341200000000f8ff', '0000000000000080'];
const pattern = fc.oneof(
  fc.uint8Array({ minLength: 1, maxLength: 61, size: 'max' }),
  fc.constantFrom(...SPECIAL_BITS).map((hex) => Buffer.from(hex, 'hex')),
);

// The large ones pass the sizes at which an array gets its own buffer, pooled memory and a second chunk.
const shape = fc.oneof(
  { weight: 30, arbitrary: fc.array(fc.nat(3), { maxLength: 4 }) },
  { weight: 1, arbitrary: fc.constantFrom([4096], [3, 11_000], [140_000], [2 ** 20, 0]) },
);
const sizeOf = (axes) => axes.reduce((size, length) => size * length, 1);

function fixedArray(dtype, axes, bytes) {
  const data = new ARRAY_TYPES[dtype](sizeOf(axes) * (dtype === 'complex64' ? 2 : 1));
  Buffer.from(data.buffer).fill(dtype === 'bool' ? bytes.map((byte) => byte & 1) : bytes);
  return ndarray(data, axes, dtype);
}

const listArray = (dtype, item) =>
  fc
    .array(fc.nat(2), { maxLength: 3 })
    .chain((axes) => fc.tuple(...new Array(sizeOf(axes)).fill(item)).map((items) => ndarray(items, axes, dtype)));

const array = fc.oneof(
  {
    weight: 6,
    arbitrary: fc
      .tuple(fc.constantFrom(...Object.keys(ARRAY_TYPES)), shape, pattern)
      .map((parts) => fixedArray(...parts)),
  },
  listArray('string', text),
  listArray('bytes', fc.uint8Array()),
);

function nestOf(depth) {
  if (depth === 0) return fc.oneof(primitive, array);
  const inner = nestOf(depth - 1);
  const entries = fc.array(fc.tuple(text, inner), { maxLength: 3 });
  return fc.oneof(primitive, array, fc.array(inner, { maxLength: 3 }), entries.map(Object.fromEntries));
}
const nest = nestOf(3);

/** A form in which equality is bit for bit, and keys have an order. */
function bits(value) {
  if (value instanceof NDArray) {
    const { dtype, shape, data } = value;
    const contents = Array.isArray(data) ? data : Buffer.from(data.buffer, data.byteOffset, data.byteLength);
    return { dtype, shape, type: data.constructor, contents };
  }
  if (Array.isArray(value)) return value.map(bits);
  if (typeof value !== 'object' || value === null) return value;
  return { prototype: Object.getPrototypeOf(value), entries: Object.entries(value).map(bits) };
}

t.test('a frame gives back every bit', async (t) => {
  const property = fc.property(nest, (value) => {
    for (const codec of CODECS)
      assert.deepEqual(bits(native.decodeFrame(native.encodeFrame(value, codec))), bits(value));
  });
  t.doesNotThrow(() => fc.assert(property, cases(600)));
});

t.test('a service gives back every bit', async (t) => {
  const { target: service } = await startCluster(t, 1);
  // Elements that are alike travel as columns, and others one by one.
  const elements = fc.oneof(
    fc.array(nest, { maxLength: 6 }),
    fc.array(fc.oneof(fc.bigInt({ min: -(2n ** 64n), max: 2n ** 64n }), fc.bigInt({ min: 0n, max: 2n ** 64n }))),
    nest.map((value) => new Array(7).fill(value)),
  );
  for (const [at, compression] of ['auto', ...CODECS].entries()) {
    const property = fc.asyncProperty(elements, fc.boolean(), async (values, throughFunction) => {
      const source = Dataset.fromTensorSlices(values);
      const dataset = throughFunction ? Dataset.range(values.length).map((place) => values[place]) : source;
      assert.deepEqual(bits(await source.toArray()), bits(values));
      assert.deepEqual(bits(await dataset.distribute({ service, compression }).toArray()), bits(values));
    });
    await t.resolves(fc.assert(property, cases(30, at)), compression);
  }
});

t.test('batch() and unbatch() keep every bit of an array', async (t) => {
  const property = fc.asyncProperty(array, async (value) => {
    const twice = Dataset.fromTensors(value).repeat(2);
    fc.pre(value.shape.length > 0);
    for (const batched of [twice.batch(2), twice.paddedBatch(2), twice.cache().shuffle().batch(2)])
      assert.deepEqual(bits(await batched.unbatch().toArray()), bits([value, value]));
  });
  await t.resolves(fc.assert(property, cases(100)));
});

t.test('a damaged frame gives DATA_LOSS, and takes little memory', async (t) => {
  const held = () => native.poolStats().liveBytes + native.poolStats().idleBytes;
  const flip = (frame, at, bit) => frame.map((byte, place) => (place === at ? byte ^ (1 << bit) : byte));
  const damages = {
    cut: (frame, at) => frame.subarray(0, at),
    flipped: (frame, at, bit) => flip(frame, at, bit),
    'flipped in front': (frame, at, bit) => flip(frame, at % 48, bit),
    'huge lengths': (frame, at) => Buffer.from(frame).fill(0xff, at % 48, Math.min(frame.length, (at % 48) + 8)),
    lengthened: (frame, at) => Buffer.concat([frame, frame.subarray(at)]),
    'missing a byte': (frame, at) => Buffer.concat([frame.subarray(0, at), frame.subarray(at + 1)]),
  };
  const choices = [fc.constantFrom(...CODECS), fc.constantFrom(...Object.keys(damages)), fc.nat(), fc.nat(7)];
  const property = fc.property(nest, ...choices, (value, codec, damage, place, bit) => {
    const frame = native.encodeFrame(value, codec);
    const damaged = damages[damage](frame, place % frame.length, bit);
    fc.pre(Buffer.compare(frame, damaged) !== 0);
    const before = held();
    assert.throws(() => native.decodeFrame(damaged), { name: 'FeedError', code: 'DATA_LOSS' });
    assert.ok(held() - before <= 16 << 20, `the pool grew by ${held() - before} bytes`);
  });
  t.doesNotThrow(() => fc.assert(property, cases(1500)));
});
