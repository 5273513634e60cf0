import type { DispatcherOptions } from '../../dispatcher/options';
import { runDispatcher } from '../../dispatcher/run';
import { messageOf } from '../../errors';
import { ResolvingLocator } from '../../rpc/dispatcher-locator';
import { type EndpointOptions, localAddress, type RunningServer } from '../../rpc/endpoint';
import type { Monitor } from '../../rpc/monitor';
import { sleep, systemClock } from '../../util/clock';
import { notice } from '../../util/notice';
import { Scope } from '../../util/signals';
import type { Restrictions, WorkerOptions } from '../../worker/options';
import { runWorker } from '../../worker/run';
import { type Leadership, lookupsOver } from './leadership';
import type { SharedPort } from './shared-port';

export type TaskDispatcherOptions = Omit<DispatcherOptions, keyof EndpointOptions>;
export type TaskWorkerOptions = Omit<
  WorkerOptions,
  keyof EndpointOptions | keyof Restrictions | 'dispatcherAddress' | 'connectTimeoutMs'
>;

/** A task's part in its cluster's data service. */
export interface ServiceOrder extends Leadership {
  dispatcher: TaskDispatcherOptions;
  /** Only for a task that is a data worker. */
  worker?: TaskWorkerOptions & Restrictions;
  /** Only where a resolver can say that the leader has changed. */
  lookups?: { channel: string; intervalMs: number };
}

/** Runs the dispatcher for as long as this task leads, and a worker that follows whichever task does. */
export class DataService {
  readonly #scope = new Scope();
  readonly #tracker: ResolvingLocator;
  #dispatcher: RunningServer | undefined;
  #worker: Promise<RunningServer | undefined> | undefined;

  constructor(
    task: string,
    private readonly order: ServiceOrder,
    private readonly endpoint: EndpointOptions & { port: number },
    private readonly port: SharedPort,
    private readonly monitor: Monitor,
  ) {
    const lookUp = order.lookups ? lookupsOver(order.lookups.channel) : () => Promise.resolve(order);
    this.#tracker = new ResolvingLocator(order.leader, async () => {
      const [leadership, led] = [await lookUp(), this.#dispatcher !== undefined];
      const address = await this.#follow(leadership).catch((error: unknown) => {
        if (messageOf(error) !== this.#tracker.problem)
          notice(`${task} should lead, but cannot yet: ${messageOf(error)}`);
        throw error;
      });
      if (leadership.leads !== led || address !== this.#tracker.address)
        notice(`${task} has found a new leader: ${leadership.leads ? 'itself' : leadership.leader}`);
      return address;
    });
  }

  get leader(): string {
    return this.#tracker.address;
  }

  /** Does not wait for another task's dispatcher, so that tasks can start in any order. */
  async start(): Promise<void> {
    const { worker, lookups } = this.order;
    this.#tracker.address = await this.#follow(this.order);
    if (worker) await this.#startWorker(worker);
    if (lookups) void this.#watch(lookups.intervalMs);
  }

  async stop(): Promise<void> {
    this.#scope.close();
    await (await this.#worker)?.stop();
    await this.#dispatcher?.stop();
  }

  /** Starts or stops the dispatcher, and gives the address at which this task reaches the leader's. */
  async #follow({ leader, leads }: Leadership): Promise<string> {
    const { endpoint, order, port } = this;
    if (leads && !this.#scope.signal.aborted) {
      this.#dispatcher ??= await runDispatcher(
        { ...order.dispatcher, ...endpoint },
        this.monitor,
        port.environmentOf('dispatcher'),
      );
    } else if (!leads) {
      await this.#dispatcher?.stop();
      this.#dispatcher = undefined;
    }
    // A certificate names the task's address, and need not name loopback.
    return leads && !endpoint.tls ? localAddress(endpoint, endpoint.port) : leader;
  }

  #startWorker(given: TaskWorkerOptions): Promise<void> {
    const { signal } = this.#scope;
    const options = { ...given, ...this.endpoint, dispatcherAddress: this.leader, connectTimeoutMs: Infinity };
    return new Promise((resolve, reject) => {
      let fail: (error: unknown) => void = reject;
      const onPrepared = (): void => {
        // No one waits any more, so a failure must end the thread, for join() to report it.
        fail = (error) =>
          queueMicrotask(() => {
            throw error;
          });
        resolve();
      };
      const host = { env: this.port.environmentOf('worker'), dispatcher: this.#tracker, onPrepared };
      this.#worker = runWorker(options, this.monitor, signal, host).catch((error: unknown) => {
        if (!signal.aborted) fail(error);
        return undefined;
      });
      void this.#worker.then((worker) => worker?.failure?.then((error) => fail(error)));
    });
  }

  /** Workers look again when they lose the dispatcher, and a leader that steps down makes them. So few tasks poll. */
  async #watch(intervalMs: number): Promise<void> {
    const { signal } = this.#scope;
    for (;;) {
      await sleep(systemClock, intervalMs, signal);
      if (signal.aborted) return;
      if (this.#dispatcher || !this.#worker) this.#tracker.lookAgain();
    }
  }
}
