// tensorfeed against PyTorch's DataLoader, on the same files and cores.
import { execFile, execFileSync } from 'node:child_process';
import { availableParallelism } from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { Dataset, ops, release } from 'tensorfeed';
import { inRoot } from '../../scripts/lib/paths.mjs';
import { unlessFresh } from '../../scripts/lib/stamp.mjs';
import { cachedDataLoaderPython, installDataLoaderPython } from '../../scripts/setup/conda.mjs';
import { expectEqual, expectSameSum } from '../lib/expect.mjs';
import { now, together } from '../lib/timing.mjs';
import { DEFAULT, GRPC, ratioOf, useTransport } from '../lib/transports.mjs';
import { images, PHOTOS_FOLDER } from './kernels.mjs';

const ROOT = inRoot('.build/bench/dataloader');
const FEATURES = Array.from({ length: 20 }, (_, at) => `x${at}`);
const COLUMNS = [...FEATURES, 'region'];
const WHERE = [['region', '!=', 'west']];
const AUGMENT = [
  ops.decodeImage(),
  ops.randomResizedCrop(224, { antialias: true, dtype: 'uint8' }),
  ops.randomFlip(),
  ops.normalize([123.675, 116.28, 103.53], [58.395, 57.12, 57.375]),
];

const at = (pattern) => path.join(ROOT, pattern);
const padded = (lists) =>
  lists
    .filter(({ tokens }) => tokens.shape[0] >= 16 && tokens.shape[0] <= 512)
    .shuffle({ seed: 1, bufferSize: 10_000 })
    .paddedBatch(32);
const stacked = (rows) => rows.map(ops.stack(FEATURES)).batch(1024);

// prettier-ignore
const vectorOf = (row) => Float32Array.of(
  row.x0, row.x1, row.x2, row.x3, row.x4, row.x5, row.x6, row.x7, row.x8, row.x9,
  row.x10, row.x11, row.x12, row.x13, row.x14, row.x15, row.x16, row.x17, row.x18, row.x19,
);

/** The first value of each row of `field`, or of the batch itself, goes into the checksum. */
const PIPELINES = {
  folder: {
    title: 'JPEG files in class folders, shuffled, cropped at random, flipped and normalized, in batches of 64',
    build: () => Dataset.imageFolder(at('images')).shuffle({ seed: 1 }).map({ image: AUGMENT }).batch(64),
    field: 'label',
    atLeast: 1.8,
    overGrpc: 1.6,
  },
  shards: {
    title: 'The same images in 8 tar shards, with a shuffle buffer of 1,000',
    build: () => Dataset.webDataset(at('*.tar')).shuffle({ seed: 1, bufferSize: 1000 }).map({ jpg: AUGMENT }).batch(64),
    field: 'cls',
    atLeast: 1.8,
  },
  'tokens-json': {
    title: 'Token lists in JSON Lines, filtered by length, with a shuffle buffer of 10,000, in padded batches of 32',
    build: () => padded(Dataset.jsonLines(at('tokens-*.jsonl'), { types: { tokens: 'int32' } })),
    field: 'tokens',
    atLeast: 4,
  },
  'tokens-parquet': {
    title: 'The same lists in Parquet',
    build: () => padded(Dataset.parquet(at('tokens-*.parquet'))),
    field: 'tokens',
    atLeast: 1.5,
  },
  'table-csv': {
    title: '20 numbers of each row of a CSV table that meets a condition, in batches of 1,024',
    build: () => stacked(Dataset.csv(at('table-*.csv'), { columns: COLUMNS, where: WHERE })),
    atLeast: 2,
  },
  'table-functions': {
    title: 'The same with a function for the condition, and one for the vector',
    build: () =>
      Dataset.csv(at('table-*.csv'), { columns: COLUMNS })
        .filter(({ region }) => region !== 'west')
        .map(vectorOf)
        .batch(1024),
    loader: 'table-csv',
    atLeast: 0.8,
  },
  'table-parquet': {
    title: 'The same table in Parquet, with `where` and `ops.stack`',
    build: () => stacked(Dataset.parquet(at('table-*.parquet'), { columns: COLUMNS, where: WHERE })),
    atLeast: 1,
  },
};

/** Times whole epochs, so that nothing is made before the clock starts, or left in a buffer when it stops. */
export async function read({ name, service, seconds, grpcOnly }) {
  useTransport({ grpcOnly });
  const { build, field } = PIPELINES[name];
  const batches = build().distribute({ service });
  const epoch = async () => {
    let [count, checksum] = [0, 0];
    for await (const batch of batches) {
      const { shape, data } = field ? batch[field] : batch;
      count += shape[0];
      for (let first = 0; first < data.length; first += shape[1] ?? 1) checksum += data[first];
      release(batch);
    }
    return { count, checksum };
  };
  const pass = async (length = seconds) => {
    const start = now();
    let [total, sums] = [0];
    while (now() - start < 1000 * length) total += (sums = await epoch()).count;
    return { rate: (1000 * total) / (now() - start), ...sums };
  };
  // The first pays for starting. V8 goes on compiling for about as long as the first five take.
  await pass();
  const early = await pass();
  await pass(3 * seconds);
  return { ...(await pass()), earlyRate: early.rate };
}

/** The arguments for `execFile`. */
const python = (script, ...args) => [
  cachedDataLoaderPython(),
  ['-B', inRoot('bench/dataloader', script), ...args],
  { env: { ...process.env, OMP_NUM_THREADS: '1' } },
];

function prepare(context) {
  images.prepare(context);
  const settings = [ROOT, PHOTOS_FOLDER, context.quick ? '0.1' : '1'];
  unlessFresh({ stamp: `${ROOT}.stamp`, files: [inRoot('bench/dataloader/corpora.py')], settings }, () =>
    execFileSync(...python('corpora.py', ...settings)),
  );
}

/** By label, the numbers of processes of which the loader gets its best. */
const PROCESSES = { "DataLoader, in the trainer's process": 0, 'DataLoader, a process a core': availableParallelism() };

const SETUP = {
  runs: 3,
  usesPython: true,
  install: installDataLoaderPython,
  prepare,
  skip: (options) => (!cachedDataLoaderPython() && 'installing PyTorch needs micromamba') || images.skip(options),
};

const secondsOf = ({ quick }) => (quick ? 0.1 : 3);

/** Both sides of one pipeline, for so many trainers that each read all of it. We have a worker for each. */
function sidesOf(name, trainers) {
  const { loader = name } = PIPELINES[name];
  let expected;
  const checked = ({ count, checksum, ...rates }) => {
    expected ??= { count, checksum };
    expectEqual(count, expected.count, 0);
    expectSameSum(checksum, expected.checksum, count);
    return rates;
  };
  const atOnce = async (train) => together((await Promise.all(Array.from({ length: trainers }, train))).map(checked));
  return {
    ours: (grpcOnly) => async (trial, options) => {
      const { target: service } = await trial.cluster({ workers: trainers });
      const args = { name, service, seconds: secondsOf(options), grpcOnly };
      return atOnce(() => trial.role(import.meta.url, 'read', args).next());
    },
    theirs: (processes) => (_, options) => {
      const args = JSON.stringify({ name: loader, root: ROOT, processes, seconds: secondsOf(options) });
      return atOnce(async () => JSON.parse((await promisify(execFile)(...python('read.py', args))).stdout));
    },
  };
}

function workloadOf([name, { title, atLeast, overGrpc }]) {
  const { ours, theirs } = sidesOf(name, 1);
  const overBest =
    (label, column = 'rate') =>
    ({ median }) =>
      median(label, column) / Math.max(...Object.keys(PROCESSES).map((peer) => median(peer, 'rate')));
  return {
    ...SETUP,
    name: `loader-${name}`,
    title,
    cases: {
      [DEFAULT]: ours(false),
      [GRPC]: ours(true),
      ...Object.fromEntries(Object.entries(PROCESSES).map(([label, processes]) => [label, theirs(processes)])),
    },
    columns: { rate: 'Elements a second', earlyRate: 'The same, from 3 s after the start' },
    targets: [
      { what: "Rate against the DataLoader's best", value: overBest(DEFAULT), atLeast },
      { what: 'The same over gRPC', value: overBest(GRPC), atLeast: overGrpc },
      { what: 'The early rate on one host, against the same', value: overBest(DEFAULT, 'earlyRate') },
    ],
  };
}

const pairs = {
  ...SETUP,
  name: 'loader-pairs',
  title: 'Those pipelines for two trainers at once: from two workers, or from a DataLoader in the process of each',
  cases: Object.fromEntries(
    Object.keys(PIPELINES).flatMap((name) => {
      const { ours, theirs } = sidesOf(name, 2);
      return [
        [name, ours(false)],
        [`${name}, DataLoader`, theirs(0)],
      ];
    }),
  ),
  columns: { rate: 'Elements a second, to both' },
  targets: Object.keys(PIPELINES).map((name) => ({
    what: `Rate against the DataLoader: ${name}`,
    value: ratioOf(name, `${name}, DataLoader`),
  })),
};

export const DATALOADER_WORKLOADS = [...Object.entries(PIPELINES).map(workloadOf), pairs];
