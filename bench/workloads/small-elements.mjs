import { Dataset } from 'tensorfeed';
import { expectEqual } from '../lib/expect.mjs';
import * as fashion from '../lib/fashion-mnist.mjs';
import { PEAK_COLUMNS, peaks } from '../lib/proc.mjs';
import { rateOf } from '../lib/timing.mjs';

const PIPELINES = {
  scalars: () => ({
    dataset: Dataset.range(Infinity),
    check: (value, position) => expectEqual(value, position, position),
  }),
  records: fashion.records,
  batches: fashion.batches,
};

export async function read({ name, files, service, workerPid, seconds }) {
  const { dataset, check } = PIPELINES[name](files);
  return { rate: await rateOf(dataset.distribute({ service }), check, seconds), ...peaks(workerPid) };
}

function workload({ name, atLeast, ...rest }) {
  async function tensorfeed(trial, { seconds, fashionMnist: files }) {
    const { target: service, workers } = await trial.cluster();
    return trial.role(import.meta.url, 'read', { name, files, service, workerPid: workers[0].pid, seconds }).next();
  }
  const value = ({ median }) => median('tensorfeed', 'rate') / median('TensorFlow', 'rate');
  return {
    name,
    ...rest,
    cases: { tensorfeed },
    peer: { kind: 'rate', pipeline: name },
    columns: { rate: 'Elements a second', ...PEAK_COLUMNS },
    targets: [{ what: 'Rate against TensorFlow', value, atLeast }],
  };
}

export const scalars = workload({ name: 'scalars', title: 'One number in each element', atLeast: 20 });

export const records = workload({
  name: 'records',
  title: 'One Fashion-MNIST image and its label in each element',
  skip: fashion.withoutFashionMnist,
});

export const batches = workload({
  name: 'batches',
  title: 'Fashion-MNIST, shuffled, in batches of 256, scaled to float32',
  skip: fashion.withoutFashionMnist,
});
