import { createRequire } from 'node:module';
import t from 'tap';
import { Dataset, ndarray, ops, release } from 'tensorfeed';
import { native } from '../../../dist/native/addon.js';
import { startCluster } from '../helpers.mjs';

process.env.TF_CPP_MIN_LOG_LEVEL = '2';
let tf;
let skip = false;
try {
  tf = createRequire(import.meta.url)('@tensorflow/tfjs-node');
} catch (error) {
  if (process.env.CI) throw error;
  skip = 'needs tfjs-node: run npm run setup';
}

const next = async (dataset, options) => (await (await dataset.toTfjs(options).iterator()).next()).value;
const account = (tensor) => [tensor.dtype, tensor.shape, [...tensor.dataSync()]];

/** Follows the calls by which this process belongs to a job. */
function watchJobs(t) {
  const { openCall, closeCall } = native;
  const jobs = { open: new Set(), count: 0 };
  native.openCall = (address, method, ...rest) => {
    const call = openCall(address, method, ...rest);
    if (!method.endsWith('/JoinJob')) return call;
    jobs.open.add(call);
    jobs.count++;
    return call;
  };
  native.closeCall = (call) => (jobs.open.delete(call), closeCall(call));
  t.teardown(() => Object.assign(native, { openCall, closeCall }));
  return jobs;
}

function linearModel() {
  const model = tf.sequential({ layers: [tf.layers.dense({ units: 1, inputShape: [2], kernelInitializer: 'zeros' })] });
  model.compile({ optimizer: tf.train.sgd(0.2), loss: 'meanSquaredError' });
  return model;
}

const examples = Dataset.range(100)
  .shuffle()
  .map((_, { random }) => {
    const x = Float32Array.of(2 * random() - 1, 2 * random() - 1);
    return { x, y: Float32Array.of(3 * x[0] - x[1] + 1), name: 'unused' };
  })
  .batch(16)
  .withOptions({ seed: 1 });
const fields = { xs: 'x', ys: 'y' };

t.test('fitDataset learns from a distributed dataset, and leaks no tensor', { skip }, async (t) => {
  const { target: service } = await startCluster(t, 2);
  const model = linearModel();
  const steps = [];
  const live = [];
  const callbacks = {
    onEpochBegin: () => void steps.push(0),
    onBatchEnd: () => void steps[steps.length - 1]++,
    onEpochEnd: () => void live.push(tf.memory().numTensors),
  };
  const before = tf.memory().numTensors;
  const { history } = await model.fitDataset(examples.distribute({ service }).toTfjs(fields), {
    epochs: 6,
    validationData: examples.filter(Boolean).toTfjs(fields),
    verbose: 0,
    callbacks,
  });
  t.equal(tf.getBackend(), 'tensorflow');
  t.strictSame(steps, new Array(6).fill(7));
  t.ok(history.val_loss.at(-1) < 0.001, `loss ${history.val_loss.at(-1)}`);
  t.equal(new Set(live).size, 1);
  t.equal(tf.memory().numTensors, before);
});

const LINE = Array.from({ length: 200 }, (_, id) => id / 100 - 1);
const labelled = (label) =>
  Dataset.fromTensorSlices(LINE)
    .shuffle({ seed: 1 })
    .map((x) => ({ x, y: label(x) }))
    .batch(20);

for (const [loss, layer, label, learned] of [
  ['meanSquaredError', { units: 1 }, (x) => 2 * x, [[-1], [1]]],
  ['binaryCrossentropy', { units: 1, activation: 'sigmoid' }, (x) => Number(x > 0), [[0], [1]]],
  [
    'sparseCategoricalCrossentropy',
    { units: 2, activation: 'softmax' },
    (x) => Number(x > 0),
    [
      [1, 0],
      [0, 1],
    ],
  ],
]) {
  t.test(`scalar inputs and labels train a model on ${loss}, and score it as evaluate() does`, { skip }, async (t) => {
    const model = tf.sequential({
      layers: [tf.layers.dense({ ...layer, inputShape: [1], kernelInitializer: 'zeros' })],
    });
    model.compile({ optimizer: tf.train.adam(0.2), loss, metrics: layer.activation ? ['accuracy'] : ['mae'] });
    const data = labelled(label).toTfjs(fields);
    await model.fitDataset(data, { epochs: 10, verbose: 0 });
    const predicted = model.predict(tf.tensor([[-0.5], [0.5]])).dataSync();
    learned.flat().forEach((value, at) => t.ok(Math.abs(predicted[at] - value) < 0.1, `${predicted[at]} for ${value}`));

    const expected = model.evaluate(tf.tensor(LINE), tf.tensor(LINE.map(label)));
    const named = labelled(label).map(({ x, y }) => ({ xs: x, ys: y }));
    for (const scores of [await model.evaluateDataset(data), await model.evaluateDataset(named.toTfjs())])
      scores.forEach((score, at) => t.ok(Math.abs(score.arraySync() - expected[at].arraySync()) < 1e-4));
  });
}

t.test('each of several outputs learns its own scalar label', { skip }, async (t) => {
  const data = labelled((x) => 2 * x).map(({ x, y }) => ({ x, y, z: y.data.map((value) => -value) }));
  for (const ys of [['y', 'z'], { up: 'y', down: 'z' }]) {
    const inputs = tf.input({ shape: [1] });
    const head = (name) =>
      tf.layers.dense({ name, units: 1, useBias: false, kernelInitializer: 'zeros' }).apply(inputs);
    const model = tf.model({ inputs, outputs: [head('up'), head('down')] });
    model.compile({ optimizer: tf.train.sgd(0.5), loss: 'meanSquaredError' });
    await model.fitDataset(data.toTfjs({ xs: 'x', ys }), { epochs: 3, verbose: 0 });
    t.strictSame(
      model.getWeights().map((weight) => weight.dataSync()[0].toFixed(2)),
      ['2.00', '-2.00'],
    );
  }
});

t.test('batchesPerEpoch reads on through an endless dataset', { skip }, async (t) => {
  const seen = [];
  const endless = Dataset.range(Infinity).map((at) => (seen.push(at), [ndarray([[1, 1]]), ndarray([[at]])]));
  const data = endless.toTfjs({ xs: 0, ys: 1 });
  // Validation opens a second iterator on the same object, between the steps of the first.
  const options = { epochs: 3, batchesPerEpoch: 4, validationData: data, validationBatches: 1, verbose: 0 };
  let steps = 0;
  await linearModel().fitDataset(data, { ...options, callbacks: { onBatchEnd: () => void steps++ } });
  t.strictSame([data.size, steps], [Infinity, 12]);
  t.ok(seen.includes(11));
});

t.test('an iterator that tfjs has left behind is closed', { skip }, async (t) => {
  const counts = { open: 0 };
  const data = Dataset.fromGenerator(function* () {
    try {
      counts.open++;
      for (;;) yield [ndarray([[1, 1]]), ndarray([[1]])];
    } finally {
      counts.open--;
    }
  }).toTfjs({ xs: 0, ys: 1 });
  const model = linearModel();
  for (let round = 0; round < 6; round++) tf.dispose(await model.evaluateDataset(data, { batches: 1 }));
  t.ok(counts.open <= 2, `${counts.open} open`);
});

const take = async (iterator, count) => {
  const values = [];
  for (let result; values.length < count && !(result = await iterator.next()).done;)
    values.push(result.value.arraySync());
  return values;
};

t.test('a new toTfjs() for each epoch leaves two jobs open, and no epoch is cut short', { skip }, async (t) => {
  const { target: service } = await startCluster(t, 1);
  const jobs = watchJobs(t);
  const shuffled = () => Dataset.range(50).shuffle({ seed: 1 });
  const [local, distributed] = [shuffled(), shuffled().distribute({ service })];
  const [iterators, found] = [[], []];
  for (let epoch = 0; epoch < 6; epoch++) {
    iterators.push(await distributed.toTfjs().iterator());
    found.push(await take(iterators[epoch], 1 + epoch));
    t.equal(jobs.open.size, Math.min(2, epoch + 1));
  }
  const joined = jobs.count;
  for (let turn = 0; turn < 50; turn++)
    for (let epoch = 5; epoch >= 0; epoch--) found[epoch].push(...(await take(iterators[epoch], 1)));
  for (const values of found) t.strictSame(values, await local.toArray());
  t.ok(jobs.count - joined <= 4, 'each is resumed once');
  t.strictSame(await distributed.toArray(), await local.toArray(), 'the epochs go on from the latest');
});

t.test('a suspended iterator whose variables have changed says so', { skip }, async (t) => {
  const { target: service } = await startCluster(t, 1);
  let factor = 1;
  const dataset = Dataset.range(50)
    .map((x) => x * factor)
    .distribute({ service });
  const first = await dataset.toTfjs().iterator();
  await take(first, 2);
  factor = 2;
  for (let later = 0; later < 2; later++) t.same(await take(await dataset.toTfjs().iterator(), 2), [0, 2]);
  await t.rejects(first.next(), { code: 'FAILED_PRECONDITION', message: /values that its functions use have changed/ });
});

t.test('an iterator that cannot be resumed is closed only by its own toTfjs(), and says so', { skip }, async (t) => {
  const { target: service } = await startCluster(t, 1);
  const dataset = Dataset.range(50).distribute({ service, processingMode: 'parallel_epochs' });
  const begin = async (data) => {
    const iterator = await data.iterator();
    await take(iterator, 1);
    return iterator;
  };
  const apart = await begin(dataset.toTfjs());
  const data = dataset.toTfjs();
  const own = [await begin(data), await begin(data), await begin(data)];
  await t.rejects(own[0].next(), { code: 'FAILED_PRECONDITION', message: /Call toTfjs\(\) once for each use/ });
  for (const iterator of [apart, own[1], own[2]]) t.equal((await take(iterator, Infinity)).length, 49);
});

t.test('each dtype becomes the nearest that tfjs has', { skip }, async (t) => {
  const tensors = await next(
    Dataset.fromTensors([
      Uint8Array.of(255),
      BigInt64Array.of(-5n),
      0.5,
      ndarray([1.5], [1, 1], 'float16'),
      true,
      ndarray([false, true]),
      'é',
      ndarray(['a', '']),
      ndarray([1, 2], [1], 'complex64'),
      ndarray([], [0, 3], 'float32'),
    ]),
  );
  t.strictSame(tensors.map(account), [
    ['int32', [1], [255]],
    ['int32', [1], [-5]],
    ['float32', [], [0.5]],
    ['float32', [1, 1], [1.5]],
    ['bool', [], [1]],
    ['bool', [2], [0, 1]],
    ['string', [], ['é']],
    ['string', [2], ['a', '']],
    ['complex64', [1], [1, 2]],
    ['float32', [0, 3], []],
  ]);
  const chosen = await next(Dataset.fromTensors({ a: 1, b: 2, c: 3 }), { xs: ['b', 'a'], ys: { out: 'c' } });
  t.strictSame(
    [...chosen.xs, chosen.ys.out].map((tensor) => tensor.arraySync()),
    [2, 1, 3],
  );
});

t.test('what tfjs cannot hold is refused, and leaks no tensor', { skip }, async (t) => {
  const before = tf.memory().numTensors;
  const refuses = (value, message, options) =>
    t.rejects(next(Dataset.fromTensors({ fine: 1, value }), options), { code: 'INVALID_ARGUMENT', message });
  await refuses(2n ** 40n, /field "value": int32 cannot hold the integer 1099511627776/);
  await refuses(2n ** 63n, /field "value": int32 cannot hold/);
  await refuses(Uint32Array.of(2 ** 31), /int32 cannot hold/);
  await refuses(2 ** 24 + 1, /float32 cannot hold the integer 16777217.*ops.cast\('float32'\)/);
  await refuses(ndarray([Uint8Array.of(1)]), /no dtype that keeps bytes whole/);
  await refuses([null], /field "value\[0\]": it is null/);
  await refuses(1, /no field "image" in the element. It has: fine, value/, { xs: 'image' });
  t.equal(tf.memory().numTensors, before);
  t.throws(() => examples.toTfjs({ ys: 'y' }), /option "xs" of toTfjs/);
  t.equal((await next(Dataset.fromTensors(2 ** 24 + 1).map(ops.cast('float32')))).arraySync(), 2 ** 24);
});

t.test('a refusal closes the iteration', { skip }, async (t) => {
  const state = { closed: false };
  const dataset = Dataset.fromGenerator(function* () {
    try {
      for (;;) yield null;
    } finally {
      state.closed = true;
    }
  });
  await t.rejects(next(dataset), /it is null/);
  t.ok(state.closed);
});

t.test('a tensor is accepted as a leaf', { skip }, async (t) => {
  const tensors = [
    tf.tensor([[1, 2]]),
    tf.scalar(3, 'int32'),
    tf.tensor([true]),
    tf.tensor(['é']),
    tf.complex([1], [2]),
  ];
  const [arrays] = await Dataset.fromTensors(tensors).toArray();
  t.strictSame(
    arrays.map((array) => [array.dtype, array.toArray()]),
    [
      ['float32', [[1, 2]]],
      ['int32', 3],
      ['bool', [true]],
      ['string', ['é']],
      ['complex64', [[1, 2]]],
    ],
  );
  t.equal(Dataset.fromTensorSlices({ x: tf.zeros([5, 2]) }).cardinality(), 5);
});

t.test('memory that a tensor has adopted is not reused under it', { skip }, async (t) => {
  const large = Dataset.range(1, 9).map((x) => new Float32Array(1 << 16).fill(x));
  const [array] = await large.take(1).toArray();
  const tensor = tf.tensor(array.data);
  tensor.sum().dispose();
  release(array);
  await large.skip(1).toArray();
  t.equal(tensor.sum().arraySync(), 1 << 16);
});

t.test('toTfjs() saves the place after the last batch that the model was given, and resumes', { skip }, async (t) => {
  const seen = [];
  const build = (options) =>
    Dataset.range(40)
      .shuffle()
      .map((id) => ({ x: Float32Array.of(id), y: Float32Array.of(1) }))
      .batch(4)
      .toTfjs({ xs: 'x', ys: 'y', ...options });
  const model = tf.sequential({ layers: [tf.layers.dense({ units: 1, inputShape: [1] })] });
  model.compile({ optimizer: tf.train.sgd(0), loss: 'meanSquaredError' });
  const watched = (dataset) => ({
    size: dataset.size,
    async iterator() {
      const iterator = await dataset.iterator();
      return {
        next: () => iterator.next().then((next) => (next.done || seen.push(next.value.xs.dataSync()[0]), next)),
      };
    },
  });

  const [first, states] = [build(), []];
  const keep = () => void states.push(JSON.parse(JSON.stringify(first.state())));
  keep();
  await model.fitDataset(watched(first), { epochs: 3, verbose: 0, callbacks: { onBatchEnd: keep, onEpochEnd: keep } });
  const all = seen.splice(0);
  for (const [at, place] of [
    [0, [0, 0]],
    [14, [1, 3]],
    [10, [0, 10]],
    [11, [1, 0]],
  ]) {
    const resume = states[at];
    t.strictSame([resume.epoch, resume.delivered], place);
    const resumed = build({ resume });
    t.strictSame(resumed.state(), resume, 'before it is read');
    await model.fitDataset(watched(resumed), { initialEpoch: resume.epoch, epochs: 3, verbose: 0 });
    t.strictSame(seen.splice(0), all.slice(10 * place[0] + place[1]));
  }
  t.throws(() => Dataset.range(3).toTfjs({ resume: states[0] }), /another pipeline/);
  t.throws(() => Dataset.range(3).toTfjs({ resume: '{}' }), /option "resume" of toTfjs\(\)/);
});
