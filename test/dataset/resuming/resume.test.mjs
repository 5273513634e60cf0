import { execFile } from 'node:child_process';
import { copyFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import t from 'tap';
import { Dataset, fromDatasetId, registerDataset } from 'tensorfeed';
import { RESUMED } from '../fixtures/pipelines.mjs';
import { idxBytes, pull, read, scratch, startCluster, stateAfter, upTo, viaJson } from '../helpers.mjs';

const { target: service } = await startCluster(t, 2);
const pair = (x) => [x, -x];

t.test('an unseeded state from a cluster resumes in another process', async (t) => {
  const iterator = RESUMED.gathered().distribute({ service }).iterator();
  await pull(iterator, 2);
  const program = `
    import { RESUMED } from '${new URL('../fixtures/pipelines.mjs', import.meta.url)}';
    const rest = [];
    for await (const x of RESUMED.gathered().iterator({ resume: JSON.parse(process.argv[1]) })) rest.push(x);
    console.log(JSON.stringify(rest));`;
  const args = ['--input-type=module', '-e', program, JSON.stringify(iterator.state())];
  const { stdout } = await promisify(execFile)(process.execPath, args);
  const rest = await pull(iterator);
  t.ok(rest.length > 2);
  t.strictSame(JSON.parse(stdout), rest);
});

t.test('a state grows only with the inputs, slots and buckets that it has, and resumes', async (t) => {
  const chain = (step) => upTo(150).reduce(step, Dataset.range(1000).filter(Boolean));
  const pipelines = {
    'a huge dataset': [
      Dataset.range(2 ** 52)
        .shuffle()
        .repeat(),
      5,
    ],
    'a long chain': [chain((ds) => ds.map((x) => x + 1)), 5],
    'a long gathered chain': [chain((ds) => ds.skip(1).take(5000).shuffle(2)), 5, 150],
    'a large cycle': [Dataset.range(1e9).interleave(pair, 1000), 1500, 1000],
    'a large gathered cycle': [Dataset.range(1e9).flatMap(pair).interleave(pair, 200), 300, 200],
    'a wide sample': [Dataset.sample(upTo(500).map((at) => Dataset.range(at, 1e9))), 100, 500],
    'many buckets': [
      Dataset.range(1e6).bucketByLength({
        boundaries: upTo(2000).map((at) => at + 1),
        batchSize: 2,
        length: (x) => x % 2000,
      }),
      10,
      2000,
    ],
  };
  for (const [name, [dataset, count, parts = 0]] of Object.entries(pipelines)) {
    const iterator = dataset.iterator();
    await pull(iterator, count);
    const text = JSON.stringify(iterator.state());
    const resumed = dataset.iterator({ resume: JSON.parse(text) });
    t.ok(Buffer.byteLength(text) < 4096 + 40 * parts, `${name}: ${text.length} bytes`);
    t.strictSame(await pull(resumed, 10), await pull(iterator, 10), name);
    await Promise.all([iterator.return(), resumed.return()]);
  }
});

t.test('resuming an indexed pipeline calls its function on nothing earlier', async (t) => {
  const make = (seen) =>
    Dataset.range(1e12)
      .shuffle({ seed: 1 })
      .map((x) => (seen.add(x), x))
      .batch(100);
  // A class instance is no part of a function's identity.
  class Seen extends Set {}
  const [before, after] = [new Seen(), new Seen()];
  const iterator = make(before).iterator();
  const earlier = (await pull(iterator, 300)).flat();
  const resumed = make(after).iterator({ resume: viaJson(iterator.state()) });
  t.strictSame(await pull(resumed, 1), await pull(iterator, 1));
  t.equal(earlier.filter((x) => after.has(x)).length, 0);
  t.equal(after.size, 100);
  await Promise.all([iterator.return(), resumed.return()]);
});

t.test('resuming a streamed or gathered pipeline replays a bounded part', async (t) => {
  class Seen extends Set {}
  const seen = new Seen();
  const dataset = Dataset.range(1e12)
    .filter((x) => (seen.add(x), x % 2))
    .batch(100)
    .shuffle(10);
  const resume = await stateAfter(dataset, 200);
  seen.clear();
  await stateAfter(dataset, 1, { resume });
  t.ok(Math.min(...seen) > 30_000, `from position ${Math.min(...seen)} of about 40000`);
});

t.test('a state from another pipeline is refused, with the difference', async (t) => {
  const make = (seed, scale) =>
    Dataset.range(10)
      .shuffle({ seed })
      .map((x) => x * scale);
  const resume = await stateAfter(make(1, 2), 3);
  const refuses = (dataset, message) =>
    t.throws(() => dataset.iterator({ resume }), { code: 'FAILED_PRECONDITION', message });
  refuses(
    make(1, 2).batch(2),
    /from the operators range, shuffle, map, and this dataset has range, shuffle, map, batch/,
  );
  refuses(make(5, 2), /arguments of shuffle\(\) \(operator 2 of 3\) differ; they are now {"seed":5/);
  refuses(make(1, 3), /the function of map\(\) \(operator 3 of 3\), or a value that it captures, differs/);
  t.equal((await read(make(1, 2).prefetch(3), { resume })).length, 7, 'prefetch() is no difference');

  const ofItems = await stateAfter(Dataset.fromTensorSlices([1, 2]), 1);
  t.throws(
    () => Dataset.fromTensorSlices([1, 3]).iterator({ resume: ofItems }),
    /data or list of files of fromTensorSl/,
  );

  const streamed = Dataset.range(9).flatMap(pair);
  const shuffled = await stateAfter(streamed.shuffle(3), 1);
  t.throws(
    () => streamed.distribute({ service }).shuffle(3).iterator({ resume: shuffled }),
    /shuffle\(\) is on the other side of distribute\(\)/,
  );
});

t.test('a state outlives a moved distribute()', async (t) => {
  const source = Dataset.range(20).shuffle();
  const tail = (ds) => ds.filter((x) => x % 3).batch(2);
  const iterator = tail(source).iterator();
  await pull(iterator, 2);
  const resume = viaJson(iterator.state());
  t.strictSame(await read(tail(source.distribute({ service })), { resume }), await pull(iterator));
});

t.test('a changed input file is named, and a moved one is accepted', async (t) => {
  const folder = scratch(t);
  const [a, b, moved] = ['a', 'b', 'moved'].map((name) => join(folder, name));
  for (const path of [a, b]) writeFileSync(path, idxBytes('uint8', [2], [1, 2]));
  const resume = await stateAfter(Dataset.idx([a, b]), 1);
  copyFileSync(b, moved);
  t.strictSame(await read(Dataset.idx([a, moved]), { resume }), [2, 1, 2]);
  writeFileSync(b, idxBytes('uint8', [2], [1, 3]));
  t.throws(() => Dataset.idx([a, b]).iterator({ resume }), {
    code: 'FAILED_PRECONDITION',
    message: `the input file ${b} has changed`,
  });
});

t.test('a damaged state is refused', async (t) => {
  const dataset = Dataset.range(10).filter(Boolean);
  const state = await stateAfter(dataset, 3);
  const refuses = (resume, code, message) => t.throws(() => dataset.iterator({ resume }), { code, message });
  for (const key of ['epoch', 'seed', 'delivered', 'done', 'mark', 'fingerprint', 'checksum']) {
    refuses({ ...state, [key]: 5 }, 'DATA_LOSS', /changed or damaged/);
    refuses({ ...state, [key]: undefined }, 'DATA_LOSS', /changed or damaged/);
  }
  refuses({ ...state, version: 3 }, 'FAILED_PRECONDITION', /has version 3, and this tensorfeed reads versions 1 to 2/);
  refuses(JSON.stringify(state), 'INVALID_ARGUMENT', /parse the JSON first/);
  refuses(null, 'INVALID_ARGUMENT', /what iterator.state\(\) gave/);
  t.throws(() => dataset.iterator({ resume: state, epoch: 4 }), /state is of epoch 0, but option "epoch"/);
  for (const operators of [5, [5], [['range'], null]]) {
    t.throws(
      () =>
        Dataset.range(9)
          .filter(Boolean)
          .iterator({ resume: { ...state, operators } }),
      {
        code: 'FAILED_PRECONDITION',
        message: /another pipeline/,
      },
    );
  }
  const reordered = Object.fromEntries(Object.entries(state).reverse());
  t.strictSame(await read(dataset, { resume: reordered }), [4, 5, 6, 7, 8, 9], 'the order of keys is no damage');
});

t.test('an iteration with no fixed order has no state', async (t) => {
  const range = Dataset.range(10);
  const loose = { deterministic: false };
  const cycle = range.interleave(pair).withOptions(loose);
  const resume = await stateAfter(range, 1);
  const unordered = [
    [range.distribute({ service, jobName: 'a' }).batch(2), /shared job/],
    [range.distribute({ service, processingMode: 'parallel_epochs' }), /parallel_epochs/],
    [range.withOptions(loose).distribute({ service }), /deterministic: false/],
    [range.distribute({ service }).withOptions(loose), /deterministic: false/],
    [cycle.batch(2), /deterministic: false/],
    [Dataset.zip([range.withOptions({ deterministic: true }), cycle]), /deterministic: false/],
    [
      range.filter(Boolean).skip(1).concatenate(range.withOptions(loose)).distribute({ service }),
      /deterministic: false/,
    ],
  ];
  for (const [dataset, message] of unordered) {
    t.throws(() => dataset.iterator().state(), { code: 'FAILED_PRECONDITION', message });
    t.throws(() => dataset.iterator({ resume }), { code: 'FAILED_PRECONDITION', message });
  }
});

t.test('deterministic: false has a state where it changes no order', async (t) => {
  const odds = Dataset.range(20)
    .filter((x) => x % 2)
    .withOptions({ deterministic: false });
  t.strictSame(await read(odds, { resume: await stateAfter(odds, 7) }), [15, 17, 19]);
  const restored = Dataset.range(3)
    .interleave(pair)
    .withOptions({ deterministic: false })
    .withOptions({ deterministic: true });
  t.strictSame(await read(restored, { resume: await stateAfter(restored, 4) }), [-1, -2]);
});

t.test('the state after a failure is at the element that failed', async (t) => {
  class Switch {
    broken = true;
  }
  const holder = new Switch();
  const fails = (state, x) => state.broken && x === 3;
  const dataset = Dataset.range(6).map((x) => (fails(holder, x) ? JSON.parse('{') : x));
  const iterator = dataset.iterator();
  await t.rejects(pull(iterator), /position 3/);
  holder.broken = false;
  t.strictSame(await read(dataset, { resume: iterator.state() }), [3, 4, 5]);
});

t.test('a state names the captured values that the workers ran with', async (t) => {
  const make = (config) =>
    Dataset.range(10)
      .filter((x) => x % config.step === 0)
      .distribute({ service });
  const config = { step: 2 };
  const dataset = make(config);
  const iterator = dataset.iterator();
  await pull(iterator, 3);
  config.step = 3;
  const resume = iterator.state();
  await iterator.return();
  t.strictSame(await read(make({ step: 2 }), { resume }), [6, 8]);
  for (const changed of [make({ step: 3 }), dataset])
    t.throws(() => changed.iterator({ resume }), /a value that it captures, differs/);
  const later = await stateAfter(dataset, 1);
  t.throws(() => make({ step: 2 }).iterator({ resume: later }), /a value that it captures, differs/);
});

t.test("a function's scratch buffer does not keep its state from resuming, in any epoch", async (t) => {
  const make = () => {
    const buffer = new Float32Array(1);
    return Dataset.range(5).map((x) => buffer.fill(x + 1)[0]);
  };
  const dataset = make();
  for (const epoch of [0, 1]) {
    const resume = await stateAfter(dataset, 3);
    t.equal(resume.epoch, epoch);
    t.strictSame(await read(make(), { resume }), [4, 5]);
  }
});

t.test('a state of a dataset id belongs to the pipeline that the id stood for', async (t) => {
  const { target: other } = await startCluster(t, 1);
  const byId = async (service, datasetId, pipeline) => {
    await registerDataset(service, pipeline, { datasetId });
    return fromDatasetId({ service, datasetId });
  };
  const resume = await stateAfter(await byId(service, 'train', Dataset.range(6)), 4);
  t.strictSame(await read(await byId(service, 'train', Dataset.range(6)), { resume }), [4, 5]);
  await t.rejects(read(await byId(other, 'train', Dataset.range(10, 16)), { resume }), {
    code: 'FAILED_PRECONDITION',
    message: /id "train" has since been registered with other/,
  });

  const unordered = (await byId(other, 'loose', Dataset.range(6).withOptions({ deterministic: false }))).iterator();
  await pull(unordered, 1);
  t.throws(() => unordered.state(), { code: 'FAILED_PRECONDITION', message: /deterministic: false/ });
  await unordered.return();
});
