// Draws a chain of operators, a file's size, trainers, kills and resume points, and compares with plain arrays.
import assert from 'node:assert/strict';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { cases, pull, sorted, upTo, viaJson } from '../../dataset/helpers.mjs';
import { build, COUNT, MULTISET, ORDER, stepsOf } from '../../dataset/random-pipelines.mjs';
import { fileMaker } from '../../files/helpers.mjs';
import { SHORT } from '../../support/length.mjs';
import { startCluster } from '../../support/service.mjs';

const cluster = await startCluster(t, { workers: 3 });
const write = fileMaker(t);

const textOf = (numbers) => numbers.map((x) => `${x}\n`).join('');
const halves = (numbers) => [numbers.slice(0, numbers.length >> 1), numbers.slice(numbers.length >> 1)];
const FILES = {
  indexed: (numbers) => Dataset.jsonLines(write(textOf(numbers))),
  streamed: (numbers) => Dataset.jsonLines(write(textOf(numbers)), { splitBytes: 16 + numbers.length }),
  finelyCut: (numbers) => Dataset.jsonLines(write(textOf(numbers)), { splitBytes: 16 + (numbers.length >> 5) }),
  compressed: (numbers) => Dataset.jsonLines(halves(numbers).map((half) => write(gzipSync(textOf(half))))),
};

const stint = fc.record({
  trainers: fc.integer({ min: 1, max: 4 }),
  size: fc.integer({ min: 1, max: 9 }),
  steps: fc.integer({ min: 1, max: 12 }),
  victim: fc.option(fc.nat(2), { freq: 2 }),
});
const trials = fc.record({
  file: fc.constantFrom(...Object.keys(FILES)),
  rows: fc.oneof(fc.integer({ min: 2, max: 200 }), fc.integer({ min: 200, max: 2000 })),
  chain: stepsOf(4),
  seed: fc.nat(),
  stints: fc.array(stint, { minLength: 1, maxLength: 3 }),
});

/** The steps of one trainer, cut from a plain array. */
function stepsFor(sequence, { trainers, size }, index) {
  const batches = upTo(Math.ceil(sequence.length / size)).map((at) => sequence.slice(at * size, (at + 1) * size));
  return upTo(Math.floor(batches.length / trainers)).map((step) => batches[step * trainers + index]);
}

/** Local iteration says what the arrays cannot, such as a shuffle's order, once it has agreed with all that they can. */
async function sequenceOf({ dataset, items, known }) {
  const sequence = await dataset
    .shard(1, 0)
    .toArray()
    .catch((error) => {
      if (!error.message.startsWith('The epoch has no element')) throw error;
      return undefined;
    });
  const found = (sequence ?? []).map(Math.floor);
  if (known === ORDER) assert.deepEqual(found, items);
  if (known === MULTISET) assert.deepEqual(sorted(found), sorted(items));
  if (known === COUNT) assert.equal(found.length, items.length);
  return sequence;
}

const seen = { kills: 0, resumes: 0, elements: 0 };

async function check({ file, rows, chain, seed, stints }) {
  const source = { dataset: FILES[file](upTo(rows)), items: upTo(rows), known: ORDER };
  const built = build([source, [...chain, ['ignoreErrors'], (dataset) => dataset.withOptions({ seed })]]);
  let rest = await sequenceOf(built);
  let from = { epoch: 0 };
  for (const [at, stint] of stints.entries()) {
    if (!rest?.length) return;
    const { trainers, size, victim } = stint;
    const most = at === stints.length - 1 ? Infinity : stint.steps;
    const iterators = upTo(trainers).map((index) =>
      built.dataset
        .batch(size)
        .shard(trainers, index, { dropRemainder: true })
        .distribute({ service: cluster.target, maxBufferedBytes: seed % 2 ? 2000 : undefined, onNotice() {} })
        .iterator(from),
    );
    // A trainer whose few elements all failed is told so, which is no part of this test.
    const take = (iterator, count) =>
      pull(iterator, count).catch((error) => {
        if (!error.message.startsWith('The epoch has no element')) throw error;
        return [];
      });
    const firsts = await Promise.all(iterators.map((iterator) => take(iterator, 1)));
    const kills = victim !== null && at === 0;
    const restarted = kills && cluster.workers[victim].restart({ kill: true });
    const others = await Promise.all(iterators.map((iterator) => take(iterator, most - 1)));
    const expected = upTo(trainers).map((index) => stepsFor(rest, stint, index).slice(0, most));
    from = { resume: viaJson(iterators[seed % trainers].state()) };
    await Promise.all([restarted, ...iterators.map((iterator) => iterator.return())]);
    assert.deepEqual(
      firsts.map((first, index) => [...first, ...others[index]]),
      expected,
      `stint ${at}`,
    );
    rest = expected[0].length < most ? [] : rest.slice(most * trainers * size);
    seen.kills += Number(kills);
    seen.resumes += Number(at > 0);
    seen.elements += expected.flat(2).length;
  }
}

t.test('every trainer gets its steps of the one sequence', async (t) => {
  await t.resolves(
    fc.assert(fc.asyncProperty(trials, check), { ...cases(SHORT ? 12 : 60), unbiased: true, endOnFailure: true }),
  );
  t.ok(seen.kills > 0 && seen.resumes > 0 && seen.elements > 0, JSON.stringify(seen));
});
