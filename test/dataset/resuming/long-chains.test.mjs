import t from 'tap';
import { Dataset } from 'tensorfeed';
import { optionOf, ordinalOf } from '../../../dist/graph/walk.js';
import { systemClock } from '../../../dist/util/clock.js';
import { pull, read, startCluster, stateAfter, upTo } from '../helpers.mjs';

const draw = (value, { random, index }) => [value, index, random()];
const chain = (parts, between = (dataset) => dataset) =>
  parts.reduce((before, part) => between(before).concatenate(part));
const rightChain = (parts, between = (dataset) => dataset) =>
  parts.reduceRight((after, part) => part.concatenate(between(after)));
/** From the middle outwards, on each side in turn. */
function zigzag(parts, between = (dataset) => dataset) {
  if (parts.length === 1) return parts[0];
  return parts.length % 2
    ? parts[0].concatenate(between(zigzag(parts.slice(1), between)))
    : between(zigzag(parts.slice(0, -1), between)).concatenate(parts.at(-1));
}
const SHAPES = { 'on the left': chain, 'on the right': rightChain, 'on both sides': zigzag };
/** prefetch() changes no element and no state, but makes each call read through the one inside it. */
const apart = (dataset) => dataset.prefetch(1);

const indexed = (size) => Dataset.range(size).shuffle().map(draw);
const streamed = (size) => indexed(size).flatMap((value) => [value, value]);
const MIXES = {
  indexed: [3, 0, 5, 0, 0, 4, 1].map(indexed),
  'empty at both ends': [0, 0, 4, 3, 0].map(indexed),
  streamed: [2, 0, 3, 1, 2].map(streamed),
  'indexed, then streamed': [indexed(2), indexed(3), indexed(2), streamed(2), indexed(3), streamed(1)],
  'streamed, then indexed': [streamed(1), indexed(2), streamed(2), indexed(3), indexed(2), indexed(1)],
  'with seeds and holes': [
    indexed(4).withOptions({ seed: 7 }),
    indexed(6).filter(([value]) => value % 2),
    indexed(3).withOptions({ seed: 8 }),
    chain([2, 3, 2].map(indexed)),
  ],
};

const CASES = Object.entries(SHAPES).flatMap(([shape, join]) =>
  Object.entries(MIXES).map(([mix, parts]) => [`${mix}, ${shape}`, join, parts]),
);

/** The engine sizes blocks and splits by the time that they take, so a place has one mark only under one clock. */
function setClock(t, now) {
  const real = systemClock.now;
  systemClock.now = now;
  t.teardown(() => void (systemClock.now = real));
}

for (const [name, join, parts] of CASES) {
  t.test(`a chain of concatenate() draws, saves and resumes as nested calls do: ${name}`, async (t) => {
    setClock(t, () => 0);
    for (const after of [(dataset) => dataset, (dataset) => dataset.repeat(2).shuffle()]) {
      const [flat, deep] = [join(parts), join(parts, apart)].map((joined) =>
        after(joined).map(draw).withOptions({ seed: 1 }),
      );
      const whole = await read(deep, { epoch: 2 });
      t.strictSame(await read(flat, { epoch: 2 }), whole);
      for (const count of upTo(whole.length + 1)) {
        const [own, other] = await Promise.all([flat, deep].map((dataset) => stateAfter(dataset, count, { epoch: 2 })));
        t.strictSame(own.mark, other.mark);
        t.strictSame(await read(flat, { resume: other }), whole.slice(count));
      }
    }
  });
}

t.test('a place has other marks on a busy machine, and each resumes on any machine', async (t) => {
  let [readings, stallEvery] = [0, Infinity];
  setClock(t, () => 60 * Math.floor(++readings / stallEvery));
  const stalling = (every, action) => {
    [readings, stallEvery] = [0, every];
    return action();
  };
  const dataset = chain(MIXES['with seeds and holes']).map(draw).withOptions({ seed: 1 });
  const whole = await read(dataset, { epoch: 2 });
  const marks = new Set();
  for (const count of upTo(whole.length + 1)) {
    const rests = [];
    for (const every of [Infinity, 1, 7]) {
      const resume = await stalling(every, () => stateAfter(dataset, count, { epoch: 2 }));
      marks.add(JSON.stringify([count, resume.mark]));
      for (const later of [Infinity, 1]) rests.push(await stalling(later, () => read(dataset, { resume })));
    }
    t.strictSame(rests, new Array(6).fill(whole.slice(count)));
  }
  t.ok(marks.size > whole.length + 1, 'the stalls changed some marks');
});

for (const [shape, join] of Object.entries(SHAPES)) {
  t.test(`the outermost of 1,000 calls reads every part itself: ${shape}`, async (t) => {
    for (const part of [(at) => Dataset.range(at, at + 1), (at) => Dataset.range(1).flatMap(() => [at])]) {
      const iterator = join(upTo(1001).map(part))[Symbol.asyncIterator]();
      t.strictSame(await pull(iterator), upTo(1001));
      t.equal(iterator.stats().operators.filter(({ name }) => name === 'concatenate').length, 1);
    }
  });
}

t.test('a chain that is joined to itself, or to one without end, keeps its order', async (t) => {
  const doubled = upTo(5).reduce((half) => half.concatenate(half), Dataset.range(3));
  t.strictSame(
    await read(doubled),
    upTo(96).map((at) => at % 3),
  );
  for (const join of Object.values(SHAPES)) {
    const endless = join([Dataset.range(2), Dataset.range(2, Infinity), Dataset.range(5), Dataset.range(5)]);
    t.strictSame(await read(endless.take(20)), upTo(20));
  }
});

t.test('planning an operator does not walk the chain before it', async (t) => {
  let visits = 0;
  let node = { op: 'options', inputs: [], args: { seed: 5 } };
  for (const at of upTo(1000)) {
    const inputs = [node];
    node = {
      op: 'map',
      args: {},
      get inputs() {
        visits++;
        return inputs;
      },
    };
    if (ordinalOf(node) !== at || optionOf(node, 'seed') !== 5) t.fail(`operator ${at}`);
  }
  t.ok(visits < 10_000, `${visits} visits`);
});

t.test('the start of an iteration captures a function once, and the next start anew', async (t) => {
  const { target: service } = await startCluster(t);
  let captures = 0;
  const settings = {
    get step() {
      return ++captures;
    },
  };
  const add = (value) => value + settings.step;
  const dataset = chain(upTo(3).map(() => Dataset.range(1).map(add))).distribute({ service });
  t.strictSame(await read(dataset), [1, 1, 1]);
  t.strictSame(await read(dataset), [2, 2, 2]);
  t.equal(captures, 2);
});

t.test('a function that cannot travel is refused, though a state has named it', async (t) => {
  const { target: service } = await startCluster(t);
  const table = new Proxy({}, {});
  const dataset = Dataset.range(1).map(() => table);
  await t.rejects(read(dataset.distribute({ service })), { message: /is a Proxy/ });
});
