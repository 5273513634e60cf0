// Pipelines that see across splits, whose elements wait on workers between a summary and a ticket.
import assert from 'node:assert/strict';
import fc from 'fast-check';
import { Dataset } from 'tensorfeed';
import { build, recipesOf } from '../dataset/random-pipelines.mjs';
import { ALL_FAULTS, startTroubledCluster } from './faults.mjs';
import { bounds, consume, consumeResuming, count } from './reading.mjs';

/** Longer than any fault lasts, and than a worker takes to find that a call is dead. */
const SETTLE_MS = 60_000;

const augment = (x, { random }) => x + random();
const families = (size) => Dataset.range(size / 10).flatMap((x) => Dataset.range(x * 100, x * 100 + ((x * 7) % 20)));
const withTokens = (x) => ({ x, tokens: new Int32Array(Math.floor(x) % 9) });

const PIPELINES = [
  (size) =>
    Dataset.range(size)
      .filter((x) => x % 3 > 0)
      .map(augment)
      .batch(3),
  (size) =>
    families(size)
      .shuffle(8)
      .map(augment)
      .filter((x) => x % 1 < 0.8)
      .batch(4),
  (size) =>
    Dataset.sample([families(size), Dataset.range(size).map(augment)])
      .filter((x) => x % 5 >= 1)
      .shuffle(30)
      .map(augment),
  (size) =>
    families(size)
      .map(withTokens)
      .bucketByLength({ boundaries: [3, 6], batchSize: 4 })
      .map(({ x }) => x),
  (size) =>
    families(size)
      .batch(2)
      .cache()
      .map(({ data }) => data[0])
      .repeat(2),
  (size) =>
    families(size)
      .interleave((x) => [x, x + 0.5], 3)
      .batch(5),
];

const drawPipeline = ({ random }) => random.pick(PIPELINES)(20 * random.integer(1, 20));

async function locally(cluster, pipeline, epoch = 0) {
  const local = cluster.addReader();
  await consume(cluster, local, pipeline, { epoch, stepMs: 0 });
  return local.got;
}

async function assertNothingHeld(cluster) {
  await cluster.world.sleep(SETTLE_MS);
  assert.equal(cluster.metric('held_bytes'), 0, 'held after every reader has left');
}

/** Reads to the end with a stop and a resume, and compares with local iteration. */
async function readAlone(cluster, pipeline, struck, reader = cluster.addReader()) {
  const distributed = pipeline.distribute({ ...reader.options, ...bounds(cluster.world) });
  const limit = cluster.world.random.integer(1, 60);
  const mark = await consumeResuming(cluster, reader, distributed, struck, { limit });
  if (mark) await consumeResuming(cluster, reader, distributed, struck, { mark });
  assert.deepEqual(reader.got, await locally(cluster, pipeline));
  await assertNothingHeld(cluster);
  return struck;
}

export const REFERENCE_SCENARIOS = {
  /** Any chain of operators, under every fault. */
  drawn(cluster) {
    const struck = startTroubledCluster(cluster, ALL_FAULTS);
    const recipes = recipesOf(1, fc.integer({ min: 5, max: 120 }));
    const [[start, steps]] = fc.sample(recipes, { seed: cluster.world.seed, numRuns: 1, unbiased: true });
    return readAlone(cluster, build([start, [...steps, ['ignoreErrors'], ['batch', 2, 2]]]).dataset, struck);
  },

  /** Each trainer gets its steps of the one sequence, whatever becomes of the others. */
  async sharded(cluster) {
    const { world } = cluster;
    const { random } = world;
    const struck = startTroubledCluster(cluster, ALL_FAULTS);
    const [pipeline, trainers] = [drawPipeline(world), random.integer(2, 5)];
    const train = async (index) => {
      const reader = cluster.addReader();
      const mine = pipeline.shard(trainers, index, { dropRemainder: true });
      await world.sleep(random.pick([0, 0, 3000]));
      const reading = consumeResuming(
        cluster,
        reader,
        mine.distribute({ ...reader.options, ...bounds(world) }),
        struck,
      );
      if (index === 0 || random.chance(0.7)) return reading.then(() => reader.got);
      await world.sleep(random.between(0, 1500));
      return cluster.kill(reader, random.chance(0.25));
    };
    const got = await Promise.all(count(trainers).map(train));
    const sequence = await locally(cluster, pipeline);
    const steps = count(Math.floor(sequence.length / trainers));
    for (const [index, own] of got.entries())
      if (own)
        assert.deepEqual(
          own,
          steps.map((step) => sequence[step * trainers + index]),
          `trainer ${index}`,
        );
    await assertNothingHeld(cluster);
    return struck;
  },

  /** A worker dies when it has told of a chunk, just as a ticket for it is sent or is about to fetch it. */
  holderDies(cluster) {
    const { world, network } = cluster;
    const { random } = world;
    const struck = startTroubledCluster(cluster, [], { leastWorkers: 2 });
    const holders = new Set();
    let left = random.integer(1, 2);
    network.onOpen = (method, _from, to) => {
      if (method === 'HoldRows') holders.add(to);
      if (left === 0 || !['ReadSplit', 'FetchRows'].includes(method) || !holders.has(to) || !to?.alive) return;
      if (!random.chance(0.3)) return;
      left--;
      struck.holderDies = (struck.holderDies ?? 0) + 1;
      cluster.kill(to, random.chance(0.25));
      world.schedule(random.between(0, 2000), () => cluster.startWorker(cluster.workerOptions()));
    };
    return readAlone(cluster, drawPipeline(world), struck);
  },

  /** An element that crashes the worker which makes its batch costs three workers, also where it comes round again. */
  async poisonedTicket(cluster) {
    const { random } = cluster.world;
    const size = random.integer(4, 60);
    const [poison, crashed] = [random.integer(0, size - 1), []];
    const onElement = (position, machine) => position === poison && crashed.push(machine) && cluster.kill(machine);
    const struck = startTroubledCluster(cluster, [], { onElement, leastWorkers: 5 });
    cluster.network.lossRate = 0;
    const reader = cluster.addReader();
    const passes = Dataset.range(size)
      .map((x) => x)
      .repeat();
    const dataset = Dataset.sample([passes]).batch(2).distribute(reader.options);
    await assert.rejects(consume(cluster, reader, dataset, { stepMs: 0 }), {
      code: 'ABORTED',
      message: new RegExp(`source positions? (\\d+, )?${poison},`),
    });
    assert.deepEqual(reader.got.flat(), count(poison - (poison % 2)));
    assert.equal(crashed.length, 3);
    return struck;
  },

  /** Workers that cannot reach each other at all still serve, and the reader is told. */
  async workersApart(cluster) {
    const struck = startTroubledCluster(cluster, [], { leastWorkers: 2 });
    for (const [at, worker] of cluster.workers.entries())
      for (const other of cluster.workers.slice(0, at)) cluster.network.partition(worker, other, 1e9);
    const [pipeline, reader] = [PIPELINES[cluster.world.random.integer(0, 3)](200), cluster.addReader()];
    await readAlone(cluster, pipeline, struck, reader);
    assert.equal(cluster.metric('peer_bytes_total'), 0);
    return { ...struck, toldOfWorkersApart: reader.notices.filter((text) => text.includes('cannot reach')).length };
  },
};
