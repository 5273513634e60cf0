import { type Blocks, type Checkpoint, START } from '../../engine/blocks/block';
import type { Run } from '../../engine/plan/stage';
import { failingIfAllDropped } from '../../engine/run/ignored-errors';
import { timed } from '../../engine/run/timed';
import type { ServiceNode } from '../../graph/node';
import { ServiceReader } from '../../reader/service-reader';
import { Gauge } from '../../reader/stats/gauge';
import type { EnvironmentFor } from '../../rpc/network';
import { type ProcessingMode, relayReaderId, type Wire } from '../../rpc/protocol';
import type { ElementRequest } from '../../worker/orders';

/** A relay is at most one block ahead of its client, so its waits stand for the client's. */
async function* gauged(blocks: Blocks, gauge: Gauge): Blocks {
  gauge.beginWait();
  for await (const block of blocks) {
    gauge.elements += block.length;
    gauge.endWait();
    yield block;
    gauge.beginWait();
  }
}

/** Reads a job on behalf of TensorFlow's client, exactly as `fromDatasetId` would. */
export function readForTfClient(
  environmentFor: EnvironmentFor,
  { guest, start, dispatcherAddress, consumerIndex }: ElementRequest,
  run: Run,
): { blocks: Blocks; settled: () => Promise<void> } {
  const { datasetId, processingMode, jobName, jobEpoch, numConsumers } = guest.join as Wire.Join;
  const node: ServiceNode = {
    op: 'registered',
    inputs: [],
    args: {
      datasetId,
      processingMode: processingMode as ProcessingMode,
      jobName: jobName || undefined,
      numConsumers: numConsumers || undefined,
      consumerIndex,
      compression: 'auto',
      // The client has no way to choose a deadline, and its own service has none.
      connectTimeoutMs: Infinity,
    },
    link: { resolve: () => Promise.resolve(dispatcherAddress) },
  };
  // The dispatcher knows the reader by this id, and drops it when it gives the relay up.
  const named: EnvironmentFor = (...args) => ({
    ...environmentFor(...args),
    newId: () => relayReaderId(start.taskId),
  });
  const gauge = new Gauge(run.host.clock, node);
  const services = new ServiceReader(named, jobEpoch, undefined, gauge);
  const checkpoint = start.mark === '' ? START : (JSON.parse(start.mark) as Checkpoint);
  // Only a stream with one order has checkpoints, from which a successor can go on.
  const deterministic = jobName === '' ? true : undefined;
  const host = { ...run.host, profile: gauge.profile };
  const read = (inner: Run): Blocks => services.read(node, inner, checkpoint);
  const blocks = timed(node, { ...run, host, deterministic }, (inner) =>
    start.mark === '' ? failingIfAllDropped(node, inner, read) : read(inner),
  );
  return { blocks: gauged(blocks, gauge), settled: () => services.settled() };
}
