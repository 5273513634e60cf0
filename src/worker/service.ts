import { FeedError, hasCode, messageOf } from '../errors';
import { type RelayHost, Relays } from '../interop/worker/relays';
import { request, serve, type Route, type ServerStream, streamRoute } from '../rpc/calls';
import { type DispatcherLocator, locatorOf } from '../rpc/dispatcher-locator';
import { Monitor } from '../rpc/monitor';
import type { Call, Environment, Listener } from '../rpc/network';
import { dispatcherMethods, type Wire, WORKER_SERVICE, workerMethods as methods } from '../rpc/protocol';
import { sleep } from '../util/clock';
import type { ConfinementOptions } from '../util/confinement';
import { toErrorData } from '../util/error-data';
import { Scope } from '../util/signals';
import { GraphStore } from './graph-store';
import { LoadMeter, type LoadSource } from './load';
import { Membership } from './membership';
import { type Executors, holdsTask, type Order } from './orders';
import { HeldTasks, type TaskHost } from './tasks/held-tasks';
import { Usage } from './usage';

const DRAIN_POLL_MS = 10;
/** Beyond the quiet period, how long a stopping worker waits for consumers and for readers that keep asking. */
const LONGEST_DRAIN_MS = 10_000;
/** What tasks may hold for absent readers, on a machine with memory to spare. */
export const MAX_ABSENT_BYTES = 512 << 20;
const FIND_ABSENT_MS = 2000;

export interface WorkerSettings extends Pick<ConfinementOptions, 'allowCode'> {
  dispatcherAddress: string | DispatcherLocator;
  threads: number;
  shutdownQuietPeriodMs?: number;
  connectTimeoutMs?: number;
  maxAbsentBytes?: number;
  onNotice: (message: string) => void;
  monitor?: Monitor;
  loadSource?: LoadSource;
}

type ReadMethod = (typeof methods)['readSplit' | 'readTask' | 'readRound' | 'readSpec' | 'replayTask'];

/** Answers the Worker service: it finds each request's graph, and hands the call to an executor. */
export class WorkerService {
  readonly #id: string;
  readonly #scope = new Scope();
  readonly #graphs: GraphStore;
  readonly #relays: Relays;
  readonly #graphUsage = new Usage();
  readonly #tasks: HeldTasks;
  readonly #calls = new Set<Call>();
  readonly #monitor: Monitor;
  readonly #load: LoadMeter | undefined;
  #listener: Listener | undefined;
  #membership: Membership | undefined;
  #lastRequestAt = -Infinity;

  constructor(
    private readonly env: Environment,
    private readonly executors: Executors,
    private readonly settings: WorkerSettings,
  ) {
    this.#id = env.newId();
    const { monitor = new Monitor(), loadSource, threads } = settings;
    this.#load = loadSource && new LoadMeter(env.clock, loadSource, threads, (load) => this.#membership?.report(load));
    this.#monitor = monitor;
    monitor.set(WORKER_SERVICE, { serving: false, metrics: () => this.#load?.metrics() ?? [] });
    const dispatcher = locatorOf(settings.dispatcherAddress);
    this.#graphs = new GraphStore(env.network, dispatcher, this.#id, this.#scope.signal, settings.allowCode);
    const taskHost: TaskHost = {
      useGraph: (graphId) => this.#graphUsage.use(graphId),
      report: (checkpoints) => this.#membership?.reportCheckpoints(checkpoints),
      findAbsent: (jobIds) => this.#findAbsent(jobIds),
    };
    const { maxAbsentBytes = MAX_ABSENT_BYTES } = settings;
    this.#tasks = new HeldTasks(env.clock, executors, taskHost, maxAbsentBytes, this.#scope.signal);
    this.#relays = new Relays(env, {
      workerId: this.#id,
      dispatcher,
      hold: (work, ownTask) => this.#holdForRelay(work, ownTask),
      prepare: (work) => this.#prepareRelay(work),
    });
  }

  listen(address: string): Listener {
    const read = (name: Order['method'], method: ReadMethod): Route =>
      streamRoute(method, (stream) => this.#read(name, stream));
    return (this.#listener = serve(this.env.network, address, 'worker', [
      read('split', methods.readSplit),
      read('task', methods.readTask),
      read('round', methods.readRound),
      read('spec', methods.readSpec),
      read('replay', methods.replayTask),
      streamRoute(methods.leaveTask, async (stream) => {
        await this.#tasks.leave(await stream.expect());
        stream.send({});
      }),
      ...this.#relays.tensorflowRoutes(),
      ...this.#monitor.healthRoutes(),
    ]));
  }

  /** Resolves once the dispatcher has counted this worker, which readers reach at `address`. */
  async join(address: string, signal: AbortSignal): Promise<void> {
    const { env, settings } = this;
    const { dispatcherAddress, threads, connectTimeoutMs, onNotice } = settings;
    const membership = new Membership(
      env,
      dispatcherAddress,
      { id: this.#id, address, threads, draining: false, drained: false },
      onNotice,
      (jobIds) => this.executors.pauseTasks(jobIds),
    );
    this.#membership = membership;
    await membership.join({ clock: env.clock, signal, connectTimeoutMs, onNotice });
    this.#monitor.set(WORKER_SERVICE, { serving: true });
    void this.#sweepForEver(membership);
  }

  /** Leaves the pool without breaking a round, and tells readers that this is no crash. */
  async stop(): Promise<void> {
    const membership = this.#membership;
    this.#monitor.set(WORKER_SERVICE, { serving: false });
    membership?.update({ draining: true });
    if (await this.#drain()) membership?.update({ drained: true });
    await membership?.leave();
    this.#scope.close();
    this.#load?.stop();
    for (const call of this.#calls) call.sendFrame({ stopping: true }, 'none');
    this.#listener?.stop();
    void this.#relays.close();
    this.#graphs.dropAll();
  }

  async #drain(): Promise<boolean> {
    const { clock } = this.env;
    const { shutdownQuietPeriodMs = 0 } = this.settings;
    const deadline = clock.now() + shutdownQuietPeriodMs + LONGEST_DRAIN_MS;
    const now = { asking: false, whole: false, handedOver: false };
    void this.#relays.handOver().then(() => (now.handedOver = true));
    for (;;) {
      // A thread that is inside a long function does not answer, and must not hold up the deadline.
      if (!now.asking && !now.whole) {
        now.asking = true;
        void Promise.resolve(this.executors.finishRounds()).then((whole) =>
          Object.assign(now, { asking: false, whole }),
        );
      }
      await sleep(clock, DRAIN_POLL_MS);
      const quiet = clock.now() - this.#lastRequestAt >= shutdownQuietPeriodMs;
      if ((quiet && now.whole && now.handedOver) || clock.now() >= deadline) return now.whole;
    }
  }

  async #read(method: Order['method'], stream: ServerStream<ReadMethod>): Promise<void> {
    const { call } = stream;
    const message = await stream.expect();
    const { work } = message;
    if (work?.workerId !== this.#id || !this.#membership)
      throw new FeedError('UNAVAILABLE', 'another worker has taken its address');
    this.#lastRequestAt = this.env.clock.now();
    this.#calls.add(call);
    const releases = [this.#graphUsage.use(work.graphId)];
    try {
      const modules = await this.#graphs.load(work.graphId);
      if (call.outcome() !== undefined) return;
      if (holdsTask({ method })) releases.push(this.#tasks.hold(work));
      await this.#answer({ method, request: message, modules, ...this.#basisOf(work) } as Order, call);
    } catch (error) {
      call.sendFrame(
        hasCode(error, 'UNAVAILABLE') ? { notReady: messageOf(error) } : { error: toErrorData(error) },
        'none',
      );
    } finally {
      this.#calls.delete(call);
      for (const release of releases) release();
    }
  }

  /** The part of an order that the worker's membership decides. */
  #basisOf(work: Wire.Work): Pick<Order, 'work' | 'self' | 'paused'> {
    const { info, pausedJobIds } = this.#membership as Membership;
    return { work, self: info, paused: pausedJobIds.includes(work.jobId) };
  }

  #answer(order: Order, call: Call): ReturnType<Executors['answer']> {
    const run = (): ReturnType<Executors['answer']> => this.executors.answer(order, call);
    const answer = (): ReturnType<Executors['answer']> => (this.#load ? this.#load.during(run) : run());
    return holdsTask(order) ? this.#tasks.during(order.work.jobId, answer) : answer();
  }

  #holdForRelay(work: Wire.Work, ownTask: boolean): () => Promise<void> {
    const release = this.#tasks.hold(work, !ownTask);
    return async () => {
      release();
      if (work.jobName === '') await this.#tasks.drop(work.jobId);
    };
  }

  async #prepareRelay(work: Wire.Work): ReturnType<RelayHost['prepare']> {
    this.#lastRequestAt = this.env.clock.now();
    const modules = await this.#graphs.load(work.graphId);
    // The dispatcher has confirmed the relay, so the worker has joined.
    return (request, call) => this.#answer({ method: 'element', request, modules, ...this.#basisOf(work) }, call);
  }

  async #findAbsent(jobIds: string[]): Promise<string[]> {
    const { network, clock } = this.env;
    const { address } = locatorOf(this.settings.dispatcherAddress);
    const deadline = new Scope(this.#scope.signal);
    const cancel = clock.after(FIND_ABSENT_MS, () => deadline.close());
    const absent = await request(network, address, dispatcherMethods.findAbsent, { jobIds }, deadline.signal).catch(
      () => undefined,
    );
    cancel();
    deadline.close();
    return absent?.jobIds ?? [];
  }

  async #sweepForEver(membership: Membership): Promise<void> {
    const { env, settings } = this;
    const { signal } = this.#scope;
    while (!signal.aborted) {
      await sleep(env.clock, membership.sweepIntervalMs, signal);
      const idle = { graphIds: this.#graphUsage.sweep(), jobIds: this.#tasks.usage.sweep() };
      if (idle.graphIds.length + idle.jobIds.length === 0) continue;
      // While the dispatcher is away, everything stays.
      const expired = await request(
        env.network,
        locatorOf(settings.dispatcherAddress).address,
        dispatcherMethods.findExpired,
        idle,
        signal,
      ).catch(() => undefined);
      for (const jobId of expired?.jobIds ?? []) if (this.#tasks.usage.takeIfIdle(jobId)) void this.#tasks.drop(jobId);
      for (const graphId of expired?.graphIds ?? []) {
        if (!this.#graphUsage.takeIfIdle(graphId)) continue;
        this.#graphs.drop(graphId);
        this.executors.forgetGraph(graphId);
      }
    }
  }
}
