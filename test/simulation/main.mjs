// Usage: node test/simulation/main.mjs [--seeds N] [--from SEED] [--scale | --trainers]
// With SIMULATION_TRACE=1 it prints what happens, which is of use for one seed.
import { parseArgs } from 'node:util';
import { measureScale } from './scale.mjs';
import { simulateSeeds } from './seeds.mjs';
import { measureTrainers, PIPELINES } from './trainer-scale.mjs';

const { values } = parseArgs({
  options: {
    seeds: { type: 'string', default: '10000' },
    from: { type: 'string', default: '0' },
    scale: { type: 'boolean' },
    trainers: { type: 'boolean' },
  },
});

async function runSeeds(first, count) {
  const { failures, events, fakeMs, struck } = await simulateSeeds(first, count, (total, failure) => {
    if (failure) console.log(failure);
    if (total.seeds % 1000 === 0) console.log(`${total.seeds} seeds, ${total.failures.length} failed`);
  });
  const hours = (fakeMs / 3_600_000).toFixed(1);
  console.log(`${count} seeds, ${failures.length} failed; ${events} events in ${hours} fake hours`);
  console.log('Faults:', struck);
  process.exitCode = failures.length > 0 ? 1 : 0;
}

async function runScale() {
  for (const size of [
    { workers: 100, readers: 64, elements: 200_000 },
    { workers: 1000, readers: 64, elements: 200_000 },
  ]) {
    const { splits, ...work } = await measureScale(size);
    console.log(
      `${size.workers} workers, ${size.readers} readers, ${size.elements} elements in ${splits} lease requests. The dispatcher's work:`,
    );
    console.table(
      Object.fromEntries(
        Object.entries(work).map(([part, costs]) => [
          part,
          Object.fromEntries(Object.entries(costs).map(([name, cost]) => [name, Number(cost.toFixed(3))])),
        ]),
      ),
    );
  }
}

async function runTrainers() {
  const rows = {};
  for (const pipeline of Object.keys(PIPELINES)) {
    for (const [workers, trainers] of [
      [100, 16],
      [1000, 16],
      [1000, 256],
    ]) {
      const costs = Object.entries(await measureTrainers({ pipeline, workers, trainers, steps: 40 }));
      const label = `${pipeline}, ${workers} workers, ${trainers} trainers`;
      rows[label] = Object.fromEntries(costs.map(([name, cost]) => [name, Number(cost.toFixed(2))]));
    }
  }
  console.log('Trainers that divide one pipeline by shard(). Calls, KB and ms are for each step:');
  console.table(rows);
}

if (values.scale) await runScale();
else if (values.trainers) await runTrainers();
else await runSeeds(Number(values.from), Number(values.seeds));
