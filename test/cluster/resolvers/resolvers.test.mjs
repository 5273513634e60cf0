import { cpSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import t from 'tap';
import {
  ClusterResolver,
  ClusterSpec,
  SimpleClusterResolver,
  TFConfigClusterResolver,
  TPUClusterResolver,
  UnionClusterResolver,
} from 'tensorfeed/cluster';
import { root, run, temporaryFolder } from '../../servers/helpers.mjs';
import { fault, launchWith, sameSpec, setEnv } from '../helpers.mjs';

const simple = (cluster, options) => new SimpleClusterResolver({ clusterSpec: new ClusterSpec(cluster), ...options });
const propertiesOf = ({ taskType, taskId, rpcLayer, environment }) => [taskType, taskId, rpcLayer, environment];
const CLUSTER = { ps: ['ps0:2222', 'ps1:2222'], worker: ['w0:2222', 'w1:2222', 'w2:2222'] };

t.test("a task's name, a lister's devices and a subclass's spec are checked", async (t) => {
  class Giving extends ClusterResolver {
    clusterSpec = async () => this.given;
  }
  const giving = (given, options) => Object.assign(new Giving(options), { given });
  const plain = giving(CLUSTER);
  const union = new UnionClusterResolver(plain);
  t.strictSame([await plain.dispatcherAddress(), await plain.master('ps', 1)], ['w0:2222', 'ps1:2222']);
  sameSpec(t, await union.clusterSpec(), CLUSTER);
  await t.rejects(giving(undefined).dispatcherAddress(), fault('INVALID_ARGUMENT', 'Giving.clusterSpec()'));

  const tpu = new TPUClusterResolver({ tpu: 'grpc://a,grpc://b' });
  for (const resolver of [plain, union, tpu, simple(CLUSTER), new TFConfigClusterResolver()])
    await t.rejects(resolver.master('worker', '1'), fault('INVALID_ARGUMENT', 'taskId'), resolver.constructor.name);
  await t.rejects(plain.numAccelerators('worker', '1'), fault('INVALID_ARGUMENT', 'taskId'));
  const deviceLister = () => ['/job:worker/task:0/device:GPU:0'];
  await t.rejects(
    giving(CLUSTER, { deviceLister }).numAccelerators(),
    fault('INVALID_ARGUMENT', /name:.*deviceLister/),
  );
});

t.test('Simple gives back what it was made with', async (t) => {
  const bare = simple(CLUSTER);
  sameSpec(t, await bare.clusterSpec(), CLUSTER);
  t.strictSame(
    [...propertiesOf(bare), await bare.master(), await bare.numAccelerators()],
    [null, null, null, '', '', {}],
  );
  t.equal(await bare.master('worker', 0), 'w0:2222');

  const options = { taskType: 'ps', taskId: 1, rpcLayer: 'grpc', environment: 'cloud', numAccelerators: { GPU: 8 } };
  const full = simple(CLUSTER, { ...options, master: 'm:1' });
  t.strictSame([...propertiesOf(full), await full.numAccelerators()], Object.values(options));
  t.strictSame([await full.master(), await full.master('worker')], ['grpc://m:1', 'grpc://m:1']);
  t.equal(await full.master('worker', 2, 'http'), 'http://w2:2222');
  Object.assign(full, { taskType: 'worker', taskIndex: 2, rpcLayer: 'http' });
  t.strictSame(propertiesOf(full), ['worker', 2, 'http', 'cloud']);

  t.throws(() => new SimpleClusterResolver({ clusterSpec: CLUSTER }), fault('INVALID_ARGUMENT', 'a ClusterSpec'));
  t.throws(() => simple(CLUSTER, { master: 1 }), fault('INVALID_ARGUMENT', 'a string for option "master"'));
  t.throws(() => (full.taskId = '1'), fault('INVALID_ARGUMENT', 'taskId'));
});

t.test('Union concatenates lists, and merges sparse jobs by index', async (t) => {
  const union = (...clusters) => new UnionClusterResolver(...clusters.map((cluster) => simple(cluster))).clusterSpec();
  sameSpec(t, await union(CLUSTER), CLUSTER);
  sameSpec(t, await union({ worker: ['b', 'a'] }, { worker: ['a'], ps: ['p'] }, { worker: [] }), {
    worker: ['b', 'a', 'a'],
    ps: ['p'],
  });
  sameSpec(t, await union({ worker: ['a', 'b'] }, { worker: { 3: 'd' } }), { worker: { 0: 'a', 1: 'b', 3: 'd' } });
  await t.rejects(
    union({ worker: ['a', 'b'] }, { worker: { 1: 'c' } }),
    fault('ALREADY_EXISTS', 'task 1 is both b and c'),
  );
  t.throws(() => new UnionClusterResolver(), fault('INVALID_ARGUMENT', 'at least one'));
  t.throws(() => new UnionClusterResolver(simple({}), 'x'), fault('INVALID_ARGUMENT', 'argument 1'));
  t.throws(() => new UnionClusterResolver(simple({}), { task: 1 }), fault('INVALID_ARGUMENT', 'Unknown option "task"'));
});

t.test("Union has the first resolver's properties, unless they are overridden", async (t) => {
  const options = { taskType: 'ps', taskId: 1, rpcLayer: 'grpc', environment: 'cloud', numAccelerators: { GPU: 8 } };
  const resolvers = [
    simple(CLUSTER, { ...options, master: 'm:1' }),
    simple({ worker: ['w3:2222'] }, { master: 'n:1' }),
  ];
  const union = new UnionClusterResolver(...resolvers);
  t.strictSame([...propertiesOf(union), await union.numAccelerators()], Object.values(options));
  t.strictSame([await union.master(), await union.master('worker', 3)], ['grpc://m:1', 'grpc://w3:2222']);
  const overridden = new UnionClusterResolver(...resolvers, { taskType: 'worker', taskId: 0, rpcLayer: 'http' });
  t.strictSame(propertiesOf(overridden), ['worker', 0, 'http', 'cloud']);
  t.equal(await union.dispatcherAddress(), 'w0:2222');
});

t.test('TF_CONFIG is read at every access', async (t) => {
  const resolver = new TFConfigClusterResolver();
  sameSpec(t, await resolver.clusterSpec(), {});
  t.strictSame([...propertiesOf(resolver), await resolver.master()], [null, null, null, null, '']);
  await t.rejects(resolver.dispatcherAddress(), fault('FAILED_PRECONDITION', 'TF_CONFIG, which is not set'));

  setEnv(t, { TF_CONFIG: { cluster: CLUSTER, task: { type: 'ps', index: '1' } } });
  sameSpec(t, await resolver.clusterSpec(), CLUSTER);
  t.strictSame([...propertiesOf(resolver), await resolver.master()], ['ps', 1, null, null, 'ps1:2222']);
  t.equal(await resolver.master('worker', 0, 'test'), 'test://w0:2222');
  await t.rejects(resolver.master('worker', 3), fault('NOT_FOUND', 'No task with index 3'));

  setEnv(t, {
    TF_CONFIG: { cluster: { chief: { 4: 'c:1' }, ...CLUSTER }, rpc_layer: 'grpc', task: { type: 'ps', index: 1 } },
  });
  t.strictSame([await resolver.master(), await resolver.dispatcherAddress()], ['grpc://ps1:2222', 'c:1']);
  const overridden = new TFConfigClusterResolver({ taskType: 'worker', taskId: 0, environment: 'cloud' });
  t.strictSame([await overridden.master(), overridden.environment], ['grpc://w0:2222', 'cloud']);
  Object.assign(overridden, { taskId: 2, rpcLayer: 'test' });
  t.equal(await overridden.master(), 'test://w2:2222');

  setEnv(t, { TF_CONFIG: { cluster: CLUSTER, session_master: 'm:1', rpc_layer: 'grpc' } });
  t.equal(await resolver.master('ps', 0), 'm:1');
  setEnv(t, { TF_CONFIG: { cluster: { worker: ['w0:2222'] }, task: { type: 'worker', index: 0 } } });
  t.equal(await resolver.master(), '');
});

t.test('a wrong TF_CONFIG is named, with the key', async (t) => {
  const cases = [
    ['', 'TF_CONFIG does not hold JSON: it is set but empty'],
    ["{'cluster': {}}", 'TF_CONFIG does not hold JSON'],
    ['[]', 'a JSON object for the variable TF_CONFIG'],
    [{ cluster: { worker: 'a:1' } }, 'job "worker" of "cluster" in TF_CONFIG'],
    [{ cluster: CLUSTER, task: { type: 'ps', index: 'one' } }, '"task.index" in TF_CONFIG'],
    [{ cluster: CLUSTER, task: 'ps' }, '"task" in TF_CONFIG'],
  ];
  for (const [TF_CONFIG, message] of cases) {
    setEnv(t, { TF_CONFIG });
    await t.rejects(new TFConfigClusterResolver().master(), fault('INVALID_ARGUMENT', message));
  }
  setEnv(t, { TF_CONFIG: { cluster: CLUSTER } });
  await t.rejects(new TFConfigClusterResolver().master(), fault('FAILED_PRECONDITION', 'TF_CONFIG has no "task"'));
});

t.test('numAccelerators counts what a lister gives, and task 1 is not task 10', async (t) => {
  const names = [
    ...['CPU:0', 'XLA_CPU:0', 'GPU:0', 'GPU:1', 'TPU:0'].map((device) => `/job:worker/task:1/device:${device}`),
    '/job:worker/task:10/device:GPU:0',
    '/job:worker2/task:1/device:GPU:0',
  ];
  const masters = [];
  const deviceLister = (master) => masters.push(master) && names.map((name) => ({ name }));
  class Own extends ClusterResolver {
    clusterSpec = async () => new ClusterSpec(CLUSTER);
  }
  t.strictSame(await new Own({ deviceLister }).numAccelerators(), { GPU: 4, TPU: 1 });
  setEnv(t, { TF_CONFIG: { cluster: CLUSTER, task: { type: 'worker', index: 1 } } });
  t.strictSame(await new TFConfigClusterResolver({ deviceLister }).numAccelerators(), { GPU: 2, TPU: 1 });
  t.strictSame(masters, ['', 'w1:2222']);
  const stuck = new Own({ deviceLister: () => new Promise(() => {}), timeoutMs: 20 });
  await t.rejects(stuck.numAccelerators(), fault('DEADLINE_EXCEEDED', 'no answer in 20 ms'));
});

t.test('no entry point loads a client library, and the main one loads no resolver', async (t) => {
  const program = `
    const loaded = (pattern) => Object.keys(require.cache).filter((file) => pattern.test(file)).length;
    require('tensorfeed');
    const ours = loaded(/dist.cluster.(resolvers|spec|task)|cluster_pb/);
    require('tensorfeed/cluster'), require('tensorfeed/testing');
    console.log(ours, loaded(/dist.cluster.resolvers/) > 0, loaded(/google-auth|gaxios|kubernetes.client|node-fetch/));`;
  t.match(await run(t, ['--eval', program]), { status: 0, stdout: '0 true 0\n' });
});

t.test('without a client library, the error says what to install', async (t) => {
  const copy = temporaryFolder();
  cpSync(path.join(root, 'dist'), path.join(copy, 'dist'), { recursive: true });
  mkdirSync(path.join(copy, 'node_modules'));
  const modules = readdirSync(path.join(root, 'node_modules')).filter(
    (name) => !/^(@kubernetes|google-auth)/.test(name),
  );
  for (const name of ['.build', ...modules.map((module) => `node_modules/${module}`)])
    symlinkSync(path.join(root, name), path.join(copy, name));
  const program = path.join(copy, 'main.js');
  writeFileSync(
    program,
    `const { KubernetesClusterResolver, TPUClusterResolver } = require('./dist/cluster');
    const tpu = new TPUClusterResolver({ tpu: 'a', project: 'p', zone: 'z', apiEndpoint: 'http://127.0.0.1:9' });
    for (const one of [new KubernetesClusterResolver(), tpu]) one.clusterSpec().catch((e) => console.log(e.code, e.message));`,
  );
  const { stdout } = await launchWith(t, { KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: 9 }, program)
    .ended;
  t.match(stdout, /^FAILED_PRECONDITION .*Run: npm install @kubernetes\/client-node@1$/m);
  t.match(stdout, /^FAILED_PRECONDITION .*Run: npm install google-auth-library@10$/m);
});
