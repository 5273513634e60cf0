// Usage: node test/simulation/main.mjs [--seeds N] [--from SEED] [--scale]
// With SIMULATION_TRACE=1 it prints what happens, which is of use for one seed.
import { parseArgs } from 'node:util';
import { measureScale } from './scale.mjs';
import { scenarioOf, simulate } from './scenarios.mjs';

const { values } = parseArgs({
  options: {
    seeds: { type: 'string', default: '10000' },
    from: { type: 'string', default: '0' },
    scale: { type: 'boolean' },
  },
});

async function runSeeds(first, count) {
  const total = { failed: 0, events: 0, fakeMs: 0, struck: {} };
  for (let seed = first; seed < first + count; seed++) {
    try {
      const { struck, events, fakeMs } = await simulate(seed);
      total.events += events;
      total.fakeMs += fakeMs;
      for (const [name, times] of Object.entries(struck)) total.struck[name] = (total.struck[name] ?? 0) + times;
    } catch (error) {
      total.failed++;
      console.log(
        `seed ${seed} (${scenarioOf(seed)}): ${count === 1 ? error.stack : error.message.replace(/\s+/g, ' ').slice(0, 200)}`,
      );
    }
    if ((seed + 1) % 1000 === 0) console.log(`${seed + 1 - first} seeds, ${total.failed} failed`);
  }
  console.log(
    `${count} seeds, ${total.failed} failed; ${total.events} events in ${(total.fakeMs / 3_600_000).toFixed(1)} fake hours`,
  );
  console.log('Faults:', total.struck);
  process.exitCode = total.failed > 0 ? 1 : 0;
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

await (values.scale ? runScale() : runSeeds(Number(values.from), Number(values.seeds)));
