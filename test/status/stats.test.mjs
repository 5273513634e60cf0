import { setTimeout } from 'node:timers/promises';
import t from 'tap';
import { Dataset, fromDatasetId, registerDataset } from 'tensorfeed';
import { Profile } from '../../dist/engine/run/profile.js';
import { bottleneckOf } from '../../dist/reader/stats/verdict.js';
import { range, read, startCluster, until } from '../support/service.mjs';

const { target: service } = await startCluster(t, { workers: 1, worker: { threads: 2 } });

/** Holds its thread for 20 ms, however busy the machine is. */
const costly = (x) => {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
  return x;
};
const cheap = (x) => x;
const busiest = ({ operators }) => operators.reduce((a, b) => (b.ms > a.ms ? b : a));

async function statsOf(dataset) {
  const iterator = dataset.iterator();
  await read(iterator);
  return iterator.stats();
}

await t.test('a local pipeline charges the costly operator, and not its neighbours', async (t) => {
  const iterator = Dataset.range(20).map(cheap).map(costly).map(cheap).batch(2).iterator();
  t.match(iterator.stats(), { elements: 0, elapsedMs: 0, elementsPerSecond: 0, bottleneck: 'unknown' });
  await read(iterator);
  const stats = iterator.stats();
  t.match(stats, { elements: 10, workers: 0, bottleneck: 'reader', verdict: /map \(step 3\).*use distribute\(\)/ });
  t.same(
    stats.operators.map(({ name }) => name),
    ['range', 'map', 'map', 'map', 'batch'],
  );
  t.ok(stats.operators[2].ms >= 20 * 19);
  t.ok(stats.operators.reduce((sum, { ms }) => sum + ms, 0) <= stats.elapsedMs, 'no time counts twice');
  await setTimeout(5);
  t.same(iterator.stats(), stats, 'the clock stops at the end');
});

await t.test('time on workers reaches the reader in every mode', async (t) => {
  const pipeline = Dataset.range(60).map(cheap).map(costly);
  const datasetId = await registerDataset(service, pipeline);
  const coordinated = { service, jobName: 'rounds', numConsumers: 1, consumerIndex: 0 };
  const datasets = {
    splits: pipeline.distribute({ service }),
    shared: pipeline.distribute({ service, jobName: 'shared' }),
    tasks: pipeline.distribute({ service, processingMode: 'parallel_epochs' }),
    rounds: pipeline.repeat().distribute(coordinated).take(60),
    registered: fromDatasetId({ service, datasetId }),
  };
  for (const [mode, dataset] of Object.entries(datasets)) {
    const stats = await statsOf(dataset);
    t.match(stats, { elements: 60, workers: 1 }, mode);
    t.match(busiest(stats), { name: 'map', step: 3, runsOn: 'workers' }, mode);
    t.ok(busiest(stats).ms >= 50 * 19, mode);
    t.ok(stats.operators.some(({ name }) => name === 'send'));
  }
});

await t.test('the verdict says whether more workers would help', async (t) => {
  const slow = async (x) => (await new Promise((resolve) => globalThis.setTimeout(resolve, 100)), x);
  t.match(await statsOf(Dataset.range(60).map(slow).distribute({ service })), {
    bottleneck: 'workers',
    verdict: /map \(step 2\)\. More workers would help/,
  });
  t.match(await statsOf(Dataset.range(20).distribute({ service }).map(slow)), {
    bottleneck: 'reader',
    verdict: /map \(step 3\)\. More workers would not help/,
  });

  const iterator = Dataset.range(1000).distribute({ service }).iterator();
  while (iterator.stats().bottleneck !== 'trainer') await Promise.all([iterator.next(), setTimeout(50)]);
  t.match(iterator.stats().verdict, /More workers would not help/);
  await iterator.return();
});

await t.test('each kind of evidence has its bottleneck', async (t) => {
  const waiting = { spanMs: 1000, waitedMs: 600, readerMs: 10, remoteMs: 590, capacityMs: 4000, workers: 2 };
  const cases = [
    [{ workerMs: 3900 }, 'workers'],
    [{ workerMs: 400 }, 'transport'],
    [{ workerMs: 0 }, 'unknown'],
    [{ workerMs: 0, workers: 0, spanMs: 0 }, 'workers'],
    [{ workerMs: 3900, waitedMs: 20 }, 'trainer'],
    [{ workerMs: 3900, readerMs: 590, remoteMs: 10 }, 'reader'],
    // The reader's operators ran beside the trainer, under a prefetch.
    [{ workerMs: 3900, readerMs: 400 }, 'workers'],
    // TensorFlow's service.
    [{ workerMs: 0, workers: undefined }, 'unknown'],
  ];
  for (const [change, bottleneck] of cases) t.equal(bottleneckOf({ ...waiting, ...change }), bottleneck);
});

await t.test('an operator that lets others run is not charged for them', async (t) => {
  let now = 0;
  const profile = new Profile({ now: () => now });
  const [own, waits] = [{ ms: 0 }, { ms: 0 }];
  now += 3;
  await profile.away(
    Promise.resolve().then(() => (now += 100)),
    waits,
  );
  now += 4;
  profile.charge(own);
  t.same([own.ms, waits.ms], [7, 100]);
});

await t.test(
  'trainers that keep the workers busy together are told so, though each has only a part of them',
  async (t) => {
    const shards = range(4).map((index) =>
      Dataset.range(1e6).map(costly).shard(4, index).distribute({ service }).iterator(),
    );
    const reading = shards.map((shard) => read(shard));
    await t.resolves(
      until(() => shards.every((shard) => shard.stats().elements > 20 && shard.stats().bottleneck === 'workers')),
    );
    await Promise.all([...shards.map((shard) => shard.return()), ...reading]);
  },
);
