// Embeds images with a tfjs model that runs on the workers' CPU or GPU, and saves the result for Dataset.load().
// Usage: node examples/embeddings.mjs [FOLDER] [--device auto|cpu|gpu] [--model FOLDER] [--output FOLDER]
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { Dataset, LocalCluster, ops } from 'tensorfeed';
import { saveEncoder } from './support/conv-encoder.mjs';
import { generatedImageFolder } from './support/shape-images.mjs';

const options = { device: { type: 'string', default: 'auto' }, model: { type: 'string' }, output: { type: 'string' } };
const { values, positionals } = parseArgs({ options, allowPositionals: true });
const scratch = mkdtempSync(join(tmpdir(), 'tensorfeed-embeddings-'));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }));

const images = Dataset.imageFolder(positionals[0] ?? (await generatedImageFolder()), { withPath: true });
const modelPath = resolve(values.model ?? (await saveEncoder(scratch)));
const output = values.output ?? join(scratch, 'embeddings');
// One worker for each GPU. Its threads decode side by side, and share the device and one copy of the weights.
const cluster = await LocalCluster.start({ workers: 1, device: values.device });

const count = await images
  .map({ image: [ops.decodeImage(), ops.resize([64, 64]), ops.scale(1 / 255)] })
  .batch(32)
  .mapTensors(async ({ image, label, path }, { tf, loadModel }) => {
    // Each worker thread loads the model once. Every tensor made here is disposed.
    const features = (await loadModel(modelPath)).predict(image);
    return { embedding: features.div(tf.norm(features, 2, -1, true)), label: label.toInt(), path };
  })
  .distribute({ service: cluster.target })
  .unbatch()
  .save(output);
await cluster.stop();

const [{ embedding }] = await Dataset.load(output).take(1).toArray();
console.log(`Saved ${count} embeddings of ${embedding.shape[0]} numbers`);
