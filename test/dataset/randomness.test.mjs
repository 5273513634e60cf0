// Every draw here is seeded, so each statistic has one value.
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { read, sorted, upTo } from './helpers.mjs';

/** Standard deviations. Of a hundred fair statistics, one is beyond this about once in 1,500 choices of seeds. */
const LIMIT = 4.5;

/** A chi-squared statistic as a normal deviate, by Wilson and Hilferty's cube root. Too even a spread is negative. */
function deviate(counts, freedom = counts.length - 1, scale = 1) {
  const expected = counts.reduce((sum, count) => sum + count) / counts.length;
  const statistic = scale * counts.reduce((sum, count) => sum + (count - expected) ** 2 / expected, 0);
  const variance = 2 / (9 * freedom);
  return (Math.cbrt(statistic / freedom) - 1 + variance) / Math.sqrt(variance);
}

const fair = (t, z, name) => t.ok(Math.abs(z) < LIMIT, `${name}: z = ${z.toFixed(2)}`);

function tally(cells, keys) {
  const counts = new Array(cells).fill(0);
  for (const key of keys) counts[key]++;
  return counts;
}

/** The orders of `count` repetitions of a dataset of `size` numbers. */
async function orders(dataset, size, count) {
  const [{ data }] = await dataset
    .repeat(count)
    .batch(size * count)
    .toArray();
  return upTo(count).map((at) => data.subarray(at * size, (at + 1) * size));
}

const factorial = (n) => (n < 2 ? 1 : n * factorial(n - 1));
const rank = (order) => order.reduce((sum, x, at) => sum * (order.length - at) + smallerAfter(order, at), 0);
const smallerAfter = (order, at) => order.slice(at + 1).filter((x) => x < order[at]).length;
const byPermutation = (all) => deviate(tally(factorial(all[0].length), all.map(rank)));

/** How often each value is at each position, and how often it follows each other value. */
function byPositionAndNeighbour(all) {
  const size = all[0].length;
  const [positions, pairs] = [new Float64Array(size * size), new Float64Array(size * (size - 1))];
  for (const order of all) {
    order.forEach((value, at) => {
      const next = order[at + 1];
      positions[at * size + value]++;
      if (next !== undefined) pairs[value * (size - 1) + (next > value ? next - 1 : next)]++;
    });
  }
  // A cell is hit at most once in an order, so its variance is 1 - 1/size of a free count's.
  const freedom = (size - 1) ** 2;
  return [deviate(positions, freedom, (size - 1) / size), deviate(pairs, freedom)];
}

function parity(order) {
  const seen = new Uint8Array(order.length);
  let cycles = 0;
  for (let start = 0; start < order.length; start++) {
    if (!seen[start]) cycles++;
    for (let at = start; !seen[at]; at = order[at]) seen[at] = 1;
  }
  return cycles % 2;
}

t.test('every permutation of a few elements is as likely as any other', async (t) => {
  for (const size of [2, 3, 4, 5]) {
    const all = await orders(Dataset.range(size).shuffle({ seed: size }), size, 12_000);
    fair(t, byPermutation(all), `size ${size}, over repetitions`);
  }
  const ofSeeds = [];
  const ofEpochs = [];
  const dataset = Dataset.range(4).shuffle({ seed: 0 }).batch(4);
  for (const seed of upTo(720)) {
    ofSeeds.push(...(await read(Dataset.range(4).shuffle({ seed }).batch(4))));
    ofEpochs.push(...(await read(dataset)));
  }
  fair(t, byPermutation(ofSeeds), 'over neighbouring seeds');
  fair(t, byPermutation(ofEpochs), 'over epochs');
  const gathered = Dataset.range(2).flatMap((x) => [2 * x, 2 * x + 1]);
  fair(t, byPermutation(await orders(gathered.shuffle({ seed: 1 }), 4, 1200)), 'of a stream');
});

t.test('larger shuffles favour no position, neighbour or parity', async (t) => {
  for (const size of [7, 64, 65, 81, 100, 1000]) {
    const all = await orders(Dataset.range(size).shuffle({ seed: size }), size, size < 1000 ? 3000 : 2000);
    const [positions, pairs] = byPositionAndNeighbour(all);
    t.strictSame(sorted(all[0]), upTo(size));
    fair(t, positions, `size ${size}, positions`);
    fair(t, pairs, `size ${size}, neighbours`);
    fair(t, deviate(tally(2, all.map(parity))), `size ${size}, parity`);
  }
});

t.test('the statistics reject biased shuffles', async (t) => {
  const made = (count, make) => read(Dataset.range(count).map(make).withOptions({ seed: 1 }));
  const swapWithAny = (size) => (_, context) => {
    const order = upTo(size);
    for (const at of upTo(size)) {
      const other = Math.floor(context.random() * size);
      [order[at], order[other]] = [order[other], order[at]];
    }
    return order;
  };
  const rotation = (_, { random }) => {
    const offset = Math.floor(random() * 65);
    return upTo(65).map((at) => (at + offset) % 65);
  };
  t.ok(byPermutation(await made(12_000, swapWithAny(4))) > LIMIT, 'swapping with any element, by permutation');
  t.ok(byPositionAndNeighbour(await made(3000, swapWithAny(65)))[0] > LIMIT, 'the same, by position');
  t.ok(byPositionAndNeighbour(await made(3000, rotation))[1] > LIMIT, 'a rotation, by neighbour');
});

t.test('a shuffle differs by epoch, repetition and seed, and by nothing else', async (t) => {
  const make = (options) => Dataset.range(100).shuffle(options);
  const dataset = make({ seed: 1 });
  const [first, second] = [await read(dataset), await read(dataset)];
  const twice = await read(dataset.repeat(2));
  t.notSame(first, second);
  t.notSame(twice.slice(100), first);
  t.notSame(twice.slice(100), second);
  t.notSame(await read(make({ seed: 2 })), first);
  t.notSame(await read(make()), await read(make()), 'a seed that is left out is drawn');
  t.strictSame(await read(make({ seed: 1 }), { epoch: 1 }), second);
  t.strictSame(await read(make({ seed: 1 }).withOptions({ seed: 9 })), first, "its own seed wins over the pipeline's");
  t.strictSame(await read(make().withOptions({ seed: 9 }).withOptions({ seed: 1 })), first, 'the later option wins');
  t.strictSame(await read(Dataset.range(100).map(Math.abs).skip(0).shuffle({ seed: 1 })), first);
});

t.test('bufferSize bounds how far an element moves', async (t) => {
  const inputs = { indexed: Dataset.range(3000), gathered: Dataset.range(3000).batch(7).unbatch().skip(0) };
  for (const bufferSize of [1, 2, 10, 65, 500]) {
    const found = {};
    for (const [name, input] of Object.entries(inputs)) {
      const order = (found[name] = await read(input.shuffle({ bufferSize, seed: 1 })));
      const farthest = Math.max(...order.map((x, at) => Math.abs(x - at)));
      t.equal(sorted(order).join(), upTo(3000).join());
      t.ok(farthest < bufferSize && farthest >= 0.8 * (bufferSize - 1), `${name}, ${bufferSize}: ${farthest}`);
    }
    t.equal(found.gathered.join(), found.indexed.join());
  }
  const all = await orders(Dataset.range(4).shuffle({ bufferSize: 4, seed: 1 }), 4, 2400);
  fair(t, byPermutation(all), 'a buffer that holds everything gives a full shuffle');
});

t.test('reshuffleEachIteration: false splits cleanly', async (t) => {
  const inputs = [Dataset.range(100), Dataset.range(200).filter((x) => x < 100), Dataset.range(100).batch(3).unbatch()];
  for (const input of inputs) {
    for (const options of [{}, { seed: 4 }, { bufferSize: 20 }]) {
      const shuffled = input.shuffle({ ...options, reshuffleEachIteration: false });
      const [held, rest] = [shuffled.take(20), shuffled.skip(20).shuffle()];
      const first = await read(held);
      t.notSame(first, upTo(20));
      t.strictSame(await read(held.repeat(2), { epoch: 5 }), [...first, ...first]);
      t.equal(sorted([...first, ...(await read(rest, { epoch: 3 }))]).join(), upTo(100).join());
      t.equal(sorted(await read(Dataset.range(0).concatenate(held).concatenate(rest))).join(), upTo(100).join());
    }
  }
});

t.test('unseeded splits of two datasets stay clean when parts of them are joined', async (t) => {
  const fixed = (start) => Dataset.range(start, start + 50).shuffle({ reshuffleEachIteration: false });
  for (const readFirst of [false, true]) {
    const [a, b] = [fixed(0), fixed(50)];
    const early = readFirst ? await read(b.take(10)) : undefined;
    const train = await read(a.skip(10).concatenate(b.skip(10)));
    const held = [...(await read(a.take(10))), ...(early ?? (await read(b.take(10))))];
    t.equal(sorted([...train, ...held]).join(), upTo(100).join());
  }
  t.strictSame(
    await read(fixed(0).take(10)),
    await read(fixed(0).take(10)),
    'a program that starts again has the same',
  );
});

t.test('random() is uniform, and independent of other draws', async (t) => {
  const COUNT = 8000;
  const draw = (_, { random }) => random();
  const source = Dataset.range(COUNT);
  const of = (dataset, epoch = 0, seed = 1) => read(dataset.withOptions({ seed }), { epoch });
  const halves = (draws) => [draws.slice(0, COUNT), draws.slice(COUNT)];
  const columns = (rows) => [0, 1].map((side) => rows.map((row) => row[side]));

  const draws = await of(source.map(draw));
  t.ok(draws.every((x) => x >= 0 && x < 1));
  t.equal(new Set(draws).size, COUNT);
  for (const shift of [1, 2 ** 20, 2 ** 45]) {
    const bins = draws.map((x) => Math.floor(((x * shift) % 1) * 128));
    fair(t, deviate(tally(128, bins)), `bits from ${Math.log2(shift)}`);
  }

  const pairs = {
    elements: [0, 1].map((side) => draws.filter((_, at) => at % 2 === side)),
    calls: columns(await of(source.map((_, { random }) => [random(), random()]))),
    operators: columns(await of(source.map(draw).map((x, { random }) => [x, random()]))),
    epochs: [draws, await of(source.map(draw), 1)],
    seeds: [draws, await of(source.map(draw), 0, 2)],
    repetitions: halves(await of(source.map(draw).repeat(2))),
    'visits after repeat()': halves(await of(source.repeat(2).map(draw))),
    'visits after cache()': halves(await of(source.cache().repeat(2).map(draw))),
    'sides of concatenate()': halves(await of(source.concatenate(source).map(draw))),
    'sides of zip()': columns(await of(Dataset.zip([source.map(draw), source.map(draw)]))),
    children: columns(
      await of(
        source
          .flatMap((x) => [x, x])
          .map(draw)
          .batch(2),
      ),
    ),
  };
  for (const [name, [a, b]] of Object.entries(pairs)) {
    const cells = a.map((x, at) => 8 * Math.floor(8 * x) + Math.floor(8 * b[at]));
    fair(t, deviate(tally(64, cells)), `across ${name}`);
  }
});

t.test('sample() follows its weights', async (t) => {
  const inputs = upTo(3).map((side) => Dataset.fromTensors(side).repeat());
  const [none, quarter] = tally(3, await read(Dataset.sample(inputs, { weights: [0, 1, 3], seed: 1 }).take(8000)));
  t.equal(none, 0);
  fair(t, (quarter - 2000) / Math.sqrt(8000 * 0.25 * 0.75), 'a quarter');
});
