// An element that crashes its worker's process, in the modes in which every worker runs the whole pipeline.
import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import t from 'tap';
import { Dataset, registerDataset } from 'tensorfeed';
import { range, read, startCluster, temporaryFolder, until } from '../../support/service.mjs';
import { metadataOf, startIteration } from '../../support/tensorflow-client.mjs';

const CRASHED = /An element of this job crashed 3 workers/;
const parallel = { processingMode: 'parallel_epochs', onNotice() {} };

/** A cluster whose workers are restarted when they die, and a function that crashes them at one element. */
async function supervised(t, options) {
  const log = join(temporaryFolder(t), 'crashes');
  writeFileSync(log, '');
  const cluster = await startCluster(t, options);
  let supervising = true;
  const supervisor = (async () => {
    for (; supervising; await delay(10))
      await Promise.all(cluster.workers.filter(({ running }) => !running).map((worker) => worker.restart()));
  })();
  t.teardown(() => ((supervising = false), supervisor));
  const crashOn = (poison) => (x) => {
    if (x === poison) {
      appendFileSync(log, `${process.pid}\n`);
      process.kill(process.pid, 'SIGKILL');
    }
    return x;
  };
  const crashes = () => new Set(readFileSync(log, 'utf8').split('\n').slice(0, -1)).size;
  return { cluster, service: cluster.target, crashOn, crashes };
}

const drain = async (dataset) => {
  for await (const _ of dataset);
};
const servesOthers = async (t, service) =>
  t.strictSame(
    await Dataset.range(10)
      .distribute({ service, onNotice() {} })
      .toArray(),
    range(10),
    'others go on',
  );

t.jobs = 2;

t.test('a reader whose workers have all crashed, and are not restarted, is told what to suspect', async (t) => {
  const { target: service } = await startCluster(t, { workers: 2 });
  const crashing = Dataset.range(1).map(async () => (await delay(1000), process.kill(process.pid, 'SIGKILL')));
  await t.rejects(drain(crashing.distribute({ service, ...parallel, connectTimeoutMs: 3000 })), {
    code: 'UNAVAILABLE',
    message: /an element may have crashed them/,
  });
});

for (const [name, threads, make] of [
  ['at the very start', 1, (crashOn) => Dataset.range(10).map(crashOn(0))],
  ['far into a shuffled epoch', 2, (crashOn) => Dataset.range(200_000).shuffle().map(crashOn(77)).batch(32)],
  [
    'out of order',
    2,
    (crashOn) =>
      Dataset.range(5000)
        .filter((x) => x % 2 > 0)
        .map(crashOn(4001))
        .withOptions({ deterministic: false }),
  ],
  [
    'from a generator',
    1,
    (crashOn) =>
      Dataset.fromGenerator(async function* () {
        for (let x = 0; ; x++) yield await delay(1, x);
      }).map(crashOn(600)),
  ],
]) {
  t.test(`parallel_epochs: an element ${name} fails its job after three crashes`, async (t) => {
    const { service, crashOn, crashes } = await supervised(t, { worker: { threads } });
    await t.rejects(drain(make(crashOn).distribute({ service, ...parallel })), { code: 'ABORTED', message: CRASHED });
    await servesOthers(t, service);
    // On a busy machine, a restarted worker's own task can reach the element before its first replay does.
    t.ok([3, 4].includes(crashes()), `${crashes()} crashes`);
  });
}

for (const [name, readers] of [
  ['a shared job', range(3).map(() => parallel)],
  ['a coordinated job', range(3).map((consumerIndex) => ({ consumerIndex, numConsumers: 3, onNotice() {} }))],
]) {
  t.test(`every reader of ${name} fails, a later one too, and they cost no more workers than one`, async (t) => {
    const { service, crashOn, crashes } = await supervised(t);
    const pipeline = Dataset.range(300).map(crashOn(200)).repeat();
    const fails = (options) =>
      t.rejects(drain(pipeline.distribute({ service, jobName: 'job', ...options })), {
        code: 'ABORTED',
        message: /crashed 3 workers.*use a new jobName/,
      });
    await Promise.all(readers.map(fails));
    await fails(readers[0]);
    await servesOthers(t, service);
    t.equal(crashes(), 3);
  });
}

t.test('a job on the same workers outlives the one that crashes them', async (t) => {
  const { service, crashOn } = await supervised(t, { workers: 2 });
  const healthy = Dataset.range(50).map((x) => delay(1, x));
  const bystander = healthy
    .repeat()
    .distribute({ service, ...parallel, maxOutstandingRequests: 1 })
    .iterator();
  await read(bystander, 10);
  let failed = false;
  const reading = until(async () => (await read(bystander, 1)) && failed);
  await t.rejects(
    drain(
      Dataset.range(100)
        .map(crashOn(50))
        .distribute({ service, ...parallel }),
    ),
    CRASHED,
  );
  failed = true;
  await reading;
  t.equal((await read(bystander, 100)).length, 100);
  await bystander.return();
});

for (const jobName of [undefined, 'job']) {
  t.test(`TensorFlow's client gets the error, with ${jobName ? 'a' : 'no'} job name`, async (t) => {
    const { cluster, service, crashOn, crashes } = await supervised(t);
    const datasetId = await registerDataset(service, Dataset.range(100).map(crashOn(20)));
    const step = await startIteration(cluster.dispatcher, datasetId, jobName);
    await t.rejects(until(step), { code: 'FAILED_PRECONDITION', message: CRASHED });
    await servesOthers(t, service);
    t.equal(crashes(), 3);
  });
}

t.test("TensorFlow's client gets an error if the elements that would give its spec crash workers", async (t) => {
  const { cluster, service, crashOn, crashes } = await supervised(t);
  const datasetId = await registerDataset(service, Dataset.range(100).map(crashOn(0)));
  await t.rejects(metadataOf(cluster.dispatcher, datasetId), {
    code: 'FAILED_PRECONDITION',
    message: /first elements .* crashed 3 workers/,
  });
  t.equal(crashes(), 3);
});

t.test('kills, one after another and all at once, fail no job', async (t) => {
  const cluster = await startCluster(t, { workers: 2 });
  const pipeline = Dataset.range(Infinity).map((x) => delay(1, x));
  const iterators = [parallel, { jobName: 'job', consumerIndex: 0, numConsumers: 1, onNotice() {} }].map((options) =>
    pipeline.distribute({ service: cluster.target, ...options }).iterator(),
  );
  const readOn = () => Promise.all(iterators.map((iterator) => read(iterator, 40)));
  let killing = true;
  const reading = until(async () => (await readOn()) && !killing);
  // The newest worker is the one that replays.
  for (const _ of range(4)) await cluster.restartWorker(1, { kill: true }).then(() => delay(400));
  await Promise.all(cluster.workers.map((worker) => worker.restart({ kill: true })));
  killing = false;
  await reading;
  t.strictSame(
    (await readOn()).map(({ length }) => length),
    [40, 40],
  );
  await Promise.all(iterators.map((iterator) => iterator.return()));
});

t.test('distributed_epoch: an element that comes again in every pass of a repeat() costs three workers', async (t) => {
  const { service, crashOn, crashes } = await supervised(t, { workers: 5 });
  const pipelines = [
    Dataset.range(4).map(crashOn(3)).repeat(),
    Dataset.range(40).shuffle().repeat(1000).map(crashOn(7)).batch(4),
  ];
  for (const [at, pipeline] of pipelines.entries()) {
    await t.rejects(drain(pipeline.distribute({ service, onNotice() {} })), { message: /crashed 3 workers/ });
    t.equal(crashes(), 3 * (at + 1));
  }
});
