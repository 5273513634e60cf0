import t from 'tap';
import { Session, TPUClusterResolver } from 'tensorfeed/cluster';
import { apiError, checkApiFailures, credentials, fakeMetadata } from './google.mjs';
import { fakeHttp, fault, sameSpec, setEnv } from '../helpers.mjs';

const NODE = 'projects/test-project/locations/us-central1-c/nodes/test-tpu';
const PLACE = { tpu: 'test-tpu', project: 'test-project', zone: 'us-central1-c' };
const METADATA = {
  'project/project-id': 'test-project',
  'instance/zone': 'projects/123/zones/us-central1-c',
  'instance/network-interfaces/0/ip': '10.128.1.2',
};
const FOUR = ['10.2.3.7', '10.2.3.4', '10.2.3.5', '10.2.3.6'];
const ready = (...ips) => ({ state: 'READY', networkEndpoints: ips.map((ipAddress) => ({ ipAddress, port: 8470 })) });

/** A resolver whose API knows one node. */
async function resolverFor(t, node, options) {
  const api = await fakeHttp(t, ({ path }) => (path.endsWith(`/${NODE}`) ? { body: node } : apiError(404)));
  const resolver = new TPUClusterResolver({ ...PLACE, credentials: credentials(), apiEndpoint: api.url, ...options });
  return Object.assign(resolver, { api });
}

t.test('a READY node gives its workers in order', async (t) => {
  const cases = [
    [{ ...ready('10.1.2.3'), health: 'UNHEALTHY_MAINTENANCE' }, ['10.1.2.3:8470']],
    [ready(...FOUR), FOUR.map((ip) => `${ip}:8470`)],
    [{ state: 'READY', ipAddress: '10.1.2.3', port: '8471' }, ['10.1.2.3:8471']],
  ];
  for (const [node, worker] of cases) {
    const resolver = await resolverFor(t, node);
    sameSpec(t, await resolver.clusterSpec(), { worker });
    t.strictSame([await resolver.master(), await resolver.getMaster()], Array(2).fill(`grpc://${worker[0]}`));
    t.match(
      resolver.api.requests,
      Array(3).fill({ path: `/v1/${NODE}`, headers: { authorization: 'Bearer test-token' } }),
    );
  }
});

t.test('version 2 of the API, a port of our own, a discovery document and an injected client', async (t) => {
  const networkEndpoints = [{ ipAddress: 'fd00::1', accessConfig: { externalIp: '203.0.113.1' } }];
  const node = { state: 'READY', runtimeVersion: 'tpu-vm-base', acceleratorConfig: { type: 'V4' }, networkEndpoints };
  const v2 = await resolverFor(t, node, { apiVersion: 'v2', jobName: 'tpu', credentials: null });
  sameSpec(t, await v2.clusterSpec(), { tpu: ['[fd00::1]:8470'] });
  t.strictSame([v2.api.requests[0].path, v2.api.requests[0].headers.authorization], [`/v2/${NODE}`, undefined]);
  t.strictSame([v2.getJobName(), v2.getCoordinationServiceLeader(), await v2.node()], ['tpu', '/job:tpu/task:0', node]);
  t.equal(await (await resolverFor(t, node, { port: 5050, jobName: 'tpu' })).dispatcherAddress(), '[fd00::1]:5050');

  const discovery = await fakeHttp(t, () => ({ body: { rootUrl: `${v2.api.url}/`, servicePath: '' } }));
  setEnv(t, { TPU_API_DISCOVERY_URL: `${discovery.url}/{api}/{apiVersion}` });
  const options = { apiEndpoint: 'http://127.0.0.1:9', discoveryUrl: 'http://127.0.0.1:9' };
  t.equal(await (await resolverFor(t, {}, options)).master(), 'grpc://[fd00::1]:8470');
  t.equal(discovery.requests[0].path, '/tpu/v1');

  const get = async ({ name }) => ({ data: name === NODE && ready('10.1.2.3') });
  const service = { projects: { locations: { nodes: { get } } } };
  t.equal(await new TPUClusterResolver({ tpu: NODE, service }).master(), 'grpc://10.1.2.3:8470');
});

t.test('a coordinator has the given address, or a port that is really served', async (t) => {
  await fakeMetadata(t, METADATA);
  const given = await resolverFor(t, ready('10.1.2.3'), {
    coordinatorName: 'lead',
    coordinatorAddress: '10.128.1.5:10203',
  });
  sameSpec(t, await given.clusterSpec(), { worker: ['10.1.2.3:8470'], lead: ['10.128.1.5:10203'] });

  const resolver = await resolverFor(t, ready('10.1.2.3'), { coordinatorName: 'lead' });
  const port = (await resolver.master('lead', 0)).split(':').at(-1);
  sameSpec(t, await resolver.clusterSpec(), { worker: ['10.1.2.3:8470'], lead: [`10.128.1.2:${port}`] });
  const devicesAt = (host, connectTimeoutMs) =>
    new Session({ target: `${host}:${port}`, connectTimeoutMs }).listDevices();
  t.equal((await devicesAt('127.0.0.1'))[0].name, '/job:lead/replica:0/task:0/device:CPU:0');
  await t.rejects(devicesAt('127.0.0.2', 100), fault('UNAVAILABLE', 'does not answer'), 'on that interface alone');
  await resolver.close();
  await t.rejects(devicesAt('127.0.0.1', 100), fault('UNAVAILABLE', 'does not answer'));
});

t.test('the metadata server gives the project, the zone and default credentials', async (t) => {
  const token = { access_token: 'from-metadata', expires_in: 3600 };
  const metadata = await fakeMetadata(t, {
    ...METADATA,
    instance: '',
    'instance/service-accounts/default/token': token,
  });
  const options = { tpu: ['test-tpu'], project: undefined, zone: undefined, credentials: undefined };
  const resolver = await resolverFor(t, ready(...FOUR), options);
  sameSpec(t, await resolver.clusterSpec(), { worker: FOUR.map((ip) => `${ip}:8470`) });
  t.equal(resolver.api.requests[0].headers.authorization, 'Bearer from-metadata');
  const asked = metadata.requests.length;
  Object.assign(resolver, { taskType: 'worker', taskId: 3 });
  t.strictSame(
    [await resolver.master(), await resolver.master('worker', 2, 'test')],
    ['grpc://10.2.3.6:8470', 'grpc://10.2.3.5:8470'],
  );
  t.equal(metadata.requests.length, asked);

  const lookUp = (more) => new TPUClusterResolver({ tpu: 'a', apiEndpoint: resolver.api.url, ...more }).clusterSpec();
  const where = `the option "project" can give, from the metadata server at ${metadata.url}/computeMetadata/v1/project/project-id`;
  metadata.answer = () => ({ status: 404 });
  await t.rejects(lookUp(), fault('NOT_FOUND', where));
  metadata.answer = () => ({ body: 'a login page' });
  await t.rejects(lookUp(), fault('UNKNOWN', 'not from a metadata server'));
  metadata.answer = () => undefined;
  await t.rejects(lookUp({ timeoutMs: 100 }), fault('DEADLINE_EXCEEDED', 'projects/?/locations/?/nodes/a'));
  setEnv(t, { GOOGLE_APPLICATION_CREDENTIALS: '/no/such/file' });
  await t.rejects(lookUp(PLACE), fault('UNAUTHENTICATED', 'Set GOOGLE_APPLICATION_CREDENTIALS'));
});

t.test("addresses, as the name or in GKE's variables, need no API and no metadata", async (t) => {
  const fake = await fakeMetadata(t, METADATA);
  const check = async (tpu, worker) => {
    const resolver = new TPUClusterResolver({ tpu, apiEndpoint: fake.url });
    sameSpec(t, await resolver.clusterSpec(), { worker });
    t.strictSame(
      [await resolver.master(), resolver.apiAvailable(), await resolver.node()],
      [`grpc://${worker[0]}`, false, null],
    );
  };
  await check('grpc://10.1.2.3:8470', ['10.1.2.3:8470']);
  await check('grpc://a,grpc://[fd00::1]:1,fd00::2', ['a:8470', '[fd00::1]:1', '[fd00::2]:8470']);
  setEnv(t, { TPU_WORKER_HOSTNAMES: 'w-0.pods,w-1.pods' });
  await check(undefined, ['w-0.pods:8470', 'w-1.pods:8470']);
  // As KubeRay sets them on GKE.
  setEnv(t, { TPU_NAME: 'workergroup-0' });
  await check(undefined, ['w-0.pods:8470', 'w-1.pods:8470']);
  for (const options of [{ tpu: 'workergroup-0' }, { zone: 'z' }]) t.ok(new TPUClusterResolver(options).apiAvailable());
  setEnv(t, { TPU_NAME: 'projects/p/locations/z/nodes/n' });
  t.ok(new TPUClusterResolver().apiAvailable());
  setEnv(t, { TPU_NAME: 'grpc://10.1.2.9' });
  await check([], ['10.1.2.9:8470']);
  setEnv(t, { KUBE_GOOGLE_CLOUD_TPU_ENDPOINTS: 'grpc://10.1.2.3:8470,grpc://10.1.2.4:8470' });
  await check('', ['10.1.2.3:8470', '10.1.2.4:8470']);

  setEnv(t, { KUBE_GOOGLE_CLOUD_TPU_ENDPOINTS: undefined, TPU_NAME: 'local' });
  for (const tpu of ['local', ['local'], undefined]) {
    const local = new TPUClusterResolver({ tpu });
    sameSpec(t, await local.clusterSpec(), {});
    t.strictSame([await local.master(), await local.getMaster(), local.apiAvailable()], ['', '', false]);
  }
  t.strictSame(fake.requests, []);
});

t.test('the name may come from TPU_CONFIG, and must come from somewhere', async (t) => {
  const noName = fault(
    'INVALID_ARGUMENT',
    /^Please provide a TPU Name to connect to.*KUBE_GOOGLE.*TPU_NAME, TPU_CONFIG.*give tpu: 'local'/,
  );
  for (const tpu of ['', [], undefined]) t.throws(() => new TPUClusterResolver({ tpu }), noName);
  t.throws(() => new TPUClusterResolver({ tpu: ['a', 'b'] }), fault('UNIMPLEMENTED', 'multiple TPUs'));
  for (const tpu of ['grpctpu', 'test-tpu', '/bns/a']) t.ok(new TPUClusterResolver({ tpu }).apiAvailable());

  setEnv(t, { TPU_CONFIG: { tpu_node_name: 'test-tpu', project: 'test-project', zone: 'overridden' } });
  const resolver = await resolverFor(t, ready('10.1.2.3'), { tpu: undefined, project: undefined });
  t.equal(await resolver.master(), 'grpc://10.1.2.3:8470');
  setEnv(t, { TPU_NAME: '' });
  t.throws(() => new TPUClusterResolver(), fault('INVALID_ARGUMENT', /^Please provide.*so is TPU_NAME/));
});

t.test('a node that cannot be used is named in full', async (t) => {
  const cases = [
    [{ state: 'CREATING' }, fault('UNAVAILABLE', `TPU "${NODE}" is not yet ready; state: "CREATING"`)],
    [{ state: 'PREEMPTED' }, fault('FAILED_PRECONDITION', 'state: "PREEMPTED"')],
    [{}, fault('UNAVAILABLE', 'state: "STATE_UNSPECIFIED"')],
    [ready(), fault('UNAVAILABLE', `TPU "${NODE}" is READY, but the API gives no address`)],
    [ready('10.1.2.3', ''), fault('UNAVAILABLE', 'gives no address')],
  ];
  for (const [node, error] of cases) await t.rejects((await resolverFor(t, node)).clusterSpec(), error);
  const unknown = await resolverFor(t, {}, { tpu: 'other' });
  await t.rejects(
    unknown.clusterSpec(),
    fault('NOT_FOUND', /^Could not lookup TPU metadata from name ".*\/nodes\/other"/),
  );
  await checkApiFailures(
    t,
    (options) => new TPUClusterResolver({ ...PLACE, credentials: credentials(), ...options }),
    NODE,
  );
});

t.test('numAccelerators gives the TPU devices of each host', async (t) => {
  const count = async (deviceLister, options) =>
    (await resolverFor(t, ready(...FOUR), { deviceLister, ...options })).numAccelerators();
  const eight = [0, 1, 2, 3].flatMap((task) =>
    ['TPU:0', 'TPU:1', 'TPU_SYSTEM:0', 'CPU:0'].map((device) => ({
      name: `/job:tpu_worker/task:${task}/device:${device}`,
    })),
  );
  t.strictSame(await count((master) => (master === 'grpc://10.2.3.7:8470' ? eight : [])), { TPU: 2 });
  t.strictSame(await count(() => []), { TPU: 0 });
  await t.rejects(
    count(() => eight.slice(1)),
    fault('FAILED_PRECONDITION', 'not the same'),
  );
  await t.rejects(
    count(() => eight.slice(0, -4)),
    fault('FAILED_PRECONDITION', '0 on task 3'),
  );

  let tries = 0;
  const notices = [];
  const patience = { timeoutMs: 1, onNotice: (text) => notices.push(text) };
  const service = { projects: { locations: { nodes: { get: async () => ({ data: ready(...FOUR) }) } } } };
  const silent = () => new Promise(() => tries++);
  await t.rejects(
    count(silent, { ...patience, service }),
    fault('DEADLINE_EXCEEDED', `Failed to connect to master of the TPU ${NODE}`),
  );
  t.strictSame([tries, notices.length], [121, 120]);
  tries = 0;
  t.strictSame(await count(() => (tries < 2 ? silent() : eight), { ...patience, service }), { TPU: 2 });
  await t.rejects(
    count(() => Promise.reject(new Error('broken'))),
    { message: 'broken' },
    'nothing else is tried again',
  );
});

t.test('the hardware feature is null before a topology is set, and a default after', async (t) => {
  const resolver = new TPUClusterResolver({ tpu: 'local' });
  t.equal(resolver.tpuHardwareFeature, null);
  resolver.setTpuTopology(Uint8Array.of(10, 4, 1, 1, 1, 1));
  t.strictSame(resolver.tpuTopology.meshShape, [1, 1, 1, 1]);
  t.strictSame(resolver.tpuHardwareFeature, { embeddingFeature: 'UNSUPPORTED', numEmbeddingDevicesPerChip: 0 });
  t.throws(() => resolver.setTpuTopology(Uint8Array.of(10, 9)), fault('INVALID_ARGUMENT', 'no TopologyProto'));
});

t.test("a node's health can be awaited, and says whether it may recover", async (t) => {
  const node = { state: 'READY', health: 'TIMEOUT' };
  const resolver = await resolverFor(t, node, { onNotice: () => {} });
  await t.rejects(resolver.waitForHealthy({ timeoutMs: 20 }), fault('DEADLINE_EXCEEDED', 'health: TIMEOUT'));
  await (await resolverFor(t, node, { onNotice: () => (node.health = 'HEALTHY') })).waitForHealthy({ intervalMs: 1 });
  const outOfMemory = (ageMs) => [{ symptomType: 'HBM_OUT_OF_MEMORY', createTime: new Date(Date.now() - ageMs) }];
  const answers = [];
  for (const change of [{}, { symptoms: outOfMemory(0) }, { symptoms: outOfMemory(91_000) }, { state: 'PREEMPTED' }]) {
    Object.assign(node, change);
    answers.push(await resolver.recoverable());
  }
  t.strictSame(answers, [true, false, true, false]);
});
