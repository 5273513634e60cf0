import { join } from 'node:path';
import { FeedError, messageOf } from '../../errors';
import type { StorageThread } from '../../storage/storage-thread';
import type { GpuThread } from '../../tfjs/webgpu/gpu-thread';
import type { Totals } from '../load';
import { Thread } from './thread';
import type { MemorySample, MemoryMeter } from './thread-memory';
import {
  ALLOWANCE_SLOT,
  BUSY_SLOT,
  BYTES_SLOT,
  type Command,
  ELEMENTS_SLOT,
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

const ENTRY = join(__dirname, '../../entry/executor-thread.js');
/** V8 ends the whole process when one allocation passes its heap limit, so that lies well beyond the one we enforce. */
export const HEAP_HEADROOM_MB = 2048;
/** V8's 48 MB fill slowly, over hundreds of epochs, and dead arrays' memory is held until a collection of them. */
const YOUNG_GENERATION_MB = 12;
/** How long work may go on after it was cancelled, before its thread is ended. */
const CANCEL_GRACE_MS = 500;

export interface ThreadLimits {
  functionTimeoutMs: number;
  functionMemoryMb: number;
  /** For all threads together. */
  poolMemoryMb: number;
  livenessTimeoutMs?: number;
  trust: ThreadSetup['trust'];
  /** All threads share its connections and its cache. */
  storage?: StorageThread;
  /** And its device. */
  gpu?: GpuThread;
}

/** One executor's thread, as the worker's server sees it. */
export class ExecutorThread extends Thread<Command, Reply> {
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
  /** Since when it has had no call, and whether a reader has said since the last one that it was leaving. */
  quietSince = 0;
  left = false;
  /** For how long its event loop has not run, and the state of memory when that began. */
  heldMs = 0;
  memoryWhenHeld: MemorySample | undefined;
  readonly ready: Promise<unknown>;

  readonly #activity: Float64Array;
  #pulse = 0;
  #unwantedMs = 0;

  constructor(
    private readonly limits: ThreadLimits,
    onEnd: (failure: FeedError) => void,
  ) {
    const { livenessTimeoutMs, functionMemoryMb, trust } = limits;
    const activity = new Float64Array(new SharedArrayBuffer(SLOTS * Float64Array.BYTES_PER_ELEMENT));
    const [storage, gpu] = [limits.storage?.lazyLink(), limits.gpu?.lazyLink()];
    const workerData: ThreadSetup = { activity, livenessTimeoutMs, functionMemoryMb, trust, storage, gpu };
    const resourceLimits = {
      maxOldGenerationSizeMb: functionMemoryMb + HEAP_HEADROOM_MB,
      maxYoungGenerationSizeMb: YOUNG_GENERATION_MB,
    };
    const transferList = [storage, gpu].flatMap((link) => link?.port ?? []);
    super(ENTRY, { workerData, resourceLimits, transferList }, onEnd);
    this.#activity = activity;
    this.ready = this.ask({ name: 'ping' });
    this.ready.catch(() => undefined);
  }

  override get busy(): boolean {
    return super.busy || this.taskIds.size > 0;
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

  /** Called every `PULSE_MS` while the thread has an owner. Counting calls, not time, overlooks a frozen process. */
  check(memory: MemoryMeter): void {
    const pulse = this.#activity[PULSE_SLOT];
    if (pulse !== this.#pulse || !this.started || !this.memoryWhenHeld)
      [this.heldMs, this.memoryWhenHeld] = [0, memory.sampleOf(this.systemId)];
    else this.heldMs += PULSE_MS;
    this.#pulse = pulse;

    const unwanted = this.started && this.busy && this.taskIds.size === 0 && !this.isWanted;
    this.#unwantedMs = unwanted ? this.#unwantedMs + PULSE_MS : 0;
    const { functionTimeoutMs } = this.limits;
    if (this.#unwantedMs >= CANCEL_GRACE_MS) this.end(new FeedError('CANCELLED', 'The work was cancelled'));
    else if (this.hasExcess) this.endForMemory();
    else if (this.heldMs >= Math.max(functionTimeoutMs, 3 * PULSE_MS)) {
      const fix = "If it is only slow, raise the worker's functionTimeoutMs";
      this.end(
        new FeedError(
          'DEADLINE_EXCEEDED',
          `A function has not returned after ${functionTimeoutMs} ms ${this.place()}, and may loop for ever. ${fix}`,
        ),
      );
    }
  }

  override endForMemory(): void {
    const { functionMemoryMb, poolMemoryMb } = this.limits;
    const passedBytes = this.#activity[EXCESS_SLOT] || this.#activity[ALLOWANCE_SLOT] || Infinity;
    const limit =
      passedBytes < functionMemoryMb * 2 ** 20
        ? `All of the worker's threads together may hold ${poolMemoryMb} MB, and this one held most. Give it more memory, or fewer threads`
        : `The worker's functionMemoryMb allows ${functionMemoryMb} MB`;
    this.end(new FeedError('RESOURCE_EXHAUSTED', `A function ran out of memory ${this.place()}. ${limit}`));
  }

  protected override onReply({ leftovers }: Reply): void {
    if (leftovers !== undefined) this.reservedFor = (leftovers && this.lastGraphId) || undefined;
  }

  protected override uncaught(cause: unknown): FeedError {
    if (this.started) return super.uncaught(cause);
    return new FeedError('INTERNAL', `A worker's thread did not start: ${messageOf(cause)}`, { cause });
  }

  protected override place(): string {
    return `at the element at position ${this.#activity[POSITION_SLOT]}`;
  }
}
