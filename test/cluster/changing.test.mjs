// Clusters whose members come and go, through injected API clients.
import { mkdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import {
  ClusterSpec,
  GCEClusterResolver,
  KubernetesClusterResolver,
  SimpleClusterResolver,
  TaskServer,
  TPUClusterResolver,
  UnionClusterResolver,
} from 'tensorfeed/cluster';
import { pickUnusedPort } from 'tensorfeed/testing';
import { temporaryFolder } from '../servers/helpers.mjs';
import { fault, sameSpec, setEnv } from './helpers.mjs';

const port = await pickUnusedPort();
const at = (host) => `127.0.0.${host}:${port}`;

/** A pod is pending unless it has a `host`, the last number of its address. */
const pod = (name, { host, born = 0, namespace = 'a', phase = host ? 'Running' : 'Pending' } = {}) => ({
  metadata: { name, namespace, creationTimestamp: new Date(born * 1000) },
  status: { phase, hostIP: host && `127.0.0.${host}` },
});

/** Gives the lists in turn, and then the last one for ever. */
const inTurn = (lists) => (lists.length > 1 ? lists.shift() : lists[0]);

const kubernetes = (...lists) =>
  new KubernetesClusterResolver({
    tfServerPort: port,
    overrideClient: { listPodForAllNamespaces: async () => ({ items: inTurn(lists) }) },
  });

function gce(...lists) {
  const service = {
    instanceGroups: {
      listInstances: async () => ({ data: { items: inTurn(lists).map((instance) => ({ instance })) } }),
    },
    instances: { get: async ({ instance }) => ({ data: { networkInterfaces: [{ networkIP: instance }] } }) },
  };
  return new GCEClusterResolver({ project: 'p', zone: 'z', instanceGroup: 'g', port, service });
}

async function placeIn(cluster, options) {
  const server = await TaskServer.start({ cluster, worker: { threads: 1 }, ...options });
  await server.stop();
  return [server.taskIndex, server.address];
}

await t.test('the oldest pod leads, whatever the names of newer ones', async (t) => {
  const old = pod('m', { host: 2, born: 1 });
  t.equal(await kubernetes([old, pod('b', { born: 2 })]).dispatcherAddress(), at(2));
  const grown = kubernetes([old, pod('b', { host: 3, born: 2 })]);
  t.equal(await grown.dispatcherAddress(), at(2));
  sameSpec(t, await grown.clusterSpec(), { worker: [at(3), at(2)] });
  t.equal(await kubernetes([old, pod('b', { host: 3, born: 1 })]).dispatcherAddress(), at(3), 'of one age, the first');
  await t.rejects(kubernetes([old, pod('z')]).dispatcherAddress(), fault('UNAVAILABLE', 'Pod "z" is not running'));

  setEnv(t, { POD_NAME: 'm' });
  const server = await TaskServer.start({ cluster: grown, worker: { threads: 1 } });
  t.teardown(() => server.stop());
  t.strictSame(await Dataset.range(2).distribute({ service: grown }).toArray(), [0, 1], 'servers agree with readers');
});

const ago = (seconds) => new Date(Date.now() - seconds * 1000);

/** A pod that has not been ready for `unready` seconds, and whose container began `started` seconds ago. */
function ailing(record, { unready, started = 3600, restartCount = 0, ContainersReady = 'False' }) {
  const conditions = [
    { type: 'Ready', status: 'False', lastTransitionTime: ago(unready) },
    { type: 'ContainersReady', status: ContainersReady },
  ];
  const containerStatuses = [{ restartCount, state: { running: { startedAt: ago(started) } } }];
  return { ...record, status: { ...record.status, conditions, containerStatuses } };
}

const withMetadata = (record, more) => ({ ...record, metadata: { ...record.metadata, ...more } });
const deleted = (record) => withMetadata(record, { deletionTimestamp: ago(0) });

await t.test('a leader that has long been unready is passed over, unless it is still starting', async (t) => {
  const [first, second] = [pod('a', { host: 2, born: 1 }), pod('b', { host: 3, born: 2 })];
  const leader = (...pods) => kubernetes(pods).dispatcherAddress();
  const starting = { unready: 600, started: 500 };
  const crashing = { unready: 600, started: 1, restartCount: 5 };
  const lost = { unready: 600, ContainersReady: 'True' };
  for (const [why, state, host] of [
    ['its probe fails', { unready: 600 }, 3],
    ['it keeps crashing', crashing, 3],
    ['its node is lost', lost, 3],
    ['it has just restarted', { ...crashing, unready: 2 }, 2],
    ['it has never been ready', starting, 2],
  ]) {
    t.equal(await leader(ailing(first, state), second), at(host), why);
    t.equal(await leader(ailing(first, state), ailing(second, starting)), at(host), `${why}, and the other waits`);
  }
  t.equal(
    await leader(ailing(first, crashing), ailing(second, crashing)),
    at(2),
    'of pods that are all down, the oldest',
  );

  const spec = (...pods) => kubernetes(pods).clusterSpec();
  t.strictSame((await spec(ailing(first, starting), ailing(second, crashing))).jobTasks('worker'), [at(2), at(3)]);
  await t.rejects(spec(ailing(first, lost), second), fault('UNAVAILABLE', /"a" is not ready.*node has stopped/));
  const gated = { ...ailing(first, lost), spec: { readinessGates: [{ conditionType: 'example.com/joined' }] } };
  t.strictSame((await spec(gated)).jobTasks('worker'), [at(2)], 'a gate is no lost node');
});

await t.test("a pod that goes shifts no numbered pod's index", async (t) => {
  const third = { jobName: 'worker', taskIndex: 2 };
  const set = [0, 1, 2, 3].map((index) => pod(`w-${index}`, { host: 2 + index }));
  const leaving = kubernetes(set.with(0, deleted(set[0])));
  await t.rejects(leaving.clusterSpec(), fault('UNAVAILABLE', 'Pod "w-0" is being deleted'));
  t.equal(await leaving.dispatcherAddress(), at(3));
  t.strictSame(await placeIn(leaving, third), [2, at(4)]);
  t.strictSame(await placeIn(kubernetes(set.with(1, pod('w-1', { phase: 'Failed' }))), third), [2, at(4)]);

  const ofJob = (index, suffix, options) =>
    withMetadata(pod(`j-${index}-${suffix}`, options), {
      generateName: `j-${index}-`,
      labels: { 'batch.kubernetes.io/job-completion-index': String(index) },
    });
  const job = [
    ofJob(0, 'bbbbb', { phase: 'Failed' }),
    ofJob(0, 'ccccc', { phase: 'Failed' }),
    deleted(ofJob(1, 'bbbbb', { host: 9 })),
    ofJob(1, 'ccccc', { host: 3 }),
    ofJob(2, 'bbbbb', { host: 4 }),
  ];
  t.strictSame(await placeIn(kubernetes(job), third), [2, at(4)]);

  const rolling = kubernetes([deleted(pod('d-24567', { host: 2 })), pod('d-x7k2p', { host: 3 })]);
  t.strictSame((await rolling.clusterSpec()).jobTasks('worker'), [at(3)], "a Deployment's pod has no place to keep");
});

await t.test('a server waits until it is listed, but not for a job that cannot come', async (t) => {
  setEnv(t, { POD_NAME: 'me' });
  const me = pod('me', { host: 2 });
  t.strictSame(await placeIn(kubernetes([], [me])), [0, at(2)]);
  t.strictSame(await placeIn(gce([], ['127.0.0.2'])), [0, at(2)]);
  const second = { jobName: 'worker', taskIndex: 1 };
  t.strictSame(await placeIn(gce(['127.0.0.2'], ['127.0.0.2', '127.0.0.3']), second), [1, at(3)]);
  await t.rejects(placeIn(kubernetes([]), { connectTimeoutMs: 300 }), { message: 'none is named "me"' });
  await t.rejects(placeIn(kubernetes([me]), { ...second, jobName: 'ps' }), fault('NOT_FOUND', 'There is no /job:ps'));
});

await t.test('a pod knows itself from a namesake in another namespace', async (t) => {
  setEnv(t, { POD_NAME: 'me' });
  const twins = kubernetes([pod('me', { host: 2, namespace: 'dev' }), pod('me', { host: 3, namespace: 'prod' })]);
  await t.rejects(placeIn(twins), fault('FAILED_PRECONDITION', /"dev" and "prod".*POD_NAMESPACE/));
  t.equal(await twins.dispatcherAddress(), at(2), 'a reader need not know');

  const root = temporaryFolder();
  const account = path.join(root, 'var/run/secrets/kubernetes.io/serviceaccount');
  mkdirSync(account, { recursive: true });
  writeFileSync(path.join(account, 'namespace'), 'prod');
  setEnv(t, { KUBERNETES_SERVICE_HOST: '127.0.0.1', TELEPRESENCE_ROOT: root });
  t.strictSame(await placeIn(twins), [1, at(3)]);
  setEnv(t, { POD_NAMESPACE: 'dev' });
  t.strictSame(await placeIn(twins), [0, at(2)]);
});

await t.test('a union is as lenient as its members', async (t) => {
  const pods = kubernetes([
    pod('a', { born: 3 }),
    pod('b', { phase: 'Failed' }),
    pod('me', { host: 2, born: 1 }),
    pod('z', { born: 3 }),
  ]);
  const fixed = (cluster) => new SimpleClusterResolver({ clusterSpec: new ClusterSpec(cluster) });
  t.equal(await new UnionClusterResolver(pods, fixed({ worker: [at(3)] })).dispatcherAddress(), at(2));
  const waiting = kubernetes([pod('a'), pod('b', { host: 2 })]);
  await t.rejects(new UnionClusterResolver(waiting).dispatcherAddress(), fault('UNAVAILABLE', 'Pod "a"'));
  t.equal(await new UnionClusterResolver(waiting, fixed({ chief: [at(4)] })).dispatcherAddress(), at(4));
  const tpu = new TPUClusterResolver({ tpu: `grpc://${at(5)},grpc://${at(6)}`, jobName: 'tpu' });
  t.equal(await new UnionClusterResolver(tpu, { taskId: 1 }).dispatcherAddress(), at(5));

  setEnv(t, { POD_NAME: 'me' });
  t.strictSame(await placeIn(new UnionClusterResolver(fixed({ worker: [at(3)] }), pods)), [2, at(2)]);
});
