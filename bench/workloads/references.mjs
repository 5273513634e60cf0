// The operators that see across splits, on the smallest elements, where planning costs most beside the work.
import { Dataset } from 'tensorfeed';
import { expectEqual, wrongData } from '../lib/expect.mjs';
import { rateOf } from '../lib/timing.mjs';
import { ratioOf } from '../lib/transports.mjs';

const BATCH = 128;

const PIPELINES = {
  'filter and batch': () => ({
    dataset: Dataset.range(Infinity)
      .filter((x) => x % 3 > 0)
      .batch(BATCH),
    check: ({ data }, position) => expectEqual(data[0], 1.5 * BATCH * position + 1, position),
    numbers: BATCH,
  }),
  sample() {
    const next = [0, 1, 2];
    return {
      dataset: Dataset.sample(next.map((first) => Dataset.range(first, Infinity, 3))),
      check: (x, position) => (x === next[x % 3] ? (next[x % 3] += 3) : wrongData(position, `${x} is out of order`)),
      numbers: 1,
    };
  },
};

export async function read({ name, service, seconds }) {
  const { dataset, check, numbers } = PIPELINES[name]();
  return { rate: numbers * (await rateOf(service ? dataset.distribute({ service }) : dataset, check, seconds)) };
}

const reading =
  (name, distributed) =>
  async (trial, { seconds }) => {
    const service = distributed ? (await trial.cluster()).target : undefined;
    return trial.role(import.meta.url, 'read', { name, service, seconds: 2 * seconds }).next();
  };

const names = Object.keys(PIPELINES);

export const references = {
  name: 'references',
  title: `Numbers that are filtered and put in batches of ${BATCH}, or sampled from three ranges`,
  runs: 3,
  cases: Object.fromEntries(
    names.flatMap((name) => [
      [name, reading(name, true)],
      [`${name}, local`, reading(name, false)],
    ]),
  ),
  columns: { rate: 'Numbers a second' },
  targets: names.map((name) => ({
    what: `Rate against local iteration: ${name}`,
    value: ratioOf(name, `${name}, local`),
  })),
};
