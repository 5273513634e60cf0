import { FeedError, hasCode, messageOf } from '../errors';
import { type RelayHost, Relays } from '../interop/worker/relays';
import { request, serve, type Route, type ServerStream, streamRoute } from '../rpc/calls';
import { type DispatcherLocator, locatorOf } from '../rpc/dispatcher-locator';
import { type Metric, Monitor } from '../rpc/monitor';
import type { Call, Environment, Listener } from '../rpc/network';
import { dispatcherMethods, type Wire, WORKER_SERVICE, workerMethods as methods } from '../rpc/protocol';
import { joinRecipe } from '../rpc/recipe-parts';
import { sleep } from '../util/clock';
import type { ConfinementOptions } from '../util/confinement';
import { toErrorData } from '../util/error-data';
import { onAbort, Scope } from '../util/signals';
import { ChunkService } from './chunks/chunk-service';
import type { StartMaker } from './chunks/held-rows';
import { type GraphFacts, GraphStore } from './graph-store';
import { LoadMeter, type LoadSource } from './load';
import { Membership } from './membership';
import { type Executors, holdsTask, type Order, type OrderBasis } from './orders';
import type { Proxies } from './proxy/proxies';
import { HeldTasks, type TaskHost } from './tasks/held-tasks';
import { Usage } from './usage';

const DRAIN_POLL_MS = 10;
/** Beyond the quiet period, how long a stopping worker waits for consumers and for readers that keep asking. */
const LONGEST_DRAIN_MS = 10_000;
/** What tasks may hold for absent readers, on a machine with memory to spare. */
export const MAX_ABSENT_BYTES = 512 << 20;
const FIND_ABSENT_MS = 2000;
const DEFAULT_HELD_BYTES = 2 ** 30;
const MAX_RECIPE_BYTES = 2 ** 30;

export interface WorkerSettings extends Pick<ConfinementOptions, 'allowCode'> {
  dispatcherAddress: string | DispatcherLocator;
  threads: number;
  /** The name of its GPU, for the status. */
  adapter?: string;
  shutdownQuietPeriodMs?: number;
  connectTimeoutMs?: number;
  maxAbsentBytes?: number;
  maxHeldBytes?: number;
  onNotice: (message: string) => void;
  monitor?: Monitor;
  loadSource?: LoadSource;
  /** Serves trainers in other languages, which takes real threads and calls. */
  proxies?: Proxies;
}

type ReadMethod = (typeof methods)['readSplit' | 'readTask' | 'readRound' | 'readSpec' | 'replayTask'];

/** Answers the Worker service: it finds each request's graph, and hands the call to an executor. */
export class WorkerService {
  readonly #id: string;
  readonly #scope = new Scope();
  readonly #graphs: GraphStore;
  readonly #relays: Relays;
  readonly #chunks: ChunkService;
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
    const onFetch = (): void => void (this.#lastRequestAt = env.clock.now());
    this.#chunks = new ChunkService(this.#id, settings.maxHeldBytes ?? DEFAULT_HELD_BYTES, onFetch);
    const metrics = (): Metric[] => [...(this.#load?.metrics() ?? []), ...this.#chunks.metrics()];
    monitor.set(WORKER_SERVICE, { serving: false, metrics });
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
      streamRoute(methods.holdRows, (stream) => this.#hold(stream)),
      ...this.#chunks.routes(),
      streamRoute(methods.leaveTask, async (stream) => {
        await this.#tasks.leave(await stream.expect());
        stream.send({});
      }),
      ...(this.settings.proxies?.routes(locatorOf(this.settings.dispatcherAddress)) ?? []),
      ...this.#relays.tensorflowRoutes(),
      ...this.#monitor.healthRoutes(),
    ]));
  }

  /** Resolves once the dispatcher has counted this worker, which readers reach at `address`. */
  async join(address: string, signal: AbortSignal): Promise<void> {
    const { env, settings } = this;
    const { dispatcherAddress, threads, adapter, connectTimeoutMs, onNotice } = settings;
    const membership = new Membership(
      env,
      dispatcherAddress,
      { id: this.#id, address, threads, draining: false, drained: false, ...(adapter && { adapter }) },
      onNotice,
      (jobIds) => this.executors.pauseTasks(jobIds),
    );
    this.#membership = membership;
    if (this.#load) membership.report(this.#load.current());
    await membership.join({ clock: env.clock, signal, connectTimeoutMs, onNotice });
    this.#monitor.set(WORKER_SERVICE, { serving: true });
    void this.#sweepForEver(membership);
  }

  /** Leaves the pool without breaking a round, and tells readers that this is no crash. */
  async stop(): Promise<void> {
    const membership = this.#membership;
    this.#monitor.set(WORKER_SERVICE, { serving: false });
    membership?.update({ draining: true });
    await this.settings.proxies?.handOver();
    if (await this.#drain()) membership?.update({ drained: true });
    await membership?.leave();
    this.#close({ graceful: true });
  }

  /** Ends at once, so that readers and the dispatcher do what they do after a crash. */
  async abandon(): Promise<void> {
    this.#monitor.set(WORKER_SERVICE, { serving: false });
    this.#close({ graceful: false });
    await this.#membership?.leave();
  }

  #close({ graceful }: { graceful: boolean }): void {
    this.#scope.close();
    this.#load?.stop();
    if (graceful) for (const call of this.#calls) call.sendFrame({ stopping: true }, 'none');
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
    if ('recipe' in message && message.recipe)
      await joinRecipe(message.recipe, () => stream.expect() as Promise<Wire.ReadSplitRequest>, MAX_RECIPE_BYTES);
    await this.#withGraph(message.work, call, async (basis) => {
      const release = holdsTask({ method }) ? this.#tasks.hold(basis.work) : undefined;
      try {
        const inbox = 'inbox' in message && message.inbox;
        const inboxCallId = inbox ? await this.settings.proxies?.inboxes.find(inbox) : undefined;
        await this.#answer({ method, request: message, inboxCallId, ...basis } as Order, call);
      } finally {
        release?.();
      }
    });
  }

  async #hold(stream: ServerStream<typeof methods.holdRows>): Promise<void> {
    const request = await stream.expect();
    if (request.recipe) await joinRecipe(request.recipe, () => stream.expect(), MAX_RECIPE_BYTES);
    await this.#withGraph(request.work, stream.call, (basis, graph) => {
      const start: StartMaker = async (skip, signal) => {
        // Other readers may go on with it when this one has left.
        onAbort(signal, this.#graphUsage.use(basis.work.graphId));
        const split = request.split && { ...request.split, skip };
        return this.executors.hold({ method: 'hold', request: { ...request, split }, ...basis }, signal);
      };
      const answer = (): Promise<void> => this.#chunks.hold(stream, request, graph.digestAt(request.node), start);
      return this.#load ? this.#load.during(answer) : answer();
    });
  }

  /** Answers a call for frames once its graph is at hand. A failure is the call's last frame. */
  async #withGraph(
    work: Wire.Work | undefined,
    call: Call,
    answer: (basis: OrderBasis, graph: GraphFacts) => Promise<void>,
  ): Promise<void> {
    if (work?.workerId !== this.#id || !this.#membership)
      throw new FeedError('UNAVAILABLE', 'another worker has taken its address');
    this.#lastRequestAt = this.env.clock.now();
    this.#calls.add(call);
    const release = this.#graphUsage.use(work.graphId);
    try {
      const graph = await this.#graphs.load(work.graphId);
      if (call.outcome() === undefined) await answer(this.#basisOf(work, graph), graph);
    } catch (error) {
      call.sendFrame(
        hasCode(error, 'UNAVAILABLE') ? { notReady: messageOf(error) } : { error: toErrorData(error) },
        'none',
      );
    } finally {
      this.#calls.delete(call);
      release();
    }
  }

  #basisOf(work: Wire.Work, { modules, family }: GraphFacts): OrderBasis {
    const { info, pausedJobIds } = this.#membership as Membership;
    return { work, self: info, modules, family, paused: pausedJobIds.includes(work.jobId) };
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
    const graph = await this.#graphs.load(work.graphId);
    // The dispatcher has confirmed the relay, so the worker has joined.
    return (request, call) => this.#answer({ method: 'element', request, ...this.#basisOf(work, graph) }, call);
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
