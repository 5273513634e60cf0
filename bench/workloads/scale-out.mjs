import { Dataset } from 'tensorfeed';
import { expectEqual } from '../lib/expect.mjs';
import { rateOf } from '../lib/timing.mjs';
import { ratioOf } from '../lib/transports.mjs';

const WAIT_MS = 10;
const COUNTS = [1, 4, 16];
/** Each worker compiles its code on the same two cores, and ordered elements arrive in bursts of a split from each. */
const STRETCH = 12;

export async function read({ service, workerPids, seconds }) {
  const wait = async (index) => {
    await new Promise((resolve) => setTimeout(resolve, WAIT_MS));
    return { index, pid: process.pid };
  };
  const unheard = new Set(workerPids);
  const check = ({ index, pid }, position) => {
    expectEqual(index, position, position);
    unheard.delete(pid);
  };
  const rate = await rateOf(Dataset.range(Infinity).map(wait).distribute({ service }), check, seconds);
  if (unheard.size > 0) throw new Error(`${unheard.size} workers made no element`);
  return { rate, perWorker: rate / workerPids.length };
}

const on =
  (count) =>
  async (trial, { seconds }) => {
    const { target: service, workers } = await trial.cluster({ workers: count, threads: 1 });
    const args = { service, workerPids: workers.map(({ pid }) => pid), seconds: STRETCH * seconds };
    return trial.role(import.meta.url, 'read', args).next();
  };

const labelOf = (count) => (count === 1 ? '1 worker' : `${count} workers`);

export const scaleOut = {
  name: 'scale-out',
  title: `A function that waits ${WAIT_MS} ms and does not compute, in order, on workers of one thread`,
  runs: 3,
  cases: Object.fromEntries(COUNTS.map((count) => [labelOf(count), on(count)])),
  columns: { rate: 'Elements a second', perWorker: 'For each worker' },
  targets: COUNTS.slice(1).map((count) => ({
    what: `${labelOf(count)} against ${count} times one`,
    value: ratioOf(labelOf(count), labelOf(1), 'perWorker'),
    atLeast: 0.9,
  })),
};
