import { Dataset, ops } from 'tensorfeed';
import { expectEqual } from '../lib/expect.mjs';
import { examples, load, PIXELS, withoutFashionMnist } from '../lib/fashion-mnist.mjs';
import { now } from '../lib/timing.mjs';
import { ratioOf } from '../lib/transports.mjs';

const BATCH = 128;
const SHUFFLE = { seed: 1 };
const EPOCHS = ['firstMs', 'laterMs'];
const WARM_UP_BATCHES = 20;

function modelOf(tf) {
  const dense = (units, activation) =>
    tf.layers.dense({ units, activation, kernelInitializer: tf.initializers.glorotUniform({ seed: units }) });
  const model = tf.sequential({
    layers: [tf.layers.flatten({ inputShape: [28, 28] }), dense(128, 'relu'), dense(10, 'softmax')],
  });
  model.compile({ optimizer: 'adam', loss: 'sparseCategoricalCrossentropy' });
  return model;
}

/** Only the order of the rows comes from tensorfeed. */
async function rowsOf(count, epoch, batches) {
  const rows = [];
  for await (const { data } of Dataset.range(count).shuffle(SHUFFLE).batch(BATCH).take(batches).iterator({ epoch }))
    rows.push(data);
  return rows;
}

/** A batch's tensors, made from the files by plain arithmetic. */
function batchOf(tf, { images, labels }, rows) {
  const [pixels, scale] = [new Float32Array(rows.length * PIXELS), Math.fround(1 / 255)];
  for (let row = 0; row < rows.length; row++) {
    const [from, to] = [rows[row] * PIXELS, row * PIXELS];
    for (let at = 0; at < PIXELS; at++) pixels[to + at] = images[from + at] * scale;
  }
  const classes = Float32Array.from(rows, (row) => labels[row]);
  return { xs: tf.tensor(pixels, [rows.length, 28, 28]), ys: tf.tensor(classes) };
}

function datasetOf(items, make = (item) => item) {
  const next = async () => (items.length === 0 ? { done: true } : { done: false, value: make(items.shift()) });
  return { size: items.length, iterator: async () => ({ next }) };
}

/** Calls `onBatch` whenever a batch has come. */
function watching({ size, iterator }, onBatch) {
  const watched = (batches) => ({ next: () => batches.next().finally(onBatch) });
  return { size, iterator: async () => watched(await iterator()) };
}

export async function train({ service, inTrainer, files, batches = Infinity }) {
  const { tf } = await import('../../examples/support/tfjs-node.mjs');
  const fitOnce = (model, dataset) => model.fitDataset(dataset, { epochs: 1, verbose: 0 });
  const data = load(files);
  const order = (epoch, most = batches) => rowsOf(data.labels.length, epoch, most);
  const readyMade = (rows) => datasetOf(rows.map((own) => batchOf(tf, data, own)));
  await fitOnce(modelOf(tf), readyMade(await order(0, WARM_UP_BATCHES)));
  let unpacked;
  const onDemand = (rows) => datasetOf(rows, (own) => batchOf(tf, (unpacked ??= load(files)), own));

  const fed =
    service &&
    examples(files)
      .shuffle(SHUFFLE)
      .batch(BATCH)
      .take(batches)
      .map({ image: ops.scale(1 / 255), label: ops.cast('float32') })
      .distribute({ service })
      .toTfjs({ xs: 'image', ys: 'label' });
  const [model, figures] = [modelOf(tf), {}];
  for (const [epoch, column] of EPOCHS.entries()) {
    const dataset = fed ?? (inTrainer ? onDemand : readyMade)(await order(epoch));
    const start = now();
    const timed = watching(dataset, () => (figures.waitMs ??= now() - start));
    [figures.loss] = (await fitOnce(model, timed)).history.loss;
    figures[column] = now() - start;
  }
  return figures;
}

/** Training is deterministic, so one wrong value in any batch shows as another loss. */
let firstLoss;

const [READY, IN_TRAINER, SERVICE] = ['Ready-made batches', 'A plain loop in the trainer', 'tensorfeed'];

const training = (label) => async (trial, options) => {
  const service = label === SERVICE ? (await trial.cluster()).target : undefined;
  const args = {
    service,
    inTrainer: label === IN_TRAINER,
    files: options.fashionMnist,
    batches: options.quick ? 10 : undefined,
  };
  const figures = await trial.role(import.meta.url, 'train', args).next();
  expectEqual(figures.loss, (firstLoss ??= figures.loss), 'the last');
  return figures;
};

const against = (what, column) => ({
  what: `Time of ${what} against ready-made batches`,
  value: ratioOf(SERVICE, READY, column),
  atMost: 1.1,
});

export const fit = {
  name: 'fit',
  title: `Fashion-MNIST epochs of fitDataset on a small dense model, in batches of ${BATCH}. In the first, the service and the plain loop also unpack the files`,
  skip: withoutFashionMnist,
  cases: Object.fromEntries([READY, IN_TRAINER, SERVICE].map((label) => [label, training(label)])),
  columns: {
    firstMs: 'First epoch, ms',
    waitMs: 'Of which to its first batch',
    laterMs: 'Second epoch, ms',
    loss: 'Loss',
  },
  targets: [
    against('the first epoch', 'firstMs'),
    against('the second epoch', 'laterMs'),
    { what: "The plain loop's first epoch, against the same", value: ratioOf(IN_TRAINER, READY, 'firstMs') },
  ],
};
