import { bytesOfElement } from '../../element/nest';
import { type Block, type Blocks } from '../../engine/blocks/block';
import { joinToSend, toBlockData } from '../../engine/blocks/block-wire';
import { FeedError } from '../../errors';
import type { Compression } from '../../rpc/network';
import type { WorkerFrame } from '../../rpc/protocol';
import type { Clock } from '../../util/clock';
import { toErrorData } from '../../util/error-data';
import type { Findings } from './findings';
import type { WorkMeter } from './work-meter';

/** A frame costs both sides some tenths of a millisecond, which must stay small beside the making of its elements. */
const FRAME_BYTES = 1 << 20;
const LINGER_MS = 50;
const MAX_OVERLAPPED_BYTES = 16 << 20;

/** What an outbox needs of a call. */
export interface FrameSink {
  sendFrame(frame: WorkerFrame, compression: Compression): boolean;
  watch(event: 'writable', callback: () => void): void;
}

/** Sends blocks on a call. Small ones in quick succession share a frame; the first, and a slow source's, go at once. */
export class Outbox {
  /** Time spent waiting for the reader. */
  blockedMs = 0;
  /** Whether its blocks are left for the reader to widen. */
  narrow = false;
  #pending: Block[] = [];
  #pendingBytes = 0;
  #sentAt = -Infinity;
  #lingerMs = LINGER_MS;
  #cancelTimer: (() => void) | undefined;
  #writable = true;
  #closed = false;

  /** If the outbox `owns` its blocks, it recycles them once they are sent. */
  constructor(
    private readonly call: FrameSink,
    private readonly compression: Compression,
    private readonly clock: Clock,
    private readonly findings: Findings,
    private readonly owns: boolean,
    private readonly meter: WorkMeter,
    readonly maxElementBytes = Infinity,
  ) {}

  /** For a reader that is in no hurry, even for the first block. */
  linger(ms: number): void {
    if (ms > LINGER_MS) [this.#lingerMs, this.#sentAt] = [ms, this.clock.now()];
  }

  /** Resolves when there is room for more. */
  async send(block: Block): Promise<void> {
    this.#add(block);
    await this.#room();
  }

  /** Makes each block while the one before it is on its way, unless that is very large. */
  async sendAll(blocks: Blocks): Promise<void> {
    for await (const block of blocks) {
      const { bytes } = block;
      if (!this.#writable) await this.#room();
      this.#add(block);
      if (bytes > MAX_OVERLAPPED_BYTES) await this.#room();
    }
    await this.#room();
  }

  #add(block: Block): void {
    if (block.bytes > this.maxElementBytes) this.#checkSizes(block);
    if (block.bytes >= FRAME_BYTES && this.#pending.length > 0) this.flush();
    this.#pending.push(block);
    this.#pendingBytes += block.bytes;
    if (this.#pendingBytes >= FRAME_BYTES || this.clock.now() - this.#sentAt >= this.#lingerMs) this.flush();
    else this.#cancelTimer ??= this.clock.after(this.#lingerMs, () => this.#flushOrFail());
  }

  async #room(): Promise<void> {
    if (this.#writable) return;
    const since = this.clock.now();
    await new Promise<void>((resolve) => this.call.watch('writable', resolve));
    this.blockedMs += this.clock.now() - since;
    this.#writable = true;
  }

  /** Sends what is pending, in one frame with `news`. */
  flush(news?: WorkerFrame): void {
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
    if (this.#closed) this.#pending = [];
    const parts = this.#pending;
    if (this.#closed || (parts.length === 0 && !news)) return;
    const now = this.clock.now();
    if (parts.length > 0) [this.#pending, this.#pendingBytes, this.#sentAt] = [[], 0, now];
    const frame: WorkerFrame = { ...news };
    const block = parts.length > 0 ? joinToSend(parts) : undefined;
    if (block) frame.block = toBlockData(block);
    if (block && this.narrow) frame.narrow = true;
    if (block ?? frame.end) frame.times = this.meter.drain();
    this.findings.drainInto(frame);
    this.#writable = this.call.sendFrame(frame, this.compression);
    if (this.owns) for (const part of parts) part.recycle();
    if (parts.length > 1 && block?.columns) block.recycle();
    this.meter.sent(this.clock.now() - now);
  }

  /** Sends nothing more. Once the call has ended, what is pending may be views of memory that has been freed. */
  close(): void {
    this.#closed = true;
    this.flush();
  }

  #checkSizes(block: Block): void {
    const bytes = block.views().reduce<number>((most, row) => Math.max(most, bytesOfElement(row)), 0);
    if (bytes <= this.maxElementBytes) return;
    throw new FeedError(
      'RESOURCE_EXHAUSTED',
      `An element of ${bytes} bytes is past the worker's limit of ${this.maxElementBytes}. Raise its maxElementBytes (--max-element-bytes), or use smaller batches`,
    );
  }

  #flushOrFail(): void {
    try {
      this.flush();
    } catch (error) {
      this.flush({ error: toErrorData(error) });
    }
  }
}
