// Trains a small model on Fashion-MNIST, while two worker processes read, shuffle, batch and scale the images.
import { hasCode } from '../../errors';
import { Dataset, LocalCluster, type NDArray, ops } from '../../index';
import { NODE_PACKAGE } from '../../tfjs/packages';
import { loadRuntime } from '../../tfjs/runtime';
import { logEpochs } from './epoch-log';
import type { DemoFiles } from './files';

const EPOCHS = 3;

type Batches = Dataset<{ image: NDArray; label: NDArray }>;

/** What the demo calls of tfjs, whose types need not be installed. */
interface Layers {
  getBackend(): string;
  layers: Record<'flatten' | 'dense', (options: object) => object>;
  sequential(options: object): {
    compile(options: object): void;
    fitDataset(dataset: object, options: object): Promise<unknown>;
    evaluateDataset(dataset: object): Promise<{ arraySync(): number }[]>;
  };
}

async function findTfjs(): Promise<Layers | undefined> {
  process.env.TF_CPP_MIN_LOG_LEVEL ??= '2';
  // Otherwise libtensorflow may look for a cloud's metadata server.
  process.env.NO_GCE_CHECK ??= 'true';
  try {
    return (await loadRuntime()).tf as unknown as Layers;
  } catch (error) {
    if (hasCode(error, 'FAILED_PRECONDITION')) return undefined;
    throw error;
  }
}

async function learn(tf: Layers, ...batches: [train: Batches, test: Batches]): Promise<void> {
  const [train, test] = batches.map((dataset) => dataset.toTfjs({ xs: 'image', ys: 'label' }));
  const model = tf.sequential({
    layers: [
      tf.layers.flatten({ inputShape: [28, 28] }),
      tf.layers.dense({ units: 128, activation: 'relu' }),
      tf.layers.dense({ units: 10, activation: 'softmax' }),
    ],
  });
  model.compile({ optimizer: 'adam', loss: 'sparseCategoricalCrossentropy', metrics: ['accuracy'] });

  console.log(`Training on the "${tf.getBackend()}" backend`);
  await model.fitDataset(train, { epochs: EPOCHS, verbose: 0, callbacks: logEpochs(EPOCHS, train.size) });

  const [, accuracy] = await model.evaluateDataset(test);
  console.log(`Test accuracy: ${(100 * accuracy.arraySync()).toFixed(1)}%`);
}

async function stream(train: Batches): Promise<void> {
  console.log('Reading the batches, with no model');
  const log = logEpochs(EPOCHS, Number(train.cardinality()));
  for (let epoch = 0; epoch < EPOCHS; epoch++) {
    log.onEpochBegin(epoch);
    let batch = 0;
    for await (const { image } of train) log.onBatchEnd(batch++, { size: image.shape[0] });
    log.onEpochEnd(epoch, {});
  }
  console.log(`To train a model on them, run \`npm install ${NODE_PACKAGE}\`, and then this demo again`);
}

export async function runDemo(files: DemoFiles): Promise<void> {
  const cluster = await LocalCluster.start({ workers: 2 });
  console.log(`A dispatcher at ${cluster.target} has ${await cluster.numWorkers()} workers`);

  const read = ({ images, labels }: DemoFiles['train']) =>
    Dataset.zip({ image: Dataset.idx(images), label: Dataset.idx(labels) });

  // All that comes before distribute() runs on the workers.
  const feed = (examples: ReturnType<typeof read>): Batches =>
    examples
      .batch(128)
      .map({ image: ops.scale(1 / 255), label: ops.cast('float32') })
      .distribute({ service: cluster.target });

  const train = feed(read(files.train).shuffle({ seed: 1 }));
  const tf = await findTfjs();
  await (tf ? learn(tf, train, feed(read(files.test))) : stream(train));
  await cluster.stop();
}
