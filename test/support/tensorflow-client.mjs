// Makes the calls of TensorFlow's client under ShardingPolicy.OFF, for tests that need no Python.
import { setTimeout as delay } from 'node:timers/promises';
import { ShardingPolicy, tfDispatcherMethods as methods, tfWorkerMethods } from '../../dist/interop/protocol.js';
import { request } from '../../dist/rpc/calls.js';
import { nativeEnvironment } from '../../dist/rpc/native-network.js';
import { keepingAlive } from '../../dist/util/event-loop.js';

const { network } = nativeEnvironment();
const ask = ({ address }, method, message) => keepingAlive(request(network, address, method, message));

/** As in TensorFlow, these codes mean "ask again". */
const unlessPassing = (error) =>
  ['UNAVAILABLE', 'ABORTED', 'CANCELLED'].includes(error.code) ? undefined : Promise.reject(error);

export async function metadataOf(dispatcher, datasetId) {
  for (; ; await delay(50)) {
    const reply = await ask(dispatcher, methods.getDataServiceMetadata, { datasetId }).catch(unlessPassing);
    if (reply) return reply.metadata;
  }
}

/** Gives a function that sends a heartbeat, and asks each task for one element. It throws what would end the client. */
export async function startIteration(dispatcher, datasetId, jobName) {
  const processingModeDef = { shardingPolicy: ShardingPolicy.OFF };
  const { jobId } = await ask(dispatcher, methods.getOrCreateJob, { datasetId, processingModeDef, jobName });
  const client = await ask(dispatcher, methods.getOrCreateIteration, { jobId, repetition: 1n });
  return async () => {
    const beat = await ask(dispatcher, methods.clientHeartbeat, client).catch(unlessPassing);
    const fetch = ({ workerAddress: address, taskId }) =>
      ask({ address }, tfWorkerMethods.getElement, { taskId, allowSkip: true }).catch(unlessPassing);
    await Promise.all([delay(10), ...(beat?.taskInfo ?? []).map(fetch)]);
  };
}
