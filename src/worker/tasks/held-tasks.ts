import { FeedError } from '../../errors';
import type { Wire } from '../../rpc/protocol';
import { type Clock, sleep } from '../../util/clock';
import type { Executors } from '../orders';
import { Usage } from '../usage';

/** How often tasks are asked how far they are and what they hold. */
const POLL_MS = 500;
/** A reader whose connections break is back within this time. */
const RECONNECT_MS = 2000;
/** What a task costs besides its elements. A lone job has a thread to itself, and idle shared jobs share theirs. */
const LONE_TASK_BYTES = 32 << 20;
const SHARED_TASK_BYTES = 4 << 20;

interface Entry {
  readonly jobId: string;
  /** A `relay` reads another job for TensorFlow's client, and the dispatcher stops it when the client falls silent. */
  readonly kind: 'lone' | 'shared' | 'relay';
  readonly releaseGraph: () => void;
  calls: number;
  quietSince: number;
  bytes: number;
  checkpoint: string;
  polling: boolean;
  /** It stays known until its job expires, because starting over would repeat its elements. */
  evicted: boolean;
}

/** What held tasks need of their worker. */
export interface TaskHost {
  /** Gives a function that ends the use. */
  useGraph(graphId: string): () => void;
  /** Takes each task's checkpoint, by job id. */
  report(checkpoints: Record<string, string>): void;
  /** Those of the jobs that have no reader. None while the dispatcher is away. */
  findAbsent(jobIds: string[]): Promise<string[]>;
}

/** The tasks on a worker, as its server sees them. It bounds what they hold for readers that are absent. */
export class HeldTasks {
  readonly usage = new Usage();
  readonly #entries = new Map<string, Entry>();
  #watching = false;

  constructor(
    private readonly clock: Clock,
    private readonly executors: Executors,
    private readonly host: TaskHost,
    private readonly maxAbsentBytes: number,
    private readonly signal: AbortSignal,
  ) {}

  /** Keeps a task from expiring. Gives a function that lets go. */
  hold({ jobId, jobName, graphId }: Wire.Work, forRelay = false): () => void {
    if (!this.#entries.has(jobId)) {
      this.#entries.set(jobId, {
        jobId,
        kind: forRelay ? 'relay' : jobName === '' ? 'lone' : 'shared',
        releaseGraph: this.host.useGraph(graphId),
        calls: 0,
        quietSince: this.clock.now(),
        bytes: 0,
        checkpoint: '',
        polling: false,
        evicted: false,
      });
      if (!this.#watching) void this.#watch();
    }
    return this.usage.use(jobId);
  }

  /** Runs a call to a task that is held. */
  async during<T>(jobId: string, answer: () => Promise<T>): Promise<T> {
    const entry = this.#entries.get(jobId);
    if (!entry) return answer();
    if (entry.evicted) throw evictionError(entry);
    entry.calls++;
    try {
      return await answer();
    } finally {
      entry.calls--;
      entry.quietSince = this.clock.now();
    }
  }

  async leave(request: Wire.LeaveTaskRequest): Promise<void> {
    if (this.#entries.get(request.jobId)?.kind === 'shared') await this.executors.leave(request);
    else void this.drop(request.jobId);
  }

  async drop(jobId: string): Promise<void> {
    this.#entries.get(jobId)?.releaseGraph();
    this.usage.forget(jobId);
    if (this.#entries.delete(jobId)) await this.executors.dropTask(jobId);
  }

  #live(): Entry[] {
    return [...this.#entries.values()].filter(({ kind, evicted }) => kind !== 'relay' && !evicted);
  }

  async #watch(): Promise<void> {
    this.#watching = true;
    do {
      await sleep(this.clock, POLL_MS, this.signal);
      // A thread that is inside a long function answers late, and must not hold up the others.
      for (const entry of this.#live()) if (!entry.polling) void this.#poll(entry);
      await this.#evict();
    } while (!this.signal.aborted && this.#live().length > 0);
    this.#watching = false;
    this.#report();
  }

  async #poll(entry: Entry): Promise<void> {
    entry.polling = true;
    const status = await this.executors.statusOf(entry.jobId);
    entry.polling = false;
    entry.bytes = status?.heldBytes ?? 0;
    if (!status || status.checkpoint === entry.checkpoint) return;
    entry.checkpoint = status.checkpoint;
    this.#report();
  }

  #report(): void {
    this.host.report(Object.fromEntries(this.#live().map(({ jobId, checkpoint }) => [jobId, checkpoint])));
  }

  async #evict(): Promise<void> {
    const isQuiet = ({ calls, quietSince }: Entry): boolean =>
      calls === 0 && this.clock.now() - quietSince >= RECONNECT_MS;
    const quiet = this.#live().filter(isQuiet);
    if (this.#excess(quiet).length === 0) return;
    // A consumer that is slow has no call open either.
    const absent = new Set(await this.host.findAbsent(quiet.map(({ jobId }) => jobId)));
    for (const entry of this.#excess(this.#live().filter((live) => absent.has(live.jobId) && isQuiet(live)))) {
      entry.evicted = true;
      void this.executors.dropTask(entry.jobId, true);
    }
  }

  /** Those that do not fit. Shared jobs stay before lone ones, which no new reader can join, and then the newest. */
  #excess(entries: Entry[]): Entry[] {
    const isShared = ({ kind }: Entry): number => Number(kind === 'shared');
    let total = 0;
    return entries
      .sort((a, b) => isShared(b) - isShared(a) || b.quietSince - a.quietSince)
      .filter((entry, place) => {
        total += entry.bytes + (isShared(entry) ? SHARED_TASK_BYTES : LONE_TASK_BYTES);
        return place > 0 && total > this.maxAbsentBytes;
      });
  }
}

function evictionError({ kind }: Entry): FeedError {
  return new FeedError(
    'ABORTED',
    'This job had no reader for a while, and a worker dropped its place in it, because it held too much for absent ' +
      `readers. ${kind === 'shared' ? 'Go on with the next epoch, or use a new jobName' : 'Start a new iteration'}`,
  );
}
