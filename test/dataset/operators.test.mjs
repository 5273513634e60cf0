import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { pathToFileURL } from 'node:url';
import t from 'tap';
import { Dataset, ndarray, ops } from 'tensorfeed';
import { read, scratch, sorted, upTo } from './helpers.mjs';

const { range, fromTensors, fromTensorSlices } = Dataset;
const first = async (dataset) => (await dataset.take(1).toArray())[0];
const show = async (dataset) => JSON.stringify(await read(dataset));
const sequences = (...lengths) => fromTensorSlices(lengths.map((length) => new Int32Array(length).fill(length)));
const refused = (t, dataset, message) => t.rejects(read(dataset), { code: 'INVALID_ARGUMENT', message });

t.test('range', async (t) => {
  t.strictSame(await read(range(3)), [0, 1, 2]);
  t.strictSame(await read(range(5, 0, -2)), [5, 3, 1]);
  t.strictSame(await read(range(0, 1, 0.25)), [0, 0.25, 0.5, 0.75]);
  t.strictSame(await read(range(2 ** 53 - 3, 2 ** 53 - 1)), [2 ** 53 - 3, 2 ** 53 - 2]);
  t.strictSame(await read(range(0, -Infinity, -1).skip(1e12).take(1)), [-1e12]);
  t.equal((await read(range(1, 1.3, 0.1))).length, 3, 'rounding never gives the stop');
  for (const empty of [range(0), range(-3), range(2, 1), range(1, 2, -1)]) t.strictSame(await read(empty), []);
});

t.test('fromTensorSlices', async (t) => {
  t.strictSame(await read(fromTensorSlices([1, 'a', [2], { b: null }])), [1, 'a', [2], { b: null }]);
  t.equal(
    await show(fromTensorSlices({ x: ndarray(upTo(4), [2, 2]), y: { z: ['a', 'b'] } }).skip(1)),
    '[{"x":[2,3],"y":{"z":"b"}}]',
  );
  t.match(await first(fromTensorSlices(Uint8Array.of(7))), { dtype: 'uint8', shape: { length: 0 } });
  t.equal(await show(fromTensorSlices(ndarray([], [2, 0])).shuffle()), '[[],[]]');
  t.equal(await show(fromTensorSlices([{}, {}]).shuffle()), '[{},{}]');
  t.strictSame(await read(fromTensorSlices([]).repeat()), []);
  t.throws(() => fromTensorSlices({ a: [1], b: [1, 2] }), /field "a" has 1 and field "b" has 2/);
});

t.test('fromGenerator', async (t) => {
  const sync = Dataset.fromGenerator(({ epoch }) => new Set([epoch, 9]));
  t.strictSame([await read(sync), await read(sync)].flat(), [0, 9, 1, 9]);
  const reusing = Dataset.fromGenerator(async function* () {
    const row = Int8Array.of(0);
    while (++row[0] < 4) yield row;
  });
  t.equal(await show(reusing.batch(3)), '[[[1],[2],[3]]]');
  const number = Dataset.fromGenerator(() => 5);
  await refused(t, number, /an iterable or an async iterable/);
});

t.test('listFiles', async (t) => {
  const folder = scratch(t);
  const [a, b, odd] = ['a.txt', 'b.txt', 'é [1].dat'].map((name) => join(folder, name));
  for (const path of [b, a, odd]) writeFileSync(path, '');
  const listed = Dataset.listFiles(join(folder, '*.txt'));
  writeFileSync(join(folder, 'later.txt'), '');
  t.strictSame(await read(listed), [a, b]);
  t.strictSame(await read(Dataset.listFiles([odd, pathToFileURL(a), pathToFileURL(odd).href])), [odd, a, odd]);
  const nested = join(folder, 'data (1)', '[x]', 'c.txt');
  mkdirSync(dirname(nested), { recursive: true });
  writeFileSync(nested, '');
  for (const glob of ['data (1)/[x]/*.txt', 'data (1)/**/c.{txt,dat}', 'd*/*/c.txt'])
    t.strictSame(await read(Dataset.listFiles(relative('.', join(folder, glob)))), [nested], glob);
  t.throws(() => Dataset.listFiles(join(a, '*')), { code: 'NOT_FOUND' });
  t.throws(() => Dataset.listFiles(join(folder, '*.png')), { code: 'NOT_FOUND', message: '*.png' });
  t.throws(() => Dataset.listFiles(folder), /received the folder/);
  t.throws(() => Dataset.listFiles('hdfs://cluster/*'), { code: 'UNIMPLEMENTED' });
  t.throws(() => Dataset.listFiles('file://elsewhere/a'), { code: 'INVALID_ARGUMENT' });
});

t.test('zip, concatenate, sample, enumerate, apply', async (t) => {
  t.equal(await show(Dataset.zip(range(2), range(5, Infinity))), '[[0,5],[1,6]]');
  t.equal(await show(Dataset.zip({ a: [range(1)], b: { c: range(3).filter(Boolean) } })), '[{"a":[0],"b":{"c":1}}]');
  t.strictSame(await read(range(1).concatenate(fromTensors('a'))), [0, 'a']);
  const mixed = await read(Dataset.sample([range(20), range(100, 120)], { seed: 1 }));
  t.strictSame(
    mixed.filter((x) => x < 100),
    upTo(20),
  );
  t.equal(mixed.length, 40);
  t.notSame(mixed, sorted(mixed));
  const stopped = await read(Dataset.sample([range(3), range(100, Infinity)], { stopOnEmpty: true }));
  t.strictSame(
    stopped.filter((x) => x < 100),
    [0, 1, 2],
  );
  t.equal(await show(range(5, 7).enumerate(-1)), '[[-1,5],[0,6]]');
  t.equal(
    range(3).apply((ds) => ds.cardinality()),
    3,
  );
});

t.test('map gives the source position and the epoch', async (t) => {
  const indexOf = (_, { index }) => index;
  const shuffled = await read(
    range(100, 120)
      .shuffle()
      .map((x, { index }) => x - index),
  );
  t.strictSame(shuffled, new Array(20).fill(100));
  t.strictSame(await read(range(5).batch(2).map(indexOf)), [0, 2, 4]);
  t.strictSame(
    await read(
      range(3)
        .skip(1)
        .flatMap((x) => [x, x])
        .map(indexOf),
    ),
    [1, 1, 2, 2],
  );
  t.strictSame(
    await read(
      range(1)
        .map((_, { epoch }) => epoch)
        .repeat(2),
      { epoch: 4 },
    ),
    [4, 4],
  );
  await refused(
    t,
    range(1).map(() => ({ a: new Map() })),
    /map\(\) failed .* position 0: .*field "a", received an instance of Map/,
  );
});

t.test('filter, flatMap and interleave check what their function gives', async (t) => {
  t.strictSame(await read(range(4).filter(async (x) => x % 2)), [1, 3]);
  await refused(
    t,
    range(1).filter(() => ndarray(false)),
    /Expected a boolean/,
  );
  await refused(
    t,
    range(1).filter(() => Uint8Array.of(0)),
    /Expected a boolean/,
  );
  t.strictSame(await read(range(2).flatMap((x) => Int8Array.of(x, 5))), [0, 5, 1, 5]);
  await refused(
    t,
    range(1).flatMap(() => 'text'),
    /flatMap\(\) failed .* a Dataset or an iterable/,
  );
  await refused(
    t,
    range(1).interleave(() => 5),
    /interleave\(\) failed .* a Dataset or an iterable/,
  );
  t.strictSame(
    await read(
      range(Infinity)
        .interleave((x) => fromTensors(x).repeat(), 2)
        .take(5),
    ),
    [0, 1, 0, 1, 0],
  );
});

t.test('interleave runs its cycle at once', async (t) => {
  for (const deterministic of [true, false]) {
    let open;
    const allStarted = new Promise((resolve) => (open = resolve));
    const meet = async (x) => (x === 2 && open(), await allStarted, [x, x]);
    const elements = await read(range(3).interleave(meet, 3).withOptions({ deterministic }));
    t.strictSame(deterministic ? elements : sorted(elements), deterministic ? [0, 1, 2, 0, 1, 2] : [0, 0, 1, 1, 2, 2]);
  }
});

t.test('deterministic: false passes a stalled input', async (t) => {
  const stalling = (x) => (x === 0 ? new Promise(() => {}) : [x]);
  t.strictSame(
    sorted(await read(range(4).interleave(stalling, 2).withOptions({ deterministic: false }).take(3))),
    [1, 2, 3],
  );
});

t.test('batch', async (t) => {
  t.equal(await show(range(5).batch(2)), '[[0,1],[2,3],[4]]');
  t.equal(await show(range(5).batch(2, { dropRemainder: true }).batch(3)), '[[[0,1],[2,3]]]');
  t.equal(await show(range(2).batch(2 ** 40)), '[[0,1]]');
  const element = { n: 0.1, i: 1n, u: 2n ** 63n, b: true, s: 'é', a: [Uint8Array.of(1, 2, 3)] };
  const { a, ...batch } = await first(fromTensors(element).repeat().batch(2));
  t.equal(
    Object.values(batch)
      .map(({ dtype }) => dtype)
      .join(),
    'float64,int64,uint64,bool,string',
  );
  t.strictSame([a[0].dtype, a[0].shape], ['uint8', [2, 3]]);
  t.equal(
    await show(
      fromTensorSlices([
        { a: 1, b: 2 },
        { b: 4, a: 3 },
      ]).batch(2),
    ),
    '[{"a":[1,3],"b":[2,4]}]',
  );
});

t.test('batch names what keeps elements apart', async (t) => {
  const batchOf = (...items) => fromTensorSlices(items).batch(2);
  const ragged = sequences(2, 2, 2, 3).map((tokens) => ({ text: { tokens } }));
  await refused(
    t,
    ragged.batch(2),
    /position 2: .*field "text.tokens" is .*\[2\] in one and .*\[3\] in another. Use paddedBatch/,
  );
  await refused(t, batchOf([1], [1, 2]), /make it an NDArray or a typed array, and use paddedBatch/);
  await refused(t, batchOf({ a: 1 }, { a: 'x' }), /field "a" is a number in one and a string in another/);
  await refused(t, batchOf({ a: 1 }, { b: 1 }), /keys a in one and an object with keys b/);
  await refused(t, batchOf(Int8Array.of(1), Uint8Array.of(1)), /int8 array .* uint8 array/);
  await refused(t, batchOf({ a: null }, { a: null }), /No array can hold field "a"/);
  await t.rejects(read(batchOf(-1n, 2n ** 63n)), { code: 'OUT_OF_RANGE' });
});

t.test('paddedBatch', async (t) => {
  t.equal(await show(sequences(1, 2, 0).paddedBatch(2)), '[[[1,0],[2,2]],[[]]]');
  t.equal(await show(sequences(1, 2).paddedBatch(2, { padTo: [3], padValue: -1 })), '[[[1,-1,-1],[2,2,-1]]]');
  const grids = fromTensorSlices([ndarray([[1, 2]]), ndarray([[3], [4]])]);
  t.equal(await show(grids.paddedBatch(2)), '[[[[1,2],[0,0]],[[3,0],[4,0]]]]');
  const fields = fromTensors({ words: ndarray(['a']), scores: Float32Array.of(1), label: 7 });
  const options = { padTo: [2], padValue: { words: '-', scores: -Infinity } };
  t.strictSame(await read(fields.paddedBatch(1, options)), [
    { words: [['a', '-']], scores: [[1, -Infinity]], label: [7] },
  ]);
  await refused(t, sequences(3).paddedBatch(1, { padTo: [2] }), /Shape \[3\] of the element does not fit padTo \[2\]/);
  await refused(t, fields.paddedBatch(1, { padValue: { word: '' } }), /names field "word", but the element has: words/);
  await refused(t, sequences(1).paddedBatch(1, { padValue: 0.5 }), /padValue does not suit/);
});

t.test('bucketByLength', async (t) => {
  const options = { boundaries: [2, 4], batchSize: [1, 2, 2] };
  const lengths = sequences(2, 1, 4, 3, 2);
  t.equal(await show(lengths.bucketByLength(options)), '[[[1]],[[2,2,0],[3,3,3]],[[2,2]],[[4,4,4,4]]]');
  t.equal(
    await show(lengths.bucketByLength({ ...options, dropRemainder: true, padValue: 9 })),
    '[[[1]],[[2,2,9],[3,3,3]]]',
  );
  const named = lengths.map((tokens) => ({ other: Int8Array.of(0), tokens }));
  t.equal((await read(named.bucketByLength(options))).length, 5, 'by the first array');
  t.equal((await read(named.bucketByLength({ ...options, length: 'tokens' }))).length, 4);
  await refused(t, named.bucketByLength({ ...options, length: 'token' }), /no array "token".*other, tokens/);
  await refused(t, range(1).bucketByLength({ ...options, length: () => -1 }), /integer of 0 or more/);
});

t.test('padToBoundary gives each bucket one shape', async (t) => {
  // In some batches the fixed array is as long as the tokens.
  const examples = sequences(2, 2, 1, 3, 5, 4).map((tokens) => ({
    tokens,
    mask: tokens,
    pair: Int8Array.of(1, 2),
    label: 1,
  }));
  const bucketed = (padToBoundary, boundaries = [4, 7]) =>
    examples.bucketByLength({ boundaries, batchSize: 2, padToBoundary });
  const shapes = async (dataset) =>
    (await dataset.toArray()).map((batch) =>
      Object.values(batch)
        .map(({ shape }) => shape.join('x'))
        .join(' '),
    );
  t.strictSame(await shapes(bucketed(true)), ['2x3 2x3 2x3 2', '2x3 2x3 2x3 2', '2x6 2x6 2x6 2']);
  t.strictSame(await shapes(bucketed(['tokens', 'mask'])), ['2x3 2x3 2x2 2', '2x3 2x3 2x2 2', '2x6 2x6 2x2 2']);
  await refused(t, bucketed(true, [2, 7]), /\[2\] of field "pair" is longer than its bucket's 1. Name the fields/);
  await refused(t, bucketed(['token']), /names field "token"/);
  await refused(t, bucketed(true, [4]), /a length below the last boundary/);
});

t.test('unbatch', async (t) => {
  const items = [
    { a: 1, b: 'x', c: true, d: 2n },
    { a: 2, b: 'y', c: false, d: 3n },
  ];
  t.strictSame(await fromTensorSlices(items).batch(2).unbatch().toArray(), items);
  t.equal(await show(sequences(0, 2, 0, 1).unbatch()), '[2,2,1]');
  await refused(t, range(1).unbatch(), /a first axis at every leaf, received 0/);
  await refused(t, fromTensors([Int8Array.of(1), Int8Array.of(1, 2)]).unbatch(), /shapes \[1\] and \[2\]/);
});

t.test('built-ins', async (t) => {
  const account = async (value, steps) => {
    const { dtype, data } = await first(fromTensors(value).map(steps));
    return [dtype, ...data];
  };
  t.strictSame(await account(Uint8Array.of(0, 255), ops.scale(2, 1)), ['float32', 1, 511]);
  t.strictSame(await account(0.1, ops.scale(3)), ['float64', 0.1 * 3]);
  t.strictSame(await account(Float32Array.of(-1.9, 1.9, 300, NaN), ops.cast('int8')), ['int8', -1, 1, 127, 0]);
  t.strictSame(await account(Int32Array.of(257, -1), ops.cast('uint8')), ['uint8', 1, 255]);
  t.strictSame(await account(2n ** 63n, ops.cast('float64')), ['float64', 2 ** 63]);
  t.strictSame(await account(1.5, [ops.cast('int32'), ops.scale(0.5), ops.cast('float16')]), ['float16', 0x3800]);
  const pairs = range(3).map((x) => ({ pair: [x, x], name: 'a' }));
  for (const input of [pairs, fromTensorSlices(await pairs.toArray())])
    t.equal(await show(input.map({ pair: { 1: ops.scale(10) } }).skip(2)), '[{"pair":[2,20],"name":"a"}]');
  await refused(t, pairs.map(ops.scale(2)), /Name the field/);
  await refused(t, pairs.map({ pear: ops.scale(2) }), /no field "pear" in the element. It has: pair, name/);
  await refused(t, pairs.map({ name: ops.scale(2) }), /Expected real numbers to convert, received string/);
});

t.test('an endless repeat of nothing fails, in every stage', async (t) => {
  const nothing = range(500).filter(() => false);
  for (const input of [nothing, nothing.batch(2)])
    await t.rejects(read(input.repeat()), { code: 'FAILED_PRECONDITION', message: /no element in pass after pass/ });
  const seldom = range(1).filter((_, { random }) => random() < 0.5);
  t.equal(
    (await read(seldom.batch(1).repeat().take(50).withOptions({ seed: 1 }))).length,
    50,
    'one empty pass ends nothing',
  );
});

t.test('shards do not overlap, with or without a seed', async (t) => {
  const unseeded = {
    shuffle: () => range(40).shuffle(),
    sample: () => Dataset.sample([range(20), Dataset.range(20, 40)]),
    'random filter': () => range(40).filter((_, { random }) => random() < 0.5),
  };
  for (const [name, make] of Object.entries(unseeded)) {
    for (const epoch of [0, 1]) {
      const shards = await Promise.all([0, 1].map((index) => read(make().shard(2, index).prefetch(), { epoch })));
      t.strictSame(sorted(shards.flat()), sorted(await read(make().withOptions({ seed: 0 }), { epoch })), name);
    }
  }
  const shard = (index) => read(range(9).shuffle().shard(2, index).withOptions({ seed: 1 }));
  t.strictSame(sorted([...(await shard(0)), ...(await shard(1))]), upTo(9));
  t.equal((await read(range(9).shard(2, 0, { dropRemainder: true }).shuffle())).length, 4);
});

t.test('cardinality', async (t) => {
  const [endless, unknown] = [range(3).repeat(), range(3).filter(Boolean)];
  const counts = (...datasets) => datasets.map((dataset) => dataset.cardinality());
  t.strictSame(
    counts(endless.batch(2), endless.take(Infinity), unknown.concatenate(endless)),
    new Array(3).fill(Infinity),
  );
  t.strictSame(counts(unknown.take(1), endless.filter(Boolean), Dataset.zip(unknown, endless)), [null, null, null]);
  t.strictSame(counts(unknown.take(0), Dataset.zip(endless, range(2)), range(1e15).batch(10)), [0, 2, 1e14]);
  await t.rejects(endless.toArray(), { code: 'FAILED_PRECONDITION', message: /take\(n\)/ });
});

t.test('elementSpec', async (t) => {
  const shapeOf = async (dataset) => (await dataset.elementSpec()).shape;
  const dataset = range(3).map((x, { epoch }) => ({ epoch, tokens: [new Int32Array(x)], name: 'a', none: null }));
  t.strictSame(await dataset.elementSpec(), {
    epoch: { dtype: 'float64', shape: [] },
    tokens: [{ dtype: 'int32', shape: [null] }],
    name: { dtype: 'string', shape: [] },
    none: null,
  });
  t.equal((await read(dataset))[0].epoch, 0, 'it advances no epoch');
  t.strictSame(await shapeOf(range(1000).batch(10)), [10]);
  t.strictSame(await shapeOf(range(1001).batch(10).prefetch()), [null]);
  t.strictSame(await shapeOf(range(1001).batch(10, { dropRemainder: true })), [10]);
  t.strictSame(await shapeOf(range(Infinity).batch(10)), [10]);
  t.strictSame(
    await shapeOf(
      range(1001)
        .batch(10)
        .map((x) => x),
    ),
    [null],
    'through a function',
  );
  t.strictSame(await shapeOf(range(1001).shuffle().batch(10).distribute({ service: 'localhost:1' })), [null]);
  await t.rejects(range(0).elementSpec(), /has none/);
  await t.rejects(
    fromTensorSlices([{ a: 1 }, { a: 'x' }]).elementSpec(),
    /field "a" is float64 \[\] in one and string/,
  );
});

t.test('explain', async (t) => {
  const dataset = range(10).batch(2).unbatch().take(3).distribute({ service: 'localhost:1' }).repeat();
  t.strictSame(dataset.explain().split('\n'), [
    'runs on  elements  operator',
    'workers  10        range(start: 0, step: 1, size: 10)',
    'workers  5         batch(size: 2)',
    'workers  unknown   unbatch()',
    'workers  unknown   take(count: 3)',
    'reader   unknown   distribute(processingMode: "distributed_epoch")',
    'reader   infinite  repeat()',
  ]);
});

t.test('wrong arguments fail at the call', async (t) => {
  const ds = range(3);
  const calls = [
    [() => range(), /a number for the stop of range\(\), received undefined/],
    [() => range(3n), /received 3n/],
    [() => range(0, 3, 0), /other than 0 for the step/],
    [() => range(1e300), /fewer than 2\^53/],
    [() => fromTensorSlices(5), /an array, an NDArray or tensor of rank 1 or more/],
    [() => fromTensorSlices({}), /at least one input/],
    [() => Dataset.fromGenerator([1]), /a function or fromModule/],
    [() => Dataset.zip([ds, 5]), /a Dataset for field "\[1\]" of zip/],
    [() => Dataset.sample([ds], [1, 1]), /1 weights/],
    [() => Dataset.sample([ds], [-1]), /of 0 or more/],
    [() => ds.map(), /a function, fromModule\(...\), a built-in/],
    [() => ds.map({ a: (x) => x }), /field "a" of map/],
    [() => ops.cast('string'), /dtype of ops.cast/],
    [() => ops.scale(NaN), /factor of ops.scale/],
    [() => ds.filter(true), /filter\(\)/],
    [() => ds.interleave(Array, 0), /"cycleLength"/],
    [() => ds.batch(0), /1 or more for the size of batch/],
    [() => ds.batch(2, true), /an object for the options of batch/],
    [() => ds.batch(2, { drop_remainder: true }), /Unknown option "drop_remainder".*dropRemainder/],
    [() => ds.paddedBatch(2, { padTo: [-1] }), /a shape, with null/],
    [() => ds.bucketByLength({ boundaries: [3, 3], batchSize: 1 }), /rising lengths/],
    [() => ds.bucketByLength({ boundaries: [3], batchSize: [1] }), /2 sizes/],
    [() => ds.bucketByLength({ boundaries: [3], batchSize: 1, padToBoundary: 'a' }), /a list of fields/],
    [() => ds.shuffle({ seed: 0.5 }), /an integer for option "seed"/],
    [() => ds.shuffle(10, 42), /shuffle\({ bufferSize, seed }\)/],
    [() => ds.repeat().shuffle(), /infinite dataset cannot be fully shuffled/],
    [() => range(1e12).repeat(1e6).shuffle(), /2\^53/],
    [() => ds.repeat(-1), /count of repeat/],
    [() => ds.take(1.5), /count of take/],
    [() => ds.skip('1'), /count of skip/],
    [() => ds.shard(2, 2), /from 0 to 1 for the index/],
    [() => ds.concatenate([1]), /a Dataset for concatenate/],
    [() => ds.cache({ directory: 'a', maxBytes: 1 }), /Give one of them/],
    [() => ds.prefetch(0), /count of prefetch/],
    [() => ds.withOptions({ deterministic: 0 }), /true or false/],
    [() => ds.apply(5), /a function for apply/],
    [() => ds.iterator({ epoch: -1 }), /"epoch"/],
  ];
  for (const [call, message] of calls)
    t.throws(call, { name: 'FeedError', code: 'INVALID_ARGUMENT', message }, String(call));
});

t.test('an argument that would be dropped is refused', async (t) => {
  const some = Dataset.range(2);
  const calls = [
    () => some.map(ops.cast('float32'), ops.scale(2)),
    () => some.map((x) => x, { numParallelCalls: 4 }),
    () => some.filter(Boolean, Boolean),
    () => some.flatMap((x) => [x], { cycleLength: 2 }),
    () => some.concatenate(some, some),
    () => Dataset.fromTensors(1, 'a'),
    () => Dataset.fromTensorSlices([1], [2]),
    () => Dataset.listFiles('a', 'b'),
  ];
  for (const call of calls) t.throws(call, { code: 'INVALID_ARGUMENT', message: /Expected one argument/ }, `${call}`);
  t.strictSame(await read(Dataset.zip([[1], [2]].map(Dataset.fromTensorSlices))), [[1, 2]]);
});
