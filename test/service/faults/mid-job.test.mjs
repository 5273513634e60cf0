import t from 'tap';
import { Dataset, fromDatasetId, registerDataset } from 'tensorfeed';
import { range, read, sorted, startCluster, times } from '../../support/service.mjs';

const hundred = (cluster) =>
  Dataset.range(100).distribute({ service: cluster.target, processingMode: 'parallel_epochs' });

t.test('a worker that joins in mid-epoch gives a whole epoch, however far the first had prefetched', async (t) => {
  const cluster = await startCluster(t);
  const iterator = hundred(cluster).iterator();
  const before = await read(iterator, 50);
  await cluster.addWorker();
  t.equal(await cluster.numWorkers(), 2);
  t.strictSame(sorted([...before, ...(await read(iterator))]), times(2, range(100)));
});

for (const faultTolerantMode of [false, true]) {
  t.test(`a replaced worker starts over (faultTolerantMode: ${faultTolerantMode})`, async (t) => {
    const cluster = await startCluster(t, { faultTolerantMode });
    for (const how of [{ samePort: true }, { samePort: false }, { samePort: true, kill: true }]) {
      const iterator = hundred(cluster).iterator();
      t.strictSame(await read(iterator, 50), range(50));
      const address = cluster.workers[0].address;
      await cluster.restartWorker(0, how);
      t.equal(cluster.workers[0].address === address, how.samePort);
      const rest = await read(iterator);
      t.strictSame(rest, [...range(50 + Math.max(0, rest.length - 100), 50), ...range(100)], JSON.stringify(how));
    }
  });
}

t.test('a fault-tolerant dispatcher can restart between two iterations', async (t) => {
  const cluster = await startCluster(t, { faultTolerantMode: true });
  const datasetId = await registerDataset(cluster.target, Dataset.fromTensorSlices(range(100)));
  const datasets = [hundred(cluster), fromDatasetId({ service: cluster.target, datasetId })];
  for (const dataset of datasets) t.strictSame(await dataset.toArray(), range(100));
  await cluster.restartDispatcher();
  for (const dataset of datasets) t.strictSame(await dataset.toArray(), range(100));
});

t.test('a lost worker does not keep an epoch from ending once another has finished it', async (t) => {
  const cluster = await startCluster(t, { workers: 2 });
  const iterator = Dataset.range(5000)
    .distribute({ service: cluster.target, processingMode: 'parallel_epochs', maxOutstandingRequests: 100 })
    .iterator();
  const before = await read(iterator, 10);
  await cluster.killWorker(0);
  const all = [...before, ...(await read(iterator))];
  t.strictSame(sorted(new Set(all)), range(5000));
  t.ok(all.length < 5500);
});

t.test('a distributed epoch takes in a new worker, and lets the old one go', async (t) => {
  const cluster = await startCluster(t);
  const iterator = Dataset.range(Infinity)
    .map((x) => [x, process.pid])
    .distribute({ service: cluster.target })
    .iterator();
  const elements = await read(iterator, 10);
  const { pid } = await cluster.addWorker();
  while (elements.at(-1)[1] !== pid) elements.push(...(await read(iterator, 1)));
  await cluster.stopWorker(0);
  const all = elements.concat(await read(iterator, 100_000));
  await iterator.return();
  t.ok(all.every(([x], at) => x === at));
  t.equal(all.at(-1)[1], pid);
});
