import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { inRoot } from '../../scripts/lib/paths.mjs';
import { range, read, startCluster, until } from '../support/service.mjs';
import { needsVulkan } from '../support/webgpu.mjs';
import { planned, untilGpuIsEmpty } from './helpers.mjs';

const tripled = () => Dataset.range(100).mapTensors((x, { tf }) => ({ y: x.mul(3), backend: tf.getBackend() }));
const valuesOf = (elements) => elements.map(({ y }) => y.data[0]);
const TRIPLES = range(100).map((x) => 3 * x);

t.test('a worker whose device is destroyed ends, and another makes its elements', needsVulkan, async (t) => {
  const cluster = await startCluster(t, { workers: 0 });
  const args = [inRoot('dist/cli/main.js'), 'worker', '--dispatcher', cluster.target, '--device', 'gpu'];
  const doomed = spawn(process.execPath, args, { env: { ...process.env, ...planned({ destroyAtKernel: 40 }) } });
  t.teardown(() => doomed.kill('SIGKILL'));
  const [stderr, ended] = [text(doomed.stderr), once(doomed, 'exit')];
  await until(async () => (await cluster.numWorkers()) === 1);

  const dataset = tripled().ignoreErrors();
  const elements = dataset.distribute({ service: cluster.target, onNotice() {} }).toArray();
  t.strictSame(await ended, [1, null]);
  t.match(await stderr, /The worker has lost its GPU, and has stopped: .*destroyed/);
  await cluster.addWorker({ device: 'gpu' });
  t.strictSame(valuesOf(await elements), TRIPLES);
});

t.test('an element that destroys every device fails its job', needsVulkan, async (t) => {
  const script = `const { Dataset, LocalCluster } = require('tensorfeed');
    LocalCluster.start({ workers: 1, threads: 1, device: 'gpu' })
      .then(({ target }) => Dataset.range(1).mapTensors((x) => x.mul(3)).distribute({ service: target }).toArray())
      .catch(({ code }) => console.log(code));`;
  const env = { ...process.env, ...planned({ destroyAtKernel: 1 }) };
  const { stdout, stderr } = spawnSync(process.execPath, ['-e', script], { encoding: 'utf8', env, cwd: inRoot() });
  t.equal(stdout, 'ABORTED\n', 'the reader gives up', { stderr });
  t.match(stderr, /has lost its GPU[^]*Starting another/);
});

t.test("a WorkerServer's join() reports the loss, and its program goes on", needsVulkan, async (t) => {
  const script = `const { Dataset, DispatchServer, WorkerServer } = require('tensorfeed');
    (async () => {
      const dispatcher = await DispatchServer.start();
      const start = () => WorkerServer.start({ dispatcherAddress: dispatcher.target, threads: 1, device: 'gpu' });
      const first = await start();
      const elements = Dataset.range(30).mapTensors((x) => x.mul(3)).distribute({ service: dispatcher.target }).toArray();
      await first.join().catch(({ message }) => console.log(message));
      process.env.DAWN_PLAN = '{}';
      const second = await start();
      console.log((await elements).length);
      await second.stop();
      await dispatcher.stop();
    })();`;
  const env = { ...process.env, ...planned({ destroyAtKernel: 10 }) };
  t.match(spawnSync(process.execPath, ['-e', script], { encoding: 'utf8', env, cwd: inRoot() }), {
    status: 0,
    stdout: /^The worker has lost its GPU.*\n30\n$/,
  });
});

t.test('a thread that is ended while it waits for the GPU costs only its own tensors', needsVulkan, async (t) => {
  const { target: service } = await startCluster(t, { worker: { device: 'gpu' } });
  const exiting = Dataset.range(1).mapTensors((x, { tf }) => {
    const square = tf.ones([400, 400]).mul(x);
    void square.matMul(square).data();
    process.exit(7);
  });
  await t.rejects(exiting.distribute({ service }).toArray(), /process.exit\(7\)/);
  await untilGpuIsEmpty(service);
  t.strictSame(valuesOf(await tripled().distribute({ service }).toArray()), TRIPLES);
});

t.test('a state that was saved on a GPU resumes on the CPU', needsVulkan, async (t) => {
  const cluster = await startCluster(t, { worker: { device: 'gpu' } });
  const dataset = () => tripled().distribute({ service: cluster.target, onNotice() {} });
  const first = dataset().iterator();
  const before = await read(first, 77);
  const state = first.state();
  await first.return();
  await cluster.stopWorker();
  await cluster.addWorker({ device: 'cpu' });
  const after = await read(dataset().iterator({ resume: state }));
  t.strictSame(valuesOf([...before, ...after]), TRIPLES);
  t.strictSame([before.at(-1).backend, after.some(({ backend }) => backend === 'webgpu')], ['webgpu', false]);
});
