import t from 'tap';
import { Dataset } from 'tensorfeed';
import { pickUnusedPort } from 'tensorfeed/testing';
import { startProxy } from '../support/proxy.mjs';
import { noticeBoard, range, read, startCluster } from '../support/service.mjs';

let names = 0;

/** Readers of a huge repeated range, whose results are interleaved by index. */
function consumers(t, cluster, numConsumers) {
  const jobName = `job ${++names}`;
  const { notices, onNotice } = noticeBoard();
  const open = (consumerIndex, service = cluster.target) =>
    Dataset.range(1e8).repeat().distribute({ service, jobName, consumerIndex, numConsumers, onNotice }).iterator();
  const iterators = range(numConsumers).map((index) => open(index));
  const close = () => Promise.all(iterators.map((iterator) => iterator.return()));
  t.teardown(close);
  const rounds = [];
  const step = async () => rounds.push((await Promise.all(iterators.map((iterator) => read(iterator, 1)))).flat());
  const group = {
    open,
    close,
    iterators,
    rounds,
    notices,
    /** A 0 marks a new or restarted worker. */
    workersSeen: () => rounds.filter(([first]) => first === 0).length,
    async readResults(count) {
      for (let results = 0; results < count; results += numConsumers) await step();
    },
    async readUntilWorkers(count) {
      while (group.workersSeen() < count) await step();
    },
    broken: () =>
      rounds.filter(
        (round) =>
          round.length !== numConsumers || round[0] % numConsumers !== 0 || round.some((x, at) => x !== round[0] + at),
      ),
  };
  return group;
}

const STOPPABLE = { workers: 3, faultTolerantMode: true, worker: { shutdownQuietPeriodMs: 2000 } };

// These mostly wait out quiet periods.
t.jobs = 3;

t.test('every round is whole while workers are stopped and restarted in turn, and the dispatcher too', async (t) => {
  const cluster = await startCluster(t, STOPPABLE);
  const group = consumers(t, cluster, 5);
  const steps = [
    ...range(3).flatMap((at) => [() => cluster.stopWorker(at), () => cluster.restartWorker(at)]),
    () => cluster.addWorker(),
    () => cluster.restartDispatcher(),
    ...range(3).map((at) => () => cluster.stopWorker(at)),
  ];
  for (const step of steps) {
    await group.readResults(20);
    await step();
  }
  await group.readResults(200);
  t.strictSame(group.broken(), []);
  t.strictSame(
    group.notices.filter((text) => text.includes('substitute')),
    [],
  );
});

t.test('reading goes on while a worker is stopped, and it takes part again once restarted', async (t) => {
  const cluster = await startCluster(t, STOPPABLE);
  const group = consumers(t, cluster, 5);
  await group.readUntilWorkers(3);
  let stopped = false;
  const stopping = cluster.stopWorker(0).then(() => (stopped = true));
  while (!stopped && group.rounds.length < 300) await group.readResults(5);
  await stopping;
  await group.readResults(200);
  await cluster.restartWorker(0);
  await group.readUntilWorkers(4);
  t.strictSame(group.broken(), []);
});

t.test('every round is whole, for any number of workers and readers', async (t) => {
  const cluster = await startCluster(t);
  for (const workers of [1, 3]) {
    while (cluster.workers.length < workers) await cluster.addWorker();
    for (const readers of [1, 2, 5]) {
      const group = consumers(t, cluster, readers);
      await group.readResults(100);
      t.strictSame(group.broken(), []);
      t.equal(group.workersSeen(), workers);
      if (workers === 1) t.strictSame(group.rounds.flat(), range(100));
      await group.close();
    }
  }
});

for (const added of [1, 3, 10]) {
  t.test(`${added} new workers all join seven readers`, async (t) => {
    const cluster = await startCluster(t, { workers: 3 });
    const group = consumers(t, cluster, 7);
    await group.readResults(25);
    await Promise.all(range(added).map(() => cluster.addWorker()));
    await group.readUntilWorkers(3 + added);
    t.strictSame(group.broken(), []);
    await group.close();
    await cluster.stop();
  });
}

t.test('after a hard kill, a reader that missed a round gets a substitute and a notice', async (t) => {
  const cluster = await startCluster(t, { workers: 2 });
  const group = consumers(t, cluster, 2);
  const [early, late] = group.iterators;
  const ahead = await read(early, 8);
  await cluster.killWorker(0);
  const behind = await read(late, 8);
  t.equal(behind.length, 8, 'step counts stay equal');
  t.equal(behind.filter((x, at) => x === ahead[at] + 1).length, 4, "the survivor's rounds are whole");
  t.match(
    group.notices.find((text) => text.includes('consumer 1 takes a substitute')),
    cluster.workers[0].address,
  );
  await group.readResults(2 * 16);
  group.rounds.length = 0;
  await group.readResults(100);
  t.strictSame(group.broken(), [], 'and so are all later ones');
});

t.test('consumers that come and go', async (t) => {
  const cluster = await startCluster(t);
  const group = consumers(t, cluster, 2);
  await group.readResults(10);
  await t.rejects(group.open(1).next(), {
    code: 'ALREADY_EXISTS',
    message: /consumerIndex 1 of job "job \d+" is already taken/,
  });

  await group.iterators[1].return();
  group.iterators[1] = group.open(1);
  await group.readResults(10);
  t.strictSame(group.rounds.flat(), range(20), 'a successor takes up where one left off');

  await read(group.iterators[0], 3);
  await group.close();
  group.iterators.splice(0, 2, group.open(0), group.open(1));
  await group.readResults(40);
  t.strictSame(group.broken(), [], 'successors of all start in step');
});

t.test('a finite dataset is refused, whether or not its size is known', async (t) => {
  const cluster = await startCluster(t);
  const coordinate = (dataset) =>
    dataset
      .distribute({ service: cluster.target, jobName: `job ${++names}`, consumerIndex: 0, numConsumers: 1 })
      .toArray();
  const refusal = { code: 'FAILED_PRECONDITION', message: /need an infinite dataset.*Add repeat\(\)/ };
  await t.rejects(coordinate(Dataset.range(10)), refusal);
  await t.rejects(coordinate(Dataset.range(10).filter((x) => x > 2)), refusal);
});

t.test('a successor starts where a consumer left, though the dispatcher restarted between them', async (t) => {
  const cluster = await startCluster(t, { faultTolerantMode: true });
  const group = consumers(t, cluster, 2);
  await group.readResults(12);
  await group.iterators[1].return();
  // Consumer 0 may or may not have connected again when the successor joins.
  await cluster.restartDispatcher({ kill: true });
  group.iterators[1] = group.open(1);
  await group.readResults(80);
  t.strictSame(group.rounds.flat(), range(92));
  t.notMatch(group.notices.join(), /out of step/);
});

t.test('a successor leaves alone a consumer that has not yet found the restarted dispatcher', async (t) => {
  const port = await pickUnusedPort();
  const cluster = await startCluster(t, { faultTolerantMode: true, dispatcher: { port } });
  const proxy = await startProxy(t, port);
  const group = consumers(t, cluster, 2);
  group.iterators[0] = group.open(0, proxy.address);
  await group.readResults(12);
  await group.iterators[1].return();
  proxy.blackhole();
  await cluster.restartDispatcher({ kill: true });
  group.iterators[1] = group.open(1);
  await group.readResults(2);
  proxy.reset();
  await group.readResults(80);
  t.strictSame(group.rounds.flat(), range(94));
});

t.test('the successor of a consumer that died is told that it may be out of step', async (t) => {
  const port = await pickUnusedPort();
  const cluster = await startCluster(t, { dispatcher: { port } });
  const proxy = await startProxy(t, port);
  const group = consumers(t, cluster, 2);
  group.iterators[1] = group.open(1, proxy.address);
  await group.readResults(12);
  proxy.blackhole();
  await group.iterators[1].return();
  proxy.reset();
  // Its index is taken until the dispatcher has seen the connection break.
  const succeed = () => (group.iterators[1] = group.open(1)).next().catch(retry);
  const retry = (error) => (error.code === 'ALREADY_EXISTS' ? succeed() : Promise.reject(error));
  await succeed();
  t.match(group.notices.join(), /Consumer 1 takes over at round \d+ .* may be out of step/);
});
