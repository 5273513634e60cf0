import { FeedError } from '../errors';
import { requestRoute, serve, streamRoute } from '../rpc/calls';
import { Monitor } from '../rpc/monitor';
import type { Environment, Listener } from '../rpc/network';
import { DISPATCHER_SERVICE, dispatcherMethods as methods } from '../rpc/protocol';
import { blobCeiling, type Ceilings, checkGraph } from './ceilings';
import { REPLAY_MS } from './crash-checks';
import { registerDataset } from './datasets';
import type { Timeouts } from './expiry';
import { finishEpoch } from './jobs';
import { leaseSplit } from './leases';
import { Ledger } from './ledger';
import { Members } from './members';
import { metricsOf } from './metrics';
import { statusOf } from './status';
import type { Storage } from './storage';
import { serveTensorFlow } from './tensorflow';

const LONGEST_WORKER_SWEEP_MS = 15_000;

/** Recovers from `storage`, which it then owns, and answers the Dispatcher service at `address`. */
export function serveDispatcher(
  env: Environment,
  address: string,
  storage: Storage,
  timeouts: Timeouts & Ceilings & { replayMs?: number },
  onNotice: (message: string) => void,
  monitor = new Monitor(),
): Listener {
  const ledger = new Ledger(storage, env.clock, timeouts, onNotice);
  const { state } = ledger;
  state.maxJobs = timeouts.maxJobs;
  const members = new Members(
    ledger,
    env,
    Math.min(LONGEST_WORKER_SWEEP_MS, timeouts.jobTimeoutMs / 2),
    timeouts.replayMs ?? REPLAY_MS,
  );
  const tensorflow = serveTensorFlow(env, ledger, timeouts, onNotice);
  const startedAt = env.clock.now();
  const status = (): ReturnType<typeof statusOf> => statusOf(state, env.clock.now(), startedAt);

  const listener = serve(env.network, address, 'dispatcher', [
    requestRoute(methods.registerDataset, (request) => {
      checkGraph(ledger, request.graph, timeouts);
      const reply = ledger.commit(registerDataset(state, request));
      ledger.touch('dataset', reply.datasetId);
      for (const id of request.graph?.blobIds ?? []) ledger.touch('blob', id);
      return reply;
    }),
    requestRoute(methods.putBlob, (value) => ({ blobId: ledger.putBlob(value) }), blobCeiling(timeouts)),
    streamRoute(methods.getBlob, async (stream) => {
      ledger.readBlob((await stream.expect()).blobId, (value) => stream.send(value));
    }),
    requestRoute(methods.getGraph, ({ graphId }) => {
      const graph = state.graphs.get(graphId);
      if (!graph) throw new FeedError('NOT_FOUND', `The dispatcher has no graph ${graphId}`);
      return graph;
    }),

    streamRoute(methods.joinPool, (stream) => members.serveWorker(stream)),
    requestRoute(methods.listWorkers, () => ({ workers: [...state.workers.values()] })),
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
    requestRoute(methods.leaseSplit, (request) => ledger.commit(leaseSplit(state, request))),
    requestRoute(methods.finishEpoch, (request) => ({ workers: ledger.commit(finishEpoch(state, request)) })),

    ...tensorflow.routes,
    ...monitor.healthRoutes(),
  ]);
  monitor.set(DISPATCHER_SERVICE, { serving: true, metrics: () => metricsOf(status()) });
  ledger.startSweeping();

  return {
    port: listener.port,
    stop() {
      members.stop();
      monitor.remove(DISPATCHER_SERVICE);
      listener.stop();
      tensorflow.close();
      ledger.close();
    },
  };
}
