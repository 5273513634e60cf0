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

/** One epoch's tensors, made from the files by plain arithmetic. Only their order comes from tensorfeed. */
async function readyMade(tf, { images, labels }, epoch, batches) {
  const made = [];
  const order = Dataset.range(labels.length).shuffle(SHUFFLE).batch(BATCH).take(batches);
  for await (const { data: rows } of order.iterator({ epoch })) {
    const pixels = new Float32Array(rows.length * PIXELS);
    for (let at = 0; at < pixels.length; at++)
      pixels[at] = images[rows[Math.floor(at / PIXELS)] * PIXELS + (at % PIXELS)] * Math.fround(1 / 255);
    const classes = Float32Array.from(rows, (row) => labels[row]);
    made.push({ xs: tf.tensor(pixels, [rows.length, 28, 28]), ys: tf.tensor(classes) });
  }
  const next = async () => ({ done: made.length === 0, value: made.shift() });
  return { size: made.length, iterator: async () => ({ next }) };
}

export async function train({ service, files, batches = Infinity }) {
  const { tf } = await import('../../examples/support/tfjs-node.mjs');
  const fitOnce = (model, dataset) => model.fitDataset(dataset, { epochs: 1, verbose: 0 });
  const data = load(files);
  await fitOnce(modelOf(tf), await readyMade(tf, data, 0, WARM_UP_BATCHES));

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
    const dataset = fed ?? (await readyMade(tf, data, epoch, batches));
    const start = now();
    [figures.loss] = (await fitOnce(model, dataset)).history.loss;
    figures[column] = now() - start;
  }
  return figures;
}

/** Training is deterministic, so one wrong value in any batch shows as another loss. */
let firstLoss;

const training = (throughService) => async (trial, options) => {
  const service = throughService ? (await trial.cluster()).target : undefined;
  const args = { service, files: options.fashionMnist, batches: options.quick ? 10 : undefined };
  const figures = await trial.role(import.meta.url, 'train', args).next();
  expectEqual(figures.loss, (firstLoss ??= figures.loss), 'the last');
  return figures;
};

const against = (what, column) => ({
  what: `Time of ${what} against ready-made batches`,
  value: ratioOf('tensorfeed', 'Ready-made batches', column),
  atMost: 1.1,
});

export const fit = {
  name: 'fit',
  title: `Fashion-MNIST epochs of fitDataset on a small dense model, in batches of ${BATCH}. In the first, the service also gets the graph and unpacks the files`,
  skip: withoutFashionMnist,
  cases: { 'Ready-made batches': training(false), tensorfeed: training(true) },
  columns: { firstMs: 'First epoch, ms', laterMs: 'Second epoch, ms', loss: 'Loss' },
  targets: [against('the first epoch', 'firstMs'), against('the second epoch', 'laterMs')],
};
