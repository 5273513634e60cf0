import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import path from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { getHeapSpaceStatistics } from 'node:v8';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { TestCluster } from 'tensorfeed/testing';
import { cpuQuota, usableCores } from '../../../dist/util/system/cpu-quota.js';
import { MODES, temporaryFolder, until, upTo } from '../helpers.mjs';

/** The folder that the system keeps for the calling thread while it lives. */
const ownThread = () => `/proc/${readlinkSync('/proc/thread-self')}`;

const [cluster, narrow] = await Promise.all([TestCluster.start({ worker: { threads: 3 } }), TestCluster.start()]);
t.teardown(() => Promise.all([cluster.stop(), narrow.stop()]));
const service = cluster.target;

for (const processingMode of MODES) {
  await t.test(`${processingMode}: functions run on all of a worker's threads at once`, async (t) => {
    const meeting = temporaryFolder();
    // Each call blocks its thread until three threads have come.
    const met = Dataset.range(60).map((x) => {
      writeFileSync(path.join(meeting, path.basename(ownThread())), '');
      for (const deadline = Date.now() + 30_000; readdirSync(meeting).length < 3;) {
        if (Date.now() > deadline) throw new Error(`only ${readdirSync(meeting).length} threads came`);
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
      }
      return x;
    });
    t.same(await met.distribute({ service, processingMode }).toArray(), upTo(60));
  });

  await t.test(`${processingMode}: after break, a thread that is stuck is ended`, async (t) => {
    const folder = temporaryFolder();
    const [go, stuck] = [path.join(folder, 'go'), path.join(folder, 'stuck')];
    const sticky = Dataset.range(2).map(async (x) => {
      if (x === 0) return x;
      while (!existsSync(go)) await delay(5);
      writeFileSync(stuck, ownThread());
      for (;;);
    });
    let thread;
    for await (const x of sticky.distribute({ service, processingMode })) {
      t.equal(x, 0);
      writeFileSync(go, '');
      thread = await until('the function is stuck', () => existsSync(stuck) && readFileSync(stuck, 'utf8'));
      t.ok(existsSync(thread), 'the thread lives while it has a reader');
      break;
    }
    await until('the thread has ended', () => !existsSync(thread));
    t.same(await Dataset.range(3).distribute({ service, processingMode }).toArray(), upTo(3));
  });
}

for (const processingMode of MODES) {
  await t.test(`${processingMode}: after break, the worker stops calling the function`, async (t) => {
    const log = path.join(temporaryFolder(), 'calls');
    const options = { service: narrow.target, processingMode };
    // Slow enough that it would take many minutes to fill the reader's buffer and stop for that reason.
    const endless = Dataset.range(1e9).map(async (x) => {
      appendFileSync(log, '.');
      await delay(2);
      return x;
    });
    for await (const x of endless.distribute(options)) if (x === 20) break;
    const calls = () => readFileSync(log).length;
    const witness = Dataset.range(50).map((x) => delay(2, x));
    await until('another job makes 50 calls while this one makes none', async () => {
      const before = calls();
      await witness.distribute(options).toArray();
      return calls() === before;
    });
    t.ok(calls() > 20);
  });
}

await t.test("a thread's young generation stays small, however much survives in it", async (t) => {
  const sizes = Dataset.range(1).map(() => {
    const kept = Array.from({ length: 1e6 }, (_, at) => ({ at }));
    const young = getHeapSpaceStatistics().find(({ space_name: name }) => name === 'new_space');
    return [kept.length, young.space_size];
  });
  const [[, bytes]] = await sizes.distribute({ service }).toArray();
  t.ok(bytes <= 12 << 20, `${bytes} bytes`);
});

await t.test('many jobs use the same few threads', async (t) => {
  const threads = new Set();
  for (let job = 0; job < 16; job++) {
    const options = { service: narrow.target, processingMode: MODES[job % 2] };
    const jobName = job % 4 === 0 ? `job ${job}` : undefined;
    const where = Dataset.range(job + 1).map(() => ownThread());
    for (const thread of await where.distribute({ ...options, jobName }).toArray()) threads.add(thread);
  }
  const living = [...threads].filter((thread) => existsSync(thread));
  t.ok(living.length <= 5, `${living.length} threads`);
});

await t.test('the thread of a named parallel_epochs job ends once that job has expired', async (t) => {
  const brief = await TestCluster.start({ dispatcher: { jobTimeoutMs: 100 } });
  t.teardown(() => brief.stop());
  const where = Dataset.range(1).map(() => ownThread());
  const options = { service: brief.target, processingMode: 'parallel_epochs', jobName: 'named' };
  const [thread] = await where.distribute(options).toArray();
  t.match(thread, `/proc/${brief.workers[0].pid}/task/`);
  await t.resolves(until('it has ended', () => !existsSync(thread)));
});

await t.test('threads that no other job may use do not pile up', async (t) => {
  const threads = [];
  for (let job = 0; job < 8; job++) {
    const untidy = Dataset.range(job, job + 1).map(() => (setInterval(() => undefined, 1000), ownThread()));
    threads.push(...(await untidy.distribute({ service: narrow.target }).toArray()));
  }
  t.equal(new Set(threads).size, 8, 'each job has a thread without the timers of the others');
  await until('the oldest have ended', () => threads.filter((thread) => existsSync(thread)).length <= 5);
});

await t.test('a pipeline never finds the globals of another', async (t) => {
  const memoizing = (word) =>
    Dataset.range(1)
      .map((_, { epoch }) => (globalThis.vocabulary ??= `${word} ${epoch}`))
      .distribute({ service: narrow.target });
  const [first, second] = [memoizing('first'), memoizing('second')];
  const got = [];
  for (const dataset of [first, second]) got.push(...(await dataset.toArray()));
  t.same(got, ['first 0', 'second 0']);
});

await t.test('the default number of threads fits the CPU quota', async (t) => {
  const machine = (files) => {
    const root = temporaryFolder();
    for (const [name, text] of Object.entries(files)) {
      const file = path.join(root, name === 'cgroup' ? 'proc/self' : 'sys/fs/cgroup', name);
      mkdirSync(path.dirname(file), { recursive: true });
      writeFileSync(file, `${text}\n`);
    }
    return root;
  };
  const v1 = (folder, quota) => ({ [`${folder}/cpu.cfs_quota_us`]: quota, [`${folder}/cpu.cfs_period_us`]: 100000 });
  const cases = [
    ['no control groups', {}, Infinity],
    ['v2', { cgroup: '0::/', 'cpu.max': '50000 100000' }, 0.5],
    ['v2, unlimited', { cgroup: '0::/', 'cpu.max': 'max 100000' }, Infinity],
    ['v2, a tighter parent', { cgroup: '0::/a/b', 'a/cpu.max': '100000 100000', 'a/b/cpu.max': '400000 100000' }, 1],
    ['v2, a colon in the name', { cgroup: '0::/pod:cri:1', 'pod:cri:1/cpu.max': '100000 100000' }, 1],
    ['v1', { cgroup: '5:memory:/m\n4:cpu,cpuacct:/a', ...v1('cpu,cpuacct/a', 150000) }, 1.5],
    ['v1, mounted at the group', { cgroup: '4:cpu,cpuacct:/docker/1', ...v1('cpu,cpuacct', 100000) }, 1],
    ['v1, mounted under another name', { cgroup: '4:cpuacct,cpu:/', ...v1('cpu', 100000) }, 1],
    ['v1, unlimited', { cgroup: '4:cpu:/', ...v1('cpu', -1) }, Infinity],
  ];
  for (const [name, files, cores] of cases) {
    const root = machine(files);
    t.equal(cpuQuota(root), cores, name);
    t.equal(usableCores(root), Math.min(availableParallelism(), Math.ceil(cores)), name);
  }
});
