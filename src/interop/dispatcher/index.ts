import type { Timeouts } from '../../dispatcher/state/expiry';
import type { StateStore } from '../../dispatcher/state/state-store';
import { FeedError } from '../../errors';
import { requestRoute, type Route, streamRoute } from '../../rpc/calls';
import type { Environment } from '../../rpc/network';
import { dispatcherMethods } from '../../rpc/protocol';
import {
  PROTOCOL_VERSION,
  ShardingPolicy,
  TfCompression,
  tfDispatcherMethods as methods,
  type TfWire,
} from '../protocol';
import { encodeSpec } from '../spec';
import { Descriptions } from './descriptions';
import { TfClients } from './tf-clients';

const INFINITE = -1;
const UNKNOWN = -2;

function refuseGraph(): never {
  throw new FeedError(
    'UNIMPLEMENTED',
    'This is a tensorfeed service, which cannot run a TensorFlow graph, so distribute(), register_dataset() and ' +
      'distributed_save() do not work here. Write the pipeline in TypeScript, register it with `tensorfeed register ' +
      'FILE`, and read it with from_dataset_id()',
  );
}

function checkJob({ processingModeDef, useCrossTrainerCache, numConsumers }: TfWire.GetOrCreateJobRequest): void {
  const refuse = (what: string, fix: string): never => {
    throw new FeedError('UNIMPLEMENTED', `A tensorfeed service has no ${what}. ${fix}`);
  };
  const policy = processingModeDef?.shardingPolicy ?? ShardingPolicy.OFF;
  if (policy !== ShardingPolicy.OFF && policy !== ShardingPolicy.DYNAMIC)
    refuse(`ShardingPolicy.${ShardingPolicy[policy]}`, 'Use DYNAMIC, which gives each element once, or OFF');
  if (useCrossTrainerCache) refuse('cross-trainer cache', 'Leave cross_trainer_cache out, and use cache() instead');
  if (numConsumers !== undefined && policy !== ShardingPolicy.OFF)
    refuse('coordinated reads under ShardingPolicy.DYNAMIC', 'Use OFF');
}

/** All of TensorFlow's protocol that a dispatcher answers. Its callers bring no credentials, and can only read. */
function tensorflowRoutes(descriptions: Descriptions, clients: TfClients): Route[] {
  return [
    requestRoute(methods.getVersion, () => ({ version: PROTOCOL_VERSION })),
    requestRoute(methods.getDataServiceConfig, () => ({})),
    streamRoute(methods.getDataServiceMetadata, async (stream) => {
      const { datasetId } = await stream.expect();
      const { cardinality, snappy } = descriptions.of(datasetId);
      const spec = await descriptions.specOf(datasetId);
      stream.send({
        metadata: {
          elementSpec: spec === undefined ? undefined : encodeSpec(spec),
          // Not FORCED_SNAPPY, which older clients do not know, and so do not decompress.
          compression: snappy ? TfCompression.SNAPPY : TfCompression.OFF,
          cardinality: BigInt(cardinality === Infinity ? INFINITE : (cardinality ?? UNKNOWN)),
        },
      });
    }),
    requestRoute(methods.disableCompressionAtRuntime, () => ({ compressionDisabledAtRuntime: false })),

    requestRoute(methods.getOrCreateJob, (job) => {
      checkJob(job);
      return { jobId: clients.announce(job, descriptions.of(job.datasetId)) };
    }),
    requestRoute(methods.getOrCreateIteration, (request) => ({ iterationClientId: clients.admit(request) })),
    requestRoute(methods.clientHeartbeat, ({ iterationClientId }) => clients.heartbeat(iterationClientId)),
    requestRoute(methods.maybeRemoveTask, (request) => ({ removed: clients.removeTask(request) })),
    requestRoute(methods.releaseIterationClient, ({ iterationClientId }) => {
      clients.release(iterationClientId);
      return {};
    }),

    streamRoute(methods.getOrRegisterDataset, refuseGraph),
    streamRoute(methods.snapshot, refuseGraph),
  ];
}

/** All that a dispatcher does for TensorFlow's clients, and for the relays that serve them. */
export function serveTensorFlow(
  env: Environment,
  store: StateStore,
  timeouts: Timeouts,
  onNotice: (message: string) => void,
): { routes: Route[]; close(): void } {
  const clients = new TfClients(store, env.clock, timeouts, () => env.newId());
  const routes = [
    streamRoute(dispatcherMethods.holdRelay, (stream) => clients.serveRelay(stream)),
    ...tensorflowRoutes(new Descriptions(env, store.state, onNotice), clients),
  ];
  return { routes, close: () => clients.close() };
}
