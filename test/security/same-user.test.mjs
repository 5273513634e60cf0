// What holds with no credentials, tried with real processes of other users.
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import t from 'tap';
import { Dataset, DispatchServer, LocalCluster, WorkerServer } from 'tensorfeed';
import { TaskServer } from 'tensorfeed/cluster';
import { pickUnusedPort } from 'tensorfeed/testing';
import { listWorkers } from '../../dist/dispatcher/server.js';
import { newToken } from '../../dist/rpc/security/credentials.js';
import { setEnv } from '../cluster/helpers.mjs';
import { launch, startService, until } from '../servers/helpers.mjs';
import { range, startCluster } from '../support/service.mjs';
import { COMMAND, newAuthority, pemsOf, refusal, started, TOKEN } from './helpers.mjs';
import { needsNamespaces, newNetwork } from './namespaces.mjs';
import { needsRoot, OTHER, processOf } from './other-user.mjs';

const NOT_OURS = refusal(new RegExp(`only its own user 0, and the caller is user ${OTHER}.*--token-file.*--insecure`));
const NOT_CALLED = refusal(new RegExp(`belongs to user ${OTHER}, and this is user 0.*TENSORFEED_INSECURE`));

const probe = createServer().listen(0, '::1');
const hasIpv6 = await once(probe, 'listening').then(Boolean, () => false);
probe.close();

// A refusal that passed for an absent server would end as UNAVAILABLE.
const read = ({ Dataset }, options) =>
  Dataset.range(3)
    .distribute({ connectTimeoutMs: 20_000, ...options })
    .toArray();

const serve = async ({ DispatchServer, WorkerServer }, options) => {
  const { address } = await DispatchServer.start(options);
  await WorkerServer.start({ ...options, dispatcherAddress: address, threads: 1 });
  return address;
};

/** Calls with Node's own HTTP/2 client, which judges no server. */
const statusOf = ({ require }, address, path, options) =>
  new Promise((resolve, reject) => {
    const session = require('node:http2').connect(`http://${address}`, options).on('error', reject);
    const end = (headers) => {
      if (headers['grpc-status'] === undefined) return;
      resolve({ status: Number(headers['grpc-status']), message: headers['grpc-message'] });
      session.destroy();
    };
    session
      .request({ ':method': 'POST', ':path': path, 'content-type': 'application/grpc', te: 'trailers' })
      .on('error', reject)
      .on('response', end)
      .on('trailers', end)
      .resume()
      .end(Buffer.alloc(5));
  });
const HEALTH = '/grpc.health.v1.Health/Check';

const needsNetwork = { skip: needsRoot.skip || needsNamespaces.skip };

async function usersOnNewHost(t) {
  const [{ address: localAddress, node }] = await newNetwork(t, 1);
  const enter = ['nsenter', ...node().slice(0, -1)];
  const [owner, other] = [0, OTHER].map((uid) => processOf(t, { uid: 0, prefix: [...enter, `--setuid=${uid}`] }));
  return { localAddress, owner, other };
}

t.test('every kind of server serves its own user, and refuses another', needsRoot, async (t) => {
  const other = processOf(t);
  const [{ dispatcher, worker }, local, test, task] = await Promise.all([
    startService(t, { allowTensorflowReaders: true }),
    started(t, LocalCluster.start({ workers: 1, threads: 1 })),
    startCluster(t, { worker: { threads: 1 } }),
    started(t, TaskServer.start({ cluster: { worker: ['127.0.0.1:0'] }, worker: { threads: 1 } })),
  ]);
  for (const [name, { target: service }] of Object.entries({ dispatcher, local, test, task })) {
    t.same(await read({ Dataset }, { service }), range(3), name);
    await t.rejects(other(read, { service }), NOT_OURS, name);
  }
  await t.rejects(other(read, { service: dispatcher.target, token: TOKEN }), NOT_OURS, 'a token that no one asked for');
  await t.rejects(
    other(({ WorkerServer }, dispatcherAddress) => WorkerServer.start({ dispatcherAddress }), dispatcher.address),
    NOT_OURS,
  );
  await t.rejects(
    other(({ Session }, target) => new Session({ target }).listDevices(), task.target),
    NOT_OURS,
  );
  await t.rejects(
    other(
      ({ Dataset, ndarray, registerDataset }, service) =>
        registerDataset(service, Dataset.fromTensors(ndarray(new Uint8Array(8 << 20)))),
      dispatcher.target,
    ),
    NOT_OURS,
  );
  for (const [{ address }, path] of [
    [dispatcher, '/tensorflow.data.DispatcherService/GetVersion'],
    [worker, '/tensorflow.data.WorkerService/GetElement'],
    [worker, HEALTH],
  ]) {
    t.match(await other(statusOf, address, path), { status: 16, message: NOT_OURS.message }, path);
  }
});

t.test('the owner is found whichever way the addresses are written', needsRoot, async (t) => {
  const [owner, other] = [processOf(t), processOf(t, { uid: OTHER + 1 })];
  const listen = async ({ DispatchServer }, host) => (await DispatchServer.start({ host })).address;
  const v4 = await owner(listen, '127.0.0.1');
  const ways = [[v4], [v4, { localAddress: '127.8.9.10' }], [await owner(listen, '127.0.0.2')]];
  if (hasIpv6) ways.push([v4.replace('127.0.0.1', '[::ffff:127.0.0.1]')], [await owner(listen, '::1')]);
  for (const [address, options = {}] of ways) {
    t.match(await owner(statusOf, address, HEALTH, options), { status: 0 }, address);
    t.match(await other(statusOf, address, HEALTH, options), { status: 16, message: `is user ${OTHER + 1}` }, address);
  }
  await t.rejects(listWorkers(v4, { insecure: true }), refusal(/the caller is user 0/), 'root is another user too');
});

t.test("a caller at the machine's other address is judged too", needsNetwork, async (t) => {
  const { localAddress, owner, other } = await usersOnNewHost(t);
  const address = await owner(async ({ DispatchServer }) => (await DispatchServer.start()).address);
  t.match(await owner(statusOf, address, HEALTH, { localAddress }), { status: 0 });
  t.match(await other(statusOf, address, HEALTH, { localAddress }), { status: 16, message: NOT_OURS.message });
});

t.test('a token, mutual TLS and insecure let other users in, and TLS alone does not', needsRoot, async (t) => {
  const other = processOf(t);
  const { ca, issue } = newAuthority('ours');
  const tls = pemsOf({ ca, ...issue() });
  for (const options of [{ token: TOKEN }, { tls: { ...tls, clientCa: tls.ca } }, { insecure: true }]) {
    const { service } = await startService(t, options, options);
    t.same(await other(read, { service, token: options.token, tls: options.tls }), range(3), Object.keys(options)[0]);
  }
  const { service } = await startService(t, { tls }, { tls });
  t.same(await read({ Dataset }, { service, tls }), range(3));
  await t.rejects(other(read, { service, tls }), refusal(/only its own user, as TLS alone.*--token-file/));
});

t.test("another user's server is called only with credentials, or when insecure", needsRoot, async (t) => {
  const other = processOf(t);
  const service = await other(serve, { insecure: true });
  for (const host of ['127.0.0.1', 'localhost', '0.0.0.0'])
    await t.rejects(read({ Dataset }, { service: service.replace('127.0.0.1', host) }), NOT_CALLED, host);
  await t.rejects(WorkerServer.start({ dispatcherAddress: service, threads: 1 }), NOT_CALLED);
  await t.rejects(listWorkers(service, { token: newToken() }), NOT_CALLED, "the token of 'local' is not for others");

  t.same(await read({ Dataset }, { service: await other(serve, { token: TOKEN }), token: TOKEN }), range(3));
  const worker = await started(t, WorkerServer.start({ dispatcherAddress: service, threads: 1, insecure: true }));
  await worker.stop();
  setEnv(t, { TENSORFEED_INSECURE: '1' });
  t.same(await read({ Dataset }, { service }), range(3));
});

t.test('a name that resolves to loopback is judged too', needsNetwork, async (t) => {
  const { owner, other } = await usersOnNewHost(t);
  // Only the resolver knows this spelling.
  const named = (address) => ({ service: address.replace('127.0.0.1', 'LOCALHOST') });
  t.same(await owner(read, named(await owner(serve, {}))), range(3));
  await t.rejects(owner(read, named(await other(serve, { insecure: true }))), NOT_CALLED);
});

/** Takes a port, and counts the connections to it. */
const occupy = ({ require }, host, port) =>
  new Promise((resolve) => {
    globalThis.visits = 0;
    globalThis.server = require('node:net').createServer(() => globalThis.visits++);
    globalThis.server.listen(port, host, resolve);
  });

t.test("a worker does not join whoever takes its dispatcher's port", needsRoot, async (t) => {
  const other = processOf(t);
  const port = await pickUnusedPort();
  const dispatcher = await started(t, DispatchServer.start({ port }));
  const worker = launch(t, [COMMAND, 'worker', '--dispatcher', dispatcher.address, '--threads', '1']);
  await Promise.all([worker.prints(/is ready/), other(() => 'ready')]);
  await dispatcher.stop();
  await other(occupy, '127.0.0.1', port);
  await worker.prints(new RegExp(`has lost the dispatcher.*belongs to user ${OTHER}`), 'stderr');
  t.equal(await other(() => (globalThis.server.close(), globalThis.visits)), 0);

  const successor = await started(t, DispatchServer.start({ port }));
  t.ok(await until('the worker is back', () => successor.numWorkers()));
});

t.test(
  "'localhost' leads to the address that this user holds",
  { skip: needsRoot.skip || (!hasIpv6 && 'needs IPv6') },
  async (t) => {
    const other = processOf(t);
    for (const [host, theirs] of [
      ['127.0.0.1', '::1'],
      ['::1', '127.0.0.1'],
    ]) {
      const port = await pickUnusedPort();
      await started(t, DispatchServer.start({ host, port }));
      await other(occupy, theirs, port);
      t.same(await listWorkers(`localhost:${port}`), [], host);
      t.equal(await other(() => globalThis.visits), 0);
    }
  },
);

const UNMAPPED = ['unshare', '--user'];
const canUnshare = spawnSync(UNMAPPED[0], [...UNMAPPED.slice(1), 'true']).status === 0;

t.test(
  'where users cannot be told apart, a server asks for credentials',
  { skip: needsRoot.skip || (!canUnshare && 'needs user namespaces') },
  async (t) => {
    const unmapped = processOf(t, { uid: 0, prefix: UNMAPPED });
    await t.rejects(unmapped(serve, {}), refusal(/user namespace.*--token-file.*--insecure/, 'FAILED_PRECONDITION'));
    t.same(await unmapped(read, { service: await unmapped(serve, { token: TOKEN }), token: TOKEN }), range(3));
    t.same(await unmapped(read, { service: 'local' }), range(3));

    const mapped = processOf(t, { uid: 0, prefix: [...UNMAPPED, '--map-root-user'] });
    const service = await mapped(serve, {});
    t.same(await read({ Dataset }, { service }), range(3));
    await t.rejects(processOf(t)(read, { service }), refusal(/only its own user 0, and the caller is user 65534/));

    const nobody = processOf(t, { uid: 65534 });
    t.same(await nobody(read, { service: await nobody(serve, {}) }), range(3), 'outside one, that id is a real user');
  },
);
