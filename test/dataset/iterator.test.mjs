import t from 'tap';
import { Dataset } from 'tensorfeed';
import { pull, read, upTo } from './helpers.mjs';

const DONE = { done: true, value: undefined };
const never = () => new Promise(() => {});

function gate() {
  let open;
  return { opened: new Promise((resolve) => (open = resolve)), open };
}

t.test('nothing runs, and no epoch begins, before the first next()', async (t) => {
  const calls = [];
  const dataset = Dataset.range(1)
    .map((_, { epoch }) => (calls.push(epoch), epoch))
    .prefetch();
  const [unused, second, first] = [dataset.iterator(), dataset.iterator(), dataset.iterator()];
  unused.state();
  await unused.return();
  t.strictSame([calls, await unused.next()], [[], DONE]);
  t.strictSame(
    [await pull(first), await pull(second), await read(dataset, { epoch: 7 }), await read(dataset)],
    [[0], [1], [7], [8]],
  );
  t.strictSame(await read(dataset.take(1)), [0], 'a derived dataset counts for itself');
});

t.test('a state taken before the first next() is of the epoch that is then read', async (t) => {
  const dataset = Dataset.range(30).shuffle();
  const iterator = dataset.iterator();
  const resume = iterator.state();
  t.strictSame(await pull(iterator), await read(Dataset.range(30).shuffle(), { resume }));
});

t.test('calls of next() that overlap are answered in order', async (t) => {
  const iterator = Dataset.range(40)
    .map((x) => (x % 3 ? x : new Promise((resolve) => setImmediate(resolve, x))))
    .iterator();
  const results = await Promise.all(upTo(42).map(() => iterator.next()));
  t.strictSame(results, [...upTo(40).map((value) => ({ done: false, value })), DONE, DONE]);
  t.equal(iterator.stats().elements, 40);
});

t.test('a failure comes after the elements before it, once, with its cause', async (t) => {
  const cause = new RangeError('no');
  const fail = () => {
    throw cause;
  };
  const iterator = Dataset.range(10)
    .map((x) => (x === 2 ? fail() : x))
    .prefetch(8)
    .iterator();
  const [a, b, c, d] = await Promise.allSettled(upTo(4).map(() => iterator.next()));
  t.strictSame([a.value.value, b.value.value, d.value], [0, 1, DONE]);
  t.match(c.reason, { name: 'FeedError', code: 'UNKNOWN', message: 'map() failed on the element at position 2: no' });
  t.equal(c.reason.cause, cause);
  for (const thrown of ['text', undefined, null, { a: 1 }, Object.create(null), Symbol('s')])
    await t.rejects(read(Dataset.range(1).map(() => Promise.reject(thrown))), { name: 'FeedError', code: 'UNKNOWN' });
});

t.test('return() ends a next() that waits', async (t) => {
  const stalls = {
    map: (wait) => Dataset.range(1).map(wait),
    prefetch: (wait) => Dataset.range(1).map(wait).prefetch(),
    interleave: (wait) => Dataset.range(1).interleave(wait).batch(2),
    generator: (wait) => Dataset.fromGenerator(wait),
  };
  for (const [name, make] of Object.entries(stalls)) {
    const { opened, open } = gate();
    const iterator = make(() => (open(), never())).iterator();
    const waiting = [iterator.next(), iterator.next()];
    await opened;
    t.strictSame([await iterator.return(), ...(await Promise.all(waiting))], [DONE, DONE, DONE], name);
  }
});

t.test('return() stops a search that finds nothing', async (t) => {
  const { opened, open } = gate();
  let calls = 0;
  const iterator = Dataset.range(Infinity)
    .filter(() => (++calls === 1000 && open(), false))
    .iterator();
  const waiting = iterator.next();
  await opened;
  await iterator.return();
  const before = calls;
  await read(Dataset.range(3).map((x) => new Promise((resolve) => setImmediate(resolve, x))));
  t.strictSame([await waiting, calls], [DONE, before]);
});

t.test('generators clean up', async (t) => {
  const ENDINGS = {
    break: (dataset) => dataset,
    take: (dataset) => dataset.take(3),
    zip: (dataset) => Dataset.zip([dataset, Dataset.range(3)]),
    failure: (dataset) => dataset.map((x) => (x === 2 ? JSON.parse('{') : x)),
    buffers: (dataset) => Dataset.sample([dataset.shuffle(4).batch(2)]).repeat(2),
    prefetch: (dataset) => dataset.prefetch(4),
    flatMap: (dataset) => Dataset.range(3).flatMap(() => dataset),
    interleave: (dataset) => Dataset.range(3).interleave(() => dataset),
    'gathered interleave': (dataset) => dataset.interleave(() => dataset),
  };
  for (const [name, end] of Object.entries(ENDINGS)) {
    const { opened, open } = gate();
    const counts = { opened: 0, closed: 0 };
    const source = Dataset.fromGenerator(async function* () {
      try {
        counts.opened++;
        for (let at = 0; ; at++) yield at;
      } finally {
        for (const _ of upTo(3)) await new Promise(setImmediate);
        if (++counts.closed === counts.opened) open();
      }
    });
    const iterator = end(source).iterator();
    await pull(iterator, 5).catch(() => {});
    await iterator.return();
    // These work ahead, so their inputs close in the background.
    if (['prefetch', 'flatMap', 'interleave'].includes(name)) await opened;
    t.ok(counts.opened > 0 && counts.closed === counts.opened, name);
  }
});

t.test('the event loop gets turns', async (t) => {
  const loops = {
    'ready elements': () => Dataset.range(Infinity),
    'a filter that drops all': (turned) => Dataset.range(Infinity).filter(turned),
    'empty children': (turned) => Dataset.range(Infinity).flatMap(() => (turned() ? [1] : [])),
    'a generator': (turned) =>
      Dataset.fromGenerator(function* () {
        for (;;) yield 1;
      }).filter(turned),
    'a cache': () => Dataset.range(9).filter(Boolean).batch(2).cache().repeat(),
  };
  for (const [name, make] of Object.entries(loops)) {
    let turns = 0;
    const count = () => ++turns < 3 && setImmediate(count);
    setImmediate(count);
    let elements = 0;
    for await (const _ of make(() => turns === 3)) if (turns === 3 || ++elements > 1e8) break;
    t.equal(turns, 3, name);
  }
});

t.test('prefetch() works ahead of its reader, and no further', async (t) => {
  const endless = Dataset.range(Infinity);
  const pipelines = {
    indexed: [(work) => endless.map(work).prefetch(5), 6],
    streamed: [(work) => endless.filter(work).prefetch(5), 6],
    gathered: [(work) => endless.filter(Boolean).skip(1).map(work).prefetch(5), 6],
    'before batch()': [(work) => endless.map(work).prefetch(6).batch(3), 9],
  };
  for (const [name, [make, expected]] of Object.entries(pipelines)) {
    const { opened, open } = gate();
    let calls = 0;
    const iterator = make(async () => (++calls === expected && open(), 1)).iterator();
    await iterator.next();
    await opened;
    await read(Dataset.range(9).map((x) => new Promise((resolve) => setImmediate(resolve, x))));
    t.equal(calls, expected, name);
    await iterator.return();
  }
});
