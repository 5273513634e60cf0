import { existsSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { TestCluster } from 'tensorfeed/testing';
import { failureOf, MODES, temporaryFolder, until, upTo } from '../helpers.mjs';

const never = () => new Promise(() => undefined);
const OUT_OF_MEMORY = { code: 'RESOURCE_EXHAUSTED', message: /ran out of memory .*functionMemoryMb allows 128 MB/ };

// Each stops by itself at a few GB, so that a broken guard fails the test and not the machine.
const MEMORY_FAULTS = {
  'runs out of heap': () => {
    const kept = [];
    while (kept.length < 4000) kept.push(new Array(100_000).fill(0.5));
  },
  'fills memory with ArrayBuffers': () => {
    const kept = [];
    while (kept.length < 3000) kept.push(new Uint8Array(1 << 20).fill(1));
  },
  'fills memory with ArrayBuffers between awaits': async () => {
    const kept = [];
    for (; kept.length < 500; await delay(1)) kept.push(new Uint8Array(4 << 20).fill(1));
  },
  'makes one giant array': () => {
    globalThis.kept = new Array(30_000_000).fill(0.5);
    return never();
  },
  'makes one giant buffer': () => {
    globalThis.kept = new Uint8Array(256 << 20).fill(1);
    return never();
  },
};

const OTHER_FAULTS = [
  [
    'loops for ever',
    () => {
      for (;;);
    },
    { code: 'DEADLINE_EXCEEDED', message: /not returned after 1000 ms.*functionTimeoutMs/ },
  ],
  ['calls process.exit', () => process.exit(3), { code: 'ABORTED', message: /called process\.exit\(3\)/ }],
  [
    'throws from a timer',
    () => {
      setTimeout(() => {
        throw new Error('from a timer');
      });
      return never();
    },
    { code: 'UNKNOWN', message: /threw outside any call.*from a timer/ },
  ],
];

/** A job that is inside its function when this resolves, and stays there until `finish`. */
async function startBystander(options, holdsThread = false) {
  const folder = temporaryFolder();
  const [entered, released] = [path.join(folder, 'entered'), path.join(folder, 'released')];
  const result = Dataset.range(5)
    .map(async (x) => {
      writeFileSync(entered, '');
      while (!existsSync(released)) {
        if (holdsThread) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
        else await delay(10);
      }
      return x;
    })
    .distribute(options)
    .toArray()
    .catch((error) => error);
  await until('the bystander runs', () => existsSync(entered));
  return () => (writeFileSync(released, ''), result);
}

async function checkFault(t, cluster, options, fault, expected, bystanderHoldsThread) {
  const finishBystander = await startBystander(options, bystanderHoldsThread);
  const faulty = Dataset.range(8).map((x) => (x === 7 ? Promise.resolve(fault()).then(() => x) : x));
  const error = await failureOf(faulty.distribute({ ...options, connectTimeoutMs: 5000 }).toArray());
  t.match(error, expected);
  t.match(error?.message, /position 7\b/);
  t.match(error?.message, `on worker ${cluster.workers[0].address}`);
  t.same(await finishBystander(), upTo(5), 'the other job completes');
  t.ok(cluster.workers[0].running, 'the worker lives on');
  if (!cluster.workers[0].running) await cluster.restartWorker();
}

const [cluster, impatient] = await Promise.all([
  TestCluster.start({ worker: { functionMemoryMb: 128 } }),
  TestCluster.start({ worker: { functionTimeoutMs: 1000 } }),
]);
t.teardown(() => Promise.all([cluster.stop(), impatient.stop()]));

for (const processingMode of MODES) {
  for (const [name, fault] of Object.entries(MEMORY_FAULTS)) {
    await t.test(`${processingMode}: a function that ${name} costs only its job`, (t) =>
      checkFault(t, cluster, { service: cluster.target, processingMode }, fault, OUT_OF_MEMORY, true),
    );
  }
  for (const [name, fault, expected] of OTHER_FAULTS) {
    const where = expected.code === 'DEADLINE_EXCEEDED' ? impatient : cluster;
    await t.test(`${processingMode}: a function that ${name} costs only its job`, (t) =>
      checkFault(t, where, { service: where.target, processingMode }, fault, expected),
    );
  }
}

await t.test('a fault on one of the several threads of a parallel_epochs job reaches its reader', async (t) => {
  const wide = await TestCluster.start({ worker: { threads: 2 } });
  t.teardown(() => wide.stop());
  const [, fault, expected] = OTHER_FAULTS[1];
  await checkFault(t, wide, { service: wide.target, processingMode: 'parallel_epochs' }, fault, expected);
});

await t.test('garbage does not count against functionMemoryMb', async (t) => {
  const wasteful = Dataset.range(40).map(async (x) => {
    globalThis.last = new Uint8Array(40 << 20);
    await delay(5);
    return x;
  });
  t.same(await wasteful.distribute({ service: cluster.target }).toArray(), upTo(40));
});

await t.test('memory that a job leaves on its thread is not charged to a later job', async (t) => {
  const hoard = (name) =>
    Dataset.range(1).map((x) => {
      globalThis[name] = new Uint8Array(90 << 20);
      // Long enough for the thread to be checked.
      return delay(300, x);
    });
  for (const name of ['first', 'second'])
    t.same(await hoard(name).distribute({ service: cluster.target }).toArray(), [0]);
});

await t.test('a timer that throws after its job has ended harms no later job', async (t) => {
  const folder = temporaryFolder();
  const [trigger, thrown] = [path.join(folder, 'trigger'), path.join(folder, 'thrown')];
  const fresh = await TestCluster.start();
  t.teardown(() => fresh.stop());
  const careless = Dataset.range(1).map((x) => {
    setInterval(() => {
      if (!existsSync(trigger)) return;
      process.on('exit', () => writeFileSync(thrown, ''));
      throw new Error('late');
    }, 5);
    return x;
  });
  t.same(await careless.distribute({ service: fresh.target }).toArray(), [0]);
  const finishBystander = await startBystander({ service: fresh.target });
  writeFileSync(trigger, '');
  await until('the timer has thrown', () => existsSync(thrown));
  t.same(await finishBystander(), upTo(5));
});
