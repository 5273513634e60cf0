import { execFile } from 'node:child_process';
import { appendFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { until } from '../../support/service.mjs';
import { pull, read, scratch, sorted, startCluster, upTo } from '../helpers.mjs';

const STAGES = {
  indexed: () => Dataset.range(20),
  streamed: () => Dataset.range(10).flatMap((x) => [2 * x, 2 * x + 1]),
  gathered: () => Dataset.range(20).filter(Number.isFinite).skip(0),
  generator: () => Dataset.fromGenerator(() => upTo(20)),
};

function counted(input, make = (x) => x) {
  const counter = { calls: 0 };
  return [input.map(async (x) => (counter.calls++, make(x))), counter];
}

for (const [stage, input] of Object.entries(STAGES)) {
  t.test(`a ${stage} input runs once`, async (t) => {
    for (const options of [undefined, scratch(t)]) {
      const [dataset, counter] = counted(input());
      const cached = dataset.cache(options);
      t.strictSame(await read(cached.take(3)), [0, 1, 2]);
      t.strictSame(await read(cached), upTo(20), 'after a part of an epoch');
      const { calls } = counter;
      t.strictSame(sorted(await read(cached.shuffle().repeat(2))), sorted([...upTo(20), ...upTo(20)]));
      t.equal(counter.calls, calls);
    }
  });

  t.test(`a ${stage} cache keeps within maxBytes, and makes the rest again`, async (t) => {
    const [dataset, counter] = counted(input(), (x) => new Uint8Array(100_000).fill(x));
    const cached = dataset.cache({ maxBytes: 1_000_000 }).map(({ data }) => data[99_999]);
    t.strictSame(await read(cached), upTo(20));
    counter.calls = 0;
    t.strictSame(await read(cached), upTo(20));
    // One stream can only be made from its start.
    const most = ['indexed', 'streamed'].includes(stage) ? 14 : 20;
    t.ok(counter.calls >= 10 && counter.calls <= most, `${counter.calls} made again`);
  });

  t.test(`a ${stage} disk cache survives a kill`, async (t) => {
    const args = [fileURLToPath(new URL('../fixtures/fill-cache.mjs', import.meta.url)), scratch(t), stage];
    const run = (name) => promisify(execFile)(process.execPath, [`--title=${name}`, ...args]);
    await t.rejects(run('killed'), { signal: 'SIGKILL' });
    const elements = JSON.parse((await run('second')).stdout);
    // A generator may give something else each time, so only a whole run of it counts.
    const kept = stage === 'generator' ? 0 : 12;
    t.strictSame(
      elements,
      upTo(20).map((x) => [x, x < kept ? 'killed' : 'second']),
    );
  });
}

t.test('parts of epochs do not use up the memory of a generator cache', async (t) => {
  const [dataset, counter] = counted(STAGES.generator(), () => new Uint8Array(10_000));
  const cached = dataset.cache({ maxBytes: 400_000 });
  for (const _ of upTo(6)) await cached.take(10).toArray();
  await cached.toArray();
  counter.calls = 0;
  t.equal((await cached.toArray()).length, 20);
  t.equal(counter.calls, 0);
});

t.test('draws before a cache are fixed, and those after it are not', async (t) => {
  const draw = (_, { random }) => random();
  const dataset = Dataset.range(20).shuffle().map(draw).cache({ maxBytes: 1000 });
  t.strictSame(await read(dataset, { epoch: 3 }), await read(dataset));
  const after = dataset.map(draw);
  t.notSame(await read(after), await read(after));
});

t.test('a failure is not cached', async (t) => {
  for (const input of Object.values(STAGES)) {
    const [dataset, counter] = counted(input(), (x) => (counter.calls === 5 ? JSON.parse('{') : x));
    const cached = dataset.cache();
    await t.rejects(read(cached), /position/);
    t.strictSame(await read(cached), upTo(20));
  }
});

t.test('iterators fill one cache at once', async (t) => {
  for (const input of Object.values(STAGES)) {
    const cached = counted(input())[0].cache();
    const [ahead, behind] = [cached.iterator(), cached.iterator()];
    const start = await pull(ahead, 7);
    const [rest, all] = await Promise.all([pull(ahead), pull(behind)]);
    t.strictSame([[...start, ...rest], all, await read(cached)], new Array(3).fill(upTo(20)));
  }
});

t.test('a changed pipeline gets a disk cache of its own', async (t) => {
  const folder = scratch(t);
  const make = (count, scale) =>
    Dataset.range(count)
      .map((x) => x * scale)
      .cache(folder);
  t.strictSame(await read(make(2, 2)), [0, 2]);
  t.strictSame(await read(make(2, 3)), [0, 3]);
  t.strictSame(await read(make(3, 3)), [0, 3, 6]);
  t.strictSame(await read(make(2, 2)), [0, 2]);
  t.equal(readdirSync(folder).filter((name) => name.endsWith('.sqlite')).length, 3);
  const shuffled = (seed) => read(Dataset.range(30).shuffle().cache(folder).withOptions({ seed }));
  t.notSame(await shuffled(1), await shuffled(2));
});

t.test('a function that cannot travel is still told apart by the plain values that it captures', async (t) => {
  const folder = scratch(t);
  const tool = new (class Tool {
    apply = (x) => x;
  })();
  const make = (scale) => Dataset.range(2).map((x) => [tool][0].apply(x) * scale);
  t.strictSame(await read(make(2).cache(folder)), [0, 2]);
  t.strictSame(await read(make(3).cache(folder)), [0, 3]);
  t.throws(() => make(3).iterator({ resume: make(2).iterator().state() }), /a value that it captures/);
});

t.test('a damaged disk cache is named', async (t) => {
  const damages = {
    'not a store': (bytes) => bytes.fill(7),
    'a changed value': (bytes) => bytes.fill('F', bytes.lastIndexOf('fixture'), bytes.lastIndexOf('fixture') + 1),
  };
  for (const [name, damage] of Object.entries(damages)) {
    const folder = scratch(t);
    const make = () => Dataset.fromTensors('fixture').cache(folder);
    // Closing the file moves its log into it.
    await read(make());
    await until(() => readdirSync(folder).length === 1);
    for (const file of readdirSync(folder)) writeFileSync(join(folder, file), damage(readFileSync(join(folder, file))));
    await t.rejects(
      read(make().ignoreErrors()),
      { code: 'DATA_LOSS', message: /cache \S+\.sqlite: .*delete it/ },
      name,
    );
  }
  const file = join(scratch(t), 'file');
  writeFileSync(file, '');
  await t.rejects(read(Dataset.range(1).cache(file)), { code: 'FAILED_PRECONDITION', message: /Check its folder/ });
});

t.test('workers share a disk cache, with each other and with local iteration', async (t) => {
  const { target: service } = await startCluster(t, 2);
  const [trainer, folder] = [process.pid, scratch(t)];
  const made = join(scratch(t), 'made');
  const stamp = (x) => (appendFileSync(made, '.'), [x, process.pid === trainer]);
  const cached = Dataset.range(200).map(stamp).cache(folder);
  const expected = upTo(200).map((x) => [x, x < 50]);
  await read(cached.take(50));
  t.strictSame(await read(cached.distribute({ service })), expected);
  writeFileSync(made, '');
  t.strictSame(await read(cached), expected);
  const shuffled = await read(cached.shuffle().distribute({ service }));
  t.strictSame(
    shuffled.sort(([a], [b]) => a - b),
    expected,
  );
  t.equal(readFileSync(made, 'utf8'), '', 'nothing was made again');
});

t.test('a part of a disk cache is not completed in the order of a moved distribute()', async (t) => {
  const { target: service } = await startCluster(t, 1);
  const folder = scratch(t);
  const make = (input) =>
    input
      .shuffle({ seed: 1, bufferSize: 3 })
      .skip(0)
      .map(async (x) => x)
      .cache(folder);
  await read(make(STAGES.streamed()).take(7));
  t.strictSame(sorted(await read(make(STAGES.streamed().distribute({ service })))), upTo(20));
});
