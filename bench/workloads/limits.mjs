// Past 2 GB, protocol buffers and 32-bit lengths give out. TensorFlow's process aborts, so it takes no part.
import { freemem } from 'node:os';
import { crc32 } from 'node:zlib';
import { Dataset, fromModule } from 'tensorfeed';
import { expectEqual } from '../lib/expect.mjs';
import { checkNoise, noise } from '../lib/noise.mjs';
import { PEAK_COLUMNS, peaks } from '../lib/proc.mjs';
import { now } from '../lib/timing.mjs';

const NOISE = new URL('../lib/noise.mjs', import.meta.url).href;
const NEEDED_GB = 14;
const CHUNK_BYTES = 2 ** 28;
const sizeMb = ({ quick }) => (quick ? 64 : 2200);

export function checksum({ data: { buffer, byteOffset, byteLength } }) {
  let crc = 0;
  for (let at = 0; at < byteLength; at += CHUNK_BYTES) {
    crc = crc32(new Uint8Array(buffer, byteOffset + at, Math.min(CHUNK_BYTES, byteLength - at)), crc);
  }
  return `${byteLength} bytes with CRC-32 ${crc}`;
}

async function onlyElement(dataset, { service, workerPid }) {
  const start = now();
  const elements = await dataset.distribute({ service }).toArray();
  const figures = { seconds: (now() - start) / 1000, ...peaks(workerPid) };
  expectEqual(elements.length, 1, 0);
  return [elements[0], figures];
}

export async function readElement({ megabytes, ...cluster }) {
  const [{ data }, figures] = await onlyElement(Dataset.range(1).map(fromModule(NOISE, 'noiseOf', megabytes)), cluster);
  checkNoise(data, { seed: 0, megabytes, position: 0, stride: 1 });
  return { ...figures, mb: data.byteLength / 1e6 };
}

export async function sendGraph({ megabytes, ...cluster }) {
  const data = noise(0, megabytes);
  const dataset = Dataset.fromTensors(data).map(fromModule(import.meta.url, 'checksum'));
  const [received, figures] = await onlyElement(dataset, cluster);
  expectEqual(received, checksum({ data }), 0);
  return { ...figures, mb: data.byteLength / 1e6 };
}

const using = (role) => async (trial, options) => {
  const { target: service, workers } = await trial.cluster();
  return trial.role(import.meta.url, role, { service, workerPid: workers[0].pid, megabytes: sizeMb(options) }).next();
};

export const limits = {
  name: 'limits',
  title: (options) => `One array of ${sizeMb(options)} MB, with every byte checked`,
  once: true,
  skip: ({ quick }) => !quick && freemem() < NEEDED_GB * 1e9 && `it needs ${NEEDED_GB} GB of free memory`,
  cases: { Element: using('readElement'), Graph: using('sendGraph') },
  columns: { seconds: 'Seconds', ...PEAK_COLUMNS },
  targets: ['Element', 'Graph'].map((label) => ({
    what: `${label} that arrived whole`,
    value: ({ median }) => median(label, 'mb'),
    unit: 'MB',
    atLeast: 2200,
  })),
};
