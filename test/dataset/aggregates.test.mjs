import fc from 'fast-check';
import t from 'tap';
import { Dataset, ndarray, ops } from 'tensorfeed';
import { all, fileMaker } from '../files/helpers.mjs';
import { cases, startCluster, upTo } from './helpers.mjs';

const write = fileMaker(t);
const clusters = await Promise.all([1, 3].map((workers) => startCluster(t, workers)));
const of = (items) => Dataset.fromTensorSlices(items);
const NO_NUMBERS = { min: null, max: null, mean: null, std: null };

t.test('summarize gives each field its counts, range and moments', async (t) => {
  const rows = of([
    { n: 1, id: 2n ** 62n + 1n, word: 'a', box: { on: true }, list: [1, 2], image: Uint8Array.of(0, 255) },
    { n: null, id: 2n ** 62n + 3n, word: null, box: { on: false }, list: [], image: Uint8Array.of(255, 0) },
    { n: 3, id: null, word: 'b' },
    { n: NaN, list: [3] },
  ]);
  t.strictSame(await rows.summarize(), {
    n: { count: 2, missing: 2, min: 1, max: 3, mean: 2, std: 1 },
    id: { count: 2, missing: 2, min: 2n ** 62n + 1n, max: 2n ** 62n + 3n, mean: 2 ** 62, std: 1 },
    word: { count: 2, missing: 2, ...NO_NUMBERS },
    'box.on': { count: 2, missing: 2, min: 0, max: 1, mean: 0.5, std: 0.5 },
    list: { count: 3, missing: 1, min: 1, max: 3, mean: 2, std: Math.sqrt(2 / 3) },
    image: { count: 4, missing: 2, min: 0, max: 255, mean: 127.5, std: 127.5 },
  });
  t.strictSame(Object.keys(await rows.summarize(['list', 'box'])), ['list', 'box.on']);
  t.match(await Dataset.range(5).batch(2).summarize(), { value: { count: 5, mean: 2 } });
  t.strictSame((await of([1, Infinity]).summarize()).value, {
    count: 2,
    missing: 0,
    min: 1,
    max: Infinity,
    mean: Infinity,
    std: NaN,
  });
  t.strictSame(await rows.take(0).summarize('n'), { n: { count: 0, missing: 0, ...NO_NUMBERS } });
  await t.rejects(rows.summarize(['m']), /no element with the field "m". The fields are: n, id/);
  await t.rejects(rows.repeat().summarize(), /would never end/);
  await t.rejects(rows.repeat().filter(Boolean).count(), /would never end/);
});

t.test('moments are exact, whatever the size and the order of the numbers', async (t) => {
  const momentsOf = async (numbers) => (await of(ndarray(numbers, undefined, 'float64')).summarize()).value;
  t.match(await momentsOf([1e16, 1, -1e16, 3]), { mean: 1 });
  t.match(await momentsOf([1e15 + 0.125, 1e15 + 0.375]), { std: 0.125 });
  t.match(await momentsOf([-1.5e308, 1.5e308]), { mean: 0, std: 1.5e308 });
  t.match(await momentsOf([5e-324, 1.5e-323]), { mean: 1e-323, std: 5e-324 });
  t.match(await momentsOf(upTo(300_000).map(() => 2 - 2 ** -52)), { mean: 2 - 2 ** -52, std: 0 });
  const numbers = fc.array(fc.double({ min: -1e9, max: 1e9, noNaN: true }), { minLength: 1 });
  const property = fc.asyncProperty(numbers, async (values) => {
    const [{ mean, std }, reversed] = [await momentsOf(values), await momentsOf(values.toReversed())];
    const plainMean = values.reduce((sum, value) => sum + value, 0) / values.length;
    const plainStd = Math.hypot(...values.map((value) => value - plainMean)) / Math.sqrt(values.length);
    const near = (a, b) => Math.abs(a - b) <= 1e-13 * Math.max(1e-300, ...values.map(Math.abs));
    return mean === reversed.mean && std === reversed.std && near(mean, plainMean) && near(std, plainStd);
  });
  await fc.assert(property, cases(200));
});

t.test('vocabulary gives values by falling count, and ties in sorted order', async (t) => {
  const rows = of([{ words: ['b', 'c', 'a'], n: 10 }, { words: ['c', null, 'd', 'b'], n: 9 }, { words: ['c'] }]);
  t.strictSame(await rows.vocabulary('words'), ['c', 'b', 'a', 'd']);
  t.strictSame(await rows.vocabulary('words', { size: 3 }), ['c', 'b', 'a']);
  t.strictSame(await rows.vocabulary('words', { minCount: 2 }), ['c', 'b']);
  t.strictSame(await rows.vocabulary('n'), [9, 10]);
  t.strictSame(await of([['b', 'a'], ['b']]).vocabulary('value'), ['b', 'a']);
  await t.rejects(rows.vocabulary('word'), /no element with the field "word". The fields are: words, n/);
});

t.test('workers compute the same, however many they are', async (t) => {
  const lines = upTo(6000).map((id) => `${id},${id % 11 ? Math.sin(id) * 10 ** (id % 9) : ''},w${(id * id) % 50}\n`);
  const table = Dataset.csv(write(`id,x,word\n${lines.join('')}`), { splitBytes: 20_000 });
  const trainer = process.pid;
  const builds = {
    streamed: (keep) => table.filter(keep),
    indexed: (keep) =>
      Dataset.range(900)
        .map((id) => ({ id, x: 1 / (id + 1), word: `w${id % 7}` }))
        .filter(keep),
    shuffled: (keep) => table.shuffle(100).filter(keep),
    gathered: (keep) => table.filter(keep).skip(5).batch(7),
  };
  const resultsOf = (dataset) => Promise.all([dataset.count(), dataset.summarize(), dataset.vocabulary('word')]);
  for (const [name, build] of Object.entries(builds)) {
    const local = build(({ id }) => id % 3 > 0);
    const expected = await resultsOf(local);
    t.equal(expected[0], (await local.toArray()).length, name);
    const away = build(({ id }) => process.pid !== trainer && id % 3 > 0);
    for (const { target: service } of clusters)
      t.strictSame(await resultsOf(away.distribute({ service })), expected, name);
  }
  const failing = table.map((row) => (row.id === 77 ? row.no.such : row)).filter(Boolean);
  const options = { service: clusters[0].target, onNotice() {} };
  await t.rejects(failing.distribute(options).count(), /map\(\) failed/);
  t.equal(
    await failing
      .ignoreErrors()
      .distribute({ ...options, jobName: 'shared' })
      .count(),
    5999,
  );
});

t.test('lookup gives ids', async (t) => {
  const rows = of([
    { word: 'b', tags: ['a', 'b'], n: 5n },
    { word: 'z', tags: [], n: 7n },
    { word: null, tags: ['q'], n: 5n },
  ]);
  const words = ops.lookup(['a', 'b'], { unknown: -1 });
  const ids = rows.map({ word: words, tags: words, n: [ops.lookup([7, 5]), ops.oneHot(2)] });
  const expected = [
    { word: 1, tags: [0, 1], n: [0, 1] },
    { word: -1, tags: [], n: [1, 0] },
    { word: -1, tags: [-1], n: [0, 1] },
  ];
  t.strictSame(await all(ids), expected);
  t.strictSame(await all(ids.distribute({ service: clusters[0].target })), expected);
  const [batch] = await of(['b', 'a']).batch(2).map(words).toArray();
  t.equal(`${batch.dtype} ${batch.toArray()}`, 'int32 1,0');
  await t.rejects(
    of(['a', 'z'])
      .map(ops.lookup(['a']))
      .toArray(),
    /position 1: "z" is not in the vocabulary.*"unknown"/,
  );
  t.throws(() => ops.lookup([1, 1n]), /twice/);
  t.throws(() => ops.lookup(rows.vocabulary('word')), /awaited result/);
  const many = upTo(500_000).map((id) => `a word of some length ${id}`);
  t.strictSame(
    await all(of([many[499_999]]).map(ops.lookup(many)).distribute({ service: clusters[0].target })),
    [499_999],
  );
});

t.test('stack makes a vector of a row, and a matrix of a batch', async (t) => {
  const table = Dataset.csv(write('a,b,on,label\n1,2,true,x\n3,,false,y\n'));
  const inRows = table.map((row) => ({ ...row, b: Number.isNaN(row.b) ? null : row.b }));
  const stack = ops.stack(['b', 'a', 'on']);
  const vectors = [
    [2, 1, 1],
    [NaN, 3, 0],
  ];
  for (const rows of [table, inRows]) {
    t.strictSame(await all(rows.map(stack)), vectors);
    t.strictSame(await all(rows.map({ xs: [stack, ops.scale(2)], label: ops.lookup(['y', 'x']) }).batch(2)), [
      { label: [1, 0], xs: vectors.map((vector) => vector.map((value) => 2 * value)) },
    ]);
  }
  const [matrix] = await table.batch(2).map(stack).toArray();
  t.strictSame([matrix.dtype, matrix.toArray()], ['float32', vectors]);
  const nested = of([{ user: { age: 2n ** 60n, height: 2 }, y: 1 }]);
  t.strictSame(await all(nested.map({ user: ops.stack(['age', 'height'], { dtype: 'int64' }) })), [
    { user: [2n ** 60n, 2n], y: 1 },
  ]);
  t.strictSame(await all(nested.map({ xs: ops.stack(['user.height', 'y']), ys: ops.stack(['y']) })), [
    { user: { age: 2n ** 60n }, xs: [2, 1], ys: [1] },
  ]);
  await t.rejects(table.map(ops.stack(['c'])).toArray(), /no field "c" to stack. The fields are: a, b, on, label/);
  await t.rejects(table.map(ops.stack(['a', 'label'])).toArray(), /"label" is string.*ops.lookup/);
  for (const rows of [table, inRows])
    await t.rejects(rows.map(ops.stack(['b'], { dtype: 'int32' })).toArray(), /"b" is (null|NaN).*cannot make int32/);
  t.throws(() => table.map([ops.scale(2), stack]), /must begin its list/);
});
