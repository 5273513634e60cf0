import { writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import t from 'tap';
import { Dataset, fromModule } from 'tensorfeed';
import { read, scratch, startCluster } from '../dataset/helpers.mjs';

process.env.TF_CPP_MIN_LOG_LEVEL = '2';
const { target: service } = await startCluster(t, 1);
const ESM = './fixtures/exports.mjs';
const range = Dataset.range(3);
const places = { here: (dataset) => dataset, 'on a worker': (dataset) => dataset.distribute({ service }) };

for (const [name, place] of Object.entries(places)) {
  const run = (dataset) => read(place(dataset));

  t.test(`an export runs ${name}`, async (t) => {
    t.strictSame(await run(range.map(fromModule(ESM, 'affine', 10, { offset: 1 }))), [1, 11, 21]);
    t.strictSame(await run(range.map(fromModule(ESM, 'lookUp', Int8Array.of(7, 8, 9)))), [7, 8, 9]);
    t.strictSame(await run(range.filter(fromModule(new URL(ESM, import.meta.url), 'isOdd'))), [1]);
    t.strictSame(await run(range.interleave(fromModule(ESM, 'twice'))), [0, 1, 2, 0, 1, 2]);
    t.strictSame(await run(range.map(fromModule('./fixtures/exports.cjs', 'negate'))), [-0, -1, -2]);
    t.strictSame(await run(range.map(fromModule('./fixtures/exports.cjs', 'default'))), [1, 2, 3]);
    t.strictSame(await run(range.map(fromModule('../capture/fixtures/exports.cjs', 'default'))), [1, 2, 3]);
    t.strictSame(await run(Dataset.fromTensors(['a']).map(fromModule('node:util', 'isDeepStrictEqual'))), [false]);
    const [pid] = await run(range.map(fromModule(ESM, 'processId')));
    t.equal(pid === process.pid, name === 'here');
  });

  t.test(`what is missing ${name} is named, and is not ignored`, async (t) => {
    const failing = (...args) => run(range.map(fromModule(...args)).ignoreErrors());
    await t.rejects(failing('./fixtures/absent.mjs', 'f'), {
      code: 'FAILED_PRECONDITION',
      message: /Could not import \S+absent\.mjs.*Every worker needs the module/s,
    });
    await t.rejects(failing('./fixtures', 'f'), { code: 'FAILED_PRECONDITION', message: /Could not import/ });
    await t.rejects(failing(ESM, 'answer'), {
      code: 'NOT_FOUND',
      message: /exports no function named "answer". It exports: affine, context/,
    });
  });

  t.test(`an edited module ${name} runs as it is now`, async (t) => {
    for (const [file, exporting] of [
      ['step.mjs', 'export const step'],
      ['step.cjs', 'exports.step'],
    ]) {
      const path = join(scratch(t), file);
      for (const amount of [1, 2]) {
        writeFileSync(path, `${exporting} = (x) => x + ${amount};`);
        t.strictSame(await run(range.map(fromModule(path, 'step'))), [amount, amount + 1, amount + 2], file);
      }
    }
  });
}

t.test('an export gets the same context here and on a worker', async (t) => {
  const dataset = Dataset.range(5, 7).map(fromModule(ESM, 'context')).withOptions({ seed: 1 });
  const local = await read(dataset, { epoch: 3 });
  t.strictSame(local[1].slice(0, 3), [6, 1, 3]);
  t.strictSame(await read(dataset.distribute({ service }), { epoch: 3 }), local);
  t.strictSame(await read(Dataset.fromGenerator(fromModule(ESM, 'default', 2))), [0, 1]);
});

t.test('a module that differs from the one the dataset was built on is refused', async (t) => {
  const path = join(scratch(t), 'step.mjs');
  writeFileSync(path, 'export const step = (x) => x + 1;');
  const dataset = range.map(fromModule(path, 'step'));
  const resume = dataset.iterator().state();
  writeFileSync(path, 'export const step = (x) => x + 2;');
  for (const place of Object.values(places))
    await t.rejects(read(place(dataset)), { code: 'FAILED_PRECONDITION', message: /step\.mjs has changed/ });
  t.throws(() => range.map(fromModule(path, 'step')).iterator({ resume }), /the function of map\(\)/);
});

t.test('wrong arguments fail at the call', async (t) => {
  t.throws(() => fromModule(ESM), /export name of fromModule/);
  t.throws(() => fromModule(5, 'f'), /specifier of fromModule/);
  t.throws(() => fromModule(ESM, 'f', new Map()), /received an instance of Map/);
  t.throws(() => fromModule('file://elsewhere/a.js', 'f'), { code: 'INVALID_ARGUMENT', message: /a local file/ });
});

t.test('a function that uses tfjs runs on a worker', async (t) => {
  const require = createRequire(import.meta.url);
  require('@tensorflow/tfjs-backend-cpu');
  const tf = require('@tensorflow/tfjs-core');
  // Silences the advice to install tfjs-node.
  tf.env().set('IS_TEST', true);
  const weights = tf.tensor([1, 2]);
  const dataset = range.map((x) => ({ scaled: tf.mul(weights, x), pid: process.pid })).distribute({ service });
  const elements = await read(dataset);
  t.strictSame(elements[2].scaled, [2, 4]);
  t.not(elements[2].pid, process.pid);
});
