import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import t from 'tap';
import { Dataset, distribute, fromDatasetId, ndarray, registerDataset } from 'tensorfeed';
import { range, sorted, startCluster, temporaryFolder, times } from '../support/service.mjs';

const one = await startCluster(t, { worker: { threads: 2 } });
const parallel = (cluster, options) => ({ service: cluster.target, processingMode: 'parallel_epochs', ...options });

t.test('a range arrives in order with no work directory, with one, and with fault tolerance', async (t) => {
  const dispatchers = [
    {},
    { workDir: temporaryFolder(t), faultTolerantMode: false },
    { workDir: temporaryFolder(t), faultTolerantMode: true },
  ];
  for (const dispatcher of dispatchers) {
    const cluster = await startCluster(t, { dispatcher });
    t.strictSame(await Dataset.range(10).distribute(parallel(cluster)).toArray(), range(10));
  }
});

t.test('a range arrives in order with each compression', async (t) => {
  for (const compression of ['auto', 'none', 'lz4', 'zstd', 'snappy']) {
    t.strictSame(await Dataset.range(10).distribute(parallel(one, { compression })).toArray(), range(10), compression);
  }
});

t.test('the service may be named with or without grpc://, and through apply()', async (t) => {
  t.match(one.target, /^grpc:\/\//);
  t.strictSame(
    await Dataset.range(10)
      .distribute(parallel(one, { service: one.dispatcher.address }))
      .toArray(),
    range(10),
  );
  t.strictSame(
    await Dataset.range(10)
      .apply(distribute(parallel(one)))
      .toArray(),
    range(10),
  );
});

t.test('one distributed dataset can be iterated ten times', async (t) => {
  const dataset = Dataset.range(3).distribute(parallel(one));
  for (const _ of range(10)) t.strictSame(await dataset.toArray(), [0, 1, 2]);
});

t.test('repeat() after distribute() reads an epoch each time', async (t) => {
  t.strictSame(
    await Dataset.range(10).distribute(parallel(one)).repeat(5).toArray(),
    range(5).flatMap(() => range(10)),
  );
});

t.test('under parallel_epochs each of three workers gives a whole epoch', async (t) => {
  const cluster = await startCluster(t, { workers: 3 });
  for (const bounds of [{}, { maxOutstandingRequests: 1 }, { maxBufferedBytes: 1 }]) {
    t.strictSame(sorted(await Dataset.range(10).distribute(parallel(cluster, bounds)).toArray()), times(3, range(10)));
  }

  const firsts = async (dataset) => (await dataset.take(1).distribute(parallel(cluster)).toArray()).map(String);
  t.equal(new Set(await firsts(Dataset.range(1e9).shuffle())).size, 3, 'each shuffles in its own way');
  t.equal(new Set(await firsts(Dataset.range(1e9).shuffle({ seed: 1 }))).size, 1, 'unless there is a seed');
});

t.test('a graph and an element of 8 MB arrive whole', async (t) => {
  const ones = ndarray(new Float32Array(2e6).fill(1), [2, 1000, 1000]);
  for (const processingMode of ['parallel_epochs', 'distributed_epoch']) {
    const elements = await Dataset.fromTensors(ones).distribute({ service: one.target, processingMode }).toArray();
    t.match(
      elements.map(({ dtype, shape }) => [dtype, ...shape]),
      [['float32', 2, 1000, 1000]],
    );
    t.equal(Buffer.compare(Buffer.from(elements[0].data.buffer), Buffer.from(ones.data.buffer)), 0);
  }
});

t.test('deterministic: false reaches the worker, so a slow dataset does not hold back an interleave', async (t) => {
  for (const processingMode of ['parallel_epochs', 'distributed_epoch']) {
    const gate = join(temporaryFolder(t), 'gate');
    const slowIfFirst = async (x) => {
      while (x === 0 && !existsSync(gate)) await delay(5);
      return x;
    };
    const dataset = Dataset.range(10)
      .interleave((x) => Dataset.fromTensors(x).map(slowIfFirst), { cycleLength: 10 })
      .withOptions({ deterministic: false })
      .distribute({ service: one.target, processingMode });
    const elements = [];
    for await (const x of dataset) if (elements.push(x) === 9) writeFileSync(gate, '');
    t.strictSame(sorted(elements), range(10));
    t.equal(elements.at(-1), 0);
  }
});

t.test('the id of a registered dataset follows from its graph', async (t) => {
  const [ten, twenty, tenAgain] = await Promise.all(
    [10, 20, 10].map((size) => registerDataset(one.target, Dataset.range(size))),
  );
  t.not(ten, twenty);
  t.equal(ten, tenAgain);
  t.strictSame(await fromDatasetId({ ...parallel(one), datasetId: twenty }).toArray(), range(20));

  const scaledBy = (scale) =>
    registerDataset(
      one.target,
      Dataset.range(3).map((x) => x * scale),
    );
  t.not(await scaledBy(2), await scaledBy(3), 'captured values count');
  t.equal(
    await registerDataset(one.target, Dataset.range(9).shuffle()),
    await registerDataset(one.target, Dataset.range(9).shuffle()),
    'a drawn seed does not',
  );
});

t.test('a chosen id names one pipeline', async (t) => {
  const elementSpec = { dtype: 'float64', shape: [null] };
  const pipeline = Dataset.range(7)
    .filter((x) => x !== 3)
    .batch(4)
    .map((batch) => batch.data.map((x) => -x - 1));
  t.equal(await registerDataset(one.target, pipeline, { datasetId: 'mine', elementSpec, compression: 'zstd' }), 'mine');
  await t.rejects(registerDataset(one.target, Dataset.range(2), { datasetId: 'mine' }), {
    code: 'ALREADY_EXISTS',
    message: /"mine"/,
  });

  const dataset = fromDatasetId({ service: one.target, datasetId: 'mine' });
  t.strictSame(
    (await dataset.toArray()).map((batch) => batch.toArray()),
    [
      [-1, -2, -3, -5],
      [-6, -7],
    ],
  );
  t.strictSame(await dataset.elementSpec(), elementSpec);
  await t.rejects(
    fromDatasetId({ service: one.target, datasetId: 'mine', elementSpec: { dtype: 'int32', shape: [4] } }).toArray(),
    { code: 'INVALID_ARGUMENT', message: /int32 \[4\], but it is float64 \[4\]/ },
  );
});

t.test('an id that was never registered is NOT_FOUND', async (t) => {
  await t.rejects(fromDatasetId({ ...parallel(one), datasetId: 'nobody' }).toArray(), {
    code: 'NOT_FOUND',
    message: /Dataset id "nobody"/,
  });
});

t.test('a distributed epoch on two workers gives each element once', async (t) => {
  const cluster = await startCluster(t, { workers: 2 });
  const service = cluster.target;
  t.strictSame(await Dataset.range(100).distribute({ service }).toArray(), range(100));
  t.strictSame(await Dataset.fromTensorSlices([5, 1, 2, 4]).distribute({ service }).toArray(), [5, 1, 2, 4]);
  const nested = Dataset.fromTensorSlices([1, 5, 0]).flatMap((x) => Dataset.fromTensors(x));
  t.strictSame(await nested.distribute({ service }).toArray(), [1, 5, 0]);
  t.strictSame(await Dataset.range(0).distribute({ service }).toArray(), []);

  const pids = await Dataset.range(100)
    .map(() => process.pid)
    .distribute({ service })
    .toArray();
  t.strictSame(sorted(new Set(pids)), sorted(cluster.workers.map((worker) => worker.pid)), 'both workers take part');

  t.test('a distributed dataset is a source on another cluster only under parallel_epochs', async (t) => {
    const upstream = Dataset.range(10)
      .distribute(parallel(one))
      .map((x) => x * x);
    await t.rejects(upstream.distribute({ service }).toArray(), {
      code: 'UNIMPLEMENTED',
      message: /Cannot create a split provider for dataset of type DataServiceDataset/,
    });
    t.strictSame(
      sorted(await upstream.distribute(parallel(cluster)).toArray()),
      times(
        2,
        range(10).map((x) => x * x),
      ),
    );
  });

  t.test('a generator is refused, with the fix', async (t) => {
    const generated = Dataset.fromGenerator(() => [1, 2]);
    await t.rejects(generated.distribute({ service }).toArray(), {
      code: 'UNIMPLEMENTED',
      message: /fromGenerator.*parallel_epochs/,
    });
    t.strictSame(sorted(await generated.distribute(parallel(cluster)).toArray()), [1, 1, 2, 2]);
  });
});
