import { FeedError } from '../../errors';
import type { RelayProgress } from '../../interop/relay';
import { idOf } from '../../rpc/native-network';
import type { Call } from '../../rpc/network';
import type { Wire, WorkerFrame } from '../../rpc/protocol';
import { onAbort, throwIfCancelled } from '../../util/signals';
import type { LoadSource, Totals } from '../load';
import {
  type ChunkMaker,
  type Executors,
  type HoldOrder,
  holdsTask,
  type Order,
  type OrderBasis,
  type TaskStatus,
} from '../orders';
import { ExecutorThread, type ThreadLimits } from './executor-thread';
import { MemoryMeter } from './thread-memory';
import { type Command, PULSE_MS, type Reply } from './thread-messages';
import { retire, ThreadPool } from './thread-pool';

/** Threads that are started ahead of any job, and kept when idle. */
const WARM_THREADS = 2;
const IDLE_THREAD_MS = 60_000;
/** Beyond one job's worth, how many idle threads may wait for the only jobs that they fit. */
const SPARE_THREADS = 3;

/** A shared job's task waits on its thread for readers until it expires. Beyond this many such threads, they are shared. */
const PARKED_THREADS = 2;
/** A task that has had no call for this long has lost its readers, even if they did not say so. */
const PARKED_AFTER_MS = 10_000;

/**
 * A trainer that stops an epoch early leaves its job reading ahead for a moment. So a new job waits this long for a
 * thread before the pool grows past one job's worth: starting one takes about as long, and 30 MB.
 */
const NEW_JOB_WAIT_MS = 200;
const REMEMBERED_JOBS = 64;

const isShared = (owner = ''): boolean => owner.startsWith('name ');

function ownerOf({ work, family }: OrderBasis): string {
  // All epochs of a named job share threads, or those that wait to expire would each hold their own.
  if (work.jobName !== '') return `name ${work.graphId} ${work.jobName}`;
  // So do the trainers that each take a shard, as they run the same functions and there may be hundreds.
  return work.sharded ? `family ${family}` : `job ${work.jobId}`;
}

/** Runs each job on threads of its own, and ends those that loop, leak or outlive their readers. */
export class ExecutorPool implements Executors, LoadSource {
  readonly #threads = new ThreadPool<ExecutorThread>('The worker');
  /** A task that was lost with its thread stays failed, because starting over would repeat its elements. */
  readonly #lostTasks = new Map<string, FeedError>();
  readonly #retirement = setInterval(() => this.#retireIdle(), IDLE_THREAD_MS / 4).unref();
  readonly #memory = new MemoryMeter();
  readonly #ofEndedThreads: Totals = { elements: 0, bytes: 0, busyMs: 0 };
  /** When each of the latest jobs first asked. */
  readonly #arrivals = new Map<string, number>();
  #lastHoldId = 0;
  #watch: NodeJS.Timeout | undefined;

  constructor(
    private readonly threadsPerJob: number,
    private readonly limits: ThreadLimits,
  ) {}

  get size(): number {
    return this.#threads.size;
  }

  totals(): Totals {
    const totals = { ...this.#ofEndedThreads };
    for (const thread of this.#threads.all()) thread.addTo(totals);
    return totals;
  }

  async start(): Promise<void> {
    await this.#spawn().ready;
    this.#keepWarm();
  }

  stop(): void {
    clearInterval(this.#retirement);
    this.#threads.stop();
  }

  async answer(order: Order, call: Call): Promise<RelayProgress | undefined> {
    const callId = idOf(call);
    const thread = await this.#engage(order);
    try {
      const { result } = await thread.ask({ name: 'answer', order, callId }, () => call.outcome() === undefined);
      return result as RelayProgress | undefined;
    } finally {
      this.#disengage(thread);
    }
  }

  async hold(order: HoldOrder, signal: AbortSignal): Promise<ChunkMaker> {
    const thread = await this.#engage(order);
    const [holdId, wanted] = [++this.#lastHoldId, (): boolean => !signal.aborted];
    // If the thread is lost, the next chunk fails with the cause.
    const ended = (): void => this.#disengage(thread);
    thread.ask({ name: 'hold', order, holdId }, wanted).then(ended, ended);
    onAbort(signal, () => void this.#tell(thread, { name: 'endHold', holdId }));
    return {
      next: async (key, bytes) => {
        const { result } = await thread.ask({ name: 'nextChunk', holdId, key, bytes }, wanted);
        this.#releaseIfIdle(thread);
        throwIfCancelled(signal);
        return result as WorkerFrame;
      },
    };
  }

  async leave(request: Wire.LeaveTaskRequest): Promise<void> {
    const thread = this.#holderOf(request.jobId);
    if (thread) thread.left = true;
    await this.#tell(thread, { name: 'leave', request });
  }

  async dropTask(jobId: string, freeMemory = false): Promise<void> {
    const thread = this.#holderOf(jobId);
    thread?.taskIds.delete(jobId);
    this.#lostTasks.delete(jobId);
    await this.#tell(thread, { name: 'dropTask', jobId });
    // An idle thread would never collect the task's elements.
    if (freeMemory && thread && thread.owner === undefined) retire(thread);
  }

  async statusOf(jobId: string): Promise<TaskStatus | undefined> {
    const thread = this.#holderOf(jobId);
    const status = (await this.#tell(thread, { name: 'statusOf', jobId })) as TaskStatus | undefined;
    if (!thread || !status) return undefined;
    // What its functions and operators keep, and garbage that an idle thread never collects.
    return { ...status, heldBytes: status.heldBytes + thread.ownBytes / Math.max(1, thread.taskIds.size) };
  }

  pauseTasks(jobIds: string[]): void {
    for (const thread of this.#threads.all())
      if (thread.taskIds.size > 0) void this.#tell(thread, { name: 'pauseTasks', jobIds });
  }

  forgetGraph(graphId: string): void {
    for (const thread of this.#threads.all()) {
      if (!thread.graphIds.delete(graphId)) continue;
      // An idle thread would never collect the graph's constants.
      if (thread.owner === undefined) retire(thread);
      else void this.#tell(thread, { name: 'forgetGraph', graphId });
    }
  }

  async finishRounds(): Promise<boolean> {
    const holders = this.#threads.all().filter((thread) => thread.taskIds.size > 0);
    return !(await Promise.all(holders.map((thread) => this.#tell(thread, { name: 'finishRounds' })))).includes(false);
  }

  /** For a command that is no reason to keep a thread, and whose loss with the thread is no failure. */
  async #tell(thread: ExecutorThread | undefined, command: Command): Promise<Reply['result']> {
    const reply = await thread?.ask(command, () => false).catch(() => undefined);
    if (thread) this.#releaseIfIdle(thread);
    return reply?.result;
  }

  /** Finds the thread for an order, and counts the order as one of its calls. */
  async #engage(order: Order | HoldOrder): Promise<ExecutorThread> {
    const { jobId, graphId } = order.work;
    const isTask = holdsTask(order);
    const lost = isTask && this.#lostTasks.get(jobId);
    if (lost) throw lost;
    let thread = isTask ? this.#holderOf(jobId) : undefined;
    const patientUntil = isTask ? 0 : this.#arrivalOf(jobId) + NEW_JOB_WAIT_MS;
    while (!thread) {
      const waitMs = this.#threads.size < this.threadsPerJob ? 0 : patientUntil - performance.now();
      thread = this.#threadFor(order, waitMs <= 0);
      if (!thread) await this.#threads.nextRelease(waitMs);
    }
    if (isTask) thread.taskIds.add(jobId);
    thread.graphIds.add((thread.lastGraphId = graphId));
    thread.modules ||= order.modules;
    thread.calls++;
    thread.left = false;
    thread.replays = order.method === 'replay';
    return thread;
  }

  #disengage(thread: ExecutorThread): void {
    thread.calls--;
    thread.quietSince = performance.now();
    this.#releaseIfIdle(thread);
  }

  #holderOf(jobId: string): ExecutorThread | undefined {
    return this.#threads.all().find((thread) => thread.taskIds.has(jobId));
  }

  #arrivalOf(jobId: string): number {
    const arrival = this.#arrivals.get(jobId) ?? performance.now();
    this.#arrivals.delete(jobId);
    this.#arrivals.set(jobId, arrival);
    const [oldest] = this.#arrivals.keys();
    if (this.#arrivals.size > REMEMBERED_JOBS) this.#arrivals.delete(oldest);
    return arrival;
  }

  /** Undefined where that takes a new thread, and it may not start one. */
  #threadFor(order: Order | HoldOrder, mayStart: boolean): ExecutorThread | undefined {
    const { work, modules } = order;
    const owner = ownerOf(order);
    const all = this.#threads.all();
    const loadOf = (thread: ExecutorThread): number => thread.calls + (thread.heldMs > PULSE_MS ? 0.5 : 0);
    // A task's thread answers its readers, who would wait for every split that it ran.
    const own = all
      .filter((thread) => thread.owner === owner && !(work.forTask && thread.taskIds.size > 0))
      .sort((a, b) => loadOf(a) - loadOf(b));
    if (own.length >= this.threadsPerJob || own.at(0)?.calls === 0) return own[0];

    const fitness = (thread: ExecutorThread): number =>
      2 * Number(thread.graphIds.has(work.graphId)) + Number(thread.started);
    const fits = (thread: ExecutorThread): boolean =>
      (thread.modules === '' || modules === '' || thread.modules === modules) &&
      (thread.reservedFor ?? work.graphId) === work.graphId &&
      !thread.hasExcess;
    const idle = this.#threads.idle();
    const parked = holdsTask(order) && isShared(owner) ? this.#parked() : [];
    const fittest =
      (parked.length >= PARKED_THREADS ? parked.find(fits) : undefined) ??
      idle
        .filter(fits)
        .sort((a, b) => fitness(b) - fitness(a))
        .at(0);
    if (!fittest && !mayStart && idle.length === 0) return undefined;
    const thread = fittest ?? this.#spawn();
    [thread.owner, thread.heldMs, thread.memoryWhenHeld] = [owner, 0, undefined];
    if (!fittest) idle.slice(this.threadsPerJob + SPARE_THREADS).forEach(retire);
    this.#watch ??= setInterval(() => this.#checkAll(), PULSE_MS).unref();
    return thread;
  }

  #spawn(): ExecutorThread {
    const thread: ExecutorThread = this.#threads.add(
      (remove) =>
        new ExecutorThread(this.limits, (failure) => {
          remove();
          thread.addTo(this.#ofEndedThreads);
          for (const jobId of thread.taskIds) this.#lostTasks.set(jobId, failure);
          if (thread.started) this.#keepWarm();
        }),
    );
    return thread;
  }

  #keepWarm(): void {
    while (!this.#threads.stopped && this.#threads.size < Math.min(WARM_THREADS, this.threadsPerJob)) this.#spawn();
  }

  #releaseIfIdle(thread: ExecutorThread): void {
    if (!thread.busy) this.#threads.release(thread);
  }

  /** Threads that hold only tasks that no one is reading. The longest unused comes first. */
  #parked(): ExecutorThread[] {
    const now = performance.now();
    return this.#threads
      .all()
      .filter(
        ({ owner, taskIds, calls, heldMs }) => isShared(owner) && taskIds.size > 0 && calls === 0 && heldMs <= PULSE_MS,
      )
      .filter(({ left, quietSince }) => left || now - quietSince >= PARKED_AFTER_MS)
      .sort((a, b) => a.quietSince - b.quietSince);
  }

  #retireIdle(): void {
    this.#threads.idle().forEach((thread, at) => {
      const clean = thread.reservedFor === undefined && !thread.hasExcess;
      const warm = clean && at < Math.min(WARM_THREADS, this.threadsPerJob);
      if (!warm && performance.now() - thread.idleSince > IDLE_THREAD_MS) retire(thread);
    });
  }

  #checkAll(): void {
    const owned = this.#threads.owned();
    if (owned.length === 0) {
      clearInterval(this.#watch);
      this.#watch = undefined;
      return;
    }
    const memory = this.#memory;
    memory.sample(owned.map((thread) => thread.systemId));
    for (const thread of owned) thread.check(memory);
    // A thread measures itself unless it is held. If several held ones seem greedy, the last to begin is to blame.
    const greedy = owned.filter(
      ({ memoryWhenHeld, systemId }) =>
        memoryWhenHeld && memory.bytesSince(memoryWhenHeld, systemId) > this.limits.functionMemoryMb * 2 ** 20,
    );
    greedy
      .sort((a, b) => a.heldMs - b.heldMs)
      .at(0)
      ?.endForMemory();
    this.#checkTotal(this.#threads.owned());
  }

  /**
   * Threads that each keep to their limit can still fill a container together.
   * A replay gives way, as no reader needs it, or else the one that holds most.
   */
  #checkTotal(threads: ExecutorThread[]): void {
    const held = threads.map((thread) => thread.heldBytes(this.#memory));
    const excess = held.reduce((sum, bytes) => sum + bytes, 0) - this.limits.poolMemoryMb * 2 ** 20;
    const replay = threads.findIndex(({ replays }) => replays);
    const most = excess <= 0 ? -1 : replay >= 0 ? replay : held.indexOf(Math.max(...held));
    threads.forEach((thread, at) => thread.allow(at === most ? held[at] - excess : undefined));
  }
}
