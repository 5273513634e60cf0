import { fork } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { Dataset, registerDataset, fromDatasetId } from 'tensorfeed';
import { Stream } from '../../dist/rpc/stream.js';
import { noticeBoard, range, read, sorted, startCluster, temporaryFolder, times } from '../support/service.mjs';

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

const withTokens = () => Dataset.range(600).map((id) => ({ id, tokens: new Int32Array(1 + (id % 40)) }));
const ACROSS_SPLITS = {
  buckets: () => withTokens().bucketByLength({ boundaries: [10, 20, 30], batchSize: 16 }),
  shuffle: () => withTokens().filter(Boolean).paddedBatch(4).shuffle({ seed: 1, bufferSize: 120 }),
  'skip and take': () => withTokens().filter(Boolean).skip(7).take(500).paddedBatch(3),
  sample: () => Dataset.sample([withTokens().take(300), withTokens().skip(300)]).paddedBatch(5),
  cache: () => withTokens().filter(Boolean).paddedBatch(4).cache().prefetch(),
};
for (const [name, build] of Object.entries(ACROSS_SPLITS)) {
  t.test(`a reader that closes loses nothing behind ${name}, and the batches are a lone reader's`, async (t) => {
    const job = newJob('distributed_epoch');
    const pipeline = () => build().withOptions({ seed: 1 });
    const [leaver, stayer] = range(2).map(() => pipeline().distribute(job).iterator());
    const batches = [];
    for (const reader of [leaver, stayer, leaver, leaver]) batches.push(...(await read(reader, 1)));
    await leaver.return();
    const idsOf = (all) => all.map(({ id }) => id.data.join()).sort();
    t.strictSame(idsOf([...batches, ...(await read(stayer))]), idsOf(await pipeline().toArray()));
  });
}

t.test('a reader that joins late does not have the epoch so far made again', async (t) => {
  const job = newJob('distributed_epoch');
  const log = join(temporaryFolder(t), 'calls');
  const build = () =>
    Dataset.range(100_000)
      .filter((x) => (x % 100 === 0 && appendFileSync(log, `${x}\n`), x % 7 > 0))
      .batch(10)
      .distribute({ ...job, onNotice() {} });
  const first = build().iterator();
  const early = await read(first, 7000);
  await first.return();
  writeFileSync(log, '');
  const late = await build().toArray();
  t.equal(new Set([...early, ...late].flatMap((batch) => batch.toArray())).size, 85_714);
  t.equal(early.length + late.length, 8572);
  t.ok(Math.min(...readFileSync(log, 'utf8').trim().split('\n').map(Number)) > 30_000);
});

for (const mode of ['distributed_epoch', 'parallel_epochs']) {
  t.test(`${mode}: a reader that joins a part-read epoch is told so, unless others are in it`, async (t) => {
    const job = newJob(mode);
    const boards = range(3).map(noticeBoard);
    const readers = boards.map(({ onNotice }) =>
      Dataset.range(1000)
        .distribute({ ...job, onNotice })
        .iterator(),
    );
    for (const reader of readers.slice(0, 2)) await read(reader, 5);
    for (const reader of readers.slice(0, 2)) await reader.return();
    await read(readers[2]);
    t.strictSame(
      boards.map(({ notices }) => notices.length),
      [0, 0, 1],
    );
    t.match(boards[2].notices[0], /only the rest of an epoch.*new jobName/);
  });
}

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
