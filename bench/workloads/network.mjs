// A trainer and two workers at the ends of a link with a delay, where windows and round trips count.
import { randomUUID } from 'node:crypto';
import { availableParallelism } from 'node:os';
import { Dataset } from 'tensorfeed';
import { TestCluster } from 'tensorfeed/testing';
import { expectEqual } from '../lib/expect.mjs';
import { buildDelayLine, link, withoutLinks } from '../lib/link.mjs';
import { noiseStream } from '../lib/noise-stream.mjs';
import { overTcp } from '../lib/tcp.mjs';
import { Meter, now } from '../lib/timing.mjs';
import { ratioOf, useTransport } from '../lib/transports.mjs';

const DELAYS_MS = [0, 1, 20];
const WORKERS = 2;
const LARGE_MB = 8;
const [BATCH, TOKENS] = [32, 128];
/** TCP takes many round trips to find its window. */
const STRETCH = 3;

const rows = () => Dataset.range(Infinity).map((id) => new Int32Array(TOKENS).fill(id));
const batchesOf = (dataset, idAt) => ({
  dataset: dataset.batch(BATCH),
  check: ({ data }, position) => expectEqual(data.at(-1), idAt(BATCH * position + BATCH - 1), position),
  megabytes: (4 * BATCH * TOKENS) / 1e6,
});

const LARGE = `arrays of ${LARGE_MB} MB`;
const PIPELINES = {
  [LARGE]: () => ({ ...noiseStream(LARGE_MB), megabytes: LARGE_MB }),
  'small batches': () => batchesOf(rows(), (row) => row),
  // After a filter, the reader plans each batch and asks for it by a ticket.
  'filtered small batches': () =>
    batchesOf(
      rows().filter(({ data }) => data[0] % 4 < 3),
      (row) => row + Math.floor(row / 3),
    ),
};

export async function serve({ host, token }) {
  // The servers end with this process.
  process.channel.ref();
  const worker = { host, threads: availableParallelism() };
  return (await TestCluster.start({ workers: WORKERS, token, dispatcher: { host }, worker })).target;
}

export async function read({ name, service, token, seconds }) {
  // Namespaces do not keep one process from another's memory.
  useTransport({ grpcOnly: true });
  const { dataset, check, megabytes } = PIPELINES[name]();
  const start = now();
  let firstMs;
  const iterator = dataset.distribute({ service, token, compression: 'none' }).iterator();
  const meter = new Meter(iterator, (element, position) => {
    firstMs ??= now() - start;
    check(element, position);
  });
  const rate = await meter.rate(seconds).finally(() => iterator.return());
  return { mbPerS: rate * megabytes, firstMs };
}

const reading =
  (name, delayMs) =>
  async (trial, { seconds }) => {
    const [[far, near], token] = [await link(trial, delayMs), randomUUID()];
    const service = await far.role(import.meta.url, 'serve', { host: far.address, token }).next();
    return near.role(import.meta.url, 'read', { name, service, token, seconds: STRETCH * seconds }).next();
  };

const tcp =
  (delayMs) =>
  async (trial, { seconds }) => {
    const [far, near] = await link(trial, delayMs);
    return overTcp(far, near, { streams: WORKERS, megabytes: LARGE_MB, seconds: STRETCH * seconds });
  };

const TCP = 'plain TCP';
const labelOf = (delayMs, name) => `${delayMs} ms, ${name}`;

export const network = {
  name: 'network',
  title: `${WORKERS} workers behind a link that delays every packet, each way. Plain TCP has a connection for each`,
  runs: 3,
  skip: withoutLinks,
  prepare: buildDelayLine,
  cases: Object.fromEntries(
    DELAYS_MS.flatMap((delayMs) => [
      [labelOf(delayMs, TCP), tcp(delayMs)],
      ...Object.keys(PIPELINES).map((name) => [labelOf(delayMs, name), reading(name, delayMs)]),
    ]),
  ),
  columns: { mbPerS: 'MB/s', firstMs: 'First element, ms' },
  targets: DELAYS_MS.slice(1).flatMap((delayMs) =>
    Object.keys(PIPELINES).map((name) => {
      const label = labelOf(delayMs, name);
      if (name === LARGE)
        return {
          what: `${label}, against ${TCP}`,
          value: ratioOf(label, labelOf(delayMs, TCP), 'mbPerS'),
          atLeast: 0.85,
        };
      const ceilings = [labelOf(0, name), labelOf(delayMs, TCP)];
      return {
        what: `${label}, against the lower of ${TCP} and its rate with no delay`,
        value: ({ median }) => median(label, 'mbPerS') / Math.min(...ceilings.map((other) => median(other, 'mbPerS'))),
      };
    }),
  ),
};
