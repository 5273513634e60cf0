// Every operator and source, in each stage: save the state at each step, resume, and compare the rest.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import t from 'tap';
import { Dataset, fromDatasetId, ndarray, ops, registerDataset } from 'tensorfeed';
import { inFull, SHORT } from '../../support/length.mjs';
import { idxBytes, plain, pull, read, scratch, startCluster, upTo, viaJson, stageOf } from '../helpers.mjs';

const folder = scratch(t);
const [small, large] = await Promise.all([startCluster(t, 1), startCluster(t, 2)]);
const quiet = { onNotice: () => {} };
const on = (cluster) => (dataset) => dataset.distribute({ service: cluster.target, ...quiet });

const noisy = (x, { random, index, epoch }) => ({ x, draw: random(), index, epoch });
const children = (x) => Array.from({ length: x % 4 }, (_, child) => 10 * x + child);
const sequence = (x) => new Int32Array(x % 5).fill(x);

/** Inputs of numbers, by their kind of stage. */
const INPUTS = {
  indexed: ['indexed', () => Dataset.range(9)],
  filtered: ['streamed', () => Dataset.range(13).filter((x) => x % 3 !== 1)],
  flattened: ['streamed', () => Dataset.range(7).flatMap(children)],
  interleaved: ['streamed', () => Dataset.range(7).interleave(children, 3)],
  gathered: ['gathered', () => Dataset.range(8).flatMap(children).skip(2)],
};

const OPERATORS = {
  map: (ds) => ds.map(noisy),
  builtin: (ds) => ds.map([ops.cast('float32'), ops.scale(2)]),
  filter: (ds) => ds.filter((_, { random }) => random() < 0.7),
  flatMap: (ds) => ds.flatMap((x) => Dataset.range(x % 3).shuffle()),
  interleave: (ds) => ds.interleave((x) => children(x + 1), { cycleLength: 3, blockLength: 2 }),
  batch: (ds) => ds.batch(4),
  paddedBatch: (ds) => ds.map(sequence).paddedBatch(2, { dropRemainder: true }),
  bucketByLength: (ds) => ds.map(sequence).bucketByLength({ boundaries: [2, 4], batchSize: [3, 2, 2] }),
  unbatch: (ds) => ds.batch(4).unbatch(),
  shuffle: (ds) => ds.shuffle(),
  bufferedShuffle: (ds) => ds.shuffle(4),
  fixedShuffle: (ds) => ds.shuffle({ reshuffleEachIteration: false }).take(6),
  repeat: (ds) => ds.take(4).shuffle().repeat(3),
  endlessRepeat: (ds) => ds.repeat().shuffle(3).take(14),
  take: (ds) => ds.take(5),
  skip: (ds) => ds.skip(3),
  shard: (ds) => ds.shard(2, 1),
  zip: (ds) => Dataset.zip({ a: ds, b: [ds.shuffle()] }),
  concatenate: (ds) => ds.concatenate(Dataset.range(3)).map(noisy),
  sample: (ds) => Dataset.sample([ds, Dataset.range(100, 103)]),
  enumerate: (ds) => ds.enumerate(5),
  cache: (ds) => ds.map(noisy).cache(),
  diskCache: (ds) => ds.map(noisy).cache(join(folder, 'cache')),
  prefetch: (ds) => ds.prefetch(3),
  ignoreErrors: (ds) => ds.map((x) => (x % 4 === 2 ? JSON.parse('{') : x)).ignoreErrors(),
  withOptions: (ds) => ds.shuffle().withOptions({ seed: 3 }),
};

/** One epoch's elements, and the states before each, after the last, and after the end. */
async function record(dataset, options) {
  const iterator = dataset.iterator(options);
  const elements = [];
  const states = [viaJson(iterator.state())];
  for (let step = await iterator.next(); !step.done; step = await iterator.next()) {
    elements.push(plain(step.value));
    states.push(viaJson(iterator.state()));
  }
  return { elements, states: [...states, viaJson(iterator.state())] };
}

/** No pipeline has a seed unless it sets one, and `makeResumer` gives a dataset that shares nothing with the saver. */
async function contract(saver, makeResumer, stride = 1) {
  const { elements, states } = await record(saver, { epoch: 2 });
  const nextEpoch = await read(saver);
  assert.ok(elements.length >= 1, 'there are elements');
  const resumer = makeResumer();
  for (const [step, resume] of states.entries()) {
    assert.deepEqual([resume.epoch, resume.delivered], [2, Math.min(step, elements.length)]);
    if (step % stride === 0) assert.deepEqual(await read(resumer, { resume }), elements.slice(step), `after ${step}`);
  }

  // A trainer that dies after every few elements.
  const pieces = [];
  for (let resume = states[1], piece = [0]; piece.length > 0; pieces.push(...piece)) {
    const iterator = resumer.iterator({ resume });
    piece = await pull(iterator, 2 * stride);
    await iterator.return();
    resume = viaJson(iterator.state());
  }
  assert.deepEqual(pieces, elements.slice(1), 'states of resumed iterators');
  assert.deepEqual(await read(resumer), nextEpoch, 'the epoch after the resumed one');
}

/** The short version takes one in every `places` operators. */
const isDue = (at, place, places) => !SHORT || at % places === place;

for (const [place, [position, [stage, input]]] of Object.entries(INPUTS).entries()) {
  t.test(`operators on a local ${position} input`, async (t) => {
    t.equal(stageOf(input()), stage);
    for (const [at, [name, operator]] of Object.entries(OPERATORS).entries()) {
      if (!isDue(at, place, Object.keys(INPUTS).length)) continue;
      const make = () => operator(input());
      await t.resolves(contract(make(), make), name);
    }
  });
}

t.test('operators before distribute(), between here and clusters of two sizes', async (t) => {
  const here = (dataset) => dataset;
  const routes = [
    [on(small), on(large)],
    [on(large), here],
    [here, on(large)],
  ];
  const inputs = Object.entries(INPUTS);
  const everything = process.env.PROPERTY_SCALE !== undefined;
  for (const [at, [name, operator]] of Object.entries(OPERATORS).entries()) {
    for (const [place, [position, [, input]]] of inputs.entries()) {
      if ((!everything && place !== at % inputs.length) || !isDue(at, 0, 3)) continue;
      const [from, to] = routes[(at + place) % routes.length];
      await t.resolves(
        contract(from(operator(input())), () => to(operator(input())), 3),
        `${name}, ${position}`,
      );
    }
  }
});

inFull(t).test('operators after distribute()', async (t) => {
  for (const [at, [name, operator]] of Object.entries(OPERATORS).entries()) {
    const input = () => (at % 2 ? Dataset.range(9).shuffle() : INPUTS.interleaved[1]());
    const buffers = /shuffle|batch|bucket|prefetch/i.test(name);
    await t.resolves(
      contract(operator(on(large)(input())), () => operator(on(small)(input())), buffers ? 1 : 4),
      name,
    );
  }
});

t.test('sources', async (t) => {
  writeFileSync(join(folder, 'a.idx'), idxBytes('int16', [3, 2], upTo(6)));
  writeFileSync(join(folder, 'b.idx'), gzipSync(idxBytes('int16', [2, 2], [9, 8, 7, 6])));
  const datasetId = await registerDataset(small.target, Dataset.range(7).shuffle().flatMap(children).map(noisy));
  const splittable = {
    range: () => Dataset.range(10, 0, -2),
    fromTensors: () => Dataset.fromTensors({ a: Float32Array.of(1, 2) }),
    fromTensorSlices: () => Dataset.fromTensorSlices({ a: ndarray(upTo(8), [4, 2]), b: ['w', 1, null, [2n]] }),
    listFiles: () => Dataset.listFiles(join(folder, '*.idx')),
    idx: () => Dataset.idx(join(folder, '*.idx')),
  };
  const others = {
    fromGenerator: () =>
      Dataset.fromGenerator(function* ({ random, epoch }) {
        for (let at = 0; at < 7; at++) yield [at, epoch, random()];
      }),
    fromDatasetId: () => fromDatasetId({ service: small.target, datasetId }),
  };
  for (const [name, make] of Object.entries({ ...splittable, ...others })) {
    await t.resolves(contract(make(), make), name);
    const mixed = () => make().shuffle(3).enumerate();
    await t.resolves(contract(mixed(), mixed), `${name}, shuffled`);
    if (name in splittable && !SHORT)
      await t.resolves(
        contract(on(large)(make()), () => on(small)(make())),
        `${name}, distributed`,
      );
  }
});
