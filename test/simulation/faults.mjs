// What goes wrong. Each fault mends itself, so every run must finish.

const LONGEST_OUTAGE_MS = 15_000;

const outageMs = ({ random }) =>
  random.chance(0.5) ? random.between(10, 1500) : random.between(1500, LONGEST_OUTAGE_MS);
const servingWorker = ({ world, workers }) =>
  world.random.pick(workers.filter((worker) => worker.alive && worker.ready && !worker.stopping));
const anyMachine = ({ world, workers, readers, dispatcher }) =>
  world.random.pick([...workers, ...readers, dispatcher].filter((machine) => machine.alive));

function replace(cluster, worker) {
  const { world } = cluster;
  const address = world.random.chance(0.5) ? worker.address : undefined;
  world.schedule(outageMs(world), () => cluster.startWorker({ ...cluster.workerOptions(), address }));
}

export const FAULTS = {
  killWorker(cluster) {
    const worker = servingWorker(cluster);
    if (!worker) return;
    cluster.kill(worker, cluster.world.random.chance(0.25));
    replace(cluster, worker);
  },
  killAllWorkers(cluster) {
    for (let worker = servingWorker(cluster); worker; worker = servingWorker(cluster)) {
      cluster.kill(worker);
      replace(cluster, worker);
    }
  },
  stopWorker(cluster) {
    const worker = servingWorker(cluster);
    if (worker) cluster.stopWorker(worker).then(() => replace(cluster, worker));
  },
  addWorker(cluster) {
    cluster.startWorker(cluster.workerOptions());
  },
  slowWorker(cluster) {
    const worker = servingWorker(cluster);
    if (!worker || worker.slowed) return;
    const { workMs } = worker;
    Object.assign(worker, { workMs: workMs * 100, slowed: true });
    cluster.world.schedule(outageMs(cluster.world), () => Object.assign(worker, { workMs, slowed: false }));
  },
  killDispatcher(cluster) {
    cluster.kill(cluster.dispatcher, cluster.world.random.chance(0.25));
    cluster.world.schedule(outageMs(cluster.world), () => cluster.startDispatcher());
  },
  freeze(cluster) {
    const [machine, durationMs] = [anyMachine(cluster), outageMs(cluster.world)];
    if (!machine) return;
    cluster.world.log(`${machine.name} freezes for ${durationMs.toFixed(0)} ms`);
    cluster.network.freeze(machine, durationMs);
  },
  partition(cluster) {
    const [side, durationMs] = [anyMachine(cluster), outageMs(cluster.world)];
    const other = cluster.world.random.chance(0.5) ? anyMachine(cluster) : undefined;
    if (!side) return;
    cluster.world.log(`${side.name} is cut off from ${other?.name ?? 'all'} for ${durationMs.toFixed(0)} ms`);
    cluster.network.partition(side, other, durationMs);
  },
  reset(cluster) {
    const machine = anyMachine(cluster);
    if (!machine) return;
    cluster.world.log(`${machine.name} loses its connections`);
    cluster.network.reset(machine);
  },
};

export const ALL_FAULTS = Object.keys(FAULTS);

/** Starts a cluster of random shape, and brings `names` down on it at random times. Gives a count of each. */
export function startTroubledCluster(cluster, names, { onElement, leastWorkers = 1 } = {}) {
  const { world, network } = cluster;
  const { random } = world;
  network.latencyMs = random.pick([0.1, 1, 10]);
  network.lossRate = random.pick([0, 0, 0.01, 0.05]);
  network.windowBytes = random.pick([200, 5000, 1 << 20]);
  const workMs = random.pick([1, 5, 30]);
  cluster.workerOptions = () => ({
    threads: random.pick([1, 1, 2]),
    workMs: workMs * random.between(0.5, 2),
    onElement,
  });
  cluster.startDispatcher();
  for (let count = random.integer(leastWorkers, leastWorkers + 3); count > 0; count--)
    cluster.startWorker(cluster.workerOptions());
  if (names.includes('killDispatcher')) cluster.writeCrashRate = random.pick([0, 0.02, 0.1]);

  const struck = {};
  const gapMs = random.pick([100, 500, 2000]);
  const strike = async () => {
    for (let left = names.length > 0 ? random.integer(1, 12) : 0; left > 0; left--) {
      await world.sleep(random.between(0, gapMs));
      const name = random.pick(names);
      struck[name] = (struck[name] ?? 0) + 1;
      FAULTS[name](cluster);
    }
    await world.sleep(LONGEST_OUTAGE_MS);
    cluster.writeCrashRate = 0;
  };
  strike();
  return struck;
}
