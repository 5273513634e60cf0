// What a large cluster costs its dispatcher.
import assert from 'node:assert/strict';
import { Dataset } from 'tensorfeed';
import { Cluster } from './cluster.mjs';

/** Readers share one epoch, and then a tenth of the workers die. Gives the dispatcher's work for each part. */
export async function measureScale({ workers, readers, elements }) {
  const cluster = new Cluster(1);
  const { world, network } = cluster;
  const traffic = { messages: 0, bytes: 0, splits: 0 };
  network.onMessage = (from, to, bytes) => {
    if (from !== cluster.dispatcher && to !== cluster.dispatcher) return;
    traffic.messages++;
    traffic.bytes += bytes;
  };
  network.onAnswered = (method) => (traffic.splits += Number(method.endsWith('/LeaseSplit')));
  const snapshot = () => ({
    ...traffic,
    transactions: cluster.written.transactions,
    storedBytes: cluster.written.bytes,
    cpuMs: cluster.dispatcher.cpuMs,
  });
  const during = async (work) => {
    const before = snapshot();
    await work();
    return Object.fromEntries(Object.entries(snapshot()).map(([name, value]) => [name, value - before[name]]));
  };
  const per = ({ splits: _, ...work }, count) =>
    Object.fromEntries(Object.entries(work).map(([name, value]) => [name, value / count]));

  const run = async () => {
    cluster.startDispatcher();
    const join = (count) =>
      Promise.all(Array.from({ length: count }, () => cluster.startWorker({ workMs: 20 }).joined));
    const joining = await during(() => join(workers));

    const seen = new Uint8Array(elements);
    const read = async (machine, dataset, onElement) => {
      for await (const { value } of cluster.read(machine, dataset)) await onElement(value);
    };
    const trainers = Array.from({ length: readers }, () => cluster.addReader());
    const epoch = await during(() =>
      Promise.all(
        trainers.map((trainer) =>
          read(
            trainer,
            Dataset.range(elements)
              .shuffle()
              .distribute({ ...trainer.options, jobName: 'job' }),
            (value) => void seen[value]++,
          ),
        ),
      ),
    );
    assert.ok(
      seen.every((times) => times === 1),
      'each element once',
    );

    // Readers that are connected, and hold still, hear of each worker that comes or goes.
    for (const trainer of trainers)
      read(trainer, Dataset.range(1).distribute(trainer.options), () => new Promise(() => {}));
    await world.sleep(1000);
    const changed = Math.ceil(workers / 10);
    const churn = await during(async () => {
      for (const worker of cluster.workers.slice(0, changed)) cluster.kill(worker);
      await join(changed);
      await world.sleep(100);
    });
    const idle = await during(() => world.sleep(60_000));
    return {
      splits: epoch.splits,
      perSplit: per(epoch, epoch.splits),
      perJoin: per(joining, workers),
      perChange: per(churn, 2 * changed),
      perIdleWorkerMinute: per(idle, workers),
    };
  };
  try {
    return await world.run(run(), 3_600_000);
  } finally {
    cluster.close();
  }
}
