import { once } from 'node:events';
import { createServer } from 'node:net';
import t from 'tap';
import { Dataset, DispatchServer, FeedError, LocalCluster, WorkerServer } from 'tensorfeed';
import { pickUnusedPort } from 'tensorfeed/testing';
import { failureOf, launch, startService, until, upTo } from './helpers.mjs';

const read = (service, options) =>
  Dataset.range(10)
    .distribute({ service, processingMode: 'parallel_epochs', ...options })
    .toArray();

async function occupy(port) {
  const server = createServer().listen(port, '127.0.0.1');
  await once(server, 'listening');
  return () => new Promise((resolve) => server.close(resolve));
}

const shared = await DispatchServer.start();
t.teardown(() => shared.stop());
const ROLES = {
  dispatcher: (options) => new DispatchServer(options),
  worker: (options) => new WorkerServer({ dispatcherAddress: shared.target, threads: 1, ...options }),
};

await t.test('servers constructed unstarted serve once started, and a second start does nothing', async (t) => {
  const dispatcher = new DispatchServer();
  t.teardown(() => dispatcher.stop());
  t.throws(() => dispatcher.target, { code: 'FAILED_PRECONDITION', message: /no port until it has started/ });
  await Promise.all([dispatcher.start(), dispatcher.start()]);
  const worker = new WorkerServer({ dispatcherAddress: dispatcher.address, threads: 1 });
  t.teardown(() => worker.stop());
  await worker.start();
  const targets = [dispatcher.target, worker.target];
  await Promise.all([dispatcher.start(), worker.start()]);
  t.same([dispatcher.target, worker.target], targets);
  t.match(dispatcher.target, /^grpc:\/\/127\.0\.0\.1:\d+$/);
  t.same(await read(dispatcher.target), upTo(10));
});

for (const [role, make] of Object.entries(ROLES)) {
  await t.test(`a ${role} can be stopped twice and then joined`, async (t) => {
    const port = await pickUnusedPort();
    const server = make({ port });
    await server.start();
    let joined = false;
    void server.join().then(() => (joined = true));
    await shared.numWorkers();
    t.notOk(joined, 'join waits while it serves');
    await Promise.all([server.stop(), server.stop()]);
    await t.resolves(server.stop());
    await t.resolves(server.join());
    t.ok(joined);
    await t.resolves(
      occupy(port).then((free) => free()),
      'the port is free',
    );
  });

  await t.test(`a ${role} cannot be started after it has been stopped`, async (t) => {
    const [served, unstarted] = [make(), make()];
    await served.start();
    for (const server of [served, unstarted]) {
      await server.stop();
      await t.rejects(server.start(), {
        code: 'FAILED_PRECONDITION',
        message: 'Server cannot be started after it has been stopped',
      });
    }
  });

  await t.test(`a ${role} says that its port is in use, and starts once it is free`, async (t) => {
    const port = await pickUnusedPort();
    const free = await occupy(port);
    const [server, rival] = [make({ port }), make({ port, host: 'localhost' })];
    t.teardown(() => Promise.all([server.stop(), rival.stop()]));
    const message = `The ${role} could not listen on 127.0.0.1:${port}: the port is in use`;
    t.match(await failureOf(server.start()), { code: 'UNAVAILABLE', message });
    await free();
    await t.resolves(server.start());
    t.match(await failureOf(rival.start()), { code: 'UNAVAILABLE', message: /port is in use/ });
  });

  await t.test(`a ${role} refuses a host that is not loopback at the call`, async (t) => {
    for (const host of ['0.0.0.0', '::', '192.0.2.1', 'trainer.invalid', '127.0.0.1.invalid']) {
      t.throws(() => make({ host }), { code: 'INVALID_ARGUMENT', message: /not loopback.*"insecure"/ }, host);
    }
    for (const host of ['localhost', '127.0.0.2', '::1']) t.doesNotThrow(() => make({ host }), host);
    t.doesNotThrow(() => make({ host: '0.0.0.0', insecure: true }));
  });

  await t.test(`stopping a ${role} while it starts settles both calls and frees the port`, async (t) => {
    const port = await pickUnusedPort();
    const server = make({ port });
    const starting = failureOf(server.start());
    await server.stop();
    t.match(await starting, { code: 'CANCELLED', message: `The ${role} was stopped before it had started` });
    await t.resolves(server.join());
    await t.resolves(occupy(port).then((free) => free()));
  });
}

await t.test('numWorkers() counts a worker as soon as it has started, and not once it has stopped', async (t) => {
  const counts = [await shared.numWorkers()];
  const workers = [ROLES.worker(), ROLES.worker()];
  for (const step of ['start', 'stop']) {
    for (const worker of workers) {
      await worker[step]();
      counts.push(await shared.numWorkers());
    }
  }
  t.same(counts.slice(0, 3), [0, 1, 2]);
  await until('both have left', async () => (await shared.numWorkers()) === 0);
});

await t.test('numWorkers() works where the advertised address does not lead to the dispatcher', async (t) => {
  const advertise = `127.0.0.1:${await pickUnusedPort()}`;
  const dispatcher = await DispatchServer.start({ advertise });
  t.teardown(() => dispatcher.stop());
  t.equal(dispatcher.address, advertise);
  t.equal(await dispatcher.numWorkers(), 0);
});

await t.test('a read that begins before the servers start completes', async (t) => {
  const port = await pickUnusedPort();
  const notices = [];
  const reading = read(`127.0.0.1:${port}`, { onNotice: (text) => notices.push(text) });
  t.match(await until('the reader has missed the dispatcher', () => notices[0]), `dispatcher at 127.0.0.1:${port}`);
  await startService(t, { port });
  t.same(await reading, upTo(10));
});

await t.test('wrong options fail at the call, saying what was expected', async (t) => {
  const cases = [
    [() => new DispatchServer(5050), /Expected an object for the options of DispatchServer, received 5050/],
    [() => new DispatchServer({ port: '5050' }), /integer from 0 to 65535 for option "port".*"5050"/],
    [() => new DispatchServer({ port: 65536 }), /integer from 0 to 65535/],
    [() => new DispatchServer({ workdir: 'x' }), /Unknown option "workdir".*workDir/],
    [() => new DispatchServer({ workDir: '' }), /non-empty string for option "workDir"/],
    [() => new DispatchServer({ faultTolerantMode: true }), /needs a workDir/],
    [() => new DispatchServer({ jobTimeoutMs: 0 }), /positive number of milliseconds/],
    [() => new WorkerServer(), /host:port .* for option "dispatcherAddress".*undefined/],
    [() => ROLES.worker({ dispatcherAddress: 'http://localhost:1' }), /host:port or grpc:\/\/host:port/],
    [() => ROLES.worker({ dispatcherAddress: 'localhost:0' }), /host:port/],
    [() => ROLES.worker({ threads: 0 }), /integer from 1 to 1024 for option "threads"/],
    [() => ROLES.worker({ functionMemoryMb: 1 }), /integer of 64 or more/],
  ];
  for (const [call, message] of cases) t.throws(call, { name: 'FeedError', code: 'INVALID_ARGUMENT', message });
  const error = await failureOf(LocalCluster.start({ workers: -1 }));
  t.type(error, FeedError);
  t.match(error.message, /option "workers" of LocalCluster\.start/);
});

await t.test('a worker whose dispatcher is absent gives a notice, and then UNAVAILABLE', async (t) => {
  const address = `127.0.0.1:${await pickUnusedPort()}`;
  const program = `require('tensorfeed').WorkerServer
    .start({ dispatcherAddress: '${address}', threads: 1, connectTimeoutMs: 2400 })
    .catch((error) => console.log(error.code, error.message))`;
  const { status, stdout, stderr } = await launch(t, ['-e', program]).ended;
  t.match(stderr, `tensorfeed: Waiting for the dispatcher at ${address}`);
  t.match(stdout, new RegExp(`^UNAVAILABLE .*the dispatcher at ${address}`));
  t.equal(status, 0);
});

await t.test('a worker that waits for its dispatcher can be stopped', async (t) => {
  const silent = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1');
  t.teardown(() => void silent.close());
  await once(silent, 'listening');
  const worker = ROLES.worker({ dispatcherAddress: `127.0.0.1:${silent.address().port}` });
  const starting = failureOf(worker.start());
  await once(silent, 'connection');
  await worker.stop();
  t.match(await starting, { code: 'CANCELLED' });
});

await t.test("a worker's address given as the service or the dispatcher is called a worker's", async (t) => {
  const { worker } = await startService(t);
  const expected = { code: 'UNIMPLEMENTED', message: /This is a tensorfeed worker/ };
  t.match(await failureOf(read(worker.target)), expected);
  t.match(await failureOf(ROLES.worker({ dispatcherAddress: worker.target }).start()), expected);
});
