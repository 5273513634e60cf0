import { cpSync, readdirSync, truncateSync } from 'node:fs';
import path from 'node:path';
import t from 'tap';
import { Dataset, fromDatasetId, registerDataset } from 'tensorfeed';
import { StateStore } from '../../../dist/dispatcher/state/state-store.js';
import { WorkDir } from '../../../dist/dispatcher/state/work-dir.js';
import { native } from '../../../dist/native/addon.js';
import { failureOf, fixture, launch, MODES, startService, temporaryFolder, until, upTo } from '../helpers.mjs';

const SHORT = { readerTimeoutMs: 100, jobTimeoutMs: 200, datasetTimeoutMs: 400 };
const CONSTANT_BYTES = 16 << 20;
const heldBytes = () => native.poolStats().liveBytes + native.arenaBytes();

/** Reads in another process, so that this one's pool holds only what its servers do. */
function reader(t, service, body) {
  const program = `const { Dataset, fromDatasetId, registerDataset } = require('tensorfeed');
    const service = '${service}';
    const large = Dataset.fromTensorSlices(new Float64Array(${CONSTANT_BYTES / 8}).fill(process.pid));
    (async () => { ${body}; console.log('reading'); process.stdin.resume(); })()`;
  return launch(t, ['-e', program]);
}

await t.test('what a killed reader leaves is dropped by the dispatcher and the worker', async (t) => {
  const { service } = await startService(t, SHORT);
  const bodies = {
    'a job of its own': 'await large.repeat().distribute({ service }).iterator().next()',
    'a shared task': `await large.repeat()
      .distribute({ service, jobName: 'shared', processingMode: 'parallel_epochs' }).iterator().next()`,
    // The first reader keeps it from expiring before the second comes.
    'a registered dataset': `await large.repeat().distribute({ service }).iterator().next();
      const datasetId = await registerDataset(service, large.repeat());
      await fromDatasetId({ service, datasetId, jobName: 'by id' }).iterator().next()`,
  };
  for (const [name, body] of Object.entries(bodies)) {
    const { child, prints } = reader(t, service, body);
    await prints(/reading/);
    t.ok(heldBytes() >= 2 * CONSTANT_BYTES, `${name}: both servers hold the constant`);
    child.kill('SIGKILL');
    await t.resolves(until('neither does', () => heldBytes() < CONSTANT_BYTES));
  }
});

await t.test('an unused dataset expires with its blobs, while what is in use stays', async (t) => {
  const workDir = temporaryFolder();
  const { service } = await startService(t, { ...SHORT, workDir });
  const blobCount = () => readdirSync(path.join(workDir, 'blobs')).length;
  const rows = Dataset.fromTensorSlices(Int32Array.from(upTo(200))).map((row) => row.data[0]);
  const options = MODES.flatMap((processingMode) => [{ processingMode }, { processingMode, jobName: processingMode }]);
  const iterators = options.map((more) => rows.distribute({ service, maxOutstandingRequests: 10, ...more }).iterator());
  await Promise.all(iterators.map((iterator) => iterator.next()));
  const datasetId = await registerDataset(service, rows);
  const used = blobCount();

  // Twice, so that the readers have been idle for longer than every timeout together.
  for (const value of [1, 2]) {
    const unused = await registerDataset(service, Dataset.fromTensors(new Int32Array(50_000).fill(value)));
    await until('its blob has gone', () => blobCount() === used);
    const error = await failureOf(fromDatasetId({ service, datasetId: unused }).toArray());
    t.match(error, { code: 'NOT_FOUND', message: /Dataset id .* expires/ });
  }

  t.same(await fromDatasetId({ service, datasetId }).take(3).toArray(), upTo(3));
  for (const [at, iterator] of iterators.entries()) {
    let count = 1;
    while (!(await iterator.next()).done) count++;
    t.equal(count, 200, JSON.stringify(options[at]));
  }
  await t.resolves(until('the rest has gone too', () => blobCount() === 0));
});

await t.test('a job name is free again once its job has expired', async (t) => {
  const { service } = await startService(t, SHORT);
  const named = (dataset) => dataset.distribute({ service, jobName: 'train' });
  const holder = named(Dataset.range(1000)).iterator();
  await holder.next();
  await t.rejects(named(Dataset.range(3)).toArray(), { code: 'FAILED_PRECONDITION', message: /in use/ });
  await holder.return();
  const read = () =>
    named(Dataset.range(3))
      .toArray()
      .catch((error) => (error.code === 'FAILED_PRECONDITION' ? undefined : error));
  t.same(await until('the name is free', read), upTo(3));
});

/** A dispatcher's store, recovered from the fixture, with a clock that the test moves. */
function recover(t) {
  const workDir = temporaryFolder();
  cpSync(fixture('work-dir-v1'), workDir, { recursive: true });
  let [now, timer] = [1e12, undefined];
  const clock = {
    now: () => now,
    after: (delayMs, run) => ((timer = { at: now + delayMs, run }), () => (timer = undefined)),
  };
  /** Gives how many timers ran. */
  const pass = (ms) => {
    const end = now + ms;
    let runs = 0;
    for (; timer?.at <= end; runs++) {
      const { at, run } = timer;
      [now, timer] = [at, undefined];
      run();
    }
    now = end;
    return runs;
  };
  const timeouts = { readerTimeoutMs: 1000, jobTimeoutMs: 10_000, datasetTimeoutMs: 50_000 };
  const store = new StateStore(new WorkDir(workDir), clock, timeouts, t.fail);
  t.teardown(() => store.close());
  const kept = () => ['jobs', 'names', 'datasets', 'graphs', 'blobIds'].filter((kind) => store.state[kind].size > 0);
  store.startSweeping();
  return { store, kept, pass, blobs: path.join(workDir, 'blobs') };
}

await t.test('a damaged blob stays for as long as its dataset, and no longer', async (t) => {
  const { store, pass, blobs } = recover(t);
  const [id] = readdirSync(blobs);
  truncateSync(path.join(blobs, id), 10);
  for (const _ of [1, 2]) t.throws(() => store.readBlob(id, t.fail), { code: 'DATA_LOSS' });
  pass(40_000);
  t.ok(readdirSync(blobs).includes(id));
  pass(40_000);
  t.same(readdirSync(blobs), []);
});

await t.test('after recovery nothing expires for one timeout, however old it is', async (t) => {
  const { kept, pass } = recover(t);
  pass(10_000);
  t.same(kept(), ['jobs', 'names', 'datasets', 'graphs', 'blobIds']);
  pass(40_000);
  t.same(kept(), ['datasets', 'graphs', 'blobIds']);
  pass(30_000);
  t.same(kept(), []);
});

await t.test('an idle dispatcher sweeps only when something is due, and again once it is used', async (t) => {
  const { store, kept, pass } = recover(t);
  t.ok(pass(100_000) < 20);
  t.same(kept(), []);
  t.equal(pass(1e9), 0);

  store.putBlob({ unused: true });
  pass(10_000);
  t.same(kept(), ['blobIds']);
  pass(200);
  t.same(kept(), []);
});

await t.test('a dataset expires one timeout after a long read ends', async (t) => {
  const { store, kept, pass } = recover(t);
  pass(40_000);
  const [datasetId] = store.state.datasets.keys();
  store.state.connected.set('reader', datasetId);
  store.touch('dataset', datasetId);
  pass(200_000);
  store.state.connected.delete('reader');
  pass(50_000);
  t.same(kept(), ['datasets', 'graphs', 'blobIds']);
  pass(11_000);
  t.same(kept(), []);
});
