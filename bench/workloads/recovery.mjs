import { Dataset } from 'tensorfeed';
import { expectEqual } from '../lib/expect.mjs';
import { churn } from '../lib/noise.mjs';
import { Meter, now } from '../lib/timing.mjs';

const WORKERS = 3;
/** Enough work to keep the reader waiting, so that no full buffer hides a gap. */
const ROUNDS = 20_000;
/** Reading ends once elements have flowed for this long with none from the victim. A stall does not count as flow. */
const FLOW_MS = 1000;
const STALL_MS = 50;
/** A frozen worker can cause more gaps until it is taken for dead, which takes 6 s by default. */
const FREEZE_WATCH_MS = 8000;

const stamp = (value) => ({ value, word: churn(value, ROUNDS), pid: process.pid });

/** Each gives 0, 1, 2 and so on. */
const PIPELINES = {
  indexed: () => Dataset.range(2 ** 40).map(stamp),
  streamed: () =>
    Dataset.range(2 ** 40)
      .filter((value) => value % 2 === 0)
      .flatMap((value) => [value, value + 1])
      .map(stamp),
};

// Notices of the lost server are expected here.
const distributed = (pipeline, service) => PIPELINES[pipeline]().distribute({ service, onNotice() {} });

function check({ value, word }, position) {
  expectEqual(value, position, position);
  if (position % 101 === 0) expectEqual(word, churn(position, ROUNDS), position);
}

export async function readThroughFault({ service, pipeline, signal, workerPids, watchMs }) {
  const serving = new Set();
  const figures = { calmGapMs: 0, gapMs: 0 };
  let [position, last, flowed, victim, faultAt] = [0, now(), 0];
  for await (const element of distributed(pipeline, service)) {
    check(element, position++);
    const time = now();
    const gap = time - last;
    last = time;
    if (serving.add(element.pid).size < WORKERS) continue;
    flowed = element.pid === victim ? 0 : flowed + Math.min(gap, STALL_MS);
    if (victim) {
      figures.gapMs = Math.max(figures.gapMs, gap);
      if (flowed >= FLOW_MS && time - faultAt >= watchMs) return figures;
    } else if (flowed < FLOW_MS / 2) {
      figures.calmGapMs = Math.max(figures.calmGapMs, gap);
    } else {
      // The worker that the stream depends on just now.
      [victim, flowed, faultAt] = [workerPids.find((pid) => pid === element.pid), 0, time];
      process.kill(victim, signal);
    }
  }
}

const fault =
  (signal, pipeline) =>
  async (trial, { quick }) => {
    const { target: service, workers } = await trial.cluster({ workers: WORKERS, threads: 1 });
    const workerPids = workers.map(({ pid }) => pid);
    const watchMs = signal === 'SIGSTOP' && !quick ? FREEZE_WATCH_MS : 0;
    return trial.role(import.meta.url, 'readThroughFault', { service, pipeline, signal, workerPids, watchMs }).next();
  };

const LIMITS_MS = { SIGKILL: 1000, SIGSTOP: 10_000 };
const FAULTS = Object.keys(LIMITS_MS).flatMap((signal) =>
  Object.keys(PIPELINES).map((pipeline) => ({ label: `${signal}, ${pipeline}`, signal, pipeline })),
);

export const recovery = {
  name: 'recovery',
  title: `The longest wait for an element when one of ${WORKERS} workers is killed or frozen, with the order checked`,
  runs: 2,
  cases: Object.fromEntries(FAULTS.map(({ label, signal, pipeline }) => [label, fault(signal, pipeline)])),
  columns: { calmGapMs: 'Before the fault, ms', gapMs: 'After it, ms' },
  targets: FAULTS.map(({ label, signal }) => ({
    what: `Longest gap, at worst: ${label}`,
    value: ({ worst }) => worst(label, 'gapMs'),
    unit: 'ms',
    atMost: LIMITS_MS[signal],
  })),
};

export async function readWithoutDispatcher({ service, dispatcherPid, seconds }) {
  const iterator = distributed('indexed', service).iterator();
  const meter = new Meter(iterator, check);
  const before = await meter.rate(seconds);
  process.kill(dispatcherPid, 'SIGKILL');
  const after = await meter.rate(seconds);
  await iterator.return();
  return { before, after, ratio: after / before };
}

export const dispatcherDown = {
  name: 'dispatcher-down',
  title: "A lone reader's elements a second, before and after the dispatcher is killed",
  runs: 3,
  cases: {
    async tensorfeed(trial, { seconds }) {
      const { target: service, dispatcher } = await trial.cluster({ threads: 1 });
      return trial
        .role(import.meta.url, 'readWithoutDispatcher', { service, dispatcherPid: dispatcher.pid, seconds })
        .next();
    },
  },
  columns: { before: 'Before', after: 'After', ratio: 'Ratio' },
  targets: [{ what: 'Rate after against before', value: ({ median }) => median('tensorfeed', 'ratio') }],
};
