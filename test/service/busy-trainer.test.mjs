import t from 'tap';
import { Dataset } from 'tensorfeed';
import { range, read, sorted, startCluster } from '../support/service.mjs';

const LIVENESS_MS = 1000;
const quick = { livenessTimeoutMs: LIVENESS_MS };

t.test('a trainer that holds its event loop for several timeouts loses neither its job nor an element', async (t) => {
  const dispatcher = { ...quick, readerTimeoutMs: 300, jobTimeoutMs: 300 };
  const cluster = await startCluster(t, { dispatcher, worker: quick });
  const common = { service: cluster.target, ...quick, maxBufferedBytes: 2000, connectTimeoutMs: LIVENESS_MS };
  const parallel = { processingMode: 'parallel_epochs' };
  const iterators = [{}, { jobName: 'a' }, parallel, { ...parallel, jobName: 'b' }].map((mode) =>
    Dataset.range(2000)
      .distribute({ ...common, ...mode })
      .iterator(),
  );
  iterators.push(
    Dataset.range(Infinity)
      .distribute({ ...common, jobName: 'c', consumerIndex: 0, numConsumers: 1 })
      .take(2000)
      .iterator(),
  );
  const before = await Promise.all(iterators.map((iterator) => read(iterator, 100)));
  const rests = iterators.map((iterator) => read(iterator));
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 4 * LIVENESS_MS);
  for (const [at, rest] of (await Promise.all(rests)).entries())
    t.strictSame(sorted([...before[at], ...rest]), range(2000));
});
