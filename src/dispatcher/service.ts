import { FeedError } from '../errors';
import { serveTensorFlow } from '../interop/dispatcher';
import { requestRoute, serve, streamRoute } from '../rpc/calls';
import { Monitor } from '../rpc/monitor';
import type { Environment, Listener } from '../rpc/network';
import { DISPATCHER_SERVICE, dispatcherMethods as methods } from '../rpc/protocol';
import { blobCeiling, type Ceilings, checkGraph } from './ceilings';
import { REPLAY_MS } from './jobs/crash-checks';
import { registerDataset } from './jobs/datasets';
import { finishEpoch } from './jobs/jobs';
import { leaseSplit } from './jobs/leases';
import { type MemberObserver, Members } from './members';
import { metricsOf } from './metrics';
import type { Timeouts } from './state/expiry';
import type { State } from './state/state';
import { StateStore } from './state/state-store';
import type { Storage } from './state/storage';
import { statusOf } from './status';

const LONGEST_WORKER_SWEEP_MS = 15_000;

/** Recovers from `storage`, which it then owns, and answers the Dispatcher service at `address`. */
export function serveDispatcher(
  env: Environment,
  address: string,
  storage: Storage,
  timeouts: Timeouts & Ceilings & { replayMs?: number },
  onNotice: (message: string) => void,
  monitor = new Monitor(),
  observe?: (state: State) => MemberObserver,
): Listener {
  const store = new StateStore(storage, env.clock, timeouts, onNotice);
  const { state } = store;
  state.maxJobs = timeouts.maxJobs;
  const members = new Members(
    store,
    env,
    Math.min(LONGEST_WORKER_SWEEP_MS, timeouts.jobTimeoutMs / 2),
    timeouts.replayMs ?? REPLAY_MS,
    observe?.(state),
  );
  const tensorflow = serveTensorFlow(env, store, timeouts, onNotice);
  const startedAt = env.clock.now();
  const status = (): ReturnType<typeof statusOf> => statusOf(state, env.clock.now(), startedAt);

  const listener = serve(env.network, address, 'dispatcher', [
    requestRoute(methods.registerDataset, (request) => {
      checkGraph(store, request.graph, timeouts);
      const reply = store.commit(registerDataset(state, request));
      store.touch('dataset', reply.datasetId);
      for (const id of request.graph?.blobIds ?? []) store.touch('blob', id);
      return reply;
    }),
    requestRoute(methods.putBlob, (value) => ({ blobId: store.putBlob(value) }), blobCeiling(timeouts)),
    streamRoute(methods.getBlob, async (stream) => {
      store.readBlob((await stream.expect()).blobId, (value) => stream.send(value));
    }),
    requestRoute(methods.getGraph, ({ graphId }) => {
      const graph = state.graphs.get(graphId);
      if (!graph) throw new FeedError('NOT_FOUND', `The dispatcher has no graph ${graphId}`);
      return graph;
    }),

    streamRoute(methods.joinPool, (stream) => members.serveWorker(stream)),
    requestRoute(methods.listWorkers, () => ({ workers: [...state.workers.values()] })),
    requestRoute(methods.findProxies, () => ({
      addresses: [...state.workers.values()].filter(({ draining }) => !draining).map(({ address }) => address),
    })),
    requestRoute(methods.getStatus, status),
    requestRoute(methods.findExpired, ({ graphIds, jobIds }) => ({
      graphIds: graphIds.filter((id) => !state.graphs.has(id)),
      jobIds: jobIds.filter((id) => !state.jobs.has(id) && !state.connected.has(id)),
    })),
    requestRoute(methods.findAbsent, ({ jobIds }) => ({ jobIds: jobIds.filter((id) => !state.isAttended(id)) })),

    streamRoute(methods.joinJob, (stream) => members.serveReader(stream)),
    requestRoute(methods.leaveJob, (request) => {
      members.leave(request);
      return {};
    }),
    requestRoute(methods.leaseSplit, (request) => store.commit(leaseSplit(state, request))),
    requestRoute(methods.finishEpoch, (request) => ({ workers: store.commit(finishEpoch(state, request)) })),

    ...tensorflow.routes,
    ...monitor.healthRoutes(),
  ]);
  monitor.set(DISPATCHER_SERVICE, { serving: true, metrics: () => metricsOf(status()) });
  store.startSweeping();

  return {
    port: listener.port,
    stop() {
      members.stop();
      monitor.remove(DISPATCHER_SERVICE);
      listener.stop();
      tensorflow.close();
      store.close();
    },
  };
}
