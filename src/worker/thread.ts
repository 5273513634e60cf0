import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { FeedError, messageOf } from '../errors';
import { native } from '../native/addon';
import { loaderFlags } from '../util/exec-args';
import { notice } from '../util/notice';
import type { Totals } from './load';
import type { MemoryMark, MemoryMeter } from './thread-memory';
import {
  ALLOWANCE_SLOT,
  BUSY_SLOT,
  BYTES_SLOT,
  type Command,
  ELEMENTS_SLOT,
  type Envelope,
  EXCESS_SLOT,
  HELD_SLOT,
  POSITION_SLOT,
  PULSE_MS,
  PULSE_SLOT,
  type Reply,
  SLOTS,
  SYSTEM_ID_SLOT,
  type ThreadSetup,
} from './thread-messages';

const ENTRY = join(__dirname, '../entry/executor-thread.js');
/** V8 ends the whole process when one allocation passes its heap limit, so that lies well beyond the one we enforce. */
const HEAP_HEADROOM_MB = 2048;
/** V8's 48 MB fill slowly, over hundreds of epochs, and dead arrays' memory is held until a collection of them. */
const YOUNG_GENERATION_MB = 12;
/** How long work may go on after it was cancelled, before its thread is ended. */
const CANCEL_GRACE_MS = 500;
const END_NOTICE_MS = 10_000;

export interface ThreadLimits {
  functionTimeoutMs: number;
  functionMemoryMb: number;
  /** For all threads together. */
  poolMemoryMb: number;
  livenessTimeoutMs?: number;
  trust: ThreadSetup['trust'];
}

interface Pending {
  resolve(result: Reply['result']): void;
  reject(error: FeedError): void;
  /** Whether anyone still wants it done. */
  wanted: () => boolean;
}

/** One executor's thread, as the worker's server sees it. */
export class Thread {
  /** The job that it runs for. A fault here can then harm no other. */
  lease: string | undefined;
  /** The modules that it has imported, which cannot be unloaded. */
  modules = '';
  /** The graph whose functions left callbacks, globals or much memory here, which must not harm the job of another. */
  reservedFor: string | undefined;
  lastGraphId = '';
  readonly graphIds = new Set<string>();
  readonly taskIds = new Set<string>();
  calls = 0;
  /** Whether its latest call was a replay. */
  replays = false;
  idleSince = 0;
  /** Since when it has had no call, and whether a reader has said since the last one that it was leaving. */
  quietSince = 0;
  left = false;
  /** For how long its event loop has not run, and the state of memory when that began. */
  heldMs = 0;
  memoryWhenHeld: MemoryMark | undefined;
  readonly ready: Promise<unknown>;
  started = false;

  readonly #worker: Worker;
  readonly #activity = new Float64Array(new SharedArrayBuffer(SLOTS * Float64Array.BYTES_PER_ELEMENT));
  readonly #pending = new Map<number, Pending>();
  #lastId = 0;
  #pulse = 0;
  #unwantedMs = 0;
  #failure: FeedError | undefined;

  constructor(
    private readonly limits: ThreadLimits,
    private readonly onEnd: (failure: FeedError) => void,
  ) {
    const { livenessTimeoutMs, functionMemoryMb, trust } = limits;
    const workerData: ThreadSetup = { activity: this.#activity, livenessTimeoutMs, functionMemoryMb, trust };
    const resourceLimits = {
      maxOldGenerationSizeMb: functionMemoryMb + HEAP_HEADROOM_MB,
      maxYoungGenerationSizeMb: YOUNG_GENERATION_MB,
    };
    this.#worker = new Worker(ENTRY, { workerData, resourceLimits, execArgv: loaderFlags() });
    this.#worker.on('message', ({ id, result, leftovers }: Reply) => {
      this.started = true;
      if (leftovers !== undefined) this.reservedFor = (leftovers && this.lastGraphId) || undefined;
      this.#pending.get(id)?.resolve(result);
      this.#pending.delete(id);
    });
    this.#worker.on('error', (cause: NodeJS.ErrnoException | undefined) => {
      // No reader will hear of it.
      if (!this.busy && !this.#failure) notice(`A callback that a function left behind failed: ${messageOf(cause)}`);
      if (cause?.code === 'ERR_WORKER_OUT_OF_MEMORY') this.endForMemory();
      else if (!this.started)
        this.end(new FeedError('INTERNAL', `A worker's thread did not start: ${messageOf(cause)}`, { cause }));
      else
        this.end(
          new FeedError('UNKNOWN', `A function threw outside any call, ${this.#where()}: ${messageOf(cause)}`, {
            cause,
          }),
        );
    });
    this.#worker.on('exit', (status) =>
      this.end(new FeedError('ABORTED', `A function called process.exit(${status}) ${this.#where()}`)),
    );
    this.ready = this.ask({ name: 'ping' });
    this.ready.catch(() => undefined);
  }

  get busy(): boolean {
    return this.#pending.size > 0 || this.taskIds.size > 0;
  }

  get systemId(): number {
    return this.#activity[SYSTEM_ID_SLOT];
  }

  addTo(totals: Totals): void {
    totals.elements += this.#activity[ELEMENTS_SLOT];
    totals.bytes += this.#activity[BYTES_SLOT];
    totals.busyMs += this.#activity[BUSY_SLOT];
  }

  /** A thread that is over its limit is of no use to the next job. */
  get hasExcess(): boolean {
    return this.#activity[EXCESS_SLOT] !== 0;
  }

  /** Of its objects and buffers, as it last said. */
  get ownBytes(): number {
    return this.#activity[HELD_SLOT];
  }

  /** With an estimate of what it has taken since, if it cannot be asked. */
  heldBytes(memory: MemoryMeter): number {
    const taken = this.memoryWhenHeld && this.heldMs > 0 ? memory.bytesSince(this.memoryWhenHeld, this.systemId) : 0;
    return this.ownBytes + Math.max(0, taken);
  }

  /** Lowers its limit, or with undefined restores it. One that is held cannot collect its garbage, and is ended. */
  allow(bytes: number | undefined): void {
    this.#activity[ALLOWANCE_SLOT] = bytes === undefined ? 0 : Math.max(1, bytes);
    if (bytes !== undefined && this.heldMs > 0) this.endForMemory();
  }

  ask(command: Command, wanted = () => true): Promise<Reply['result']> {
    return new Promise((resolve, reject) => {
      if (this.#failure) throw this.#failure;
      const id = ++this.#lastId;
      this.#pending.set(id, { resolve, reject, wanted });
      this.#worker.postMessage({ id, command } satisfies Envelope);
    });
  }

  /** Called every `PULSE_MS` while the thread is leased. Counting calls, not time, overlooks a frozen process. */
  check(memory: MemoryMeter): void {
    const pulse = this.#activity[PULSE_SLOT];
    if (pulse !== this.#pulse || !this.started || !this.memoryWhenHeld)
      [this.heldMs, this.memoryWhenHeld] = [0, memory.mark(this.systemId)];
    else this.heldMs += PULSE_MS;
    this.#pulse = pulse;

    const unwanted =
      this.started &&
      this.busy &&
      this.taskIds.size === 0 &&
      ![...this.#pending.values()].some((entry) => entry.wanted());
    this.#unwantedMs = unwanted ? this.#unwantedMs + PULSE_MS : 0;
    const { functionTimeoutMs } = this.limits;
    if (this.#unwantedMs >= CANCEL_GRACE_MS) this.end(new FeedError('CANCELLED', 'The work was cancelled'));
    else if (this.hasExcess) this.endForMemory();
    else if (this.heldMs >= Math.max(functionTimeoutMs, 3 * PULSE_MS)) {
      const fix = "If it is only slow, raise the worker's functionTimeoutMs";
      this.end(
        new FeedError(
          'DEADLINE_EXCEEDED',
          `A function has not returned after ${functionTimeoutMs} ms ${this.#where()}, and may loop for ever. ${fix}`,
        ),
      );
    }
  }

  endForMemory(): void {
    const { functionMemoryMb, poolMemoryMb } = this.limits;
    const passedBytes = this.#activity[EXCESS_SLOT] || this.#activity[ALLOWANCE_SLOT] || Infinity;
    const limit =
      passedBytes < functionMemoryMb * 2 ** 20
        ? `All of the worker's threads together may hold ${poolMemoryMb} MB, and this one held most. Give it more memory, or fewer threads`
        : `The worker's functionMemoryMb allows ${functionMemoryMb} MB`;
    this.end(new FeedError('RESOURCE_EXHAUSTED', `A function ran out of memory ${this.#where()}. ${limit}`));
  }

  end(failure: FeedError): void {
    if (this.#failure) return;
    this.#failure = failure;
    const warning = setTimeout(() => {
      notice(
        `A worker's thread cannot be interrupted, ${this.#where()}. It keeps its memory, and holds up a graceful stop, until its call returns`,
      );
    }, END_NOTICE_MS).unref();
    void this.#worker.terminate().then(() => {
      clearTimeout(warning);
      native.trimMemory();
    });
    this.onEnd(failure);
    for (const entry of this.#pending.values()) entry.reject(failure);
    this.#pending.clear();
  }

  #where(): string {
    return `at the element at position ${this.#activity[POSITION_SLOT]}`;
  }
}
