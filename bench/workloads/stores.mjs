// Object stores and Parquet: what latency costs, what is fetched, and how fast columns become batches.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import path from 'node:path';
import { Dataset, ops } from 'tensorfeed';
import { inRoot } from '../../scripts/lib/paths.mjs';
import { unlessFresh } from '../../scripts/lib/stamp.mjs';
import { cachedPyarrowPython } from '../../scripts/setup/conda.mjs';
import { startFaultProxy } from '../../test/support/fault-proxy.mjs';
import { needsS3, S3_ENV, startS3 } from '../../test/support/s3.mjs';
import { corpusIn, isDamaged, SHARDS } from '../lib/corpora.mjs';
import { expectEqual } from '../lib/expect.mjs';
import { cpuMs, PEAK_COLUMNS, peaks } from '../lib/proc.mjs';
import { now } from '../lib/timing.mjs';
import { peakTargets, ratioOf } from '../lib/transports.mjs';
import { folderOf, shards } from './offload.mjs';

const DELAY_MS = 30;
const BATCH = 1024;
const PEER = inRoot('bench/pyarrow/tables.py');
const TABLES = inRoot('.build/bench/tables');
const tableAt = (name) => path.join(TABLES, `${name}.parquet`);
const pyarrow = (...args) => execFileSync(cachedPyarrowPython(), [PEER, ...args], { encoding: 'utf8' });

/** Copies files to a new S3 server, behind a proxy that delays and counts. Child processes are pointed there. */
async function withS3(paths, use) {
  const s3 = await startS3();
  const proxy = await startFaultProxy(s3.endpoint);
  try {
    const urls = paths.map((file) => `s3://data/${path.basename(file)}`);
    for (const [at, file] of paths.entries()) await s3.put(urls[at], readFileSync(file));
    await proxy.set({ delayMs: DELAY_MS });
    Object.assign(process.env, S3_ENV, { AWS_ENDPOINT_URL: proxy.endpoint });
    // The proxy is a thread of this process, which does nothing else meanwhile.
    return await use(urls, { proxy, serverMs: () => cpuMs(s3.pid) + cpuMs(process.pid) });
  } finally {
    await Promise.all([s3.stop(), proxy.stop()]);
  }
}

export async function readShards({ paths, count, service, workerPid }) {
  const start = now();
  const batches = Dataset.webDataset(paths, { indexed: false })
    .shuffle({ seed: 1, bufferSize: 1000 })
    .map({ jpg: [ops.decodeImage(), ops.randomCrop([224, 224])] })
    .ignoreErrors()
    .batch(64);
  const seen = new Set();
  for await (const { cls } of batches.distribute({ service, onNotice() {} })) for (const id of cls.data) seen.add(id);
  const ms = now() - start;
  expectEqual(seen.size, Array.from({ length: count }, (_, id) => id).filter((id) => !isDamaged(id)).length, count);
  return { ms, ...peaks(workerPid) };
}

const shardsFrom = (remote, shardCount) => async (trial) => {
  const { paths, count } = corpusIn(folderOf('shards'), shardCount);
  async function read(given, { serverMs = () => 0 } = {}) {
    const { target: service, workers } = await trial.cluster();
    const before = serverMs();
    const args = { paths: given, count, service, workerPid: workers[0].pid };
    const { ms, ...memory } = await trial.role(import.meta.url, 'readShards', args).next();
    const spentMs = serverMs() - before;
    // The server and the proxy take their time from the same cores, as a real store would not.
    return {
      rate: (1000 * count) / ms,
      netRate: (1000 * count) / (ms - spentMs / availableParallelism()),
      serverCpu: spentMs / 1000,
      ...memory,
    };
  }
  return remote ? withS3(paths, read) : read(paths);
};

const [LOCAL, S3, S3_TENTH] = ['Local files', 'S3', 'S3, a tenth of the data'];
const s3Shards = {
  name: 's3-shards',
  title: `Tar shards of JPEGs, shuffled, decoded, cropped and batched, from local files and from S3 with ${DELAY_MS} ms added to each request`,
  runs: 3,
  usesPython: true,
  prepare: shards.prepare,
  skip: (options) => needsS3.skip || shards.skip(options),
  cases: {
    [LOCAL]: shardsFrom(false, SHARDS),
    [S3]: shardsFrom(true, SHARDS),
    [S3_TENTH]: shardsFrom(true, SHARDS / 10),
  },
  columns: {
    rate: 'Images a second',
    netRate: "Without the server's time",
    serverCpu: "Server's CPU, s",
    ...PEAK_COLUMNS,
  },
  targets: [
    {
      what: "Rate from S3 against local files, without the server's time",
      value: ratioOf(S3, LOCAL, 'netRate'),
      atLeast: 0.85,
    },
    ...peakTargets(S3, S3_TENTH),
  ],
};

/** Adds up one column, or the first of each list, as the peer does. */
export async function readTable({ file, columns, service, workerPid, warmsUp }) {
  async function pass() {
    const rows = Dataset.parquet(file, { columns });
    const batches = file.includes('tokens') ? rows.paddedBatch(32) : rows.batch(BATCH);
    let [count, sum] = [0, 0];
    for await (const { x3, tokens } of service ? batches.distribute({ service }) : batches) {
      const { shape, data } = x3 ?? tokens;
      for (let row = 0; row < shape[0]; row++) sum += data[row * (shape[1] ?? 1)];
      count += shape[0];
    }
    return [count, sum];
  }
  if (warmsUp) await pass();
  const [before, start] = [process.cpuUsage(), now()];
  const [count, sum] = await pass();
  const [ms, { user, system }] = [now() - start, process.cpuUsage(before)];
  return { rate: (1000 * count) / Math.max(ms, (user + system) / 1000), sum, ...(workerPid && peaks(workerPid)) };
}

const factsOf = (name) => JSON.parse(readFileSync(`${tableAt(name)}.json`, 'utf8'));

function checked({ sum, ...figures }, name) {
  expectEqual(sum, factsOf(name).sum, 0);
  return figures;
}

const ours = (name) => async (trial) =>
  checked(await trial.role(import.meta.url, 'readTable', { file: tableAt(name), warmsUp: true }).next(), name);
const theirs = (name) => () => checked(JSON.parse(pyarrow('read', tableAt(name))), name);

const served = (name) => async (trial) => {
  const { target: service, workers } = await trial.cluster();
  return checked(
    await trial.role(import.meta.url, 'readTable', { file: tableAt(name), service, workerPid: workers[0].pid }).next(),
    name,
  );
};

function twoColumns(trial) {
  return withS3([tableAt('table')], async ([file], { proxy }) => {
    const [{ target: service }, columns] = [await trial.cluster(), ['x3', 'x11']];
    const figures = checked(await trial.role(import.meta.url, 'readTable', { file, columns, service }).next(), 'table');
    const fetched = (await proxy.take()).reduce((sum, { bytes }) => sum + bytes, 0);
    return { ...figures, fetched: fetched / columns.reduce((sum, name) => sum + factsOf('table').bytes[name], 0) };
  });
}

const [TABLE, TOKENS, TWO_COLUMNS] = ['Table', 'Token lists', 'Two columns of the table, from S3'];
const [GROUPS, FEWER_GROUPS] = ['Table, on a worker', 'A tenth of it'];
const [ONE_GROUP, SMALLER_GROUP] = ['One row group, on a worker', 'A tenth of that'];

const parquet = {
  name: 'parquet',
  title: `Parquet as pyarrow writes it by default: 18 columns of float32 and 2 of text in batches of ${BATCH}, and lists of tokens in padded batches of 32`,
  runs: 3,
  skip: () => needsS3.skip || (!cachedPyarrowPython() && 'it needs pyarrow'),
  prepare({ quick }) {
    const rows = quick ? 200_000 : 8_000_000;
    unlessFresh({ stamp: `${TABLES}.stamp`, files: [PEER], settings: [rows] }, () => pyarrow('write', TABLES, rows));
  },
  cases: {
    [TABLE]: ours('table'),
    [`${TABLE}, pyarrow`]: theirs('table'),
    [TOKENS]: ours('tokens'),
    [`${TOKENS}, pyarrow`]: theirs('tokens'),
    [TWO_COLUMNS]: twoColumns,
    [GROUPS]: served('table'),
    [FEWER_GROUPS]: served('table-tenth'),
    [ONE_GROUP]: served('group'),
    [SMALLER_GROUP]: served('group-tenth'),
  },
  columns: { rate: 'Rows a second', fetched: "Bytes fetched, over the columns' size", ...PEAK_COLUMNS },
  targets: [
    { what: 'Rate on one core against pyarrow', value: ratioOf(TABLE, `${TABLE}, pyarrow`), atLeast: 0.7 },
    { what: 'The same for token lists', value: ratioOf(TOKENS, `${TOKENS}, pyarrow`) },
    {
      what: "Bytes fetched for 2 of 20 columns, over those columns' size",
      value: ({ median }) => median(TWO_COLUMNS, 'fetched'),
      atMost: 1.2,
    },
    ...peakTargets(GROUPS, FEWER_GROUPS),
    ...peakTargets(ONE_GROUP, SMALLER_GROUP).map((target) => ({ ...target, what: `${target.what}, in one row group` })),
  ],
};

export const STORE_WORKLOADS = [s3Shards, parquet];
