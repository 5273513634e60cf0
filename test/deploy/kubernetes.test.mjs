import { spawnSync } from 'node:child_process';
import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { inRoot } from '../../scripts/lib/paths.mjs';
import { output } from '../../scripts/lib/run.mjs';
import { cachedKubectl, cachedKubernetesServers } from '../../scripts/setup/conda.mjs';
import { skipWithout } from '../cluster/helpers.mjs';
import { startKubernetes } from '../cluster/resolvers/kube-apiserver.mjs';
import { blocksOf, needsTorch, readPage, userProject } from '../docs/pages.mjs';
import { temporaryFolder, until } from '../servers/helpers.mjs';
import { startPod } from './pods.mjs';

const [servers, program] = [cachedKubernetesServers(), cachedKubectl()];
const GUIDE = readPage('docs/guides/kubernetes.md');
const [VOLUME_PATCH, TRAINER_VARIABLES] = blocksOf(GUIDE, 'yaml');
const [MAKE_TOKEN] = blocksOf(GUIDE, 'sh')[1].split('\n');

/** A copy of the manifests, filled in as the guide says. */
function manifests(components) {
  const cwd = temporaryFolder();
  const folder = path.join(cwd, 'deploy/kubernetes');
  cpSync(inRoot('deploy/kubernetes'), folder, { recursive: true });
  output('sh', ['-ec', MAKE_TOKEN], { cwd });
  const file = path.join(folder, 'kustomization.yaml');
  const settings = readFileSync(file, 'utf8').replace('components: []', `components: [${components}]`);
  writeFileSync(file, settings + VOLUME_PATCH);
  return folder;
}

/** What the guide's trainer finds in its environment. */
function trainerToken(objects) {
  const [, name, key] = /TENSORFEED_TOKEN.*secretKeyRef: \{ name: (\S+), key: (\S+) \}/s.exec(TRAINER_VARIABLES);
  return atob(objects[`Secret/${name}`].data[key]);
}

/** Runs the guide's trainers, with the address and the volume that the pods have here. */
async function checkTrainers(t, objects, address, root) {
  writeFileSync(path.join(root, 'data/sales.csv'), `price,units\n${'9.5,1\n'.repeat(200)}`);
  const text = GUIDE.replaceAll('tensorfeed-dispatcher:5050', address).replaceAll('/data/', `${root}/data/`);
  const project = userProject(t, { TENSORFEED_TOKEN: trainerToken(objects) });
  await t.test("the guide's TypeScript trainer", async (t) => project.run(t, text, 'js'));
  await t.test("the guide's PyTorch trainer", needsTorch, async (t) => project.run(t, text, 'python'));
}

/** Gives a folder with the three files of the Secret tensorfeed-tls. */
function certificateFiles() {
  const cwd = temporaryFolder();
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=tensorfeed';
  const rest = '-addext subjectAltName=DNS:tensorfeed-dispatcher -keyout tls.key -out tls.crt';
  output('openssl', `${request} ${rest}`.split(' '), { cwd });
  cpSync(path.join(cwd, 'tls.crt'), path.join(cwd, 'ca.crt'));
  return cwd;
}

const selects = (selector, workload) =>
  Object.entries(selector).every(([label, value]) => workload.spec.template.metadata.labels[label] === value);

/** Starts the pods that the API server has stored, and reads through them. */
async function checkPods(t, objects, scheme, credentials) {
  const workloads = Object.values(objects).filter(({ spec }) => spec?.template);
  const service = objects['Service/tensorfeed-dispatcher'];
  const autoscaler = objects['HorizontalPodAutoscaler/tensorfeed-worker'].spec;
  const served = workloads.filter((workload) => selects(service.spec.selector, workload));
  t.strictSame(
    served.map(({ metadata }) => metadata.name),
    ['tensorfeed-dispatcher'],
    'the Service selects the dispatcher alone',
  );
  const scaled = objects[`${autoscaler.scaleTargetRef.kind}/${autoscaler.scaleTargetRef.name}`];

  const dispatcher = await startPod(t, served[0], objects);
  const [{ port, targetPort }] = service.spec.ports;
  const address = dispatcher.addressOf(targetPort);
  const worker = await startPod(t, scaled, objects, { [`${service.metadata.name}:${port}`]: address });
  for (const probe of ['startupProbe', 'livenessProbe', 'readinessProbe'])
    await Promise.all([dispatcher.passes(probe), worker.passes(probe)]);

  if (scheme === 'grpc') await checkTrainers(t, objects, address, worker.root);

  const token = trainerToken(objects).trim();
  const [inside, outside] = ['data/a.txt', 'tmp/b.txt'].map((name) => path.join(worker.root, name));
  for (const file of [inside, outside]) writeFileSync(file, 'one\ntwo\n');
  const suffix = '!';
  const read = (file, options) =>
    Dataset.textLines(file)
      .map((line) => line + suffix)
      .distribute({ service: `${scheme}://${address}`, ...credentials, ...options })
      .toArray();
  t.strictSame(await read(inside, { token }), ['one!', 'two!']);
  await t.rejects(read(inside), { code: 'UNAUTHENTICATED' });
  await t.rejects(read(outside, { token }), { code: 'PERMISSION_DENIED' });
  const cache = path.join(worker.root, 'cache');
  const cached = Dataset.textLines(inside).cache(cache);
  await cached.distribute({ service: `${scheme}://${address}`, ...credentials, token }).toArray();
  t.match(readdirSync(cache).join(), '.sqlite', 'a cache has a folder');
  const { containers, volumes } = scaled.spec.template.spec;
  const writable = containers[0].volumeMounts.filter(({ readOnly }) => !readOnly).map(({ name }) => name);
  t.strictSame(writable, ['cache', 'tmp'], "the users' volume is read-only");
  t.ok(
    writable.every((name) => volumes.find((volume) => volume.name === name).emptyDir),
    'no two workers write to one volume',
  );
  t.ok(existsSync(path.join(dispatcher.root, 'var/lib/tensorfeed/work/state.sqlite')), 'the state is on the volume');

  const scrapePort = served[0].spec.template.metadata.annotations['prometheus.io/port'];
  const metrics = await (await dispatcher.get({ port: scrapePort, path: '/metrics' })).text();
  t.match(metrics, new RegExp(`^${autoscaler.metrics[0].external?.metric.name ?? 'tensorfeed_\\w+'} \\d`, 'm'));

  for (const pod of [worker, dispatcher]) {
    pod.child.kill('SIGTERM');
    const { status, stderr } = await pod.ended;
    t.equal(status, 0);
    t.doesNotThrow(
      () =>
        stderr
          .trim()
          .split('\n')
          .forEach((line) => JSON.parse(line)),
      'the log is JSON',
      { stderr },
    );
  }
}

const skip = skipWithout(servers && program, 'kube-apiserver, etcd and kubectl', 'peers');
await t.test('the manifests', { skip }, async (t) => {
  const { core, kubeconfigFor, startControllers } = await startKubernetes(t, servers);
  const connection = ['--kubeconfig', kubeconfigFor('admin'), '--cache-dir', temporaryFolder(), '--namespace', 'feed'];
  const kubectl = (...args) => spawnSync(program, [...connection, ...args], { encoding: 'utf8' });
  const apply = (folder, ...flags) =>
    kubectl('apply', '--warnings-as-errors', '--validate=strict', '-k', folder, ...flags);
  const stored = () => {
    const { items } = JSON.parse(kubectl('get', 'secret,service,pvc,deployment,hpa', '-o', 'json').stdout);
    return Object.fromEntries(items.map((item) => [`${item.kind}/${item.metadata.name}`, item]));
  };
  const labels = { 'pod-security.kubernetes.io/warn': 'restricted' };
  await core.createNamespace({ body: { metadata: { name: 'feed', labels } } });
  const volume = { accessModes: ['ReadOnlyMany'], resources: { requests: { storage: '1Gi' } } };
  const claim = { metadata: { name: 'my-data' }, spec: volume };
  await core.createNamespacedPersistentVolumeClaim({ namespace: 'feed', body: claim });

  await t.test('with a token: accepted under the restricted Pod Security Standard, and they serve', async (t) => {
    t.hasStrict(apply(manifests([])), { status: 0, stderr: '' });
    await checkPods(t, stored(), 'grpc', {});
  });

  await t.test('with TLS, and scaled on demand', async (t) => {
    const files = certificateFiles();
    t.equal(kubectl('create', 'secret', 'generic', 'tensorfeed-tls', '--from-file', files).status, 0);
    t.hasStrict(apply(manifests(['tls', 'scale-on-demand'])), { status: 0, stderr: '' });
    const tls = { ca: readFileSync(path.join(files, 'ca.crt'), 'utf8'), serverName: 'tensorfeed-dispatcher' };
    await checkPods(t, stored(), 'grpcs', { tls });
  });

  await t.test('a dispatcher that no kubelet will ever end is replaced, on a claim for one node', async (t) => {
    startControllers('deployment,replicaset');
    const query = { namespace: 'feed', labelSelector: 'app.kubernetes.io/component=dispatcher' };
    const pods = async () => (await core.listNamespacedPod(query)).items;
    const { metadata, spec } = await until('the dispatcher has a pod', async () => (await pods()).at(0));
    const own = { namespace: 'feed', name: metadata.name };
    await core.createNamespacedPodBinding({ ...own, body: { metadata: own, target: { kind: 'Node', name: 'lost' } } });
    // What the control plane does once the pod's toleration of a lost node has run out.
    await core.deleteNamespacedPod(own);
    await until('it has a second', async () => (await pods()).length === 2);
    t.match(spec.tolerations, [{ key: 'node.kubernetes.io/unreachable', tolerationSeconds: 30 }]);

    const objects = stored();
    const { claimName } = spec.volumes.find(({ name }) => name === 'state').persistentVolumeClaim;
    t.strictSame(objects[`PersistentVolumeClaim/${claimName}`].spec.accessModes, ['ReadWriteOnce']);
    t.equal(objects['Deployment/tensorfeed-dispatcher'].spec.strategy.type, 'Recreate');
  });

  await t.test('that server refuses a misspelt field, and a pod that may be root', async (t) => {
    for (const [from, to, stderr] of [
      ['livenessProbe', 'livelinessProbe', 'unknown field'],
      ['runAsNonRoot: true', 'runAsNonRoot: false', 'would violate PodSecurity'],
    ]) {
      const folder = manifests([]);
      const file = path.join(folder, 'base/worker.yaml');
      writeFileSync(file, readFileSync(file, 'utf8').replace(from, to));
      t.match(apply(folder, '--dry-run=server'), { status: 1, stderr });
    }
  });
});
