// What it costs many trainers, and their workers, to divide one pipeline by shard().
import assert from 'node:assert/strict';
import { Dataset } from 'tensorfeed';
import { Cluster } from './cluster.mjs';

const BATCH = 32;
const STEP_MS = 100;

/** Without a filter a position says where an element is. With one, each trainer must hear of all elements. */
export const PIPELINES = {
  dense: (size) => Dataset.range(size).shuffle({ seed: 1 }),
  filtered: (size) =>
    Dataset.range((size * 4) / 3)
      .shuffle({ seed: 1 })
      .filter((x) => x % 4 > 0),
};

/** Each trainer takes `steps` batches. Gives the work of a trainer for each step, and that of the workers for all of one step. */
export async function measureTrainers({ pipeline, workers, trainers, steps }) {
  const cluster = new Cluster(1);
  const { world, network } = cluster;
  const size = trainers * steps * BATCH;
  const seen = new Set();
  const read = async (machine, index) => {
    const batches = PIPELINES[pipeline](size).batch(BATCH).shard(trainers, index).distribute(machine.options);
    for await (const { value } of cluster.read(machine, batches)) {
      for (const element of value.data) seen.add(element);
      await new Promise((resolve) => machine.clock.after(STEP_MS, resolve));
    }
  };
  const run = async () => {
    cluster.startDispatcher();
    await Promise.all(Array.from({ length: workers }, () => cluster.startWorker().joined));
    const machines = Array.from({ length: trainers }, () => cluster.addReader());
    for (const machine of [...machines, ...cluster.workers, cluster.dispatcher])
      Object.assign(machine, { cpuMs: 0, opened: 0, answered: 0, bytes: 0, peers: new Set() });
    network.onOpen = (_method, from, to) => {
      from.opened++;
      to.answered++;
      from.peers.add(to);
    };
    network.onMessage = (_from, to, bytes) => to && (to.bytes += bytes);
    const startedAt = world.now;
    await Promise.all(machines.map(read));
    assert.equal(seen.size, size, 'each element once');
    const sum = (some, figure) => some.reduce((total, machine) => total + figure(machine), 0);
    const perTrainerStep = (figure) => sum(machines, figure) / trainers / steps;
    return {
      'time over steps': (world.now - startedAt) / (steps * STEP_MS),
      "a trainer's peers": sum(machines, ({ peers }) => peers.size) / trainers,
      'its calls': perTrainerStep(({ opened }) => opened),
      'its KB': perTrainerStep(({ bytes }) => bytes / 1000),
      'its ms': perTrainerStep(({ cpuMs }) => cpuMs),
      "all workers' ms": sum(cluster.workers, ({ cpuMs }) => cpuMs) / steps,
      "the busiest's calls": Math.max(...cluster.workers.map(({ answered }) => answered)) / steps,
      "the dispatcher's ms": cluster.dispatcher.cpuMs / steps,
    };
  };
  try {
    return await world.run(run(), 3_600_000);
  } finally {
    cluster.close();
  }
}
