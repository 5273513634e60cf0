import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { promisify } from 'node:util';
import t from 'tap';
import { Dataset, fromModule } from 'tensorfeed';
import { userFunction } from '../../dist/graph/user-function.js';
import { read, scratch, startCluster, stateAfter } from '../dataset/helpers.mjs';

process.env.TF_CPP_MIN_LOG_LEVEL = '2';
const { target: service } = await startCluster(t, 1);
const range = () => Dataset.range(60);
const { random: kept } = Math;
const coin = () => Math.random() < 0.5;
const laterCoin = async () => (await nextTurn(), coin());

const folder = scratch(t);
writeFileSync(join(folder, 'library.cjs'), 'const { random } = Math; exports.coin = () => random() < 0.5;');
writeFileSync(
  join(folder, 'keep.mjs'),
  "import { coin } from './library.cjs'; export const keep = async () => (await 0, coin());",
);

const PIPELINES = {
  filter: range().filter(() => Math.random() < 0.5),
  'a kept function': range().filter(() => kept() < 0.5),
  'a field that a filter tests': range()
    .map((x) => [x, Math.random()])
    .filter(([, draw]) => draw < 0.5),
  'after an await': range().filter((x) => (x < 5 ? true : laterCoin())),
  'in a callback': range().filter(() => new Promise((resolve) => setImmediate(() => resolve(coin())))),
  'a module and its library': range().filter(fromModule(join(folder, 'keep.mjs'), 'keep')),
  flatMap: range().flatMap((x) => (coin() ? [x] : [])),
  "a generator's body": range().flatMap(function* (x) {
    for (let at = 0; at < 3; at++) if (coin()) yield [x, at];
  }),
  "an async generator's body": range().interleave(async function* (x) {
    while (await laterCoin()) yield x;
  }),
  'an inner dataset': range().flatMap((x) => Dataset.range(3 * x, 3 * x + 3).filter(() => laterCoin())),
  bucketByLength: range().bucketByLength({ boundaries: [1], batchSize: 2, length: () => Number(coin()) }),
  fromGenerator: Dataset.fromGenerator(function* () {
    for (let at = 0; at < 60; at++) if (coin()) yield at;
  }),
  'tfjs in mapTensors': range().mapTensors((_, { tf }) => tf.randomUniform([1])),
};

for (const [name, pipeline] of Object.entries(PIPELINES)) {
  t.test(`Math.random() is keyed: ${name}`, async (t) => {
    const dataset = pipeline.withOptions({ seed: 1 });
    const whole = await read(dataset, { epoch: 0 });
    t.ok(whole.length > 10);
    t.strictNotSame(await read(dataset, { epoch: 1 }), whole, 'another epoch draws anew');
    const processingMode = name === 'fromGenerator' ? 'parallel_epochs' : 'distributed_epoch';
    t.strictSame(await read(dataset.distribute({ service, processingMode }), { epoch: 0 }), whole, 'on a worker');
    t.strictSame(
      await read(dataset, { resume: await stateAfter(dataset, 7, { epoch: 0 }) }),
      whole.slice(7),
      'resumed',
    );
  });
}

t.test("its draws are uniform and distinct, and leave the context's as they are", async (t) => {
  const seeded = (fn) => read(Dataset.range(2000).map(fn).withOptions({ seed: 1 }));
  const both = await seeded((_, { random }) => [Math.random(), random(), Math.random(), random()]);
  t.strictSame(
    both.map(([, a, , b]) => [a, b]),
    await seeded((_, { random }) => [random(), random()]),
  );
  t.equal(new Set(both.flat()).size, 8000);
  const tenths = new Array(10).fill(0);
  for (const [a, , b] of both) for (const draw of [a, b]) tenths[Math.floor(10 * draw)]++;
  t.ok(
    tenths.every((count) => count > 330 && count < 470),
    String(tenths),
  );
});

t.test("the program's own draws are not keyed, and take none from a waiting function", async (t) => {
  const dataset = range()
    .map(async () => (await nextTurn(), Math.random()))
    .withOptions({ seed: 1 });
  const expected = await read(dataset, { epoch: 0 });
  const own = [];
  for (let round = 0; round < 2; round++) {
    let elements;
    const reading = read(dataset, { epoch: 0 }).then((found) => (elements = found));
    while (!elements) own.push(await nextTurn().then(Math.random));
    t.strictSame(await reading, expected);
  }
  t.equal(new Set([...own, ...expected]).size, own.length + expected.length);
});

t.test('a generator that the program has put in its place answers only the program', async (t) => {
  const dataset = range()
    .map(() => Math.random())
    .withOptions({ seed: 1 });
  const expected = await read(dataset, { epoch: 0 });
  t.teardown(() => void (Math.random = kept));
  Math.random = () => 0.25;
  t.strictSame(await read(dataset, { epoch: 0 }), expected);
  t.equal(Math.random(), 0.25);
});

t.test('promises are followed only for a function that may draw', async (t) => {
  const mayDraw = async (fn) => (await userFunction(fn, 'f').mathRandomUse()).possible;
  const steps = [{ run: (x) => Math.sqrt(x) }];
  t.equal(await mayDraw(async (x, { random }) => steps.map((step) => step.run(x * random()))), false);
  steps.push({ run: coin });
  t.equal(await mayDraw((x) => steps.map((step) => step.run(x))), true);
});

t.test(
  'one that was kept before tensorfeed loaded travels, and is refused here where it decides elements',
  async (t) => {
    const program = `const { random } = Math;
    const { Dataset } = require('tensorfeed');
    const drawn = Dataset.range(50).map(() => random()).withOptions({ seed: 1 });
    const half = drawn.filter((draw) => draw < 0.5);
    const reads = [drawn, half.ignoreErrors(), half.distribute({ service: '${service}' })];
    Promise.all(reads.map((dataset) => dataset.toArray().catch(String))).then((all) => console.log(JSON.stringify(all)));`;
    const [drawn, refusal, remote] = JSON.parse((await promisify(execFile)(process.execPath, ['-e', program])).stdout);
    t.equal(drawn.length, 50);
    t.match(
      refusal,
      /draws of map\(\) cannot be repeated.*`random`, which is Math.random from before.*Import tensorfeed before/,
    );
    const expected = Dataset.range(50)
      .map(() => Math.random())
      .withOptions({ seed: 1 });
    t.strictSame(
      remote,
      (await read(expected)).filter((draw) => draw < 0.5),
    );
  },
);
