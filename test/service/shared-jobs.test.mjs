import { fork } from 'node:child_process';
import { once } from 'node:events';
import t from 'tap';
import { Dataset, registerDataset, fromDatasetId } from 'tensorfeed';
import { Stream } from '../../dist/rpc/stream.js';
import { noticeBoard, range, read, sorted, startCluster, times } from '../support/service.mjs';

const cluster = await startCluster(t, { faultTolerantMode: true, dispatcher: { readerTimeoutMs: 500 } });
let names = 0;
const newJob = (processingMode, on = cluster) => ({ service: on.target, processingMode, jobName: `job ${++names}` });

for (const mode of ['parallel_epochs', 'distributed_epoch']) {
  t.test(`${mode}: two readers together get each element once, and an idle one holds no one up`, async (t) => {
    const job = newJob(mode);
    const [first, second] = range(2).map(() => Dataset.range(1000).shuffle(1000).distribute(job).iterator());
    const parts = [await read(first, 200), await read(second, 200), await read(first), await read(second)];
    t.strictSame(
      parts.slice(0, 2).map((part) => part.length),
      [200, 200],
    );
    t.strictSame(sorted(parts.flat()), range(1000));
  });

  t.test(`${mode}: repetitions are shared one by one`, async (t) => {
    const job = newJob(mode);
    const [first, second] = range(2).map(() => Dataset.range(100).distribute(job).repeat(3).iterator());
    const parts = [await read(first, 60), await read(second, 60), await read(first), await read(second)];
    t.strictSame(sorted(parts.flat()), times(3, range(100)));
  });

  t.test(`${mode}: readers with different names each get everything`, async (t) => {
    const all = await Promise.all(range(2).map(() => Dataset.range(10).distribute(newJob(mode)).toArray()));
    t.strictSame(all.map(sorted), [range(10), range(10)]);
  });

  t.test(`${mode}: a finished epoch reads as empty, and the next is a new one`, async (t) => {
    const job = newJob(mode);
    const { onNotice, notices } = noticeBoard();
    const [early, late] = range(2).map(() => Dataset.range(10).distribute({ ...job, onNotice }));
    t.strictSame(sorted(await early.toArray()), range(10));
    t.strictSame(await late.toArray(), []);
    t.match(notices.at(-1), /Nothing is left of the first epoch.*use a new jobName/);
    t.strictSame(sorted(await late.map((x) => x).toArray()), range(10));
  });

  t.test(`${mode}: a reader that closes gives back what it has not consumed`, async (t) => {
    for (const pipeline of [Dataset.range(500), Dataset.range(50).flatMap((x) => Dataset.range(10 * x, 10 * x + 10))]) {
      const job = newJob(mode);
      const [leaver, stayer] = range(2).map(() => pipeline.distribute(job).iterator());
      const parts = [await read(stayer, 5), await read(leaver, 333)];
      await leaver.return();
      t.strictSame(sorted([...parts.flat(), ...(await read(stayer))]), range(500));
    }
  });

  t.test(`${mode}: what a killed reader held goes to one that lives`, async (t) => {
    const job = newJob(mode);
    const victim = fork(new URL('fixtures/shared-reader.mjs', import.meta.url), [JSON.stringify(job)]);
    const [consumed] = await once(victim, 'message');
    victim.kill('SIGKILL');
    await once(victim, 'exit');
    const rest = await Dataset.range(1000).distribute(job).toArray();
    t.equal(consumed.length, 400);
    t.strictSame(sorted(new Set([...consumed, ...rest])), range(1000), 'nothing is lost');
    t.equal(new Set(rest).size, rest.length, 'the survivor gets nothing twice');
    t.ok(rest.length < 800, 'and not much of what the victim had');
  });

  t.test(`${mode}: a job survives a dispatcher that is killed, if it has a work directory`, async (t) => {
    const job = newJob(mode);
    const readers = range(2).map(() => Dataset.range(1000).shuffle().distribute(job).iterator());
    const before = await Promise.all(readers.map((reader) => read(reader, 100)));
    await cluster.restartDispatcher({ kill: true });
    const after = await Promise.all(readers.map((reader) => read(reader)));
    t.strictSame(sorted([...before, ...after].flat()), range(1000));
  });

  t.test(`${mode}: with no work directory, it fails with ABORTED`, async (t) => {
    const forgetful = await startCluster(t);
    const reader = Dataset.range(1000)
      .distribute({ ...newJob(mode, forgetful), onNotice: noticeBoard().onNotice })
      .iterator();
    await read(reader, 10);
    await forgetful.restartDispatcher({ kill: true });
    await t.rejects(read(reader), { code: 'ABORTED', message: /workDir/ });
  });
}

t.test('a name in use is refused for another dataset or mode, naming the difference', async (t) => {
  const job = newJob('distributed_epoch');
  const holder = Dataset.range(100).distribute(job).iterator();
  await read(holder, 1);
  const inUse = (difference) => ({
    code: 'FAILED_PRECONDITION',
    message: new RegExp(`"${job.jobName}" is in use with ${difference}`),
  });
  await t.rejects(Dataset.range(101).distribute(job).toArray(), inUse('a different dataset'));
  await t.rejects(
    Dataset.range(100)
      .distribute({ ...job, processingMode: 'parallel_epochs' })
      .toArray(),
    inUse('processingMode distributed_epoch, where this reader has parallel_epochs'),
  );
  t.equal((await read(holder)).length, 99, 'the job is unharmed');
});

t.test('a reader by id shares a job with one that has the pipeline', async (t) => {
  const job = newJob('distributed_epoch');
  const pipeline = Dataset.range(300)
    .shuffle()
    .filter((x) => x % 3 > 0)
    .batch(7);
  const datasetId = await registerDataset(cluster.target, pipeline);
  const parts = await Promise.all([pipeline.distribute(job).toArray(), fromDatasetId({ ...job, datasetId }).toArray()]);
  t.strictSame(
    sorted(parts.flat().flatMap((batch) => batch.toArray())),
    range(300).filter((x) => x % 3 > 0),
  );
});

t.test('an operator that needs the whole stream is refused, with the fix', async (t) => {
  const dataset = Dataset.range(100)
    .filter((x) => x > 5)
    .take(10)
    .distribute(newJob('distributed_epoch'));
  await t.rejects(dataset.toArray(), { code: 'INVALID_ARGUMENT', message: /take\(\).*Move it after distribute\(\)/ });
});

t.test("a reader whose join is answered before it looks still learns the job's seed", async (t) => {
  const job = newJob('distributed_epoch');
  const [first, second] = range(2).map(() => Dataset.range(1000).shuffle().distribute(job).iterator());
  const parts = [await read(first, 200)];
  const { send } = Stream.prototype;
  t.capture(Stream.prototype, 'send', function (message, ...rest) {
    const writable = send.call(this, message, ...rest);
    if (message.join) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
    return writable;
  });
  parts.push(await read(second, 200), await read(first), await read(second));
  t.strictSame(sorted(parts.flat()), range(1000));
});
