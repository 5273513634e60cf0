import { SimpleClusterResolver } from '../cluster/resolvers/simple';
import { ClusterSpec } from '../cluster/spec/cluster-spec';
import { CHIEF_JOB, leaderOf, nameOfTask, tasksIn, WORKER_JOB } from '../cluster/spec/roles';
import { TASK_CHECKS, type TaskServerOptions } from '../cluster/task/options';
import { TaskServer } from '../cluster/task/server';
import type { Session, SessionOptions } from '../cluster/task/session';
import { FeedError, invalid } from '../errors';
import { localCredentials, serverCredentials } from '../rpc/endpoint';
import { CREDENTIAL_CHECKS, type CredentialOptions, targetOf } from '../rpc/security/credentials';
import { aBoolean, checkOptions, integerIn, isPlainObject } from '../util/checks';
import { Scope } from '../util/signals';
import { pickUnusedPort } from './ports';
import { scopedSessions, SessionCache } from './sessions';
import { untilJoined } from './test-cluster';

export interface ClusterShape {
  /** Default: false. */
  hasChief?: boolean;
  /** Default: 1. */
  numWorkers?: number;
  /** Default: 0. */
  numPs?: number;
  /** Default: false. */
  hasEval?: boolean;
}

/** `worker.threads` is 1 unless set here. */
export type InProcessClusterOptions = ClusterShape &
  CredentialOptions &
  Pick<TaskServerOptions, 'dispatcher' | 'worker'>;

const SHAPE_CHECKS = {
  hasChief: aBoolean,
  numWorkers: integerIn(0, 1024),
  numPs: integerIn(0, 1024),
  hasEval: aBoolean,
};
const PS_JOB = 'ps';
/** What the tasks of one process may take of a GPU together, which leaves room for the driver and the test. */
const GPU_MEMORY_FRACTION = 0.7;

/** Lists free ports of this machine by job, and starts nothing. Jobs without tasks are left out. */
export async function createClusterSpec(shape?: ClusterShape): Promise<Record<string, string[]>> {
  const { hasChief, numWorkers = 1, numPs = 0, hasEval } = checkOptions(shape, 'createClusterSpec()', SHAPE_CHECKS);
  const counts = {
    [CHIEF_JOB]: hasChief ? 1 : 0,
    [WORKER_JOB]: numWorkers,
    [PS_JOB]: numPs,
    evaluator: hasEval ? 1 : 0,
  };
  const spec: Record<string, string[]> = {};
  for (const [job, length] of Object.entries(counts).filter(([, count]) => count > 0)) {
    spec[job] = await Promise.all(Array.from({ length }, async () => `localhost:${await pickUnusedPort()}`));
  }
  return spec;
}

/** A server for each task of a cluster, on threads of this process. */
export class InProcessCluster {
  /** For `distribute({ service })`. */
  readonly resolver: SimpleClusterResolver;
  /** The name of the task that hosts the dispatcher. */
  readonly leader: string;
  /** Where sessions go by default: to worker 0, or to the chief if there are no workers. */
  readonly target: string;
  /** By job and index. */
  readonly servers: Record<string, TaskServer[]> = {};
  readonly #sessions = new SessionCache();
  readonly #scope = new Scope();
  readonly #credentials: CredentialOptions;

  /** @internal */
  constructor(
    readonly spec: Record<string, string[]>,
    { dispatcher, worker, ...given }: InProcessClusterOptions,
  ) {
    const credentials = (this.#credentials = serverCredentials(given));
    const cluster = new ClusterSpec(spec);
    const leader = leaderOf(cluster);
    if (!leader) throw new FeedError('INVALID_ARGUMENT', 'An in-process cluster needs a chief or a worker to lead it');
    this.leader = nameOfTask(leader);
    this.target = targetOf((tasksIn(cluster, [WORKER_JOB]).at(0) ?? leader).address, credentials);
    this.resolver = new SimpleClusterResolver({ clusterSpec: cluster, master: this.target });
    const share = GPU_MEMORY_FRACTION / tasksIn(cluster).filter(({ job }) => job !== PS_JOB).length;
    for (const { job, index } of tasksIn(cluster)) {
      (this.servers[job] ??= [])[index] = new TaskServer({
        cluster,
        jobName: job,
        taskIndex: index,
        gpuMemoryFraction: job === PS_JOB ? 0 : share,
        ...credentials,
        dispatcher,
        worker: { threads: 1, ...worker },
      });
    }
  }

  /**
   * A session that is reused for the same target and settings, within one `withOwnSessions()` or one client of
   * `runBetweenGraphClients()`. Operator fusion is off unless asked for.
   */
  cachedSession(options: SessionOptions = {}): Session {
    if (!isPlainObject(options)) throw invalid('an object', 'the options of cachedSession()', options);
    const { target = this.target, fuseOperators = false, signal = this.#scope.signal } = options as SessionOptions;
    return (scopedSessions.getStore() ?? this.#sessions).get(this, {
      ...this.#credentials,
      ...options,
      target,
      fuseOperators,
      signal,
    });
  }

  /** Closes the cached sessions, and resolves when every port is free. */
  async stop(): Promise<void> {
    this.#scope.close(new FeedError('CANCELLED', 'The in-process cluster was stopped'));
    this.#sessions.close();
    await Promise.all(Object.values(this.servers).flatMap((servers) => servers.map((server) => server.stop())));
  }
}

/** Resolves when every task serves and the dispatcher has counted every worker. */
export async function createInProcessCluster(options?: InProcessClusterOptions): Promise<InProcessCluster> {
  const checks = {
    ...SHAPE_CHECKS,
    ...CREDENTIAL_CHECKS,
    dispatcher: TASK_CHECKS.dispatcher,
    worker: TASK_CHECKS.worker,
  };
  const { dispatcher, worker, token, tls, ...shape } = checkOptions(options, 'createInProcessCluster()', checks);
  const cluster = new InProcessCluster(await createClusterSpec(shape), { dispatcher, worker, token, tls });
  try {
    await Promise.all(Object.values(cluster.servers).flatMap((servers) => servers.map((server) => server.start())));
    await untilJoined(
      await cluster.resolver.dispatcherAddress(),
      localCredentials({ token, tls }),
      () => shape.numWorkers ?? 1,
    );
  } catch (error) {
    await cluster.stop();
    throw error;
  }
  return cluster;
}
