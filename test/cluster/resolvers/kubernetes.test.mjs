import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { KubernetesClusterResolver } from 'tensorfeed/cluster';
import { pickUnusedPort } from 'tensorfeed/testing';
import { cachedKubernetesServers } from '../../../scripts/setup/conda.mjs';
import { temporaryFolder, until } from '../../servers/helpers.mjs';
import { range, read } from '../../support/service.mjs';
import { fakeHttp, fault, sameSpec, serve, setEnv, skipWithout } from '../helpers.mjs';
import { startKubernetes } from './kube-apiserver.mjs';

const programs = cachedKubernetesServers();
const offCluster = (options) => new KubernetesClusterResolver({ executableLocation: 'OFF_CLUSTER', ...options });
const selecting = (selector, options) => offCluster({ jobToLabelMapping: { worker: [selector] }, ...options });

await t.test(
  'against kube-apiserver',
  { skip: skipWithout(programs, 'kube-apiserver and etcd', 'peers') },
  async (t) => {
    const { core, port, server, caFile, kubeconfigFor, addPod, setStatus } = await startKubernetes(t, programs);
    setEnv(t, { KUBECONFIG: kubeconfigFor('admin') });

    await t.test('no pod, one running, and then failed', async (t) => {
      const resolver = offCluster({ jobToLabelMapping: {} });
      sameSpec(t, await resolver.clusterSpec(), { worker: {} });
      await t.rejects(
        resolver.dispatcherAddress(),
        fault('UNAVAILABLE', 'the selector "job-name=tensorflow" in all namespaces'),
      );
      await addPod('tensorflow-abc123', { 'job-name': 'tensorflow' });
      await t.rejects(resolver.clusterSpec(), fault('UNAVAILABLE', 'is not running; phase: "Pending"'));
      await setStatus('tensorflow-abc123', { phase: 'Running', hostIP: '10.1.2.3' });
      sameSpec(t, await resolver.clusterSpec(), { worker: ['10.1.2.3:8470'] });
      await t.rejects(offCluster({ addressField: 'podIP' }).clusterSpec(), fault('UNAVAILABLE', 'has no podIP yet'));
      await setStatus('tensorflow-abc123', { phase: 'Failed', hostIP: '10.1.2.3' });
      const failed = /^Pod "tensorflow-abc123" is not running; phase: "Failed".*"job-name=tensorflow"/;
      await t.rejects(resolver.clusterSpec(), fault('FAILED_PRECONDITION', failed));
    });

    await t.test('the properties read back, and master() names a task', async (t) => {
      for (const at of range(3)) await addPod(`three-${at}`, { set: 'three' }, { hostIP: `10.1.2.${3 + at}` });
      const resolver = selecting('set=three');
      t.strictSame([resolver.taskType, resolver.taskId, await resolver.master()], [null, null, '']);
      Object.assign(resolver, { taskType: 'blah', taskIndex: 1 });
      t.strictSame([resolver.taskType, resolver.taskId, resolver.taskIndex], ['blah', 1, 1]);
      t.equal(await resolver.master('worker', 2), 'grpc://10.1.2.5:8470');
      t.equal(await resolver.master('worker', undefined, 'test'), 'test://10.1.2.4:8470');
    });

    await t.test(
      'pods are sorted within each selector after its last page, and selectors keep their order',
      async (t) => {
        // The API lists by namespace first, so the pod that sorts first is on the last page.
        await addPod('w-2', { set: 'z' }, { hostIP: '10.2.0.2' });
        await addPod('w-3', { set: 'z' }, { hostIP: '10.2.0.3' });
        await addPod('w-10', { set: 'z' }, { hostIP: '10.2.0.10' }, 'team');
        await addPod('a-0', { set: 'a' }, { hostIP: '10.2.1.0' });
        await addPod('ps-0', { set: 'ps' }, { hostIP: 'fd00::1' });
        const options = {
          jobToLabelMapping: { worker: ['set=z', 'set in (a)'], ps: ['set=ps'] },
          tfServerPort: 1,
          pageSize: 1,
        };
        const expected = { worker: ['10.2.0.10:1', '10.2.0.2:1', '10.2.0.3:1', '10.2.1.0:1'], ps: ['[fd00::1]:1'] };
        sameSpec(t, await offCluster(options).clusterSpec(), expected);

        const tokens = [];
        const listPodForAllNamespaces = (query) => {
          if (query.labelSelector === 'set=z') tokens.push(query._continue);
          return core.listPodForAllNamespaces(query);
        };
        sameSpec(
          t,
          await new KubernetesClusterResolver({
            ...options,
            overrideClient: { listPodForAllNamespaces },
          }).clusterSpec(),
          expected,
        );
        t.match(tokens, [undefined, /./, /./]);
        await t.rejects(selecting('set in (').clusterSpec(), fault('INVALID_ARGUMENT', /"set in \(".*HTTP 400/));
      },
    );

    await t.test('two pods on one node are reported, and podIP tells them apart', async (t) => {
      for (const at of range(2))
        await addPod(`twin-${at}`, { set: 'twins' }, { hostIP: '10.3.0.1', podIP: `10.4.0.${at}` });
      const notices = [];
      const onNotice = (text) => notices.push(text);
      sameSpec(t, await selecting('set=twins', { onNotice, addressField: 'podIP' }).clusterSpec(), {
        worker: ['10.4.0.0:8470', '10.4.0.1:8470'],
      });
      const byNode = selecting('set=twins', { onNotice });
      await byNode.clusterSpec();
      sameSpec(t, await byNode.clusterSpec(), { worker: ['10.3.0.1:8470', '10.3.0.1:8470'] });
      t.match(notices.join('\n'), /^The pods "twin-0" and "twin-1" have one address, 10.3.0.1:8470.*podIP.*$/);
    });

    await t.test('a token that lacks permission', async (t) => {
      setEnv(t, { KUBECONFIG: `${kubeconfigFor('viewer')}:${kubeconfigFor('admin')}` });
      const refusal = new RegExp(
        `"set=z" in all namespaces at ${server}: HTTP 403.*"viewer" cannot list.*option "namespace"`,
      );
      await t.rejects(selecting('set=z').clusterSpec(), fault('PERMISSION_DENIED', refusal));
      const inTeam = selecting('set=z', { namespace: 'team' });
      sameSpec(t, await until('the role is in force', () => inTeam.clusterSpec().catch(() => {})), {
        worker: ['10.2.0.10:8470'],
      });
      setEnv(t, { KUBECONFIG: kubeconfigFor('nobody') });
      await t.rejects(inTeam.clusterSpec(), fault('PERMISSION_DENIED', /in namespace "team".*"nobody" cannot list/));
      setEnv(t, { KUBECONFIG: kubeconfigFor('unknown') });
      await t.rejects(inTeam.clusterSpec(), fault('UNAUTHENTICATED', 'HTTP 401'));
    });

    await t.test('in a pod it uses the service account, and not the kubeconfig', async (t) => {
      const root = temporaryFolder();
      setEnv(t, { KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: port, TELEPRESENCE_ROOT: root });
      setEnv(t, { KUBECONFIG: kubeconfigFor('nobody') });
      const resolver = new KubernetesClusterResolver({ jobToLabelMapping: { worker: ['set=z'] }, namespace: 'team' });
      await t.rejects(resolver.clusterSpec(), { name: 'FeedError', message: 'serviceaccount/ca.crt' });
      const account = path.join(root, 'var/run/secrets/kubernetes.io/serviceaccount');
      mkdirSync(account, { recursive: true });
      copyFileSync(caFile, path.join(account, 'ca.crt'));
      writeFileSync(path.join(account, 'token'), 'viewer');
      sameSpec(t, await resolver.clusterSpec(), { worker: ['10.2.0.10:8470'] });
    });

    await t.test(
      'pods that run `serve` choose a new leader when theirs dies, and the reader loses nothing',
      async (t) => {
        const tfServerPort = await pickUnusedPort();
        const flags = [
          '--resolver',
          'kubernetes',
          '--off-cluster',
          '--selector',
          'worker:set=feed',
          '--address-field',
          'podIP',
        ];
        await addPod('feed-0', { set: 'feed' }, { podIP: '127.0.0.2' });
        await addPod('feed-1', { set: 'feed' }, { podIP: '127.0.0.3' });
        await addPod('feed-never-scheduled', { set: 'feed' });
        const pods = range(2).map((at) =>
          serve(t, { POD_NAME: `feed-${at}` }, ...flags, '--port', tfServerPort, '--threads', 1),
        );
        await Promise.all(
          pods.map((pod, at) => pod.prints(new RegExp(`task:${at} is ready at grpc://127.0.0.${2 + at}:`))),
        );

        const service = selecting('set=feed', { addressField: 'podIP', tfServerPort });
        const dataset = Dataset.range(200).distribute({ service, maxOutstandingRequests: 1 });
        const iterator = dataset.iterator();
        const before = await read(iterator, 10);
        pods[0].child.kill('SIGKILL');
        await setStatus('feed-0', { phase: 'Failed', podIP: '127.0.0.2' });
        t.strictSame([...before, ...(await read(iterator))], range(200));
        await pods[1].prints(/has found a new leader: itself/, 'stderr');
        t.strictSame(await Dataset.range(3).distribute({ service }).toArray(), range(3));
      },
    );
  },
);

await t.test('an expired page token starts the list over, and a silent server meets the deadline', async (t) => {
  const pod = (name, hostIP) => ({ metadata: { name }, status: { phase: 'Running', hostIP } });
  const replies = [
    { body: { items: [pod('gone', '10.0.0.9')], metadata: { continue: 'old' } } },
    { status: 410, body: { message: 'too old' } },
    { status: 429, body: { message: 'slow down' } },
    { body: { items: [], metadata: { continue: 'new' } } },
    { body: { items: [pod('here', '10.0.0.1')], metadata: {} } },
  ];
  const api = await fakeHttp(t, () => replies.shift());
  const KUBECONFIG = path.join(temporaryFolder(), 'config');
  const config = {
    clusters: [{ name: 'fake', cluster: { server: api.url, 'insecure-skip-tls-verify': true } }],
    contexts: [{ name: 'fake', context: { cluster: 'fake' } }],
    'current-context': 'fake',
  };
  setEnv(t, { KUBECONFIG });
  await t.rejects(offCluster().clusterSpec(), fault('FAILED_PRECONDITION', `Found no kubeconfig at ${KUBECONFIG}`));
  writeFileSync(KUBECONFIG, '{}');
  await t.rejects(offCluster().clusterSpec(), fault('FAILED_PRECONDITION', `Could not use ${KUBECONFIG}`));
  writeFileSync(KUBECONFIG, JSON.stringify(config));
  sameSpec(t, await offCluster().clusterSpec(), { worker: ['10.0.0.1:8470'] });
  t.strictSame(
    api.requests.map(({ query }) => query.continue),
    [undefined, 'old', undefined, undefined, 'new'],
  );

  const silence = new RegExp(`"job-name=tensorflow" in all namespaces at ${api.url}: no answer in 200 ms`);
  await t.rejects(offCluster({ timeoutMs: 200 }).clusterSpec(), fault('DEADLINE_EXCEEDED', silence));
  await api.requests.at(-1).closed;
  t.throws(() => offCluster({ executableLocation: 'MOON' }), fault('INVALID_ARGUMENT', 'executableLocation'));
});
