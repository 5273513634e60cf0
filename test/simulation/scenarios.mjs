// Each scenario reads a dataset from a troubled cluster, and asserts what docs/reference/guarantees.md promises.
import assert from 'node:assert/strict';
import { Dataset } from 'tensorfeed';
import { Cluster } from './cluster.mjs';
import { ALL_FAULTS, startTroubledCluster } from './faults.mjs';
import { blamesKills, bounds, consume, consumeResuming, count } from './reading.mjs';
import { REFERENCE_SCENARIOS } from './reference-scenarios.mjs';

const LIMIT_MS = 3_600_000;
/** Longer than the dispatcher waits for a reader, even after a recovery. */
const READER_GRACE_MS = 100_000;

const augment = (x, { random }) => x + random();
const PIPELINES = [
  (size) => Dataset.range(size).shuffle().map(augment).batch(3),
  (size) =>
    Dataset.range(size)
      .filter((x) => x % 3 > 0)
      .flatMap((x) => Array.from({ length: x % 4 }, (_, at) => x + at / 4))
      .map(augment)
      .batch(5),
  (size) =>
    Dataset.range(size / 20)
      .interleave((x) => Dataset.range(x * 100, x * 100 + ((x * 7) % 40)), { cycleLength: 3, blockLength: 2 })
      .filter((x) => x % 5 > 0),
  (size) =>
    Dataset.range(size / 20)
      .flatMap((x) => Dataset.range(x * 100, x * 100 + 10))
      .shuffle(8)
      .repeat(2),
  (size) => Dataset.zip([Dataset.range(size).filter((x) => x % 2 === 0), Dataset.range(size).shuffle().map(augment)]),
];

/** Counts from 0 under a tag that differs for each worker's pass. */
const tagged = (size) =>
  Dataset.fromGenerator(function* ({ random }) {
    const tag = random();
    for (let at = 0; at < size; at++) yield [tag, at];
  });

/** `onElement` kills each worker that starts on the element at `poison`. */
function crashOn(cluster, poison, onCrash) {
  const crashed = [];
  const onElement = (position, machine) => {
    if (position !== poison) return;
    crashed.push(machine);
    cluster.kill(machine);
    onCrash?.();
  };
  return { onElement, crashed };
}

function groupByTag(elements) {
  const groups = new Map();
  for (const [tag, at] of elements) groups.set(tag, [...(groups.get(tag) ?? []), at]);
  return [...groups.values()];
}

export const SCENARIOS = {
  ...REFERENCE_SCENARIOS,

  /** Exactly once and in order, over two epochs, with a stop and a resume. */
  async lone(cluster) {
    const { random } = cluster.world;
    cluster.durable = random.chance(0.5);
    const struck = startTroubledCluster(cluster, ALL_FAULTS);
    const pipeline = random.pick(PIPELINES)(20 * random.integer(1, 25));
    const reader = cluster.addReader();
    const distributed = pipeline.distribute({ ...reader.options, ...bounds(cluster.world) });
    const read = (options) => consumeResuming(cluster, reader, distributed, struck, options);
    const mark = await read({ limit: random.integer(1, 150) });
    if (mark) await read({ mark });
    await read({ epoch: 1 });

    const local = cluster.addReader();
    for (const epoch of [0, 1]) await consume(cluster, local, pipeline, { epoch, stepMs: 0 });
    assert.deepEqual(reader.got, local.got);
    return struck;
  },

  /** Nothing is lost. Only what a reader consumed before it died, or before it left unheard, may come twice. */
  async shared(cluster) {
    const { world, network } = cluster;
    const { random } = world;
    const struck = startTroubledCluster(cluster, ALL_FAULTS);
    const size = random.integer(1, 300);
    const parts = Dataset.range(size).flatMap((x) => count(x % 4).map((at) => x + at / 4));
    const pipeline = random.pick([
      Dataset.range(size).shuffle(),
      parts,
      parts.skip(1).shuffle(20),
      parts
        .shuffle(8)
        .map((x) => x)
        .filter((x) => x % 3 > 0)
        .batch(3)
        .unbatch(),
    ]);
    const heard = new Set();
    network.onAnswered = (method, machine, error) => method.endsWith('/LeaveJob') && !error && heard.add(machine);

    const run = async (reader, fate) => {
      const dataset = pipeline.distribute({ ...reader.options, ...bounds(world), jobName: 'job' });
      const reading = consume(cluster, reader, dataset, {
        limit: fate === 'closes' ? random.integer(1, 40) : Infinity,
      }).then(
        (mark) => (reader.excused = mark !== undefined && !heard.has(reader)),
        (error) => {
          assert.equal(error.code, 'ABORTED', error.stack);
          if (!blamesKills(cluster, error, struck)) assert.match(error.message, /out of touch/);
          reader.excused = true;
        },
      );
      if (fate !== 'dies') return reading;
      await world.sleep(random.between(0, 1500));
      cluster.kill(reader, random.chance(0.25));
      reader.died = true;
    };
    const fates = count(random.integer(2, 4)).map(() => random.pick(['lives', 'lives', 'closes', 'dies']));
    await Promise.all(fates.map((fate) => run(cluster.addReader(), fate)));
    // A reader that went last has no one to leave its share to, until another joins.
    await world.sleep(READER_GRACE_MS);
    await run(cluster.addReader(), 'lives');

    const got = (readers) => readers.flatMap((reader) => reader.got ?? []).sort((a, b) => a - b);
    const all = got(cluster.readers);
    const inGoodStanding = got(cluster.readers.filter((reader) => !reader.excused && !reader.died));
    const local = cluster.addReader();
    await consume(cluster, local, pipeline, { stepMs: 0 });
    assert.deepEqual([...new Set(all)], got([local]), 'lost');
    assert.deepEqual(inGoodStanding, [...new Set(inGoodStanding)], 'repeated');
    return struck;
  },

  /** Each worker's pass comes in order, with no gap or repeat, and at least one comes whole. */
  async parallel(cluster) {
    const { random } = cluster.world;
    cluster.durable = random.chance(0.5);
    const struck = startTroubledCluster(cluster, ALL_FAULTS);
    const size = random.integer(1, 200);
    const reader = cluster.addReader();
    await consume(
      cluster,
      reader,
      tagged(size).distribute({ ...reader.options, ...bounds(cluster.world), processingMode: 'parallel_epochs' }),
    );
    const passes = groupByTag(reader.got);
    for (const pass of passes) assert.deepEqual(pass, count(pass.length));
    assert.ok(
      passes.some((pass) => pass.length === size),
      'no whole pass',
    );
    return struck;
  },

  /** While workers and readers live, the readers together get each pass whole and once. */
  async sharedParallel(cluster) {
    const { world } = cluster;
    const { random } = world;
    const struck = startTroubledCluster(cluster, ['addWorker', 'slowWorker', 'killDispatcher', 'reset']);
    const size = random.integer(1, 200);
    const options = { processingMode: 'parallel_epochs', jobName: 'job' };
    const readers = count(random.integer(2, 4)).map(() => cluster.addReader());
    await Promise.all(
      readers.map((reader) =>
        consume(cluster, reader, tagged(size).distribute({ ...reader.options, ...bounds(world), ...options })),
      ),
    );
    const passes = groupByTag(readers.flatMap((reader) => reader.got));
    assert.ok(passes.length > 0);
    for (const pass of passes)
      assert.deepEqual(
        pass.sort((a, b) => a - b),
        count(size),
      );
    return struck;
  },

  /** Rounds stay whole across graceful stops and dispatcher crashes. */
  coordinated: (cluster) => coordinated(cluster, ['stopWorker', 'addWorker', 'killDispatcher'], false),

  /** After a hard kill step counts stay equal, and a round is broken only with a notice. */
  coordinatedKills: (cluster) =>
    coordinated(cluster, ['killWorker', 'killAllWorkers', 'stopWorker', 'addWorker', 'killDispatcher', 'reset'], true),

  /** An element that crashes its worker is named after three tries, and all before it are delivered. */
  async poison(cluster) {
    const { random } = cluster.world;
    const repeats = random.chance(0.5);
    const size = random.integer(1, repeats ? 60 : 3000);
    const poison = random.integer(0, size - 1);
    const { onElement, crashed } = crashOn(cluster, poison);
    const struck = startTroubledCluster(cluster, [], { onElement, leastWorkers: 4 });
    cluster.network.lossRate = 0;
    const reader = cluster.addReader();
    const once = Dataset.range(size).map((x) => x);
    const dataset = (repeats ? once.repeat() : once).distribute(reader.options);
    await assert.rejects(consume(cluster, reader, dataset, { stepMs: 0 }), {
      code: 'ABORTED',
      message: new RegExp(`source position ${poison},`),
    });
    assert.deepEqual(reader.got, count(poison));
    assert.equal(crashed.length, 3);
    return { ...struck, poison: crashed.length };
  },

  /** Where each worker runs the whole pipeline, such an element fails its job, and restarted workers serve another. */
  async poisonedTasks(cluster) {
    const { world } = cluster;
    const { random } = world;
    const size = random.integer(1, 200);
    const { onElement, crashed } = crashOn(cluster, random.integer(0, size - 1), () =>
      world.schedule(random.between(3000, 6000), () => cluster.startWorker(cluster.workerOptions())),
    );
    cluster.replayMs = 1000;
    const struck = startTroubledCluster(cluster, [], { onElement });
    cluster.network.lossRate = 0;
    const workers = cluster.workers.length;
    const parallel = { processingMode: 'parallel_epochs' };
    const modes = random.pick([
      [parallel],
      count(3).map(() => ({ ...parallel, jobName: 'job' })),
      count(2).map((consumerIndex) => ({ jobName: 'job', consumerIndex, numConsumers: 2 })),
    ]);
    const ordered = Dataset.range(size);
    const pipeline = (random.chance(0.5) ? ordered : ordered.shuffle()).map((x) => x).repeat();
    const bystander = cluster.addReader();
    const healthy = consume(
      cluster,
      bystander,
      Dataset.range(Infinity).distribute({ ...bystander.options, ...parallel, maxOutstandingRequests: 1 }),
      {
        limit: 400,
        stepMs: 100,
      },
    );
    const fails = (options) => {
      const reader = cluster.addReader();
      return assert.rejects(consume(cluster, reader, pipeline.distribute({ ...reader.options, ...options })), {
        code: 'ABORTED',
        message: /An element of this job crashed 3 workers/,
      });
    };
    await Promise.all([healthy, ...modes.map(fails)]);
    await world.sleep(10_000);
    assert.ok(crashed.length <= workers + 2, `${crashed.length} crashes of ${workers} workers`);
    assert.equal(cluster.workers.filter((worker) => worker.alive).length, workers);
    return { ...struck, poisonedTasks: crashed.length };
  },
};

async function coordinated(cluster, faults, killsWorkers) {
  const { world } = cluster;
  const struck = startTroubledCluster(cluster, faults);
  const [numConsumers, steps] = [world.random.integer(1, 4), world.random.integer(20, 120)];
  const readers = count(numConsumers).map(() => cluster.addReader());
  await Promise.all(
    readers.map((reader, consumerIndex) => {
      const dataset = tagged(Infinity).distribute({
        ...reader.options,
        ...bounds(world),
        jobName: 'job',
        consumerIndex,
        numConsumers,
      });
      return consume(cluster, reader, dataset.take(steps));
    }),
  );
  for (const reader of readers) assert.equal(reader.got.length, steps);
  const warned = readers.some((reader) => reader.notices.some((text) => text.includes('substitute')));
  // A worker waits only so long for a consumer that the dispatcher's absence keeps from its rounds.
  const mayBreak = killsWorkers || cluster.longestDrainMs >= 10_000;
  for (const step of mayBreak && warned ? [] : count(steps)) {
    const [tag, first] = readers[0].got[step];
    assert.equal(first % numConsumers, 0);
    assert.deepEqual(
      readers.map((reader) => reader.got[step]),
      count(numConsumers).map((at) => [tag, first + at]),
      `step ${step}`,
    );
  }
  const all = readers.flatMap((reader) => reader.got.map(String));
  assert.equal(new Set(all).size, all.length, 'repeated');
  return struck;
}

/** A lone reader, whose promises are the strongest, gets the most seeds. */
const ROTATION = [
  'lone',
  'shared',
  'lone',
  'parallel',
  'coordinated',
  'lone',
  'shared',
  'sharedParallel',
  'coordinatedKills',
  'poison',
  'poisonedTasks',
  'drawn',
  'sharded',
  'holderDies',
  'workersApart',
  'poisonedTicket',
];

export const scenarioOf = (seed) => ROTATION[seed % ROTATION.length];

/** Throws if a promise is broken. */
export async function simulate(seed, mostEvents) {
  const cluster = new Cluster(seed);
  try {
    const struck = await cluster.world.run(SCENARIOS[scenarioOf(seed)](cluster), LIMIT_MS, mostEvents);
    const { events, now } = cluster.world;
    cluster.world.log(JSON.stringify(cluster.readers.map((reader) => reader.got)));
    return { struck, events, fakeMs: now, fingerprint: cluster.world.fingerprint() };
  } finally {
    cluster.close();
  }
}
