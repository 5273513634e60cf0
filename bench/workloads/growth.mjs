// Each kind of work at one size, and at ten times that.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Dataset } from 'tensorfeed';
import { expectEqual, wrongData } from '../lib/expect.mjs';
import { liveHeapMb, withHeapProbes } from '../lib/live-heap.mjs';
import { PEAK_COLUMNS, peakMb, peaks } from '../lib/proc.mjs';
import { now } from '../lib/timing.mjs';

const LINES_PER_FILE = 20;
const ELEMENTS_PER_PART = 10;
const SHUFFLED = 1e10;
/** A peak depends on when V8 happens to collect, so this much more counts as the same. */
const SAME_MEMORY = 1.1;

/** A dataset that has been read stays here, as a trainer keeps one for the next epoch. */
const kept = [];

async function expectCounting(dataset, count) {
  kept.push(dataset);
  let position = 0;
  for await (const value of dataset) expectEqual(Number(value), position, position++);
  expectEqual(position, count, position);
}

/** `size` is the smaller one. */
const KINDS = {
  elements: {
    size: 20_000_000,
    async read({ service, count }) {
      let position = 0;
      for await (const { data } of Dataset.range(count).batch(1000).distribute({ service }))
        for (let at = 0; at < data.length; at++) expectEqual(data[at], position, position++);
      expectEqual(position, count, position);
    },
  },
  files: {
    size: 1000,
    prepare(folder, count) {
      for (let file = 0; file < count; file++) {
        const lines = Array.from({ length: LINES_PER_FILE }, (_, at) => `${file * LINES_PER_FILE + at}\n`);
        writeFileSync(join(folder, `${String(file).padStart(6, '0')}.txt`), lines.join(''));
      }
    },
    read: ({ service, count, folder }) =>
      expectCounting(Dataset.textLines(join(folder, '*.txt')).distribute({ service }), count * LINES_PER_FILE),
  },
  jobs: {
    size: 50,
    // Named, as the dispatcher keeps those after their end.
    async read({ service, count }) {
      for (let job = 0; job < count; job++) {
        const received = await Dataset.range(ELEMENTS_PER_PART)
          .distribute({ service, jobName: `job ${job}` })
          .toArray();
        expectEqual(received.sort((a, b) => a - b).join(), [...Array(ELEMENTS_PER_PART).keys()].join(), job);
      }
    },
  },
  'concatenate() calls': {
    size: 100,
    read({ service, count }) {
      const parts = Array.from({ length: count + 1 }, (_, at) =>
        Dataset.range(at * ELEMENTS_PER_PART, (at + 1) * ELEMENTS_PER_PART),
      );
      const chain = parts.reduce((before, part) => before.concatenate(part));
      return expectCounting(chain.distribute({ service }), parts.length * ELEMENTS_PER_PART);
    },
  },
};

async function memoryOf({ folder, workerPid, dispatcherPid }) {
  const atPeak = { ...peaks(workerPid), dispatcherMb: peakMb(dispatcherPid) };
  return { ...atPeak, liveMb: await liveHeapMb(folder, [workerPid, dispatcherPid]) };
}

export async function timeKind({ kind, ...args }) {
  // What every first job pays would flatter the ratio.
  await expectCounting(Dataset.range(3).distribute({ service: args.service }), 3);
  const start = now();
  await KINDS[kind].read(args);
  return { ms: now() - start, ...(await memoryOf(args)) };
}

export async function startShuffle({ service, ...args }) {
  const start = now();
  let ms;
  const values = [];
  for await (const value of Dataset.range(SHUFFLED).shuffle().distribute({ service })) {
    ms ??= now() - start;
    if (values.push(value) === 1000) break;
  }
  const tenths = new Set(values.map((value) => Math.floor((10 * value) / SHUFFLED)));
  expectEqual([...tenths].sort().join(''), '0123456789', values.length);
  if (new Set(values).size < values.length) wrongData(values.length, 'a value came twice');
  return { ms, ...(await memoryOf(args)) };
}

async function inRole(trial, role, args, prepare) {
  const folder = mkdtempSync(join(tmpdir(), 'tensorfeed-bench-'));
  try {
    prepare?.(folder, args.count);
    const { target: service, workers, dispatcher } = await withHeapProbes(folder, () => trial.cluster());
    const pids = { workerPid: workers[0].pid, dispatcherPid: dispatcher.pid };
    return await trial.role(import.meta.url, role, { ...args, ...pids, service, folder }).next();
  } finally {
    rmSync(folder, { recursive: true });
  }
}

const sized =
  (kind, times) =>
  (trial, { quick }) =>
    inRole(trial, 'timeKind', { kind, count: (times * KINDS[kind].size) / (quick ? 10 : 1) }, KINDS[kind].prepare);

const labelOf = (kind, times) => `${(times * KINDS[kind].size).toLocaleString('en-US')} ${kind}`;
const SHUFFLE = 'First of a full shuffle of 10^10';

const growthOf =
  (kind, ...columns) =>
  ({ median }) =>
    Math.max(...columns.map((column) => median(labelOf(kind, 10), column) / median(labelOf(kind, 1), column)));

export const growth = {
  name: 'growth',
  title: ({ quick }) => `Ten times the work, through the service${quick ? ', at a tenth of the sizes named' : ''}`,
  runs: 2,
  cases: {
    ...Object.fromEntries(
      Object.keys(KINDS).flatMap((kind) => [1, 10].map((times) => [labelOf(kind, times), sized(kind, times)])),
    ),
    [SHUFFLE]: (trial) => inRole(trial, 'startShuffle'),
  },
  columns: { ms: 'Time, ms', ...PEAK_COLUMNS, dispatcherMb: 'Dispatcher peak, MB', liveMb: 'Live heap of all, MB' },
  targets: [
    ...Object.keys(KINDS).map((kind) => ({
      what: `Time for ten times the ${kind}`,
      value: growthOf(kind, 'ms'),
      atMost: 10,
    })),
    ...['elements', 'files', 'jobs'].map((kind) => ({
      what: `Peak of any process for ten times the ${kind}`,
      value: growthOf(kind, 'readerMb', 'workerMb', 'dispatcherMb'),
      atMost: SAME_MEMORY,
    })),
    { what: SHUFFLE, value: ({ median }) => median(SHUFFLE, 'ms'), unit: 'ms', atMost: 200 },
  ],
};
