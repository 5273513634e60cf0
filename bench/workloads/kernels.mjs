import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { Dataset, ops } from 'tensorfeed';
import { inRoot } from '../../scripts/lib/paths.mjs';
import { note } from '../../scripts/lib/run.mjs';
import { unlessFresh } from '../../scripts/lib/stamp.mjs';
import { expectEqual, wrongData } from '../lib/expect.mjs';
import { againstTensorFlow } from '../lib/throughput.mjs';

const IMAGES = { folder: inRoot('.build/bench/images'), batch: 32 };
export const PHOTOS_FOLDER = path.join(IMAGES.folder, 'photos');
const IMAGE_VALUES = 224 * 224 * 3;
const EXAMPLES = { file: inRoot('.build/bench/examples.tfrecord'), count: 200_000, batch: 256 };

function makeImages({ tensorflow, photos }) {
  const files = [inRoot('bench/tensorflow/make_images.py')];
  unlessFresh({ stamp: path.join(IMAGES.folder, '.made'), files, settings: [photos] }, () => {
    note('cutting images from the photos');
    tensorflow.script('make_images.py', [photos, IMAGES.folder]);
  });
}

/** The check takes one image of each batch, which must have TensorFlow's values. */
function imagesPipeline(_files, tolerance = 1e-6) {
  const { folder, batch } = IMAGES;
  const { stride, images: known } = JSON.parse(readFileSync(path.join(folder, 'samples.json'), 'utf8'));
  const check = ({ image, label }, position) => {
    const row = position % batch;
    const wanted = known[(position * batch + row) % known.length];
    expectEqual(image.data.length, batch * IMAGE_VALUES, position);
    expectEqual(label.data[row], wanted.label, position);
    if (!wanted.values.every((value, at) => Math.abs(value - image.data[row * IMAGE_VALUES + at * stride]) < tolerance))
      wrongData(position, `image ${row} differs`);
  };
  const dataset = Dataset.imageFolder(PHOTOS_FOLDER)
    .repeat()
    .map({ image: [ops.decodeImage(), ops.resize([224, 224]), ops.scale(1 / 255)] })
    .batch(batch);
  return { dataset, check };
}

const wordAt = (n, at) => (n * 7919 + at * 104_729) % 50_021;

const exampleAt = (n) => ({
  id: n,
  label: n % 10,
  weight: Float32Array.of((n % 16) / 16),
  embedding: new Float32Array(64).map((_, at) => wordAt(n, at) / 1024),
  tokens: new Int32Array(128).map((_, at) => wordAt(n, at)),
});

async function makeExamples() {
  note('writing the Examples');
  mkdirSync(path.dirname(EXAMPLES.file), { recursive: true });
  await Dataset.range(EXAMPLES.count).map(exampleAt).writeTFRecord(EXAMPLES.file);
}

/** The check takes all of one record of each batch. */
function examplesPipeline() {
  const { file, count, batch } = EXAMPLES;
  const check = ({ id, label, weight, embedding, tokens }, position) => {
    const row = position % batch;
    const n = (position * batch + row) % count;
    expectEqual(id.data.length, batch, position);
    expectEqual(`${id.data[row]} ${label.data[row]} ${weight.data[row]}`, `${n} ${n % 10} ${(n % 16) / 16}`, position);
    for (let at = 0; at < 128; at++) expectEqual(Number(tokens.data[row * 128 + at]), wordAt(n, at), position);
    for (let at = 0; at < 64; at++) expectEqual(embedding.data[row * 64 + at], wordAt(n, at) / 1024, position);
  };
  const features = {
    id: 'int64',
    label: 'int64',
    weight: 'float32',
    embedding: { dtype: 'float32', shape: [64] },
    tokens: { dtype: 'int64', shape: [128] },
  };
  return { dataset: Dataset.tfRecord(file).repeat().map(ops.parseExample(features)).batch(batch), check };
}

export const PIPELINES = { images: imagesPipeline, examples: examplesPipeline };

export const images = againstTensorFlow(import.meta.url, {
  name: 'images',
  title: 'JPEG files of about 500 by 375, decoded, resized to 224 by 224 and scaled, in batches of 32',
  atLeast: 1.7,
  peer: {
    ...IMAGES,
    elementMb: (IMAGES.batch * IMAGE_VALUES * 4) / 1e6,
    stretch: 4,
    allocators: ['default', 'tuned'],
  },
  prepare: makeImages,
  skip: ({ tensorflow, photos }) =>
    (!tensorflow && 'it needs TensorFlow and Pillow, which make its images') ||
    (!existsSync(photos) && "it needs Debian's mate-backgrounds, or --photos"),
});

const examples = againstTensorFlow(import.meta.url, {
  name: 'examples',
  title: 'A TFRecord file of Examples with 130 integers and 65 floats each, parsed, in batches of 256',
  atLeast: 1.5,
  peer: { ...EXAMPLES, stretch: 3 },
  prepare: makeExamples,
});

export const KERNEL_WORKLOADS = [images, examples];
