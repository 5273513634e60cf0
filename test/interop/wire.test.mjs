// What a real client cannot be made to do on cue. These tests make TensorFlow's calls themselves, and need no Python.
import { setTimeout as delay } from 'node:timers/promises';
import t from 'tap';
import { Dataset, fromDatasetId, registerDataset } from 'tensorfeed';
import {
  ShardingPolicy,
  TfCompression,
  tfDispatcherMethods as methods,
  tfWorkerMethods,
} from '../../dist/interop/protocol.js';
import { openStream, request, requestRoute, serve } from '../../dist/rpc/calls.js';
import { nativeEnvironment } from '../../dist/rpc/native-network.js';
import { keepingAlive } from '../../dist/util/event-loop.js';
import { range, read, sorted, startCluster, until } from '../support/service.mjs';

const { network } = nativeEnvironment();
const cluster = await startCluster(t, { dispatcher: { readerTimeoutMs: 500 } });
const ask = (method, message, { address } = cluster.dispatcher) =>
  keepingAlive(request(network, address, method, message));

const unlessPassing = (error) => (error.code === 'UNAVAILABLE' ? null : Promise.reject(error));

async function client(dataset, jobName, { dispatcher } = cluster) {
  const datasetId = await registerDataset(dispatcher.target, dataset);
  const processingModeDef = { shardingPolicy: ShardingPolicy.DYNAMIC };
  const { jobId } = await ask(methods.getOrCreateJob, { datasetId, processingModeDef, jobName }, dispatcher);
  const id = await ask(methods.getOrCreateIteration, { jobId, repetition: 1n }, dispatcher);
  let task;
  // A finished iteration lists no task.
  const heartbeat = async () => (task = (await ask(methods.clientHeartbeat, id, dispatcher)).taskInfo[0] ?? task);
  // As in TensorFlow, an element counts only once its call has ended well.
  const next = async (cutAfterMs) => {
    const stream = openStream(network, task.workerAddress, tfWorkerMethods.getElement);
    stream.send({ taskId: task.taskId });
    stream.call.finish();
    if (cutAfterMs) setTimeout(() => stream.close(), cutAfterMs);
    try {
      const [[array]] = await keepingAlive(stream.read());
      await keepingAlive(stream.read());
      return array && Number(array);
    } finally {
      stream.close();
    }
  };
  // A busy machine can make any client seem silent, and its relay then moves.
  const patiently = async () => {
    const beat = () => heartbeat().catch(unlessPassing);
    const beating = setInterval(beat, 100);
    try {
      for (;;) {
        const result = await next().catch(unlessPassing);
        if (result !== null) return result;
        await beat();
      }
    } finally {
      clearInterval(beating);
    }
  };
  await heartbeat();
  return { datasetId, heartbeat, next, patiently, release: () => ask(methods.releaseIterationClient, id, dispatcher) };
}

t.jobs = 5;

t.test('compression is announced as a kind that every TensorFlow knows, and is never turned off', async (t) => {
  const datasetId = await registerDataset(cluster.dispatcher.target, Dataset.range(7), { compression: 'snappy' });
  // TensorFlow 2.15 and 2.17 do not decompress under COMPRESSION_FORCED_SNAPPY.
  t.equal((await ask(methods.getDataServiceMetadata, { datasetId })).metadata.compression, TfCompression.SNAPPY);
  t.equal((await ask(methods.disableCompressionAtRuntime, { datasetId })).compressionDisabledAtRuntime, false);
});

t.test('a request that is cut off loses no element', async (t) => {
  const slow = Dataset.range(3).map((x) => new Promise((resolve) => setTimeout(resolve, 100, x)));
  const { next, patiently } = await client(slow);
  const received = [];
  const cut = (error) => (t.equal(error.code, 'CANCELLED'), patiently());
  received.push(await next(20).catch(cut));
  while (received.length < 4) received.push(await patiently());
  t.same(received, [0, 1, 2, undefined]);
});

t.test('a client that leaves a shared job, or falls silent, gives back all that it has not had', async (t) => {
  for (const jobName of ['leaves', 'falls silent']) {
    const { datasetId, patiently, release } = await client(Dataset.range(1000), jobName);
    const received = [await patiently(), await patiently()];
    if (jobName === 'leaves') await release();
    const shared = fromDatasetId({ service: cluster.target, datasetId, jobName, onNotice: () => {} });
    await until(async () => received.push(...(await read(shared.iterator({ epoch: 0 })))) >= 1000);
    t.same(sorted(received), range(1000), jobName);
  }
});

t.test('a client that has been silent goes on where it was', async (t) => {
  const { next, patiently } = await client(Dataset.range(Infinity));
  const received = [];
  await until(() =>
    next().then(
      (value) => void received.push(value),
      () => true,
    ),
  );
  received.push(await patiently());
  t.same(received, range(received.length));
});

t.test('a client is told when there are no workers, and when its iteration has expired', async (t) => {
  const { dispatcher, target } = await startCluster(t, {
    workers: 0,
    dispatcher: { readerTimeoutMs: 50, jobTimeoutMs: 50 },
  });
  const datasetId = await registerDataset(target, Dataset.range(1));
  const metadata = ask(methods.getDataServiceMetadata, { datasetId }, dispatcher);
  await t.rejects(metadata, { code: 'UNAVAILABLE', message: /has no workers. Start one/ });
  const job = await ask(methods.getOrCreateJob, { datasetId }, dispatcher);
  const id = await ask(methods.getOrCreateIteration, { jobId: job.jobId }, dispatcher);
  let error;
  do error = await delay(200).then(() => ask(methods.clientHeartbeat, id, dispatcher).catch((failure) => failure));
  while (error.code === 'UNAVAILABLE');
  t.match(error, { code: 'FAILED_PRECONDITION', message: /silent for longer than jobTimeoutMs/ });
});

/** Asks until a heartbeat fails for good. */
async function refusalOf({ next, heartbeat }, meanwhile) {
  for (;;) {
    await next().catch(meanwhile);
    const outcome = await heartbeat().catch((error) => error);
    if (outcome.code && outcome.code !== 'UNAVAILABLE') return outcome;
  }
}

t.test('an element that crashes one relay after another fails the iteration', async (t) => {
  const own = await startCluster(t);
  const crashing = Dataset.range(1).map(() => process.kill(process.pid, 'SIGKILL'));
  const refusal = await refusalOf(await client(crashing, undefined, own), () => own.restartWorker(0, { kill: true }));
  t.match(refusal.message, /3 workers in a row were lost.*An element may crash them/);
});

t.test('so does the loss of a relay, once a restarted dispatcher has lost its dataset', async (t) => {
  const own = await startCluster(t);
  const reader = await client(Dataset.range(Infinity), undefined, own);
  t.equal(await reader.next(), 0);
  await own.restartDispatcher({ kill: true });
  await until(() => reader.heartbeat().catch(() => false));
  t.equal(await reader.next(), 1);
  await own.restartWorker(0, { kill: true });
  t.match(await refusalOf(reader, () => delay(20)), { code: 'NOT_FOUND', message: /is not registered/ });
});

t.test('a client that reaches no worker is warned', async (t) => {
  const { heartbeat } = await client(Dataset.range(1));
  await t.rejects(Promise.all(range(10).map(heartbeat)), {
    code: 'UNAVAILABLE',
    message: /has not reached the worker at 127.*--advertise/,
  });
});

t.test('another version of the protocol is refused, with both numbers', async (t) => {
  const server = serve(network, '127.0.0.1:0', 'stand-in', [
    requestRoute(methods.getVersion, () => ({ version: 10n })),
  ]);
  t.teardown(() => server.stop());
  await t.rejects(fromDatasetId({ service: `127.0.0.1:${server.port}`, datasetId: 'd' }).toArray(), {
    code: 'FAILED_PRECONDITION',
    message: /speaks version 10 of TensorFlow's protocol, and tensorfeed speaks version 9/,
  });
});

t.test("a worker's address is not taken for TensorFlow's dispatcher", async (t) => {
  const dataset = fromDatasetId({ service: cluster.workers[0].target, datasetId: 'd' });
  await t.rejects(dataset.toArray(), { code: 'UNIMPLEMENTED', message: /tensorfeed worker.*JoinJob/ });
});
