// Trains a small model on Fashion-MNIST, while two worker processes read, shuffle, batch and scale the images.
// Usage: npm run demo -- [FOLDER | --generate]
import { Dataset, LocalCluster, ops } from 'tensorfeed';
import { filesFromCommandLine } from './support/fashion-mnist-files.mjs';
import { showProgress } from './support/progress.mjs';
import { tf } from './support/tfjs-node.mjs';

const EPOCHS = 3;
const files = filesFromCommandLine();

const cluster = await LocalCluster.start({ workers: 2 });
console.log(`A dispatcher at ${cluster.target} has ${await cluster.numWorkers()} workers`);

const read = ({ images, labels }) => Dataset.zip({ image: Dataset.idx(images), label: Dataset.idx(labels) });

// All that comes before distribute() runs on the workers.
const feed = (examples) =>
  examples
    .batch(128)
    .map({ image: ops.scale(1 / 255), label: ops.cast('float32') })
    .distribute({ service: cluster.target })
    .toTfjs({ xs: 'image', ys: 'label' });

const train = feed(read(files.train).shuffle({ seed: 1 }));
const test = feed(read(files.test));

const model = tf.sequential({
  layers: [
    tf.layers.flatten({ inputShape: [28, 28] }),
    tf.layers.dense({ units: 128, activation: 'relu' }),
    tf.layers.dense({ units: 10, activation: 'softmax' }),
  ],
});
model.compile({ optimizer: 'adam', loss: 'sparseCategoricalCrossentropy', metrics: ['accuracy'] });

console.log(`Training on the "${tf.getBackend()}" backend`);
await model.fitDataset(train, { epochs: EPOCHS, verbose: 0, callbacks: showProgress(EPOCHS, train.size) });

const [, accuracy] = await model.evaluateDataset(test);
console.log(`Test accuracy: ${(100 * accuracy.arraySync()).toFixed(1)}%`);

await cluster.stop();
