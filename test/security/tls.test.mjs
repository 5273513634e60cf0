import { readFileSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import t from 'tap';
import { Dataset, DispatchServer, fromDatasetId, LocalCluster, registerDataset, WorkerServer } from 'tensorfeed';
import { Session, TFConfigClusterResolver } from 'tensorfeed/cluster';
import { createInProcessCluster } from 'tensorfeed/testing';
import { listWorkers } from '../../dist/dispatcher/server.js';
import { nativeEnvironment } from '../../dist/rpc/native-network.js';
import { setEnv } from '../cluster/helpers.mjs';
import { range, sorted, startCluster } from '../support/service.mjs';
import { newAuthority, pemsOf, refusal, started, TOKEN } from './helpers.mjs';

const [ours, theirs] = [newAuthority('ours'), newAuthority('theirs')];
const { ca } = ours;
const [server, client, expired] = [ours.issue(), ours.issue('DNS:reader'), ours.issue(undefined, -1)];
const mutual = await startCluster(t, { worker: { threads: 2 }, tls: { ...server, clientCa: ca } });
const good = { service: mutual.target, tls: { ca, ...client } };

// A refusal that passed for an absent server would end as UNAVAILABLE.
const read = (options) =>
  Dataset.range(5)
    .map((x) => x + 1)
    .distribute({ connectTimeoutMs: 20_000, ...options })
    .toArray();

/** A listener with files that a server would refuse to start with. */
function listenWith(t, files) {
  const listener = nativeEnvironment(undefined, { tls: pemsOf(files) }).network.listen('127.0.0.1:0', () => t.fail());
  t.teardown(() => listener.stop());
  return `grpcs://127.0.0.1:${listener.port}`;
}

t.test('every way of reading works under mutual TLS', async (t) => {
  t.match(mutual.target, /^grpcs:\/\//);
  t.equal(await mutual.numWorkers(), 1);
  t.same(await read(good), range(6, 1));
  t.same(await read({ ...good, processingMode: 'parallel_epochs' }), range(6, 1));
  t.same(await read({ service: mutual.dispatcher.address, tls: pemsOf(good.tls) }), range(6, 1), 'PEM, no scheme');
  const resolver = { dispatcherAddress: async () => mutual.target };
  t.same(await read({ ...good, service: resolver }), range(6, 1));
  await t.rejects(read({ service: resolver }), /Expected no grpcs:\/\/.*"tls"/, 'never a silent downgrade');

  const datasetId = await registerDataset(mutual.target, Dataset.range(4), { tls: good.tls });
  t.same(sorted(await fromDatasetId({ ...good, datasetId, jobName: 'shared' }).toArray()), range(4));
  setEnv(t, { TENSORFEED_TLS_CA: ca, TENSORFEED_TLS_CERT: client.cert, TENSORFEED_TLS_KEY: client.key });
  t.same(await read({ service: mutual.target }), range(6, 1), 'grpcs:// takes the files from the environment');
});

t.test('each fault of TLS fails at once, and names its cause', async (t) => {
  const plain = await started(t, DispatchServer.start());
  const faults = [
    [{ tls: { ...client, ca: theirs.ca } }, /comes from a CA \(CN=ours\) that this side does not trust.*--tls-ca/],
    [{ tls: undefined }, /comes from a CA \(CN=ours\) that this side does not trust/],
    [{ service: listenWith(t, expired) }, /certificate of the server at 127.0.0.1:\d+ expired on 2\d+-.*Renew it/],
    [{ tls: { ...good.tls, serverName: 'other' } }, /is for IP Address:127.0.0.1, DNS:localhost, and not for other/],
    [{ service: listenWith(t, client) }, /is for DNS:reader, and not for 127.0.0.1.*--tls-server-name/],
    [{ tls: { ca } }, /A client certificate is required/],
    [{ tls: { ca, ...theirs.issue() } }, /refused this side's certificate, which must come from a CA in/],
    [{ service: mutual.dispatcher.address, tls: undefined }, /speaks only TLS.*grpcs:\/\//],
    [{ service: plain.address }, /does not speak TLS/],
  ];
  for (const [options, message] of faults)
    await t.rejects(read({ ...good, ...options }), refusal(message), message.source);

  await t.rejects(
    listWorkers(mutual.dispatcher.address, { tls: pemsOf({ ca, ...expired }) }),
    refusal(/refused this side's certificate, which expired on/),
    'one that expires while its reader runs',
  );
  await t.rejects(
    WorkerServer.start({ dispatcherAddress: mutual.target, threads: 1, tls: { ...server, ca: theirs.ca } }),
    refusal(/does not trust/),
  );
});

t.test('files that cannot work are refused before any call, and no error shows a key', async (t) => {
  const key = readFileSync(server.key, 'utf8');
  const body = key.split('\n')[1];
  const faults = [
    [expired, /certificate in option "tls" of DispatchServer expired on/],
    [{ cert: server.cert, key: client.key }, /not that of its certificate/],
    [newAuthority('weak', 'rsa:1024').selfSigned, /too weak.*key too small/],
    [{ cert: server.cert }, /both a cert and its key/],
    [{ cert: key, key }, /Expected certificates in PEM/],
    [{ cert: server.cert, key: server.cert }, /Expected a private key/],
    [{ cert: server.cert, key: body }, /Could not read the file for option "key"/],
    [{ ...server, ca: `${ca}.gone` }, /Could not read .*ca.pem.gone for option "ca".*ENOENT/],
    [{ ca }, /needs a certificate/],
    [key, /Expected true, or an object/],
  ];
  for (const [tls, message] of faults) {
    const error = t.throws(() => new DispatchServer({ tls }), { code: 'INVALID_ARGUMENT', message });
    t.notOk(error.message.includes(body.slice(0, 20)));
  }
  t.throws(() => new DispatchServer({ tls: server, allowTensorflowReaders: true }), /TensorFlow's client has no TLS/);
  t.throws(() => new WorkerServer({ dispatcherAddress: mutual.target }), /needs a certificate/);
});

t.test('no address but loopback without a token, mutual TLS or insecure', async (t) => {
  const host = '0.0.0.0';
  for (const options of [{}, { tls: server }, { tls: { ...server, ca } }])
    t.throws(() => new DispatchServer({ host, ...options }), /not loopback.*token.*mutual TLS.*"insecure"/);
  for (const options of [{ token: TOKEN }, { tls: { ...server, clientCa: ca } }, { insecure: true }])
    t.doesNotThrow(() => new DispatchServer({ host, ...options }));
});

t.test('one name can stand for every server, and one self-signed certificate for a whole cluster', async (t) => {
  const tls = { ca, serverName: 'feed.test' };
  const named = await started(t, LocalCluster.start({ workers: 1, tls: { ...ours.issue('DNS:feed.test'), ...tls } }));
  t.equal(await named.numWorkers(), 1);
  t.same(await read({ service: named.target, tls }), range(6, 1));

  const dispatcher = await started(t, DispatchServer.start({ tls: theirs.selfSigned }));
  await started(t, WorkerServer.start({ dispatcherAddress: dispatcher.target, threads: 1, tls: theirs.selfSigned }));
  t.equal(await dispatcher.numWorkers(), 1);
  t.same(await read({ service: dispatcher.target, tls: { ca: theirs.ca } }), range(6, 1));
});

t.test('task servers, sessions and resolvers take a token and TLS', async (t) => {
  const cluster = await started(t, createInProcessCluster({ hasChief: true, token: TOKEN, tls: { ...server, ca } }));
  const credentials = { token: TOKEN, tls: { ca } };
  t.same(await read({ service: cluster.resolver, ...credentials }), range(6, 1));
  t.match(await cluster.cachedSession().listDevices(), [{ deviceType: 'CPU' }]);
  const { target } = cluster;
  t.equal(await new Session({ target, ...credentials }).run(() => 7), 7);
  await t.rejects(
    new Session({ target, tls: { ca } }).run(() => 7),
    refusal(/A token is required/),
  );
  await t.rejects(new Session({ target, token: TOKEN, tls: { ca: theirs.ca } }).listDevices(), refusal(/not trust/));

  setEnv(t, { TF_CONFIG: JSON.stringify({ cluster: cluster.spec, task: { type: 'worker', index: 0 } }) });
  t.type(await new TFConfigClusterResolver(credentials).numAccelerators(), 'object');
  await t.rejects(new TFConfigClusterResolver({ tls: { ca } }).numAccelerators(), refusal(/A token is required/));
});

t.test('workers fetch from each other with their own certificate and token', async (t) => {
  const pair = await startCluster(t, { workers: 2, tls: { ...server, clientCa: ca }, token: TOKEN });
  const pids = Dataset.range(200)
    .map(async () => (await delay(1), process.pid))
    .filter(Boolean)
    .batch(200);
  const notices = [];
  const options = {
    service: pair.target,
    token: TOKEN,
    tls: { ca, ...ours.issue() },
    onNotice: (text) => notices.push(text),
  };
  const [batch] = await pids.distribute(options).toArray();
  t.equal(new Set(batch.data).size, 2, 'one batch has what both workers made');
  t.strictSame(notices, []);
});
