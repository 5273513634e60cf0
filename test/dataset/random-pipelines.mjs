// Random pipelines, each with a model of it on plain arrays that shares no code with the engine.
// Elements are numbers. The model follows their whole parts; random() only touches their fractions.
import fc from 'fast-check';
import { Dataset, ops } from 'tensorfeed';
import { upTo } from './helpers.mjs';

/** Stands in a model for an element whose making threw. */
export const FAILED = Symbol('failed');

/** How much of the output a model knows. */
export const [NOTHING, COUNT, MULTISET, ORDER] = [0, 1, 2, 3];

const whole = Math.floor;
const fraction = (x) => x - whole(x);
const fold = (xs) => xs.reduce((sum, x) => (sum * 31 + whole(x)) % 1009, 7) + Math.max(0, ...xs.map(fraction));
const childrenOf = (x, most) => upTo(whole(x) % most).map((child) => ((whole(x) * 5 + child) % 1009) + fraction(x));
const noisy = (x, { random }) => whole(x) + whole(random() * 2 ** 20) / 2 ** 22;

const each = (items, change) => items.map((x) => (x === FAILED ? x : change(x)));
const families = (items, most) => items.map((x) => (x === FAILED ? [x] : childrenOf(x, most)));
const foldGroup = (group) => (group.includes(FAILED) ? FAILED : fold(group));

function groups(items, size, dropRemainder) {
  const all = upTo(Math.ceil(items.length / size)).map((at) => items.slice(at * size, (at + 1) * size));
  return all.filter((group) => !dropRemainder || group.length === size);
}

/** TensorFlow's order: a slot that is found empty loses its turn, and is filled when its next one comes. */
export function interleaved(lists, cycleLength, blockLength) {
  const waiting = lists.map((list) => [...list]);
  const slots = new Array(cycleLength).fill(undefined);
  const out = [];
  for (let turn = 0; waiting.length > 0 || slots.some(Boolean); turn = (turn + 1) % cycleLength) {
    slots[turn] ??= waiting.shift();
    const block = slots[turn]?.splice(0, blockLength) ?? [];
    out.push(...block);
    if (block.length < blockLength) slots[turn] = undefined;
  }
  return out;
}

function bucketed(items, size) {
  const buckets = [[], [], []];
  const out = [];
  for (const x of items) {
    const bucket = x === FAILED ? undefined : buckets[whole((x % 6) / 2)];
    if (!bucket) out.push(x);
    else if (bucket.push(x) === size) out.push(fold(bucket.splice(0)));
  }
  return [...out, ...buckets.filter((bucket) => bucket.length > 0).map(fold)];
}

const toSequence = (x) => ({ x, tokens: new Int32Array(whole(x) % 6) });
const foldField = ({ x }) => fold([...x.data]);

/** The ways in which a function can return children. */
const EXPANSIONS = [
  (most) => (x) => childrenOf(x, most),
  (most) => async (x) => childrenOf(x, most),
  (most) => (x) => Dataset.fromTensorSlices(childrenOf(x, most)),
  (most) => (x) =>
    Dataset.range(most)
      .filter((at) => at < whole(x) % most)
      .map((at) => childrenOf(x, most)[at])
      .map(noisy),
  (most) =>
    async function* (x) {
      yield* childrenOf(x, most);
    },
];

// What a model still knows after an operator, by what the operator looks at.
const same = (known) => known;
const byValue = (known) => (known >= MULTISET ? known : NOTHING);
const byPlace = (known) => (known === ORDER ? ORDER : Math.min(known, COUNT));
const byBoth = (known) => (known === ORDER ? ORDER : NOTHING);
const reordered = (known) => Math.min(known, MULTISET);
const reorderedIfUnknown = (known) => (known === ORDER ? ORDER : byValue(known));

/** Each takes three small integers, and gives the operator, its model and what the model then knows. */
const OPERATORS = {
  map: (a) => [(ds) => ds.map((x) => x + a), (xs) => each(xs, (x) => x + a), same],
  asyncMap: (a) => [(ds) => ds.map(async (x) => x + a), (xs) => each(xs, (x) => x + a), same],
  randomMap: () => [(ds) => ds.map(noisy), same, same],
  throwingMap: (a, b) => [
    (ds) =>
      ds.map((x) => {
        if (whole(x) % (a + 4) === b) throw new Error('refused');
        return x;
      }),
    (xs) => each(xs, (x) => (x % (a + 4) === b ? FAILED : x)),
    same,
  ],
  builtin: (a, b) => [
    (ds) =>
      ds
        .map(ops.scale(1, a))
        .batch(b + 1)
        .unbatch(),
    (xs) => groups(xs, b + 1).flatMap((group) => (group.includes(FAILED) ? [FAILED] : group.map((x) => x + a))),
    byBoth,
  ],
  filter: (a, b) => [
    (ds) => ds.filter((x) => whole(x) % (a + 2) !== b % 2),
    (xs) => xs.filter((x) => x === FAILED || x % (a + 2) !== b % 2),
    byValue,
  ],
  randomFilter: () => [(ds) => ds.filter((_, { random }) => random() < 0.7), same, () => NOTHING],
  flatMap: (a, b) => [(ds) => ds.flatMap(EXPANSIONS[b](a + 2)), (xs) => families(xs, a + 2).flat(), byValue],
  interleave: (a, b, c) => [
    (ds) => ds.interleave(EXPANSIONS[c](5), { cycleLength: a + 1, blockLength: (b % 3) + 1 }),
    (xs) => interleaved(families(xs, 5), a + 1, (b % 3) + 1),
    reorderedIfUnknown,
  ],
  batch: (a, b) => [
    (ds) => ds.batch(a + 1, { dropRemainder: b < 2 }).map(({ data }) => fold([...data])),
    (xs) => groups(xs, a + 1, b < 2).map(foldGroup),
    byPlace,
  ],
  unbatch: (a, b) => [
    (ds) => ds.batch(a * b * 3 + 1).unbatch(),
    (xs) => groups(xs, a * b * 3 + 1).flatMap((group) => (group.includes(FAILED) ? [FAILED] : group)),
    byBoth,
  ],
  paddedBatch: (a) => [
    (ds) =>
      ds
        .map(toSequence)
        .paddedBatch(a + 1)
        .map(foldField),
    (xs) => groups(xs, a + 1).map(foldGroup),
    byPlace,
  ],
  bucketByLength: (a) => [
    (ds) =>
      ds
        .map(toSequence)
        .bucketByLength({ boundaries: [2, 4], batchSize: a + 1 })
        .map(foldField),
    (xs) => bucketed(xs, a + 1),
    byBoth,
  ],
  shuffle: (a, b, c) => [
    (ds) =>
      ds.shuffle({
        bufferSize: a < 2 ? undefined : a * a - 2,
        seed: b < 2 ? b : undefined,
        reshuffleEachIteration: c > 0,
      }),
    same,
    reordered,
  ],
  repeat: (a) => [(ds) => ds.repeat((a + 2) % 4), (xs) => upTo((a + 2) % 4).flatMap(() => xs), same],
  // One more element keeps every pass from being empty.
  repeatForEver: (a, b) => [
    (ds) =>
      ds
        .concatenate(Dataset.range(1))
        .repeat()
        .take(a * 9 + b),
    (xs) => upTo(a * 9 + b).map((at) => xs[at % (xs.length + 1)] ?? 0),
    byPlace,
  ],
  take: (a, b) => [(ds) => ds.take(a * 7 + b), (xs) => xs.slice(0, a * 7 + b), byPlace],
  skip: (a, b) => [(ds) => ds.skip(a + b), (xs) => xs.slice(a + b), byPlace],
  shard: (a, b, c) => [
    (ds) => ds.shard(a + 1, b % (a + 1), { dropRemainder: c < 2 }),
    (xs) => groups(xs, a + 1, c < 2).flatMap((group) => group.filter((_, at) => at === b % (a + 1))),
    byPlace,
  ],
  enumerate: (a) => [(ds) => ds.enumerate(a).map(fold), (xs) => xs.map((x, at) => foldGroup([a + at, x])), byPlace],
  cache: (a) => [(ds) => ds.cache(a < 2 ? { maxBytes: a * 600 } : undefined), same, same],
  prefetch: (a) => [(ds) => ds.prefetch(a + 1), same, same],
  ignoreErrors: () => [(ds) => ds.ignoreErrors(), (xs) => xs.filter((x) => x !== FAILED), byValue],
  withOptions: (a) => [(ds) => ds.withOptions({ seed: a, deterministic: true }), same, same],
};

const SOURCES = {
  range: (size) => [Dataset.range(size), upTo(size)],
  steppedRange: (size) => [Dataset.range(3 * size, 0, -3), upTo(size).map((at) => 3 * (size - at))],
  endlessRange: (size) => [Dataset.range(Infinity).take(size), upTo(size)],
  fromTensorSlices: (size) => [Dataset.fromTensorSlices(upTo(size).reverse()), upTo(size).reverse()],
  fromTensors: (size) => [Dataset.fromTensors(size), [size]],
};

const COMBINERS = {
  zip: (a, b) => ({
    dataset: Dataset.zip({ x: a.dataset, y: [b.dataset] }).map(({ x, y }) => fold([x, y[0]])),
    items: a.items.slice(0, b.items.length).map((x, at) => foldGroup([x, b.items[at]])),
    known: byPlace(Math.min(a.known, b.known)),
  }),
  concatenate: (a, b) => ({
    dataset: a.dataset.concatenate(b.dataset),
    items: [...a.items, ...b.items],
    known: Math.min(a.known, b.known),
  }),
  sample: (a, b) => ({
    dataset: Dataset.sample([a.dataset, b.dataset], [1, 2]),
    items: [...a.items, ...b.items],
    known: reordered(Math.min(a.known, b.known)),
  }),
};

const nameIn = (table, ...likelier) => fc.constantFrom(...Object.keys(table), ...likelier);
const small = fc.integer({ min: 0, max: 4 });
const step = fc.tuple(nameIn(OPERATORS, 'filter', 'flatMap', 'interleave', 'shuffle', 'repeat'), small, small, small);

export const stepsOf = (most) => fc.array(step, { maxLength: most, size: 'max' });

/** Plain data that `build` makes a pipeline of. */
export function recipesOf(depth, sizes) {
  const source = fc.tuple(nameIn(SOURCES, 'range'), sizes);
  const inner = depth > 0 && recipesOf(depth - 1, sizes);
  const start = inner ? fc.oneof(source, fc.tuple(nameIn(COMBINERS), inner, inner)) : source;
  return fc.tuple(start, stepsOf(2 + depth));
}

/** Every operator after every other, which chance alone would take thousands of cases to reach. */
export function pairRecipes(seed) {
  const names = Object.keys(OPERATORS);
  const numbers = fc.sample(fc.integer({ min: 1, max: 4 }), { seed, numRuns: 6 * names.length ** 2, unbiased: true });
  const stepOf = (name) => [name, ...numbers.splice(-3)];
  return names.flatMap((first) =>
    names.map((second) => [
      ['range', 23],
      [stepOf(first), stepOf(second)],
    ]),
  );
}

/** The start may also be a dataset with its model, and a step a function that changes where the dataset runs. */
export function build([start, steps]) {
  const [name, ...args] = Array.isArray(start) ? start : [];
  let built;
  if (name === undefined) built = start;
  else if (name in COMBINERS) built = COMBINERS[name](...args.map(build));
  else {
    const [dataset, items] = SOURCES[name](...args);
    built = { dataset, items, known: ORDER };
  }
  for (const step of steps) {
    const [apply, model, knows] =
      typeof step === 'function' ? [step, same, same] : OPERATORS[step[0]](...step.slice(1));
    built = { dataset: apply(built.dataset), items: model(built.items), known: knows(built.known) };
  }
  return built;
}
