import { randomUUID } from 'node:crypto';
import { FeedError } from '../../errors';
import { ThreadedServer } from '../../rpc/threaded-server';
import { lookUpWithRetries } from '../../rpc/wait-monitor';
import { systemClock } from '../../util/clock';
import { keepingAlive } from '../../util/event-loop';
import { Scope, throwIfCancelled, Wakeup } from '../../util/signals';
import { ClusterResolver, noLeaderIn } from '../resolvers/resolver';
import type { TaskId } from '../spec/roles';
import { answerLookups, type Leadership } from './leadership';
import { type CheckedTaskOptions, checkTaskOptions, type TaskServerOptions } from './options';
import { leadershipIn, placeTask } from './placement';
import type { TaskOrder } from './run';

const DEFAULT_REFRESH_INTERVAL_MS = 10_000;

class TaskThread extends ThreadedServer {
  constructor(
    readonly task: TaskId,
    options: TaskOrder,
  ) {
    super({ role: 'task', options });
  }
}

/**
 * The server of one task of a cluster. It answers sessions. The leader's also hosts the dispatcher and a worker's is a
 * data worker, all on the task's one port.
 */
export class TaskServer {
  readonly #options: CheckedTaskOptions;
  readonly #scope = new Scope();
  readonly #changed = new Wakeup();
  #thread: TaskThread | undefined;
  #placing: Promise<TaskThread> | undefined;

  constructor(options: TaskServerOptions) {
    const { cluster } = (this.#options = checkTaskOptions(options));
    if (cluster instanceof ClusterResolver) return;
    const { task, order } = placeTask({ spec: cluster, source: 'the cluster', pending: {} }, this.#options);
    this.#thread = new TaskThread(task, order);
  }

  static async start(options: TaskServerOptions): Promise<TaskServer> {
    const server = new TaskServer(options);
    await server.start();
    return server;
  }

  /** With a resolver, this and the next three are known once the server has started. */
  get jobName(): string {
    return this.#placed().task.job;
  }

  get taskIndex(): number {
    return this.#placed().task.index;
  }

  /** `host:port`. */
  get address(): string {
    return this.#placed().address;
  }

  /** `grpc://host:port` or `grpcs://host:port`, for a session. */
  get target(): string {
    return this.#placed().target;
  }

  /** Resolves when it serves, which does not depend on any other task's server. It then keeps the process alive. */
  async start(): Promise<void> {
    if (this.#scope.signal.aborted)
      throw new FeedError('FAILED_PRECONDITION', 'Server cannot be started after it has been stopped');
    const thread =
      this.#thread ??
      (await (this.#placing ??= keepingAlive(this.#place(this.#options.cluster as ClusterResolver)).finally(
        () => (this.#placing = undefined),
      )));
    throwIfCancelled(this.#scope.signal);
    await thread.start();
  }

  /** Stops gracefully, and resolves when the port is free. */
  async stop(): Promise<void> {
    this.#scope.close(new FeedError('CANCELLED', 'The task was stopped before it had started'));
    this.#changed.wake();
    await this.#thread?.stop();
  }

  /** Resolves when the server has stopped, and rejects if it failed. */
  async join(): Promise<void> {
    while (!this.#thread && !this.#scope.signal.aborted) await this.#changed.wait();
    await this.#thread?.join();
  }

  async #place(resolver: ClusterResolver): Promise<TaskThread> {
    const { connectTimeoutMs, refreshIntervalMs: intervalMs = DEFAULT_REFRESH_INTERVAL_MS } = this.#options;
    const { signal } = this.#scope;
    const { task, address, order } = await lookUpWithRetries(
      { clock: systemClock, signal, connectTimeoutMs },
      "this machine's task",
      async (inner) => placeTask(await resolver.survey({ signal: inner, forServer: true }), this.#options),
    );
    const lookUp = async (): Promise<Leadership> => {
      const survey = await resolver.survey({ signal });
      const leadership = leadershipIn(survey, address);
      if (!leadership) throw noLeaderIn(survey);
      return leadership;
    };
    if (order.service) {
      const channel = `tensorfeed-task-${randomUUID()}`;
      order.service.lookups = { channel, intervalMs };
      answerLookups(channel, lookUp, signal);
    }
    const thread = (this.#thread = new TaskThread(task, order));
    const close = (): void => this.#scope.close();
    thread.join().then(close, close);
    this.#changed.wake();
    return thread;
  }

  #placed(): TaskThread {
    if (this.#thread) return this.#thread;
    throw new FeedError(
      'FAILED_PRECONDITION',
      'The task is not known until its resolver has been asked. Await start() first',
    );
  }
}
