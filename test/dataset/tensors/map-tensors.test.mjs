import { spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { Dataset, ndarray } from 'tensorfeed';
import { inRoot } from '../../../scripts/lib/paths.mjs';
import { needsTfjs } from '../../support/tfjs.mjs';
import { read, scratch, startCluster, upTo } from '../helpers.mjs';

const { tf } = needsTfjs.skip ? {} : await import('../../../examples/support/tfjs-node.mjs');
const folder = scratch(t);

async function saveMultiplier(name, factor) {
  const model = tf.sequential({ layers: [tf.layers.dense({ units: 1, inputShape: [1], useBias: false })] });
  tf.tidy(() => model.setWeights([tf.tensor([[factor]])]));
  await model.save(`file://${join(folder, name)}`);
  model.dispose();
  return join(folder, name);
}

t.test('numbers become tensors, the rest stays, and nothing leaks', needsTfjs, async (t) => {
  const before = tf.memory().numTensors;
  const rows = Dataset.range(3).map((x) => ({ x, bytes: Uint8Array.of(x, 200), id: 2n ** 60n, name: 'n'.repeat(30) }));
  const mapped = rows.mapTensors(async ({ x, bytes, id, name }, { tf, index }) => {
    const doubled = tf.mul(bytes, 2);
    await doubled.data();
    return { sum: doubled.add(x), id, name, index, dtypes: `${x.dtype} ${bytes.dtype}` };
  });
  t.strictSame((await read(mapped))[2], {
    sum: [6, 402],
    id: 2n ** 60n,
    name: 'n'.repeat(30),
    index: 2,
    dtypes: 'float32 int32',
  });
  const failing = rows.mapTensors(({ x }) => x.square().reshape([7]));
  await t.rejects(read(failing), /mapTensors\(\) failed on the element at position 0/);
  await t.rejects(read(Dataset.fromTensors(ndarray([2n ** 40n])).mapTensors((x) => x)), /int32 cannot hold/);
  t.equal(tf.memory().numTensors, before);
});

t.test('tensors that others make meanwhile, and kept or captured ones, are spared', needsTfjs, async (t) => {
  const captured = tf.scalar(10);
  let [enter, leave, kept] = [];
  const [entered, left] = [new Promise((resolve) => (enter = resolve)), new Promise((resolve) => (leave = resolve))];
  const result = read(
    Dataset.range(1).mapTensors(async (x) => {
      kept = tf.keep(x.add(1));
      enter();
      await left;
      return captured;
    }),
  );
  await entered;
  const meanwhile = tf.scalar(5);
  leave();
  t.strictSame(await result, [10]);
  t.strictSame(
    [captured, kept, meanwhile].map((tensor) => tensor.arraySync()),
    [10, 1, 5],
  );
});

t.test('a worker loads tfjs only when it must, and a model once', needsTfjs, async (t) => {
  const cluster = await startCluster(t);
  const [service, { pid }] = [cluster.target, cluster.workers[0]];
  const hasTfjs = () => readFileSync(`/proc/${pid}/maps`, 'utf8').includes('libtensorflow');
  await read(
    Dataset.range(5)
      .map((x) => x + 1)
      .distribute({ service }),
  );
  t.notOk(hasTfjs());

  const path = await saveMultiplier('model', 3);
  const predicted = Dataset.range(200)
    .mapTensors(async (x, { tf, loadModel, once }) => {
      const model = await loadModel(path);
      const offset = await once('offset', () => tf.scalar(0.5));
      const y = model
        .predict(x.reshape([1, 1]))
        .add(offset)
        .squeeze();
      return {
        y,
        weights: model.weights[0].id,
        live: tf.memory().numTensors,
        thread: (globalThis.own ??= Math.random()),
      };
    })
    .distribute({ service });
  const results = [...(await read(predicted)), ...(await read(predicted))];
  const distinct = (key) => new Set(results.map(key)).size;
  t.ok(hasTfjs());
  t.strictSame(
    results.slice(200).map(({ y }) => y),
    upTo(200).map((x) => 3 * x + 0.5),
  );
  t.equal(
    distinct(({ thread, weights }) => `${thread} ${weights}`),
    distinct(({ thread }) => thread),
    'over two epochs',
  );
  t.ok(results.every(({ live }) => live < 20));

  await saveMultiplier('model', 4);
  t.equal((await read(predicted))[1].y, 4.5, 'a model that is saved anew is loaded anew');
  const absent = Dataset.range(1).mapTensors((_, { loadModel }) => loadModel('/absent'));
  await t.rejects(read(absent.ignoreErrors().distribute({ service })), /no model.json .* at \/absent.*on worker/);
});

t.test('a graph model keeps its weights', needsTfjs, async (t) => {
  const float = { type: 'DT_FLOAT' };
  const node = [
    { name: 'x', op: 'Placeholder', attr: { dtype: float, shape: { shape: {} } } },
    { name: 'w', op: 'Const', attr: { dtype: float } },
    { name: 'y', op: 'Mul', input: ['x', 'w'], attr: { T: float } },
  ];
  const weightsManifest = [{ paths: ['w.bin'], weights: [{ name: 'w', shape: [], dtype: 'float32' }] }];
  const path = join(folder, 'graph.json');
  writeFileSync(join(folder, 'w.bin'), Float32Array.of(7));
  writeFileSync(
    path,
    JSON.stringify({ format: 'graph-model', modelTopology: { node, versions: {} }, weightsManifest }),
  );
  t.strictSame(
    await read(Dataset.range(3).mapTensors(async (x, { loadModel }) => (await loadModel(path)).predict(x))),
    [0, 7, 14],
  );
});

/** Runs Node in a folder, as if some of the installed packages were not there. */
function runWithout(hidden, args, cwd = inRoot()) {
  const preload = join(folder, `without-${hidden.join('-')}.cjs`);
  writeFileSync(
    preload,
    `const Module = require('node:module');
    const resolve = Module._resolveFilename;
    Module._resolveFilename = (name, ...rest) =>
      resolve.call(Module, ${JSON.stringify(hidden)}.includes(name.replace('@tensorflow/', '')) ? 'absent' : name, ...rest);`,
  );
  return spawnSync(process.execPath, ['-r', preload, ...args], { encoding: 'utf8', cwd });
}

t.test('without tfjs-node it runs on wasm, then on JavaScript, and then says what to install', needsTfjs, async (t) => {
  const path = await saveMultiplier('portable', 3);
  const script = `require('tensorfeed').Dataset.range(2, 3)
    .mapTensors(async (x, { tf, loadModel }) => [tf.getBackend(), (await loadModel(${JSON.stringify(path)})).predict(x.reshape([1, 1]))])
    .toArray().then(([[backend, y]]) => console.log(backend, y.data[0]), (error) => console.log(error.message))`;
  t.equal(runWithout(['tfjs-node'], ['-e', script]).stdout, 'wasm 6\n');
  t.equal(runWithout(['tfjs-node', 'tfjs-backend-wasm'], ['-e', script]).stdout, 'cpu 6\n');
  t.match(runWithout(['tfjs-node', 'tfjs'], ['-e', script]).stdout, 'npm install @tensorflow/tfjs-node');
});

t.test('a worker says what it will use, and never falls back from a GPU', needsTfjs, async (t) => {
  const worker = [inRoot('dist/cli/main.js'), 'worker', '--dispatcher', '127.0.0.1:1', '--connect-timeout-ms', '1'];
  t.match(runWithout(['webgpu'], worker).stderr, 'will run on the CPU, with @tensorflow/tfjs-node');
  t.match(runWithout(['tfjs-node'], [...worker, '--device', 'cpu']).stderr, "with tfjs's wasm backend");
  t.match(runWithout(['webgpu'], [...worker, '--device', 'gpu']), {
    status: 1,
    stderr: /'gpu', but packages are missing. Run `npm install webgpu`/,
  });

  // Without CUDA, the GPU package is the CPU one.
  const stand = join(folder, 'node_modules/@tensorflow/tfjs-node-gpu');
  mkdirSync(stand, { recursive: true });
  writeFileSync(
    join(stand, 'index.js'),
    `module.exports = require(${JSON.stringify(inRoot('node_modules/@tensorflow/tfjs-node'))})`,
  );
  t.match(runWithout(['webgpu'], [...worker, '--device', 'gpu'], folder), {
    status: 1,
    stderr: /found no GPU that it can use/,
  });
});
