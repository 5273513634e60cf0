// Pipelines over Fashion-MNIST, and checks that read its files without the product's help.
import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { Dataset, ops } from 'tensorfeed';
import { expectEqual, wrongData } from './expect.mjs';

export const PIXELS = 28 * 28;
const BATCH = 256;
export const BATCH_BYTES = BATCH * (4 * PIXELS + 1);

export const withoutFashionMnist = ({ fashionMnist }) =>
  !fashionMnist && "it needs Debian's dataset-fashion-mnist, or --fashion-mnist";

export function load(files) {
  // A gzip file ends with its unpacked size. Room for all of it spares a copy.
  const unpack = (bytes) => gunzipSync(bytes, { chunkSize: bytes.readUInt32LE(bytes.length - 4) + 1 });
  const read = (file, header) =>
    (file.endsWith('.gz') ? unpack(readFileSync(file)) : readFileSync(file)).subarray(header);
  return { images: read(files.images, 16), labels: read(files.labels, 8) };
}

export const examples = (files) => Dataset.zip({ image: Dataset.idx(files.images), label: Dataset.idx(files.labels) });

export function records(files) {
  const { images, labels } = load(files);
  const check = ({ image, label }, position) => {
    const row = position % labels.length;
    expectEqual(label.data[0], labels[row], position);
    if (images.compare(image.data, 0, image.data.length, row * PIXELS, (row + 1) * PIXELS) !== 0)
      wrongData(position, 'the image differs');
  };
  return { dataset: examples(files).repeat(), check };
}

export function fingerprint(pixels, row, scale, label) {
  let hash = label;
  for (let at = row * PIXELS; at < (row + 1) * PIXELS; at++)
    hash = (Math.imul(hash, 31) + ((pixels[at] * scale + 0.5) | 0)) | 0;
  return hash;
}

/** The check takes one row of each batch, which must be an image of the files with its own label. */
export function batches(files) {
  const { images, labels } = load(files);
  const known = new Set(Array.from(labels, (label, row) => fingerprint(images, row, 1, label)));
  const check = ({ image, label }, position) => {
    const row = position % BATCH;
    expectEqual(image.data.byteLength + label.data.byteLength, BATCH_BYTES, position);
    if (!known.has(fingerprint(image.data, row, 255, label.data[row]))) wrongData(position, `row ${row} is unknown`);
  };
  const dataset = examples(files)
    .shuffle({ seed: 42 })
    .repeat()
    .batch(BATCH)
    .map({ image: ops.scale(1 / 255) });
  return { dataset, check };
}
