// How well files that are sorted by label are shuffled, and at what cost; and how tightly documents are packed.
import { execFileSync } from 'node:child_process';
import { appendFileSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { gzipSync } from 'node:zlib';
import { Dataset } from 'tensorfeed';
import { inRoot } from '../../scripts/lib/paths.mjs';
import { unlessFresh } from '../../scripts/lib/stamp.mjs';
import { cachedPyarrowPython } from '../../scripts/setup/conda.mjs';
import { seededRandom } from '../../test/servers/helpers.mjs';
import { expectEqual } from '../lib/expect.mjs';
import { PEAK_COLUMNS, peaks } from '../lib/proc.mjs';
import { now } from '../lib/timing.mjs';
import { peakTargets, ratioOf } from '../lib/transports.mjs';

const [LABELS, BATCH, BUFFER] = [100, 128, 10_000];
const FULL = LABELS * (1 - (1 - 1 / LABELS) ** BATCH);
const FOLDER = inRoot('.build/bench/sorted');
const WRITER = inRoot('bench/pyarrow/sorted_tables.py');
const HEADER = 'id,label,x,text\n';
const rowsIn = ({ quick }) => (quick ? 400_000 : 3_000_000);
const at = (name) => path.join(FOLDER, name);
const shards = Array.from({ length: LABELS }, (_, label) => at(`shard-${label}.csv.gz`));

/** A label has from half to one and a half of the mean number of rows. */
const countsOf = (rows) =>
  shards.map((_, label) => Math.round((rows / LABELS) * (0.5 + ((label * 37) % LABELS) / (LABELS - 1))));

function writeFiles(rows) {
  rmSync(FOLDER, { recursive: true, force: true });
  mkdirSync(FOLDER, { recursive: true });
  writeFileSync(at('sorted.csv'), HEADER);
  const random = seededRandom(1);
  const word = () => Math.floor(random() * 2 ** 30).toString(36);
  let id = 0;
  for (const [label, count] of countsOf(rows).entries()) {
    const line = () => `${id++},${label},${random().toFixed(6)},${Array.from({ length: 14 }, word).join(' ')}\n`;
    const text = Array.from({ length: count }, line).join('');
    appendFileSync(at('sorted.csv'), text);
    writeFileSync(shards[label], gzipSync(HEADER + text, { level: 1 }));
  }
  execFileSync(cachedPyarrowPython(), [WRITER, at('sorted.csv'), FOLDER]);
}

const SOURCES = {
  CSV: ['csv', [at('sorted.csv')]],
  'Parquet, row groups of 10,000': ['parquet', [at('small-groups.parquet')]],
  'Parquet, row groups of a million': ['parquet', [at('large-groups.parquet')]],
  'Compressed shards': ['csv', shards],
};

export async function readSorted({ source, times, shuffle, rows, service, workerPid }) {
  const [format, paths] = SOURCES[source];
  const table = Dataset[format](new Array(times).fill(paths).flat());
  const batches = (shuffle ? table.shuffle({ seed: 1, ...shuffle }) : table).batch(BATCH).distribute({ service });
  const [distinct, lastSeen, start] = [[], new Int32Array(LABELS).fill(-1), now()];
  let sum = 0;
  for await (const { id, label } of batches) {
    let count = 0;
    for (let row = 0; row < id.data.length; row++) {
      const own = Number(label.data[row]);
      if (lastSeen[own] !== distinct.length) count++;
      lastSeen[own] = distinct.length;
      sum += Number(id.data[row]);
    }
    distinct.push(count);
  }
  const ms = now() - start;
  expectEqual(sum, (times * rows * (rows - 1)) / 2, 0);
  const tenths = Array.from({ length: 10 }, (_, tenth) =>
    distinct.slice((tenth * distinct.length) / 10, ((tenth + 1) * distinct.length) / 10),
  );
  const worst = Math.min(...tenths.map((some) => some.reduce((a, b) => a + b) / some.length));
  return { rate: (1000 * times * rows) / ms, mixing: worst / FULL, ...peaks(workerPid) };
}

const reading =
  (source, shuffle, times = 1) =>
  async (trial, options) => {
    const { target: service, workers } = await trial.cluster();
    const rows = countsOf(rowsIn(options)).reduce((a, b) => a + b);
    return trial
      .role(import.meta.url, 'readSorted', { source, times, shuffle, rows, service, workerPid: workers[0].pid })
      .next();
  };

const BUFFERED = { bufferSize: BUFFER };
const mixingOf = (label) => ({
  what: `${label}: labels in a batch over a full shuffle's, in the worst tenth`,
  value: ({ median }) => median(label, 'mixing'),
  atLeast: 0.8,
});

const shuffling = {
  name: 'shuffling',
  title: `Rows that are sorted by ${LABELS} labels, in batches of ${BATCH} from one worker, with a buffer of ${BUFFER}`,
  runs: 3,
  skip: () => !cachedPyarrowPython() && 'it needs pyarrow',
  prepare(options) {
    const rows = rowsIn(options);
    unlessFresh({ stamp: `${FOLDER}.stamp`, files: [WRITER], settings: [rows] }, () => writeFiles(rows));
  },
  cases: Object.fromEntries([
    ...Object.keys(SOURCES).flatMap((source) => [
      [`${source}, in order`, reading(source)],
      [source, reading(source, BUFFERED)],
    ]),
    ['CSV, ten times', reading('CSV', BUFFERED, 10)],
    ['CSV, plain shuffle', reading('CSV', {})],
    ['CSV, plain shuffle, ten times', reading('CSV', {}, 10)],
  ]),
  columns: { rate: 'Rows a second', mixing: "Labels, over a full shuffle's", ...PEAK_COLUMNS },
  targets: [
    ...Object.keys(SOURCES).flatMap((source) => [
      mixingOf(source),
      { what: `${source}: rate over that in order`, value: ratioOf(source, `${source}, in order`), atLeast: 0.8 },
    ]),
    mixingOf('CSV, plain shuffle'),
    ...peakTargets('CSV, ten times', 'CSV', 'CSV. '),
    ...peakTargets('CSV, plain shuffle, ten times', 'CSV, plain shuffle', 'Plain shuffle. '),
  ],
};

const LENGTH = 2048;

export async function readPacked({ mode, documents, service, workerPid }) {
  const lengths = Dataset.range(documents)
    .map((_, { random }) =>
      Math.ceil(200 * Math.exp(Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random()))),
    )
    .withOptions({ seed: 1 });
  const batches = lengths
    .map((length) => new Int32Array(length).fill(1))
    .pack(LENGTH, { mode })
    .batch(8);
  let [places, tokens] = [0, 0];
  const start = now();
  for await (const batch of batches.distribute({ service })) {
    places += batch.tokens.data.length;
    for (let end = LENGTH; end <= batch.tokens.data.length; end += LENGTH)
      tokens += LENGTH - paddingBefore(batch.tokens.data, end);
  }
  const ms = now() - start;
  const memory = peaks(workerPid);
  expectEqual(tokens, Math.round(documents * (await lengths.summarize()).value.mean), 0);
  return { rate: (1000 * tokens) / ms, padding: 100 * (1 - tokens / places), ...memory };
}

const paddingBefore = (data, end) => end - 1 - data.lastIndexOf(1, end - 1);

const packed =
  (mode, times = 1) =>
  async (trial, { quick }) => {
    const { target: service, workers } = await trial.cluster();
    const documents = times * (quick ? 20_000 : 200_000);
    return trial.role(import.meta.url, 'readPacked', { mode, documents, service, workerPid: workers[0].pid }).next();
  };

const packing = {
  name: 'packing',
  title: `Documents of log-normal lengths, with a median of 200 and a sigma of 1, in rows of ${LENGTH}`,
  runs: 3,
  cases: { concat: packed('concat'), bestFit: packed('bestFit'), 'bestFit, ten times': packed('bestFit', 10) },
  columns: { rate: 'Tokens a second', padding: 'Padding, %', ...PEAK_COLUMNS },
  targets: [
    { what: 'Padding under bestFit', value: ({ median }) => median('bestFit', 'padding'), unit: '%', atMost: 2 },
    ...peakTargets('bestFit, ten times', 'bestFit', 'bestFit. '),
  ],
};

export const SHUFFLE_WORKLOADS = [shuffling, packing];
