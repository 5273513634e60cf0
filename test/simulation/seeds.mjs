// Runs many seeds, on a thread for each core.
import { once } from 'node:events';
import { availableParallelism } from 'node:os';
import { parentPort, Worker, workerData } from 'node:worker_threads';
import { scenarioOf, simulate } from './scenarios.mjs';

/** Calls `onSeed` with the totals so far, and with the failure if that seed had one. */
export async function simulateSeeds(first, count, onSeed = () => undefined) {
  const total = { seeds: 0, failures: [], events: 0, fakeMs: 0, struck: {} };
  const add = ({ failure, events = 0, fakeMs = 0, struck = {} }) => {
    total.seeds++;
    total.events += events;
    total.fakeMs += fakeMs;
    if (failure) total.failures.push(failure);
    for (const [name, times] of Object.entries(struck)) total.struck[name] = (total.struck[name] ?? 0) + times;
    onSeed(total, failure);
  };
  const seeds = { first, count, taken: new Int32Array(new SharedArrayBuffer(4)) };
  const run = () => once(new Worker(new URL(import.meta.url), { workerData: { seeds } }).on('message', add), 'exit');
  await Promise.all(Array.from({ length: Math.min(count, availableParallelism()) }, run));
  if (total.seeds !== count) throw new Error(`Only ${total.seeds} of ${count} seeds ran`);
  return total;
}

if (workerData?.seeds) {
  const { first, count, taken } = workerData.seeds;
  for (let at = Atomics.add(taken, 0, 1); at < count; at = Atomics.add(taken, 0, 1)) {
    const seed = first + at;
    const failed = (error) => {
      const account = count === 1 ? error.stack : error.message.replace(/\s+/g, ' ').slice(0, 200);
      return { failure: `seed ${seed} (${scenarioOf(seed)}): ${account}` };
    };
    parentPort.postMessage(await simulate(seed).catch(failed));
  }
}
