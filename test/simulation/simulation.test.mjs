import t from 'tap';
import { Dataset } from 'tensorfeed';
import { StateStore } from '../../dist/dispatcher/state/state-store.js';
import { StageSplits } from '../../dist/reader/splits/stage-splits.js';
import { Pin } from '../../dist/reader/tickets/chunks.js';
import { inFull, SHORT } from '../support/length.mjs';
import { range } from '../support/service.mjs';
import { Cluster } from './cluster.mjs';
import { ALL_FAULTS } from './faults.mjs';
import { measureScale } from './scale.mjs';
import { scenarioOf, simulate } from './scenarios.mjs';
import { simulateSeeds } from './seeds.mjs';
import { measureTrainers } from './trainer-scale.mjs';

const SEEDS = SHORT ? 48 : 400;
/** Broken code may try again for ever, and an hour of that would take minutes. */
const MOST_EVENTS = 50_000;

t.test(`every promise holds for ${SEEDS} seeds`, async (t) => {
  const { failures, struck } = await simulateSeeds(0, SEEDS);
  t.strictSame(failures, []);
  t.strictSame(
    [...ALL_FAULTS, 'holderDies'].filter((name) => !struck[name]),
    [],
    'every fault has struck',
  );
});

inFull(t).test('a seed decides the whole run', async (t) => {
  const fingerprints = async () => {
    const found = [];
    for (const seed of range(16)) found.push((await simulate(seed)).fingerprint);
    return found;
  };
  const first = await fingerprints();
  t.strictSame(await fingerprints(), first);
  t.equal(new Set(first).size, first.length);
});

inFull(t).test('recovery that is broken on purpose is caught', async (t) => {
  const failsWith = async (prototype, method, broken, scenario) => {
    const whole = prototype[method];
    prototype[method] = broken(whole);
    try {
      for (const seed of range(SEEDS).filter((candidate) => scenarioOf(candidate) === scenario))
        await simulate(seed, MOST_EVENTS);
    } finally {
      prototype[method] = whole;
    }
  };
  const forgetOffset = (open) =>
    function (peer, split, ...rest) {
      return open.call(this, peer, { ...split, skip: 0 }, ...rest);
    };
  await t.rejects(
    failsWith(StageSplits.prototype, 'call', forgetOffset, 'lone'),
    { code: 'ERR_ASSERTION' },
    'asking again from the start of a split',
  );

  const forgetPlace = (use) =>
    function () {
      return Object.assign(use.call(this), { first: 0 });
    };
  await t.rejects(
    failsWith(Pin.prototype, 'use', forgetPlace, 'holderDies'),
    'taking a chunk for the first of its rows',
  );

  const forgetCursor = (record) =>
    function (changes) {
      const moves = ({ kind, value }) => kind === 'job' && value?.cursor > 0;
      record.call(
        this,
        changes.filter((change) => !moves(change)),
      );
      for (const change of changes.filter(moves)) this.state.apply(change);
    };
  await t.rejects(
    failsWith(StateStore.prototype, 'record', forgetCursor, 'shared'),
    { message: /repeated/ },
    "not storing a job's cursor",
  );
});

inFull(t).test("the dispatcher's work for a split does not grow with the cluster", async (t) => {
  const [small, large] = [
    await measureScale({ workers: 10, readers: 4, elements: 1000 }),
    await measureScale({ workers: 1000, readers: 64, elements: 2000 }),
  ];
  for (const { perSplit, perIdleWorkerMinute } of [small, large]) {
    t.ok(perSplit.messages < 2.5 && perSplit.transactions < 1.2, JSON.stringify(perSplit));
    t.equal(perIdleWorkerMinute.transactions, 0);
  }
  t.ok(large.perChange.messages <= 64 + 2, 'a change of workers is one message to each reader');
});

inFull(t).test("a trainer's calls do not grow with the cluster", async (t) => {
  for (const pipeline of ['dense', 'filtered']) {
    const callsOn = async (workers) =>
      (await measureTrainers({ pipeline, workers, trainers: 2, steps: 50 }))['its calls'];
    const [few, many] = [await callsOn(50), await callsOn(1000)];
    t.ok(many < 2 * few, `${pipeline}: ${few} calls a step with 50 workers, and ${many} with 1,000`);
  }
});

inFull(t).test('many threads get long splits, which come in few frames', async (t) => {
  const cluster = new Cluster(1);
  const { world, network } = cluster;
  const seen = { calls: 0, frames: 0, elements: 0 };
  const read = async () => {
    cluster.startDispatcher();
    await Promise.all(range(40).map(() => cluster.startWorker({ workMs: 10 }).joined));
    const reader = cluster.addReader();
    network.onOpen = (method) => (seen.calls += Number(method === 'ReadSplit' && world.now > 8000));
    network.onMessage = (_from, to) => (seen.frames += Number(to === reader && world.now > 8000));
    // A function that is awaited gives a block for each element, and each block takes the worker's `workMs`.
    for await (const { value } of cluster.read(
      reader,
      Dataset.range(Infinity)
        .map(async (x) => x)
        .distribute(reader.options),
    )) {
      if (value !== seen.elements++) throw new Error(`element ${seen.elements} is ${value}`);
      if (world.now > 12_000) return;
    }
  };
  await world.run(read(), 60_000).finally(() => cluster.close());
  t.ok(seen.elements > 40 * 100 * 10, `${seen.elements} elements keep the workers busy`);
  t.ok(seen.calls < 4 * 80, `${seen.calls} calls in four seconds`);
  t.ok(seen.frames < 4 * 600, `${seen.frames} frames`);
});
