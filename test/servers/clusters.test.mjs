import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import path from 'node:path';
import t from 'tap';
import { Dataset, fromDatasetId, LocalCluster, registerDataset } from 'tensorfeed';
import { pickUnusedPort, TestCluster } from 'tensorfeed/testing';
import { childrenOf, failureOf, fixture, isRunning, launch, temporaryFolder, until, upTo } from './helpers.mjs';

const read = (service) => Dataset.range(10).distribute({ service }).toArray();
const serversOf = (pid) => [...childrenOf(pid, 'dispatcher'), ...childrenOf(pid, 'worker')];
const counts = (cluster, count) =>
  until(`${count} workers are counted`, async () => (await cluster.numWorkers().catch(() => -1)) === count);

await t.test('a LocalCluster replaces servers that crash, and stop() ends them all', async (t) => {
  const cluster = await LocalCluster.start({ workers: 2, threads: 1 });
  t.teardown(() => cluster.stop());
  t.equal(await cluster.numWorkers(), 2);
  const known = new Set(serversOf(process.pid));
  const successor = async (role) => {
    const pid = await until(`a new ${role} runs`, () => childrenOf(process.pid, role).find((id) => !known.has(id)));
    known.add(pid);
    return pid;
  };

  process.kill(childrenOf(process.pid, 'worker')[0], 'SIGKILL');
  // The first replacement dies too, long before it is ready.
  process.kill(await successor('worker'), 'SIGKILL');
  await successor('worker');
  await counts(cluster, 2);

  const { target } = cluster;
  process.kill(childrenOf(process.pid, 'dispatcher')[0], 'SIGKILL');
  await successor('dispatcher');
  await counts(cluster, 2);
  t.same(await read(target), upTo(10));

  await cluster.stop();
  t.same(serversOf(process.pid), []);
});

await t.test('a LocalCluster that cannot start says why, and leaves no process', async (t) => {
  const workDir = path.join(temporaryFolder(), 'file');
  writeFileSync(workDir, '');
  const error = await failureOf(LocalCluster.start({ workDir }));
  t.match(error, { code: 'INVALID_ARGUMENT', message: `The work directory ${workDir} is not a folder` });
  t.same(serversOf(process.pid), []);
});

await t.test("a LocalCluster's servers die with a parent that is killed", async (t) => {
  const parent = launch(t, [fixture('scene.cjs'), 'cluster', 'endless']);
  await parent.prints(/streaming/);
  const servers = serversOf(parent.child.pid);
  t.equal(servers.length, 2);
  parent.child.kill('SIGKILL');
  await until('they have died', () => !servers.some(isRunning));
  t.equal((await parent.ended).stderr, '');
});

await t.test('a frozen server ends with the program that started it', async (t) => {
  const program = `require('tensorfeed/testing').TestCluster.start({ workers: 0 }).then(({ dispatcher }) => {
    dispatcher.freeze();
    console.log(dispatcher.pid);
  })`;
  const pid = Number((await launch(t, ['-e', program]).prints(/(\d+)\n/))[1]);
  t.teardown(() => void (isRunning(pid) && process.kill(pid, 'SIGKILL')));
  await t.resolves(until('it has died', () => !isRunning(pid)));
});

await t.test('a TestCluster adds, stops, kills, freezes and restarts workers', async (t) => {
  const cluster = await TestCluster.start({ dispatcher: { livenessTimeoutMs: 1000 } });
  t.teardown(() => cluster.stop());
  const [first, second] = [cluster.workers[0], await cluster.addWorker()];
  await counts(cluster, 2);

  const { address, pid } = first;
  await cluster.stopWorker(0);
  t.same([first.running, isRunning(pid)], [false, false]);
  await counts(cluster, 1);
  await cluster.restartWorker(0);
  t.equal(first.address, address);
  await cluster.restartWorker(0, { samePort: false, kill: true });
  t.not(first.address, address);
  await counts(cluster, 2);

  await cluster.killWorker(0);
  second.freeze();
  await counts(cluster, 0);
  second.thaw();
  await counts(cluster, 1);
  t.same(await read(cluster.target), upTo(10));

  await t.rejects(cluster.killWorker(2), { code: 'INVALID_ARGUMENT', message: /integer below 2/ });
  second.freeze();
  await cluster.stop();
  await t.rejects(cluster.addWorker(), { code: 'FAILED_PRECONDITION' });
  t.same(serversOf(process.pid), []);
});

await t.test('restarts that overlap leave one process', async (t) => {
  const cluster = await TestCluster.start({ workers: 0 });
  t.teardown(() => cluster.stop());
  await Promise.all([cluster.dispatcher.restart(), cluster.dispatcher.restart({ kill: true })]);
  t.same(serversOf(process.pid), [cluster.dispatcher.pid]);
  t.equal(await cluster.numWorkers(), 0);
});

await t.test('a fault-tolerant TestCluster keeps its datasets across restarts of the dispatcher', async (t) => {
  const cluster = await TestCluster.start({ faultTolerantMode: true });
  t.teardown(() => cluster.stop());
  const { target } = cluster;
  const datasetId = await registerDataset(target, Dataset.range(10));
  await cluster.killDispatcher();
  await t.rejects(cluster.numWorkers(), { code: 'UNAVAILABLE', message: cluster.dispatcher.address });
  await cluster.restartDispatcher();
  t.same([cluster.target, await cluster.numWorkers()], [target, 1]);
  await cluster.restartDispatcher({ samePort: false });
  t.not(cluster.target, target);
  t.same(await fromDatasetId({ service: cluster.target, datasetId }).toArray(), upTo(10));
});

await t.test('a TestCluster leaves a work directory that it was given', async (t) => {
  const workDir = temporaryFolder();
  await (await TestCluster.start({ workers: 0, faultTolerantMode: true, dispatcher: { workDir } })).stop();
  t.ok(existsSync(path.join(workDir, 'format.json')));
});

await t.test('pickUnusedPort() gives free ports above 10000, and never the same twice', async (t) => {
  const ports = await Promise.all(upTo(500).map(() => pickUnusedPort()));
  t.equal(new Set(ports).size, ports.length);
  t.ok(ports.every((port) => port > 10_000));
  const server = createServer().listen(ports[0], '127.0.0.1');
  await t.resolves(once(server, 'listening'));
  server.close();
});
