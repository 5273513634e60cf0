import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import t from 'tap';
import { Dataset, fromDatasetId, ndarray, registerDataset } from 'tensorfeed';
import { npyBytes } from '../files/helpers.mjs';
import { cases, pull, read, scratch, sorted, startCluster, stateAfter, upTo } from './helpers.mjs';

const { target: service } = await startCluster(t, 2);
const SHARES = { train: 0.8, validation: 0.2 };
const folder = scratch(t);

function write(name, content) {
  const path = join(folder, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
  return path;
}

const lines = (start, count) =>
  upTo(count)
    .map((at) => `${start + at}\n`)
    .join('');
const heldOut = async (dataset, options) => sorted((await read(dataset.split(SHARES, options).validation)).map(Number));
/** Within four standard deviations. */
const isAbout = (count, total, share) => Math.abs(count - total * share) <= 4 * Math.sqrt(total * share * (1 - share));

t.test('the parts hold every element once, in every epoch, whatever comes before', async (t) => {
  const steps = {
    map: (dataset) => dataset.map((x) => x),
    filter: (dataset) => dataset.filter(Number.isFinite),
    shuffle: (dataset) => dataset.shuffle(),
    window: (dataset) => dataset.shuffle(7),
    skip: (dataset) => dataset.skip(0),
    cache: (dataset) => dataset.cache(),
    zip: (dataset) => Dataset.zip([dataset, Dataset.range(Infinity)]).map(([x]) => x),
    seed: (dataset) => dataset.withOptions({ seed: 3 }),
  };
  const weights = fc.array(fc.nat(5), { minLength: 1, maxLength: 4 }).filter((all) => all.some(Boolean));
  const chains = fc.array(fc.constantFrom(...Object.keys(steps)), { maxLength: 4 });
  const property = fc.asyncProperty(fc.nat(200), weights, chains, fc.nat(3), async (size, parts, chain, epoch) => {
    const total = parts.reduce((sum, weight) => sum + weight);
    const shares = Object.fromEntries(parts.map((weight, at) => [`part${at}`, weight / total]));
    const membersOf = (dataset) =>
      Promise.all(Object.values(dataset.split(shares)).map(async (part) => sorted(await read(part, { epoch }))));
    const found = await membersOf(chain.reduce((dataset, step) => steps[step](dataset), Dataset.range(size)));
    return (
      sorted(found.flat()).join() === upTo(size).join() &&
      JSON.stringify(found) === JSON.stringify(await membersOf(Dataset.range(size)))
    );
  });
  await t.resolves(fc.assert(property, cases(100)));
});

t.test('the shares hold, also in a split of a part, and only the seed changes them', async (t) => {
  const all = Dataset.range(20_000);
  const { train, validation } = all.split(SHARES);
  t.ok(isAbout(validation.cardinality(), 20_000, 0.2), `${validation.cardinality()} of 20,000`);
  t.ok(isAbout((await heldOut(train)).length, train.cardinality(), 0.2));
  const held = await read(validation);
  t.strictSame(await read(all.split({ validation: 0.2, train: 0.8 }).validation), held, 'in any order of the names');
  const other = new Set(await heldOut(all, { seed: 1 }));
  t.ok(isAbout(held.filter((x) => other.has(x)).length, held.length, 0.2));
});

t.test('membership never changes, as trained models depend on it', async (t) => {
  const keyed = Dataset.range(30).map((id) => ({ id }));
  const found = {
    positions: await heldOut(Dataset.range(30)),
    offsets: await heldOut(Dataset.textLines(write('pinned.txt', lines(0, 30)))),
    keys: (await read(keyed.split(SHARES, { key: 'id' }).validation)).map(({ id }) => id),
  };
  t.strictSame(found, {
    positions: [0, 18, 20, 27, 28],
    offsets: [7, 8, 10, 18, 20, 21, 25, 26, 27],
    keys: [2, 14, 15, 16, 18, 19, 21, 22, 23],
  });
});

t.test("an element goes by its file's name and its offset, however the file is read", async (t) => {
  const text = lines(0, 3000);
  const path = write('a/rows.txt', text);
  const held = await heldOut(Dataset.textLines(path));
  t.ok(isAbout(held.length, 3000, 0.2));
  const ways = {
    streamed: Dataset.textLines(path, { indexed: false }),
    'in splits': Dataset.textLines(path, { splitBytes: 500 }).shuffle(100),
    compressed: Dataset.textLines(write('rows.txt.gz', gzipSync(text))),
    moved: Dataset.textLines(write('b/rows.txt', text)),
    'with files before it': Dataset.textLines([write('first.txt', lines(-500, 500)), path]),
    'with files before it, streamed': Dataset.textLines([join(folder, 'first.txt'), path], { indexed: false }),
    'with more lines': Dataset.textLines(write('c/rows.txt', text + lines(-500, 500))),
    concatenated: Dataset.range(-500, 0).concatenate(Dataset.textLines(path)),
    'after a service': Dataset.textLines(path).distribute({ service }),
  };
  for (const [way, dataset] of Object.entries(ways))
    t.strictSame(
      (await heldOut(dataset)).filter((x) => x >= 0),
      held,
      way,
    );
  t.notSame(await heldOut(Dataset.textLines(write('other.txt', text))), held);

  const array = (start) =>
    npyBytes(
      '<i4',
      [200],
      Int32Array.from(upTo(200), (at) => start + at),
    );
  const slices = await heldOut(Dataset.npy(write('x.npy', array(0))));
  const both = [write('w.npy.gz', gzipSync(array(-200))), write('x.npy.gz', gzipSync(array(0)))];
  t.strictSame(
    (await heldOut(Dataset.npy(both, { indexed: false }))).filter((x) => x >= 0),
    slices,
    'slices',
  );
});

t.test('whole files go by their names, unless too many share one', async (t) => {
  const images = (count) => {
    for (const at of upTo(count)) write(`images/${['cat', 'dog'][at % 2]}/${at}.png`, String(at));
    return Dataset.imageFolder(join(folder, 'images')).map(({ image }) => Buffer.from(image.data).toString());
  };
  const held = await heldOut(images(100));
  t.ok(isAbout(held.length, 100, 0.2));
  t.strictSame(
    (await heldOut(images(150))).filter((x) => x < 100),
    held,
  );

  const listed = async (days) => {
    const paths = days.flatMap((day) => upTo(200).map((at) => write(`days/${day}/${at}.txt`, '')));
    return (await read(Dataset.listFiles(paths).split(SHARES).validation)).filter((path) => path.includes('/days/1/'));
  };
  t.strictSame(await listed([1, 2, 3]), await listed([1]));

  const scans = upTo(200).map((at) => write(`patients/${at}/scan.txt`, `${at}\n`));
  for (const source of [Dataset.listFiles(scans), Dataset.textLines(scans)])
    t.throws(() => source.split(SHARES), { code: 'INVALID_ARGUMENT', message: /share names.*key/ });
});

t.test('a key keeps its elements together, in any type', async (t) => {
  const usersOf = async (idOf) => {
    const visits = Dataset.range(500).flatMap((user) => [0, 1, 2].map(() => ({ user: { id: idOf(user) } })));
    return (await read(visits.split(SHARES, { key: 'user.id' }).validation)).map(({ user }) => Number(user.id));
  };
  const held = await usersOf(Number);
  t.equal(held.length, 3 * new Set(held).size);
  t.ok(isAbout(held.length / 3, 500, 0.2));
  for (const idOf of [String, BigInt, (id) => ndarray([id], [], 'int32')]) t.strictSame(await usersOf(idOf), held);

  const by = (key) => read(Dataset.fromTensorSlices([{ id: null }]).split(SHARES, { key }).train);
  await t.rejects(by('name'), { message: /no field "name" to split by\. Its fields are: id/ });
  await t.rejects(by('id'), { message: /"id" is null/ });
});

t.test('a part runs on workers and resumes', async (t) => {
  const path = write('served.txt', lines(0, 500));
  for (const options of [{}, { splitBytes: 200 }]) {
    const train = Dataset.textLines(path, options).split(SHARES).train.shuffle({ seed: 1, bufferSize: 20 }).batch(8);
    const all = await read(train, { epoch: 0 });
    const distributed = train.distribute({ service });
    t.strictSame(await read(distributed, { epoch: 0 }), all);
    t.strictSame(await read(distributed, { resume: await stateAfter(train, 5, { epoch: 0 }) }), all.slice(5));

    const renamed = Dataset.textLines(write('renamed.txt', lines(0, 500)), options).split(SHARES).train;
    const resume = await stateAfter(Dataset.textLines(path, options).split(SHARES).train, 5);
    t.throws(() => renamed.iterator({ resume }), /another pipeline/, 'a file with another name has other parts');
  }
});

t.test('a part of an indexed source makes nothing of the others', async (t) => {
  const made = [];
  const { validation } = Dataset.range(100)
    .map((x) => (made.push(x), x))
    .split(SHARES);
  t.strictSame(await read(validation), made);
});

t.test('wrong arguments are named', async (t) => {
  const range = Dataset.range(10);
  const refusals = [
    [() => range.split(0.9), /shares by name/],
    [() => range.split({ train: 0.8, test: 0.1 }), /add up to 0\.9/],
    [() => range.split({}), /add up to 0/],
    [() => range.split({ train: 90, test: 10 }), /share from 0 to 1/],
    [() => range.split(SHARES, { seed: 0.5 }), /integer/],
    [() => range.batch(2).split(SHARES), /not known after batch\(\)\. Call split\(\) before it, or .* key/],
    [() => range.flatMap((x) => [x]).split(SHARES), /after flatMap/],
    [() => Dataset.fromGenerator(() => [1]).split(SHARES), /after fromGenerator/],
    [() => Dataset.zip(range, range.shuffle()).split(SHARES), /Shuffle after zip/],
  ];
  for (const [call, message] of refusals) t.throws(call, { code: 'INVALID_ARGUMENT', message });
});

t.test('unseeded shards that are read by id do not overlap, and resume', async (t) => {
  const ids = [0, 1].map((index) => registerDataset(service, Dataset.range(60).shuffle().shard(2, index)));
  const datasetIds = await Promise.all(ids);
  const shards = (options) =>
    Promise.all(datasetIds.map((datasetId) => read(fromDatasetId({ service, datasetId, ...options }))));
  const found = await shards();
  t.strictSame(sorted(found.flat()), upTo(60));
  t.strictSame(
    sorted((await shards({ processingMode: 'parallel_epochs' })).flat()),
    sorted([...upTo(60), ...upTo(60)]),
  );
  const first = () => fromDatasetId({ service, datasetId: datasetIds[0] });
  t.strictSame(await read(first(), { resume: await stateAfter(first(), 7) }), found[0].slice(7));
});

const LEAK = { code: 'FAILED_PRECONDITION', message: /would be trained on\. Use split\(/ };

t.test('take() and skip() of a changing order are refused once both are read', async (t) => {
  const fixed = () => Dataset.range(100).shuffle({ reshuffleEachIteration: false });
  const leaks = {
    plain: (all) => [all.take(20), all.skip(20)],
    'the other way round': (all) => [all.skip(80).batch(2), all.take(80).shuffle()],
    'of batches': (all, batches = all.batch(10)) => [batches.take(2), batches.skip(2)],
    'after maps': (all) => [all.map(String).take(20), all.map(Number).skip(20)],
    'of a shuffle that is written twice': (all) => [
      all.shuffle({ seed: 2 }).take(20),
      all.shuffle({ seed: 2 }).skip(20),
    ],
    'in the middle': (all) => [all.skip(20).take(20), all.skip(40)],
    'with one part cached': (all) => [all.take(20).cache(), all.skip(20)],
    distributed: (all) => [all.take(20).distribute({ service }), all.skip(20).distribute({ service })],
    'of a fixed order with two seeds': (_, all = fixed()) => [all.take(20), all.skip(20).withOptions({ seed: 1 })],
  };
  for (const [name, divide] of Object.entries(leaks)) {
    const [first, second] = divide(Dataset.range(100).shuffle({ seed: 1 }));
    await read(first);
    await t.rejects(pull(second.iterator(), 1), LEAK, name);
  }

  const harmless = {
    'two starts': (all) => [all.take(20), all.take(30)],
    'a start and the whole': (all) => [all.take(20), all.take(Infinity)],
    'of a cache': (all, cached = all.cache()) => [cached.take(20), cached.skip(20)],
    'both cached': (all) => [all.take(20).cache(), all.skip(20).cache()],
    'of a repeated stream': (all, steps = all.repeat()) => [steps.take(150), steps.skip(150).take(150)],
    'asked for': (_, all = Dataset.range(100).shuffle({ reshuffleEachIteration: true })) => [
      all.take(20),
      all.skip(20),
    ],
    'of a fixed order': (_, all = fixed()) => [all.take(20), all.skip(20).shuffle().shard(2, 0)],
  };
  for (const [name, divide] of Object.entries(harmless))
    await t.resolves(Promise.all(divide(Dataset.range(100).shuffle()).map((part) => read(part))), name);
});

t.test('two random filters of one dataset are refused once both are read', async (t) => {
  const below =
    (share) =>
    (_, { random }) =>
      random() < share;
  const above = (_, { random }) => random() >= 0.8;
  const leaks = {
    plain: (all) => [all.filter(below(0.8)), all.filter(above)],
    'with Math.random()': (all) => [all.filter(() => Math.random() < 0.8), all.filter(() => Math.random() >= 0.8)],
    distributed: (all) => [below(0.8), above].map((keep) => all.filter(keep).distribute({ service })),
    'in tasks': (all) =>
      [below(0.8), above].map((keep) => all.filter(keep).distribute({ service, processingMode: 'parallel_epochs' })),
    cached: (all) => [all.filter(below(0.8)).cache(), all.filter(below(0.2)).cache()],
    seeded: (all, seeded = all.withOptions({ seed: 1 })) => [seeded.filter(below(0.8)), seeded.filter(above)],
    'after a shuffle and a map': (all) => [
      all.shuffle().map(String).filter(below(0.8)),
      all.filter(above).ignoreErrors(),
    ],
  };
  for (const [name, divide] of Object.entries(leaks)) {
    const [first, second] = divide(Dataset.range(100));
    await read(first);
    await t.rejects(pull(second.iterator(), 1), LEAK, name);
  }

  const harmless = {
    'one is not random': (all) => [all.filter(above), all.filter((x, { random }) => random && x < 10)],
    'the same filter': (all) => [0, 1].map((index) => all.filter(below(0.5)).shard(2, index)),
    'in one pipeline': (all) => [Dataset.sample([all.filter(below(0.1)), all.filter(below(0.9))])],
  };
  for (const [name, divide] of Object.entries(harmless))
    await t.resolves(Promise.all(divide(Dataset.range(100)).map((part) => read(part))), name);
});
