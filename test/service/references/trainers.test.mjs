// Several trainers that each take a shard of one pipeline, and what that costs the workers.
import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { Dataset, fromDatasetId, ops, registerDataset } from 'tensorfeed';
import { plain, pull, read, stateAfter } from '../../dataset/helpers.mjs';
import { fileMaker } from '../../files/helpers.mjs';
import { range, sorted, startCluster } from '../../support/service.mjs';

const { target: service } = await startCluster(t, { workers: 2 });
const write = fileMaker(t);
const ROWS = 3000;
const file = write(
  range(ROWS)
    .map((id) => `{"id":${id},"text":"${'w'.repeat(id % 50)}"}\n`)
    .join(''),
);
const rows = () => Dataset.jsonLines(file, { splitBytes: 2000 });
const keep = ({ id }) => id % 10 !== 4;
const idsOf = (batches) => batches.flatMap(({ id }) => id);

/** A function that notes each id, and a way to read the notes. */
function noting(name) {
  const log = join(write.folder, name);
  writeFileSync(log, '');
  return {
    note: (row) => (appendFileSync(log, `${row.id}\n`), row),
    noted: () => readFileSync(log, 'utf8').split('\n').filter(Boolean).map(Number),
  };
}

/** Reads as synchronous trainers do: none takes a step before all have taken the last. */
async function inStep(iterators) {
  const got = iterators.map(() => []);
  for (;;) {
    const steps = await Promise.all(iterators.map((iterator) => iterator.next()));
    steps.forEach(({ done, value }, at) => done || got[at].push(plain(value)));
    if (steps.every(({ done }) => done)) return got;
  }
}

const ORDERS = { 'in order': (dataset) => dataset, shuffled: (dataset) => dataset.shuffle({ bufferSize: 200 }) };
for (const [name, order] of Object.entries(ORDERS)) {
  t.test(`${name}: trainers get equal steps of one sequence, for about one pass`, async (t) => {
    const [filtered, mapped] = [noting(`filter ${name}`), noting(`map ${name}`)];
    const [before, after] = [filtered.note, mapped.note];
    const batches = order(rows())
      .filter((row) => keep(before(row)))
      .map(after)
      .batch(16);
    const mine = (index) => batches.shard(4, index, { dropRemainder: true }).distribute({ service }).iterator();
    const got = await inStep(range(4).map(mine));
    const [filterCalls, mapCalls] = [filtered.noted().length, mapped.noted().length];
    const sequence = await read(batches.shard(1, 0));
    t.strictSame(
      got,
      range(4).map((index) => range(42).map((step) => sequence[4 * step + index])),
    );
    t.ok(filterCalls < 1.5 * ROWS, `${filterCalls} calls of the filter`);
    t.ok(mapCalls < 1.5 * ROWS, `${mapCalls} calls of the map`);
  });
}

t.test('two readers of each shard share the pass too', async (t) => {
  const { note, noted } = noting('twice');
  const batches = rows()
    .filter((row) => keep(note(row)))
    .batch(16);
  const mine = (index) => batches.shard(4, index, { dropRemainder: true }).distribute({ service }).iterator();
  const got = await inStep(range(8).map((rank) => mine(rank % 4)));
  t.strictSame(got.slice(4), got.slice(0, 4));
  t.ok(noted().length < 2.5 * ROWS, `${noted().length} calls of the filter`);
});

t.test('trainers by id share a pass, and so do those that shard early', async (t) => {
  const { note, noted } = noting('by id');
  const mine = (index) =>
    rows()
      .filter((row) => keep(note(row)))
      .shard(3, index)
      .batch(16);
  const ids = await Promise.all(range(3).map((index) => registerDataset(service, mine(index))));
  const got = await inStep(ids.map((datasetId) => fromDatasetId({ service, datasetId }).iterator()));
  t.strictSame(
    sorted(idsOf(got.flat())),
    range(ROWS).filter((id) => keep({ id })),
  );
  t.ok(noted().length < 1.5 * ROWS, `${noted().length} calls of the filter`);
});

t.test('a trainer that has stopped stalls no other, and goes on later', async (t) => {
  const batches = rows().filter(keep).batch(16);
  const [slow, fast] = range(2).map((index) =>
    batches.shard(2, index).distribute({ service, maxBufferedBytes: 4000 }).iterator(),
  );
  const first = await pull(slow, 1);
  t.strictSame(await pull(fast), await read(batches.shard(2, 1)));
  t.strictSame([...first, ...(await pull(slow))], await read(batches.shard(2, 0)));
});

t.test('a shard that is read anew sees what its function reads now, while an old iterator is still open', async (t) => {
  const setting = write('1');
  const build = () =>
    Dataset.range(40)
      .flatMap((x) => [x * readFileSync(setting, 'utf8')])
      .shard(2, 1)
      .distribute({ service });
  const old = build().iterator();
  await pull(old, 19);
  writeFileSync(setting, '-1');
  t.strictSame(
    await read(build()),
    range(20).map((at) => -(2 * at + 1)),
  );
  await old.return();
});

const INPUTS = {
  indexed: () => Dataset.range(70).map((id) => ({ id, x: Float32Array.of(id, 1) })),
  filtered: () => INPUTS.indexed().filter(() => true),
};
for (const [name, input] of Object.entries(INPUTS)) {
  t.test(`${name}: pad gives equal steps, with nothing dropped or repeated`, async (t) => {
    for (const place of [(dataset) => dataset, (dataset) => dataset.distribute({ service })]) {
      const mine = (index) =>
        input()
          .batch(8)
          .shard(4, index, { pad: true })
          .map({ x: ops.scale(2) });
      const got = await Promise.all(range(4).map((index) => place(mine(index)).toArray()));
      t.strictSame(
        got.map((batches) => batches.map(({ x }) => x.shape[0])),
        [
          [8, 8, 6],
          [8, 8, 0],
          [8, 8, 0],
          [8, 8, 0],
        ],
      );
      t.strictSame(sorted(idsOf(plain(got.flat()))), range(70));
      t.match(got[3][2].x, { dtype: 'float32', shape: [0, 2] });
    }
    t.equal(input().batch(8).shard(4, 3, { pad: true }).cardinality(), name === 'indexed' ? 3 : null);
  });
}

t.test('pad is refused where it cannot be right', async (t) => {
  const numbers = Dataset.range(5);
  t.throws(() => numbers.shard(2, 0, { pad: true }), /Put batch\(\) before it/);
  t.throws(() => numbers.batch(2).shard(2, 0, { pad: true, dropRemainder: true }), /two ways to equal steps/);
  const counted = numbers.batch(2).map((x) => ({ x, count: x.shape[0] }));
  await t.rejects(
    counted.shard(2, 1, { pad: true }).toArray(),
    /no rows to leave out. Put the map\(\) that adds it after/,
  );
});

const SEQUENCES = {
  indexed: () =>
    Dataset.range(ROWS)
      .shuffle()
      .map((id) => ({ id })),
  streamed: () =>
    rows()
      .shuffle({ bufferSize: 100 })
      .filter(keep)
      .map(({ id }) => ({ id })),
  mixed: () => Dataset.sample([SEQUENCES.indexed(), SEQUENCES.streamed()]),
};
const ENDS = {
  'batch and shard': (dataset, size, count, index) => dataset.batch(size).shard(count, index).distribute({ service }),
  'shard and batch': (dataset, size, count, index) => dataset.shard(count, index).batch(size).prefetch(),
  'after distribute': (dataset, size, count, index) => dataset.distribute({ service }).batch(size).shard(count, index),
};
for (const [name, sequence] of Object.entries(SEQUENCES)) {
  t.test(`${name}: a state resumes on other numbers of trainers and other batch sizes`, async (t) => {
    const all = (await read(sequence().shard(1, 0), { epoch: 2 })).map(({ id }) => id);
    for (const [how, end] of Object.entries(ENDS)) {
      let [from, done] = [{ epoch: 2 }, 0];
      for (const [size, count, steps] of [
        [16, 4, 5],
        [7, 3, 11],
        [10, 1, 3],
        [5, 2, Infinity],
      ]) {
        const iterators = range(count).map((index) => end(sequence(), size, count, index).iterator(from));
        const got = idsOf((await Promise.all(iterators.map((iterator) => pull(iterator, steps)))).flat());
        t.strictSame(
          sorted(got),
          sorted(all.slice(done, (done += size * count * steps))),
          `${how}, ${count} of ${size}`,
        );
        from = { resume: JSON.parse(JSON.stringify(iterators.at(-1).state())) };
        await Promise.all(iterators.map((iterator) => iterator.return()));
      }
    }
  });
}

t.test('only the last batch size and the shard may differ', async (t) => {
  const build = (seed, size, options) => Dataset.range(99).shuffle({ seed }).batch(size, options).shard(2, 0);
  const resume = await stateAfter(build(1, 4), 2);
  t.throws(() => build(2, 5).iterator({ resume }), /arguments of shuffle\(\)/);
  t.throws(() => build(1, 4, { dropRemainder: true }).iterator({ resume }), /arguments of batch\(\)/);
  t.throws(() => build(1, 4).iterator({ resume: { ...resume, consumed: 8 } }), { code: 'DATA_LOSS' });
});
