import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { Dataset } from 'tensorfeed';
import { inRoot } from '../../scripts/lib/paths.mjs';
import { expectEqual } from '../lib/expect.mjs';
import { median, now } from '../lib/timing.mjs';

const ELEMENTS = 10;
const EPOCHS = 6;
const ELEMENTS_BEFORE_JOIN = 300;

export async function readEpochs({ service }) {
  const dataset = Dataset.range(ELEMENTS).distribute({ service });
  const times = [];
  while (times.length < EPOCHS) {
    const start = now();
    const received = await dataset.toArray();
    times.push(now() - start);
    expectEqual(received.join(), [...Array(ELEMENTS).keys()].join(), 0);
  }
  return { firstMs: times[0], laterMs: median(times.slice(1)) };
}

export const epoch = {
  name: 'epoch',
  title: `An epoch of ${ELEMENTS} elements, from its start to its end. The first also connects and registers`,
  cases: {
    async tensorfeed(trial) {
      return trial.role(import.meta.url, 'readEpochs', { service: (await trial.cluster()).target }).next();
    },
  },
  peer: { kind: 'epochs', elements: ELEMENTS },
  columns: { firstMs: 'First epoch, ms', laterMs: 'Later epoch, ms' },
  targets: [
    { what: 'First epoch', value: ({ median }) => median('tensorfeed', 'firstMs'), unit: 'ms' },
    { what: 'Later epoch', value: ({ median }) => median('tensorfeed', 'laterMs'), unit: 'ms', atMost: 50 },
  ],
};

export async function awaitNewWorker({ service, oldPid }, send) {
  // It waits and does not compute, so that the new worker has a core to start on.
  const stamp = async (index) => {
    await new Promise((resolve) => setTimeout(resolve, 1));
    return { index, pid: process.pid, madeAt: Number(process.hrtime.bigint()) / 1e6 };
  };
  let position = 0;
  for await (const { index, pid, madeAt } of Dataset.range(Infinity).map(stamp).distribute({ service })) {
    expectEqual(index, position, position);
    if (++position === ELEMENTS_BEFORE_JOIN) send('in mid-job');
    if (pid !== oldPid) return { pid, madeAt, deliveredAt: now(), position };
  }
}

async function joinInMidJob(trial) {
  const { target: service, workers } = await trial.cluster({ threads: 1 });
  const reader = trial.role(import.meta.url, 'awaitNewWorker', { service, oldPid: workers[0].pid });
  await reader.next();
  const command = [inRoot('dist/cli/main.js'), 'worker', '--dispatcher', service, '--threads', '1'];
  const worker = trial.spawn(process.execPath, command);
  await once(createInterface(worker.stdout), 'line');
  const readyAt = now();
  const { pid, madeAt, deliveredAt, position } = await reader.next();
  expectEqual(pid, worker.pid, position);
  return { madeMs: madeAt - readyAt, deliveredMs: deliveredAt - readyAt };
}

export const newWorker = {
  name: 'new-worker',
  title: "A second worker joins an ordered job. Times are from the worker's ready line to its first element",
  cases: { tensorfeed: joinInMidJob },
  columns: { madeMs: 'Made, ms', deliveredMs: 'Delivered in order, ms' },
  targets: [
    { what: 'First element made', value: ({ median }) => median('tensorfeed', 'madeMs'), unit: 'ms', atMost: 200 },
    {
      what: 'First element delivered',
      value: ({ median }) => median('tensorfeed', 'deliveredMs'),
      unit: 'ms',
      atMost: 200,
    },
  ],
};
