// What versions 1 and 2 wrote. A failure here breaks users' work directories: do not make a fixture again.
import { cpSync, readFileSync } from 'node:fs';
import t from 'tap';
import { fromDatasetId } from 'tensorfeed';
import { admitConsumer } from '../../../dist/dispatcher/jobs/rounds.js';
import { jobKey, State } from '../../../dist/dispatcher/state/state.js';
import { WorkDir } from '../../../dist/dispatcher/state/work-dir.js';
import { range, read, sorted } from '../../support/service.mjs';
import { needsTfjs } from '../../support/tfjs.mjs';
import { CONSTANTS, SPEC } from '../fixtures/constants.mjs';
import { fixture, startService, temporaryFolder } from '../helpers.mjs';

function copyOfFixture(name = 'work-dir-v1-full') {
  const workDir = temporaryFolder();
  cpSync(fixture(name), workDir, { recursive: true });
  return workDir;
}

// The stored readers never come back.
const { service } = await startService(t, { workDir: copyOfFixture(), readerTimeoutMs: 100 });
const stored = (datasetId, options) => fromDatasetId({ service, datasetId, onNotice() {}, ...options });

await t.test('a function has every kind of value that it captured', async (t) => {
  t.strictSame(await stored('captures').toArray(), [
    {
      named: ['b', 5],
      namespace: '/',
      require: '.txt',
      importStar: 1,
      function: [8, 'twice'],
      promisified: 2,
      array: [-0, NaN, 2n ** 62n, 'Zoë', true, null, undefined],
      object: [null, 'loop'],
      numbers: [true, 64, 31.5],
      irregularArray: [
        4,
        [
          ['2', 'c'],
          ['extra', 'e'],
        ],
      ],
      map: 'found',
      set: ['b', 'a'],
      date: '1970-01-02T00:00:00.000Z',
      regexp: ['/a+/gi', 2],
      url: 'c',
      symbol: ['shared', true],
      utf16: [2, 0xd800],
      memory: [true, 0x40000000],
      view: ['hi', 258, 9, -3],
      ndarray: [
        'int16',
        [
          [1, 2],
          [3, 4],
        ],
      ],
      variableLengthNdarray: ['x', 'yz'],
    },
  ]);
});

await t.test('a function has the tensor that it captured', needsTfjs, async (t) => {
  t.strictSame(await stored('tensor').toArray(), [[[2.5], [-1]]]);
});

await t.test('a dataset has its constants of every dtype, and its elementSpec', async (t) => {
  const contentOf = (arrays) =>
    Object.entries(arrays).map(([key, { dtype, shape, data }]) => [key, dtype, shape, data]);
  t.strictSame((await stored('constants').toArray()).map(contentOf), [contentOf(CONSTANTS)]);
  t.strictSame(await stored('constants').elementSpec(), SPEC);
});

await t.test("a shared job keeps its seed, and gives out a lost reader's leases again", async (t) => {
  // The reader had these, and held leases on the next two.
  const finished = [36, 6, 24, 2, 31, 3, 1, 39, 4];
  t.strictSame(
    sorted(await read(stored('shuffled', { jobName: 'leased' }).iterator({ epoch: 1 }))),
    range(40).filter((x) => !finished.includes(x)),
  );
});

await t.test('epochs that had expired or been closed stay finished', async (t) => {
  t.strictSame(await stored('shuffled', { jobName: 'leased' }).toArray(), []);
  t.strictSame(await stored('shuffled', { jobName: 'closed', processingMode: 'parallel_epochs' }).toArray(), []);
});

await t.test('a coordinated job takes new consumers', async (t) => {
  const open = (consumerIndex, numConsumers = 2) =>
    stored('endless', { jobName: 'rounds', consumerIndex, numConsumers }).iterator();
  await t.rejects(open(0, 3).next(), { code: 'FAILED_PRECONDITION', message: /in use with numConsumers 2/ });
  const consumers = [open(0), open(1)];
  t.teardown(() => Promise.all(consumers.map((consumer) => consumer.return())));
  // Consumer 0 goes first, which voids the stored rounds, so nobody dials the worker that they name.
  t.strictSame(await read(consumers[0], 2), [0, 2]);
  t.strictSame(await read(consumers[1], 2), [1, 3]);
});

// A round's number does not show in its elements.
await t.test('a schedule says at which round a new consumer starts', async (t) => {
  const workDir = new WorkDir(copyOfFixture());
  t.teardown(() => workDir.close());
  const state = new State();
  for (const record of workDir.load().records) state.apply(record);
  for (const id of state.readers.keys()) state.unheard.add(id);
  const jobId = state.jobIdsByKey.get(jobKey('rounds', [0, 0]));
  const roundOf = (consumerIndex) =>
    admitConsumer(state, jobId, { readerId: 'new', jobName: 'rounds', consumerIndex, numConsumers: 2 }).reply.round;
  t.equal(roundOf(1), 3, 'where its forerunner left');
  t.equal(roundOf(0), 16, 'after all that were dealt, if its forerunner was lost');
});

await t.test('version 2', async (t) => {
  process.env.FIXTURE_WORD = 'read';
  const { service } = await startService(t, { workDir: copyOfFixture('work-dir-v2'), readerTimeoutMs: 100 });
  const elementsOf = (datasetId, jobName) => fromDatasetId({ service, datasetId, jobName, onNotice() {} }).toArray();
  const listsOf = async (...args) => (await elementsOf(...args)).map((batch) => batch.toArray());

  const finished = JSON.parse(readFileSync(fixture('work-dir-v2.json'), 'utf8'));
  const batches = range(200).map((at) => [1, 3, 5, 7, 9].map((x) => 10 * at + x));
  for (const jobName of ['left', 'lost']) {
    t.strictSame(
      (await listsOf('batches', jobName)).sort(([a], [b]) => a - b),
      batches.filter(([first]) => !finished[jobName].includes(first)),
      `job "${jobName}" goes on from its checkpoints, with each batch once`,
    );
  }
  t.strictSame(await listsOf('padded'), [[4, 5], []], 'a shard is padded');
  t.strictSame(await elementsOf('variable'), ['read 0', 'read 1'], 'a function has the variable that it needs');
});
