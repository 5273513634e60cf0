import { spawnSync } from 'node:child_process';
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import t from 'tap';
import { Dataset, DispatchServer, fromDatasetId, registerDataset } from 'tensorfeed';
import { pickUnusedPort, TestCluster } from 'tensorfeed/testing';
import { failureOf, filesIn, fixture, launch, seededRandom, startService } from '../helpers.mjs';
import { temporaryFolder, until, upTo } from '../helpers.mjs';

const ascending = (numbers) => numbers.toSorted((a, b) => a - b);

/** A constant that does not compress, and a check that a registered dataset gives it back. */
function noise(seed, length) {
  const random = seededRandom(seed);
  return Float64Array.from({ length }, random);
}
async function holdsNoise(service, datasetId, seed, length) {
  const [{ data }] = await fromDatasetId({ service, datasetId }).toArray();
  const expected = noise(seed, length);
  return data.length === length && data.every((value, at) => value === expected[at]);
}

await t.test('a work directory of version 1 opens, with its dataset and its half-read job', async (t) => {
  const workDir = temporaryFolder();
  cpSync(fixture('work-dir-v1'), workDir, { recursive: true });
  const { service } = await startService(t, { workDir });
  const triples = upTo(40).map((x) => 3 * x);
  t.same(await fromDatasetId({ service, datasetId: 'triples' }).toArray(), triples);
  const rest = await fromDatasetId({ service, datasetId: 'triples', jobName: 'half-read' }).toArray();
  t.same(ascending(rest), triples.slice(20));
});

await t.test('so does one whose job has leased the input of its batches, and it becomes version 2', async (t) => {
  const workDir = temporaryFolder();
  cpSync(fixture('work-dir-v1-gathered'), workDir, { recursive: true });
  const { service } = await startService(t, { workDir });
  const valuesOf = async (jobName) => {
    const batches = await fromDatasetId({ service, datasetId: 'odd', jobName, onNotice() {} }).toArray();
    return ascending(batches.flatMap((batch) => batch.toArray()));
  };
  const odd = upTo(200).map((x) => 2 * x + 1);
  t.same(await valuesOf('half-read'), odd.slice(100));
  t.same(await valuesOf('new'), odd);
  t.equal(JSON.parse(readFileSync(path.join(workDir, 'format.json'), 'utf8')).version, 2);
});

await t.test('a work directory of a later version is refused and left untouched', async (t) => {
  const workDir = temporaryFolder();
  writeFileSync(path.join(workDir, 'format.json'), '{ "format": "tensorfeed work directory", "version": 3 }');
  const before = filesIn(workDir);
  await t.rejects(DispatchServer.start({ workDir }), { code: 'FAILED_PRECONDITION', message: /version 3.*Upgrade/ });
  t.same(readdirSync(workDir), ['format.json']);
  t.same(filesIn(workDir), before);
});

await t.test('without fault tolerance the work directory is not even made', async (t) => {
  const workDir = path.join(temporaryFolder(), 'unused');
  await (await DispatchServer.start({ workDir, faultTolerantMode: false })).stop();
  t.notOk(existsSync(workDir));
});

await t.test('a second dispatcher is locked out, from this process or another, until the first stops', async (t) => {
  const workDir = temporaryFolder();
  const first = await DispatchServer.start({ workDir });
  t.teardown(() => first.stop());
  const second = new DispatchServer({ workDir });
  t.teardown(() => second.stop());
  const locked = { code: 'FAILED_PRECONDITION', message: `${workDir} is in use by another dispatcher` };
  t.match(await failureOf(second.start()), locked);
  // Closing a file drops the POSIX locks that any part of the process has on it.
  filesIn(workDir);
  t.match(await failureOf(TestCluster.start({ workers: 0, dispatcher: { workDir } }).then((c) => c.stop())), locked);
  await first.stop();
  await t.resolves(second.start());
});

await t.test('the work directory does not grow over many datasets and jobs', async (t) => {
  const workDir = temporaryFolder();
  const { service } = await startService(t, { workDir, jobTimeoutMs: 100, datasetTimeoutMs: 100 });
  // Each label is stored several times, and takes about 150 KB in all.
  const [waves, perWave] = [5, 4];
  for (let seed = 0; seed < waves * perWave;) {
    for (const end = seed + perWave; seed < end; seed++) {
      const label = noise(seed, 1200).join();
      await registerDataset(service, Dataset.fromTensors(noise(seed, 20_000)), { datasetId: label });
      await Dataset.range(3).distribute({ service, jobName: label }).toArray();
    }
    await until('the blobs have gone', () => readdirSync(path.join(workDir, 'blobs')).length === 0);
  }
  const { size } = statSync(path.join(workDir, 'state.sqlite'));
  t.ok(size < 2 * perWave * 150_000, `${size} bytes`);
});

await t.test('what the dispatcher acknowledged survives SIGKILL at random moments', async (t) => {
  const kills = Number(process.env.KILLS ?? 4);
  const random = seededRandom(Number(process.env.SEED ?? 1));
  const workDir = temporaryFolder();
  const cluster = await TestCluster.start({ dispatcher: { workDir, readerTimeoutMs: 600_000 } });
  t.teardown(() => cluster.stop());
  const service = cluster.target;
  const [ids, seen, total] = [[], [], 1000 * kills];
  const state = { kills: 0 };

  const register = async () => {
    while (state.kills < kills)
      ids.push(await registerDataset(service, Dataset.fromTensors(noise(ids.length, 20_000))));
  };
  // The reader keeps pace with the kills, so that each comes in mid-job.
  const read = async () => {
    const shared = Dataset.range(total).distribute({ service, jobName: 'shared', onNotice: () => undefined });
    for await (const x of shared) {
      if (seen.push(x) % 1000 === 0) await until('the next kill', () => state.kills >= seen.length / 1000);
    }
  };
  const kill = async () => {
    for (; state.kills < kills; state.kills++) {
      const goal = ids.length + 1 + Math.floor(random() * 3);
      await until('more is registered', () => ids.length >= goal);
      // Not a wait for anything: this is the moment.
      await new Promise((resolve) => setTimeout(resolve, random() * 10));
      await cluster.dispatcher.restart({ kill: true });
    }
  };
  await Promise.all([register(), read(), kill()]);
  await cluster.restartDispatcher({ kill: true });

  t.same(ascending(seen), upTo(total), 'the shared job gave each element once');
  t.same(await Dataset.range(total).distribute({ service, jobName: 'shared' }).toArray(), [], 'and is still finished');
  const whole = [];
  for (const [seed, id] of ids.entries()) whole.push(await holdsNoise(service, id, seed, 20_000));
  t.same(whole, Array(ids.length).fill(true), `all ${ids.length} datasets are whole`);
  t.equal(readdirSync(path.join(workDir, 'blobs')).length, ids.length);
});

const DISK_BYTES = 1 << 20;
const canMount = spawnSync('unshare', ['-rm', 'mount', '-t', 'tmpfs', 'none', temporaryFolder()]).status === 0;

/** Ways to run a dispatcher whose disk can be filled and emptied. */
const DISKS = {
  'a full file system'(t, workDir) {
    const script = `mount -t tmpfs -o size=${DISK_BYTES} none "$0" && echo mounted && exec cat`;
    const keeper = launch(t, ['-rm', 'sh', '-c', script, workDir], 'unshare');
    const { pid } = keeper.child;
    const ballast = `/proc/${pid}/root${workDir}/ballast`;
    return keeper.prints(/mounted/).then(() => ({
      start: (args) => launch(t, ['-t', pid, '-U', '-m', '--preserve-credentials', '-w', ...args], 'nsenter'),
      fill: () => t.throws(() => writeFileSync(ballast, Buffer.alloc(DISK_BYTES)), { code: 'ENOSPC' }),
      free: () => rmSync(ballast),
    }));
  },
  'a limit on the size of files'(t, workDir) {
    let [limit, pid] = ['unlimited', undefined];
    const setLimit = (bytes) => spawnSync('prlimit', [`--pid=${pid}`, `--fsize=${(limit = bytes)}:`]);
    return {
      start(args) {
        const server = launch(t, [`--fsize=${limit}:`, ...args], 'prlimit');
        pid = server.child.pid;
        return server;
      },
      fill: () => setLimit(statSync(path.join(workDir, 'state.sqlite')).size),
      free: () => setLimit('unlimited'),
    };
  },
};

for (const [name, makeDisk] of Object.entries(DISKS)) {
  const skip = name === 'a full file system' && !canMount && 'this user cannot mount a tmpfs';
  await t.test(`${name} gives RESOURCE_EXHAUSTED, destroys nothing, and passes`, { skip }, async (t) => {
    const [workDir, port] = [temporaryFolder(), await pickUnusedPort()];
    const disk = await makeDisk(t, workDir);
    const service = `127.0.0.1:${port}`;
    const start = async (role, ...flags) => {
      const args = ['dist/cli/main.js', role, ...flags];
      const server = role === 'worker' ? launch(t, args) : disk.start([process.execPath, ...args]);
      await server.prints(/ready/);
      return server;
    };
    const startDispatcher = () => start('dispatcher', '--port', port, '--work-dir', workDir);
    const dispatcher = await startDispatcher();
    await start('worker', '--dispatcher', service, '--threads', 1);
    const earlier = await registerDataset(service, Dataset.fromTensors(noise(1, 20_000)));

    disk.fill();
    const withBlob = () => registerDataset(service, Dataset.fromTensors(noise(2, 20_000)));
    const withRecord = () => registerDataset(service, Dataset.range(3), { datasetId: noise(3, 4000).join() });
    const full = { code: 'RESOURCE_EXHAUSTED', message: `The work directory ${workDir} is full` };
    t.match(await failureOf(withBlob()), full, 'for a blob');
    t.match(await failureOf(withRecord()), full, 'for a record');

    dispatcher.child.kill('SIGKILL');
    await dispatcher.ended;
    await startDispatcher();
    t.ok(await holdsNoise(service, earlier, 1, 20_000), 'a dispatcher starts on the full disk, and serves');
    t.match(await failureOf(withRecord()), full);

    disk.free();
    t.ok(await holdsNoise(service, await withBlob(), 2, 20_000));
    t.same(await fromDatasetId({ service, datasetId: await withRecord() }).toArray(), upTo(3));
  });
}
