// An element belongs to whoever got it: keeping, changing or releasing it has no effect on any other.
import t from 'tap';
import { Dataset, ndarray, ops, release } from 'tensorfeed';
import { native } from '../../dist/native/addon.js';
import { scratch, startCluster, upTo } from '../dataset/helpers.mjs';

const { target: service } = await startCluster(t, 1);
const COUNT = 6;

/** Element i is an array full of i + 1. */
const SOURCES = {
  'one array': (size) => {
    const values = new Float32Array(COUNT * size).map((_, at) => 1 + Math.floor(at / size));
    return Dataset.fromTensorSlices(ndarray(values, [COUNT, size]));
  },
  items: (size) => Dataset.fromTensorSlices(upTo(COUNT).map((at) => new Float32Array(size).fill(at + 1))),
  'a reused buffer': (size) => {
    const buffer = new Float32Array(size);
    return Dataset.range(COUNT).map((at) => buffer.fill(at + 1));
  },
};

const spoil = (array) => array.data.fill(-1);
const ROUTES = {
  directly: (ds) => ds,
  'a cast that changes nothing': (ds) => ds.map(ops.cast('float32')),
  'a map that spoils its input': (ds) => ds.map((x) => [x.data.slice(), spoil(x)][0]),
  'a filter that spoils its input': (ds) => ds.filter((x) => spoil(x) !== null),
  'a filter that releases its input': (ds) => ds.filter((x) => release(x) === undefined),
  'a length that spoils its input': (ds) =>
    ds.bucketByLength({ boundaries: [5], batchSize: 2, length: (x) => (spoil(x), 1) }).unbatch(),
  'batches of one': (ds) => ds.batch(1).unbatch(),
  batches: (ds) => ds.batch(4).unbatch(),
  zip: (ds) => Dataset.zip([ds, ds]).map(([a, b]) => (spoil(b), a)),
  cache: (ds) => ds.cache(),
  'a cache of batches': (ds) => ds.batch(2).cache().unbatch(),
  'a streamed cache': (ds) => ds.flatMap((x) => [x]).cache(),
  'a gathered cache': (ds) => ds.filter(Boolean).skip(0).cache().map(ops.scale(1)),
  'a disk cache': (ds) => ds.cache(scratch(t)),
  'a service': (ds) => ds.distribute({ service }),
  'a cache on a service': (ds) => ds.cache().distribute({ service }),
  'a cache of a service': (ds) => ds.distribute({ service }).cache(),
};

const isFullOf = ({ data }, value, size) => data.length === size && data.every((x) => x === value);

for (const [route, apply] of Object.entries(ROUTES)) {
  t.test(route, async (t) => {
    const wrong = [];
    for (const [source, make] of Object.entries(SOURCES)) {
      // Below an own buffer on the wire, below pooled memory, and in it.
      for (const size of [3, 5000, 20_000]) {
        const dataset = apply(make(size));
        for (const epoch of upTo(3)) {
          const kept = [];
          let at = 0;
          for await (const element of dataset) {
            if (!isFullOf(element, ++at, size)) wrong.push([source, size, epoch, at]);
            if ((at + epoch) % 3 === 0) kept.push([element, at]);
            else spoil(element);
            if ((at + epoch) % 3 === 1) release(element);
          }
          if (at !== COUNT || !kept.every(([element, value]) => isFullOf(element, value, size)))
            wrong.push([source, size, epoch, 'kept']);
        }
      }
    }
    t.strictSame(wrong, []);
  });
}

t.test('release() gives memory back at once, and leaves an empty array', async (t) => {
  const [first, second] = await SOURCES['a reused buffer'](1 << 18)
    .map((image) => ({ images: [image], label: 1 }))
    .toArray();
  const { data } = first.images[0];
  const before = native.poolStats().liveBytes;
  release(first);
  t.ok(native.poolStats().liveBytes <= before - (1 << 20));
  await SOURCES['a reused buffer'](1 << 18).toArray();
  t.equal(data.length, 0);
  t.throws(() => first.images[0].toArray(), { code: 'FAILED_PRECONDITION', message: /released/ });
  t.throws(() => Dataset.fromTensors(first), /released/);
  t.ok(isFullOf(second.images[0], 2, 1 << 18));
  for (const value of [first, 5, null, undefined, 'text']) t.doesNotThrow(() => release(value));
});

t.test("release() leaves the caller's own memory alone", async (t) => {
  const own = ndarray(new Float32Array(1 << 16).fill(1));
  release(own);
  t.ok(isFullOf(own, 1, 1 << 16));
});

t.test('a source copies its data', async (t) => {
  const data = Int32Array.of(1, 2);
  const datasets = [Dataset.fromTensorSlices(data).batch(2), Dataset.fromTensors(data)];
  data.fill(0);
  for (const dataset of datasets) t.strictSame((await dataset.toArray())[0].toArray(), [1, 2]);
});
