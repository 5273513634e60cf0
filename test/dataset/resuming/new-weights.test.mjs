// A resume may give sample() new weights. Each corpus goes on from where it was.
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { pull, read, sorted, startCluster, stateAfter, upTo, viaJson } from '../helpers.mjs';

const { target: service } = await startCluster(t, 2);
const SIZE = 1500;
const corpus = (number) => Dataset.range(SIZE * number, SIZE * (number + 1)).shuffle({ seed: number });
const mixOf = (weights) => Dataset.sample(upTo(3).map(corpus), { weights, seed: 1 });
const corpusOf = (id) => Math.floor(id / SIZE);
const idsIn = (elements) =>
  elements
    .flatMap((element) => element.tokens ?? element)
    .flat(2)
    .filter((id) => id >= 0);
const tokens = (input) => input.map((id) => Int32Array.of(id, -1, -1).slice(0, 1 + (id % 3)));

const ENDS = {
  'nothing else': (input) => input,
  'filter and batch': (input) =>
    input
      .filter((id) => id >= 0)
      .prefetch(500)
      .batch(7),
  shuffle: (input) => input.shuffle({ seed: 2, bufferSize: 100 }).batch(5),
  pack: (input) => tokens(input).pack(16, { padValue: -1 }),
  bestFit: (input) => tokens(input).pack(4, { mode: 'bestFit', padValue: -1 }).batch(3),
  buckets: (input) => tokens(input).bucketByLength({ boundaries: [2, 3], batchSize: 9, padValue: -1 }),
  'another sample': (input) => Dataset.sample([input, Dataset.range(-900, 0)], { weights: [1, 9], seed: 3 }),
};

t.test('nothing is lost or repeated, through several changes', async (t) => {
  const places = { here: (input) => input, workers: (input) => input.distribute({ service }) };
  for (const [name, end] of Object.entries(ENDS)) {
    const orders = [];
    for (const place of Object.values(places)) {
      let [ids, resume] = [[], undefined];
      for (const [weights, count] of [
        [[1, 0, 0], 23],
        [[0, 1, 0], 1],
        [[0, 1, 0], 41],
        [[5, 1, 2], 17],
        [[1, 1, 1], Infinity],
      ]) {
        const iterator = place(end(mixOf(weights))).iterator({ resume });
        ids = ids.concat(idsIn(await pull(iterator, count)));
        await iterator.return();
        resume = viaJson(iterator.state());
      }
      t.equal(sorted(ids).join(), upTo(3 * SIZE).join(), name);
      orders.push(ids.join());
    }
    t.equal(orders[1], orders[0], `${name}: the same on workers`);
  }
});

t.test('the new weights hold from the next element on', async (t) => {
  for (const end of [(input) => input.batch(10), (input) => input.distribute({ service }).batch(10)]) {
    const resume = await stateAfter(end(mixOf([1, 1, 0])), 30);
    const before = idsIn(await pull(end(mixOf([1, 1, 0])).iterator(), 30)).filter((id) => corpusOf(id) === 1);
    t.strictSame([...before, ...idsIn(await read(end(mixOf([0, 1, 0])), { resume }))], await read(corpus(1)));
  }
  const repeated = (weights) => mixOf(weights).repeat(3);
  const rest = await read(repeated([0, 0, 1]), { resume: await stateAfter(repeated([1, 0, 0]), SIZE + 10) });
  t.strictSame([rest.length, new Set(rest.map(corpusOf))], [2 * SIZE, new Set([2])]);
});

t.test('trainers agree, each from its own state or from one', async (t) => {
  const trainer = process.pid;
  const build = (weights, count, rank) =>
    tokens(mixOf(weights).filter(() => process.pid !== trainer))
      .pack(8, { padValue: -1 })
      .batch(2)
      .shard(count, rank)
      .distribute({ service });
  const iterators = upTo(4).map((rank) => build([3, 1, 0], 4, rank).iterator());
  const before = idsIn((await Promise.all(iterators.map((iterator) => pull(iterator, 9)))).flat());
  await Promise.all(iterators.map((iterator) => iterator.return()));
  for (const count of [4, 2]) {
    const rests = upTo(count).map((rank) => read(build([1, 1, 4], count, rank), { resume: iterators[rank].state() }));
    t.equal(sorted([...before, ...idsIn((await Promise.all(rests)).flat())]).join(), upTo(3 * SIZE).join());
  }
});

t.test('other changes are still refused', async (t) => {
  const resume = await stateAfter(mixOf([1, 1, 1]), 5);
  t.throws(() => Dataset.sample(upTo(3).map(corpus), { seed: 2 }).iterator({ resume }), /arguments of sample/);
  const cached = await stateAfter(mixOf([1, 1, 1]).cache(), 5);
  t.throws(() => mixOf([1, 2, 1]).cache().iterator({ resume: cached }), /arguments of sample/);
  const unread = mixOf([0, 1, 0]).iterator({ resume }).state();
  t.strictSame(await read(mixOf([0, 1, 0]), { resume: unread }), await read(mixOf([0, 1, 0]), { resume }));
});
