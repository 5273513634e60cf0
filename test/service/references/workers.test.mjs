// Everything before distribute() runs on workers, which hold only so much.
import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import t from 'tap';
import { Dataset, fromDatasetId, ops, registerDataset } from 'tensorfeed';
import { HeldChunk } from '../../../dist/reader/tickets/chunks.js';
import { pull, read } from '../../dataset/helpers.mjs';
import { fileMaker } from '../../files/helpers.mjs';
import { range, startCluster } from '../../support/service.mjs';

const cluster = await startCluster(t, { workers: 2 });
const service = cluster.target;
const write = fileMaker(t);

/** It fails wherever this test's own process runs it. */
const trainer = process.pid;
function away(x) {
  if (process.pid === trainer) throw new Error('a function ran in the trainer');
  return x;
}

const lines = range(400)
  .map((id) => `${id}\n`)
  .join('');
const [plainFile, packedFile] = [write(lines), write(gzipSync(lines))];
const INPUTS = {
  filtered: (fn) => Dataset.range(400).filter((x) => fn(x) % 7 > 0),
  'a streamed file': () => Dataset.jsonLines(plainFile, { splitBytes: 100 }),
  'shuffled shards': () => Dataset.jsonLines([packedFile, packedFile]).shuffle(5),
  sampled: (fn) => Dataset.sample([Dataset.range(100).map(fn), Dataset.range(300)]),
};
const first = ({ data }) => data[0];
const OPERATORS = {
  batch: (input) => input.batch(8).map(ops.scale(2)).map(first),
  ignoreErrors: (input, fn) =>
    input
      .map((x) => (x % 9 ? fn(x) : x.no.such))
      .ignoreErrors()
      .batch(8)
      .map(first),
  bucketByLength: (input, fn) => input.bucketByLength({ boundaries: [3], batchSize: 4, length: (x) => fn(x) % 5 }),
  'take, skip and repeat': (input) => input.skip(3).take(50).repeat(3),
  'shard and filter': (input, fn) => input.shard(3, 1).filter(fn),
  shuffle: (input) => input.shuffle(),
  'zip and enumerate': (input) => Dataset.zip([input, input.skip(1)]).enumerate(5),
  concatenate: (input) => input.concatenate(input).concatenate(Dataset.range(3)),
  flatMap: (input, fn) =>
    input
      .batch(3)
      .unbatch()
      .flatMap((x) => [fn(x), x]),
  interleave: (input, fn) => input.take(20).interleave((x) => Dataset.range(fn(x) % 4), 3),
  cache: (input) => input.batch(4).cache().prefetch().map(first),
};

for (const [inputName, input] of Object.entries(INPUTS)) {
  t.test(`no function runs in the trainer after ${inputName}, and it needs no chunk at the end`, async (t) => {
    const needed = new Map();
    const { need } = HeldChunk.prototype;
    t.capture(HeldChunk.prototype, 'need', function (rows) {
      needed.set(this, (needed.get(this) ?? 0) + rows);
      need.call(this, rows);
    });
    for (const [name, operator] of Object.entries(OPERATORS)) {
      const build = (fn) =>
        operator(input(fn), fn)
          .map((x, { random }) => [fn(x), random()])
          .withOptions({ seed: 1 });
      const expected = await read(build((x) => x));
      t.strictSame(await read(build(away).distribute({ service, onNotice() {} })), expected, name);
      t.strictSame([...needed.values()].filter(Boolean), [], `${name}: rows that were never let go`);
      needed.clear();
    }
  });
}

t.test('nor does one of a registered dataset', async (t) => {
  const datasetId = await registerDataset(service, INPUTS.filtered(away).batch(100).map(away));
  t.equal((await fromDatasetId({ service, datasetId }).toArray()).length, 4);
});

t.test('the last widening cast gives the same values, and explain() shows where it may run', async (t) => {
  const pixels = Dataset.range(40)
    .filter(Boolean)
    .map((x) => new Uint8Array(50_000).fill(x));
  const scaled = pixels.batch(2).map(ops.scale(1 / 255));
  const sums = (dataset) => read(dataset.map(({ dtype, data }) => [dtype, data.length, data.at(-1)]));
  t.strictSame(await sums(scaled.distribute({ service })), await sums(scaled));
  const places = scaled
    .distribute({ service })
    .explain()
    .split('\n')
    .map((line) => line.split(/ {2,}/)[0]);
  t.strictSame(places, ['runs on', 'workers', 'workers', 'workers', 'workers', 'reader if it widens', 'reader']);
});

t.test('a batch whose list of elements is larger than a message arrives whole', async (t) => {
  const mixed = Dataset.sample([Dataset.range(200_000), Dataset.range(200_000, 400_000)], { seed: 1 }).batch(400_000);
  const [[own], [sent]] = [await mixed.toArray(), await mixed.distribute({ service }).toArray()];
  t.ok(Buffer.from(own.data.buffer).equals(Buffer.from(sent.data.buffer, sent.data.byteOffset, 3_200_000)));
});

t.test('an endless child is held a chunk at a time', async (t) => {
  const endless = Dataset.range(2)
    .batch(1)
    .unbatch()
    .skip(1)
    .flatMap(() => Dataset.range(Infinity));
  t.strictSame(await read(endless.batch(2).distribute({ service }).take(2)), [
    [0, 1],
    [2, 3],
  ]);
});

t.test('the budget is for the whole pipeline, however many inputs it mixes', async (t) => {
  const log = write('');
  const large = (side) =>
    Dataset.range(1e6).map((at) => (appendFileSync(log, '.'), new Uint8Array(100_000).fill(side + at)));
  const mixed = Dataset.sample(range(30).map(large)).distribute({ service, maxBufferedBytes: 1_000_000 });
  const iterator = mixed.iterator();
  for (let step = 0; step < 100; step++) await iterator.next();
  await iterator.return();
  const made = readFileSync(log).length;
  t.ok(made < 130, `${made} elements were made for 100 that were read`);
});

t.test('a worker holds no more than maxHeldBytes', async (t) => {
  const small = await startCluster(t, { workers: 0 });
  await small.addWorker({ maxHeldBytes: 4 << 20 });
  const rows = Dataset.range(400)
    .map((id) => ({ id, x: new Uint8Array(50_000) }))
    .filter(Boolean);
  const idsOf = (dataset) => read(dataset.map(({ id }) => id));
  const windowed = rows.skip(0).shuffle({ seed: 1, bufferSize: 10 });
  t.strictSame(await idsOf(windowed.distribute({ service: small.target })), await idsOf(windowed));
  await t.rejects(rows.batch(400).distribute({ service: small.target }).toArray(), {
    code: 'RESOURCE_EXHAUSTED',
    message: /cannot hold all.*bufferSize.*maxHeldBytes/,
  });
});

t.test('a holder that is killed between its summaries and their tickets loses nothing', async (t) => {
  const log = join(write.folder, 'holders');
  writeFileSync(log, '');
  const noted = (x) => (appendFileSync(log, `${process.pid}\n`), x % 5 > 0);
  // A full shuffle has every element held before the first comes.
  const shuffled = Dataset.range(2000).filter(noted).skip(0).shuffle({ seed: 1 }).batch(10);
  const iterator = shuffled.distribute({ service, maxOutstandingRequests: 1, onNotice() {} }).iterator();
  const before = await pull(iterator, 2);
  const holder = Number(readFileSync(log, 'utf8').split('\n')[0]);
  await cluster.workers.find(({ pid }) => pid === holder).kill();
  const after = await pull(iterator);
  const calls = readFileSync(log, 'utf8').trim().split('\n').length;
  t.strictSame([...before, ...after], await read(shuffled));
  t.ok(calls > 2000 && calls <= 4000, `${calls} calls`);
});

t.test('a ticket may be as deep as a pipeline', async (t) => {
  const start = Dataset.range(40).filter(Boolean).batch(2).unbatch();
  const mapped = range(500).reduce((dataset) => dataset.map(ops.scale(1, 1)), start);
  const mixed = range(60).reduce((dataset) => Dataset.sample([Dataset.range(2), dataset], { seed: 1 }), start);
  for (const deep of [mapped, mixed]) t.strictSame(await read(deep.distribute({ service })), await read(deep));
});

t.test('a map after a filter runs only on what a skip keeps', async (t) => {
  const log = write('');
  const noted = Dataset.range(400)
    .filter(Number.isFinite)
    .map((x) => (appendFileSync(log, '.'), x));
  t.strictSame(await read(noted.skip(390).distribute({ service })), range(400, 390));
  t.equal(readFileSync(log).length, 10);
});

t.test('an interleave opens its next child while the others are too large to end', async (t) => {
  const endless = Dataset.range(1)
    .flatMap(() => [0, 1])
    .repeat()
    .interleave((side) => Dataset.range(side, Infinity), 4);
  t.strictSame(await read(endless.distribute({ service }).take(50)), await read(endless.take(50)), 'in a new pass');
  const padded = Dataset.range(8)
    .flatMap((id) => [{ id, pad: new Uint8Array(300_000) }])
    .interleave(({ id }) => Dataset.range(100).map(() => new Uint8Array(100_000).fill(id)), 4);
  const firsts = (dataset) => read(dataset.take(20).map((bytes) => (bytes.data ?? bytes)[0]));
  const tight = padded.distribute({ service, maxBufferedBytes: 1 << 19 });
  t.strictSame(await firsts(tight), await firsts(padded), 'past the budget');
});
