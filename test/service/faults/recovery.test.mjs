import { appendFileSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { pickUnusedPort } from 'tensorfeed/testing';
import { inFull } from '../../support/length.mjs';
import { startProxy } from '../../support/proxy.mjs';
import { noticeBoard, range, read, startCluster, temporaryFolder, until } from '../../support/service.mjs';

const LIVENESS_MS = 1000;
const quick = { livenessTimeoutMs: LIVENESS_MS };
const hold = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

const PIPELINES = {
  indexed: Dataset.range(6000)
    .shuffle({ seed: 1 })
    .map((x, { random }) => x + random())
    .batch(4),
  streamed: Dataset.range(3000)
    .filter((x) => x % 3 > 0)
    .flatMap((x) => Array.from({ length: x % 7 }, (_, at) => x + at / 8))
    .batch(4),
};
// So little is fetched ahead that each fault strikes work that is still to be done.
const LITTLE = { maxBufferedBytes: 2000 };

/** Reads each pipeline with `fault` a third of the way through, and compares with local iteration. */
async function survives(t, cluster, fault, mend, options) {
  for (const [kind, unseeded] of Object.entries(PIPELINES)) {
    const pipeline = unseeded.withOptions({ seed: 2 });
    const iterator = pipeline.distribute({ service: cluster.target, ...LITTLE, ...options }).iterator();
    const before = await read(iterator, 500);
    await fault(iterator);
    const values = (batches) => batches.map((batch) => batch.toArray()).join(' ');
    t.ok(values([...before, ...(await read(iterator))]) === values(await pipeline.toArray()), kind);
    await mend();
  }
}

// Each test has its own cluster, and mostly waits.
t.jobs = 3;

t.test('an epoch is the same, in the same order, when a worker is', async (t) => {
  const cluster = await startCluster(t, { workers: 2 });
  const [worker] = cluster.workers;
  t.test('killed', (t) =>
    survives(
      t,
      cluster,
      () => worker.kill(),
      () => worker.restart(),
    ),
  );
  t.test('stopped', (t) =>
    survives(
      t,
      cluster,
      () => worker.stop(),
      () => worker.restart(),
    ),
  );
  // With no end to the liveness timeout, only asking another worker can help.
  t.test('frozen', (t) =>
    survives(
      t,
      cluster,
      () => worker.freeze(),
      () => worker.thaw(),
      { livenessTimeoutMs: Infinity },
    ),
  );
});

inFull(t).test('the only worker may be cut off, or lose its connections', async (t) => {
  const port = await pickUnusedPort();
  const proxy = await startProxy(t, port);
  const cluster = await startCluster(t, { worker: { port, advertise: proxy.address } });
  await survives(t, cluster, proxy.reset, () => {});

  const { onNotice, next, notices } = noticeBoard();
  const cutUntilNoticed = () => {
    proxy.blackhole();
    next(new RegExp(`worker at ${proxy.address}, which does not answer`)).then(proxy.reset);
  };
  await survives(t, cluster, cutUntilNoticed, () => (notices.length = 0), { ...quick, onNotice });

  const iterator = Dataset.range(5000)
    .distribute({ service: cluster.target, processingMode: 'parallel_epochs', ...LITTLE })
    .iterator();
  const parts = [];
  for (const _ of range(5)) {
    parts.push(await read(iterator, 1000));
    proxy.reset();
  }
  t.strictSame([...parts.flat(), ...(await read(iterator))], range(5000), 'a task goes on from where it was');
});

inFull(t).test('the epoch completes when all workers are killed and others start later', async (t) => {
  const cluster = await startCluster(t, { workers: 2 });
  const { onNotice, next, notices } = noticeBoard();
  let replaced;
  const killAll = async () => {
    await Promise.all(cluster.workers.map((worker) => worker.kill()));
    replaced = next(/has no workers/).then(() => cluster.addWorker());
  };
  await survives(t, cluster, killAll, () => replaced.then(() => (notices.length = 0)), { onNotice });
});

t.test(
  'a lone reader needs no dispatcher for this epoch or the next, and registers again with a new one',
  async (t) => {
    const cluster = await startCluster(t);
    const dataset = Dataset.fromTensorSlices(range(5000)).distribute({ service: cluster.target, ...LITTLE });
    const iterator = dataset.iterator();
    const before = await read(iterator, 100);
    await cluster.killDispatcher();
    t.strictSame([...before, ...(await read(iterator))], range(5000));

    const second = dataset.iterator();
    const parts = [await read(second, 2500)];
    await cluster.restartDispatcher();
    await cluster.restartWorker(0, { kill: true, samePort: false });
    t.strictSame([...parts[0], ...(await read(second))], range(5000), 'the new worker got the graph');
  },
);

inFull(t).test('a worker that is far slower than the others does not set the pace', async (t) => {
  const cluster = await startCluster(t, { workers: 2 });
  const slowPid = cluster.workers[0].pid;
  const dataset = Dataset.range(2000).map(async (x) => {
    // At this rate, an epoch that waited for it would outlast the test's timeout.
    if (process.pid === slowPid && x > 20) await delay(600_000);
    return x;
  });
  t.strictSame(await dataset.distribute({ service: cluster.target }).toArray(), range(2000));
});

inFull(t).test('an element that takes several liveness timeouts is not taken for a dead worker', async (t) => {
  const cluster = await startCluster(t, { dispatcher: quick, worker: quick });
  const log = join(temporaryFolder(t), 'calls');
  const { onNotice, notices } = noticeBoard();
  const dataset = Dataset.range(5).map((x) => {
    appendFileSync(log, `${x}`);
    if (x === 2) hold(3.5 * LIVENESS_MS);
    return x;
  });
  t.strictSame(
    await dataset.distribute({ service: cluster.target, ...quick, connectTimeoutMs: LIVENESS_MS, onNotice }).toArray(),
    range(5),
  );
  t.equal([...readFileSync(log, 'utf8')].sort().join(''), '01234', 'each ran once');
  t.strictSame(notices, []);
});

t.test('an element that crashes its worker fails the iteration after three tries, and the pool lives on', async (t) => {
  const cluster = await startCluster(t, { workers: 4 });
  const crashOn = (poison) => (x) => {
    if (x === poison) process.kill(process.pid, 'SIGKILL');
    return x;
  };
  const cases = [
    [
      Dataset.range(5000).map(crashOn(3210)),
      /Making element 3210 of the epoch, from source position 3210, crashed 3 workers/,
      range(3210),
    ],
    [
      Dataset.range(500)
        .shuffle({ seed: 3 })
        .flatMap((x) => [x, x])
        .map(crashOn(77)),
      /from source position 77, crashed 3 workers/,
    ],
  ];
  for (const [dataset, message, expected] of cases) {
    const got = [];
    const readAll = async () => {
      for await (const x of dataset.distribute({ service: cluster.target })) got.push(x);
    };
    await t.rejects(readAll(), { code: 'ABORTED', message });
    if (expected) t.strictSame(got, expected, 'all before it arrived');
    const dead = () => cluster.workers.filter((worker) => !worker.running);
    await until(() => dead().length >= 3);
    t.strictSame(await Dataset.range(10).distribute({ service: cluster.target }).toArray(), range(10));
    t.equal(dead().length, 3);
    await Promise.all(dead().map((worker) => worker.restart()));
  }
});

inFull(t).test('a reader that stops reading stops the workers within its budget', async (t) => {
  const cluster = await startCluster(t);
  for (const processingMode of ['distributed_epoch', 'parallel_epochs']) {
    const log = join(temporaryFolder(t), 'made');
    const dataset = Dataset.range(Infinity).map(() => {
      appendFileSync(log, '.');
      return new Uint8Array(1 << 20);
    });
    const iterator = dataset
      .distribute({ service: cluster.target, processingMode, maxBufferedBytes: 8 << 20 })
      .iterator();
    await read(iterator, 50);
    // The worker has time for this other job's many splits, and so for the first one's, if it were allowed more.
    await Dataset.range(300)
      .map(() => new Uint8Array(1 << 20))
      .distribute({ service: cluster.target })
      .map(() => 0)
      .toArray();
    const made = existsSync(log) ? readFileSync(log).length : 0;
    t.ok(made > 50 && made <= 50 + 24, `${processingMode} made ${made} MiB`);
    await iterator.return();
  }
});

inFull(t).test("a frozen dispatcher does not keep a lone reader's parallel epoch from ending", async (t) => {
  const cluster = await startCluster(t);
  const options = { service: cluster.target, processingMode: 'parallel_epochs', livenessTimeoutMs: Infinity };
  const iterator = Dataset.range(10).distribute(options).iterator();
  await read(iterator, 10);
  cluster.dispatcher.freeze();
  t.strictSame(await iterator.next(), { done: true, value: undefined });
  cluster.dispatcher.thaw();
});
