import { Dataset } from 'tensorfeed';
import { expectEqual } from '../lib/expect.mjs';
import { churn } from '../lib/noise.mjs';
import { rateOf } from '../lib/timing.mjs';

const ROUNDS = 200_000;
const RECOMPUTED = 50;
/** Ordered elements arrive in bursts of a split or more, which a short pass would catch unevenly. */
const STRETCH = 6;

export async function read({ service, seconds }) {
  const dataset = Dataset.range(Infinity).map((index) => ({ index, word: churn(index, ROUNDS) }));
  const words = [];
  const check = ({ index, word }, position) => {
    expectEqual(index, position, position);
    words.push(word);
  };
  const rate = await rateOf(dataset.distribute({ service }), check, seconds);
  // Afterwards, as it would take a core from the workers.
  const stride = Math.ceil(words.length / RECOMPUTED);
  for (let at = 0; at < words.length; at += stride) expectEqual(words[at], churn(at, ROUNDS), at);
  return { rate };
}

const on =
  (shape) =>
  async (trial, { seconds }) =>
    trial
      .role(import.meta.url, 'read', { service: (await trial.cluster(shape)).target, seconds: STRETCH * seconds })
      .next();

const gain =
  (label) =>
  ({ median }) =>
    median(label, 'rate') / median('1 worker, 1 thread', 'rate');

export const scaling = {
  name: 'scaling',
  title: 'A JavaScript function that only computes',
  runs: 3,
  cases: {
    '1 worker, 1 thread': on({ workers: 1, threads: 1 }),
    '2 workers, 1 thread each': on({ workers: 2, threads: 1 }),
    '1 worker, 2 threads': on({ workers: 1, threads: 2 }),
  },
  columns: { rate: 'Elements a second' },
  targets: [
    { what: 'Two workers against one thread', value: gain('2 workers, 1 thread each'), atLeast: 1.7 },
    { what: 'Two threads against one', value: gain('1 worker, 2 threads') },
  ],
};
