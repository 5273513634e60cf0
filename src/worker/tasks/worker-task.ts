import type { Block, Blocks } from '../../engine/blocks/block';
import { BlockQueue } from '../../engine/blocks/block-queue';
import { Pump } from '../../engine/run/pump';
import { FeedError } from '../../errors';
import type { ServerStream } from '../../rpc/calls';
import type { Wire, workerMethods } from '../../rpc/protocol';
import type { Clock } from '../../util/clock';
import { onAbort, throwIfCancelled, Wakeup } from '../../util/signals';
import type { Outbox } from '../executor/outbox';

type TaskStream = ServerStream<typeof workerMethods.readTask>;

const ROWS_AHEAD = 64;
const BYTES_AHEAD = 1 << 20;

/** What a task has sent to one reader. */
interface Share {
  consumed: number;
  /** Kept until consumed: to send again if the call breaks, and to give to others if the reader goes. */
  unconsumed: Block[];
  unconsumedBytes: number;
  sent: number;
  stream?: TaskStream;
  /** Set while the reader is disconnected and holds elements. */
  cancelExpiry?: () => void;
  gone: boolean;
}

/** parallel_epochs: one pass over a pipeline, whose elements go to whichever of the job's readers has room. */
export class WorkerTask {
  readonly #changed = new Wakeup();
  readonly #pump: Pump;
  readonly #returned = new BlockQueue();
  readonly #shares = new Map<string, Share>();

  /** A reader that is disconnected for `readerTimeoutMs` loses its share. */
  constructor(
    blocks: Blocks,
    private readonly clock: Clock,
    private readonly readerTimeoutMs: number,
    rowsAhead = ROWS_AHEAD,
  ) {
    this.#pump = new Pump(blocks, this.#changed.wake, (queue) => queue.length < rowsAhead && queue.bytes < BYTES_AHEAD);
  }

  get heldBytes(): number {
    const shares = [...this.#shares.values()].filter(({ gone }) => !gone);
    return shares.reduce((sum, share) => sum + share.unconsumedBytes, this.#returned.bytes + this.#pump.queue.bytes);
  }

  async serve(first: Wire.ReadTaskRequest, stream: TaskStream, outbox: Outbox, signal: AbortSignal): Promise<void> {
    const share = this.#shareOf(first);
    share.cancelExpiry?.();
    [share.stream, share.cancelExpiry] = [stream, undefined];
    let credit = first;
    this.#confirm(share, first.consumed);
    const serving = (): boolean => share.stream === stream && !signal.aborted;
    const followCredit = async (): Promise<void> => {
      for (let message = await stream.read(); message && serving(); message = await stream.read()) {
        credit = message;
        this.#confirm(share, message.consumed);
        this.#changed.wake();
      }
    };
    followCredit().catch(() => undefined);
    const stopListening = onAbort(signal, this.#changed.wake);

    try {
      let known = first.received - share.consumed;
      for (const block of [...share.unconsumed]) {
        if (known < block.length) await outbox.send(block.slice(Math.max(0, known)));
        known -= block.length;
      }
      while (serving()) {
        const room = share.unconsumedBytes < credit.windowBytes ? credit.limit - share.sent : 0;
        const block = this.#take(room, outbox);
        // A shared task keeps each call open until all is consumed, so that it learns of a reader that dies.
        const waitsForReader = this.readerTimeoutMs < Infinity && share.unconsumed.length > 0;
        if (block === null && !waitsForReader && !this.#mayGetSomeBack()) {
          outbox.flush({ end: { rows: share.sent, busyMs: 0 } });
          return;
        }
        if (block) {
          share.unconsumed.push(block);
          share.unconsumedBytes += block.bytes;
          share.sent += block.length;
          await outbox.send(block);
        } else await this.#changed.wait();
      }
    } finally {
      stopListening();
      if (share.stream === stream) this.#disconnect(share);
    }
  }

  /** One element for a reader that has no share, or null at the end. `onTaken` hears of elements in their order. */
  async next(signal: AbortSignal, onTaken: (block: Block) => void): Promise<Block | null> {
    const stopListening = onAbort(signal, this.#changed.wake);
    try {
      for (;;) {
        throwIfCancelled(signal);
        const block = this.#returned.take(1) ?? this.#pump.takeOnly(1);
        if (block) onTaken(block);
        if (block || (block === null && !this.#mayGetSomeBack())) return block;
        await this.#changed.wait();
      }
    } finally {
      stopListening();
    }
  }

  /** Works ahead of `next`. It is apart from that, so that it does not hold up the element's sending. */
  refill(): void {
    this.#pump.refill();
  }

  leave(readerId: string, consumed: number): void {
    const share = this.#shares.get(readerId);
    if (!share) return;
    this.#confirm(share, consumed);
    this.#reclaim(share);
  }

  /** Resolves when the pipeline has stopped. */
  close(): Promise<void> {
    for (const share of this.#shares.values()) share.cancelExpiry?.();
    return this.#pump.close();
  }

  #shareOf({ readerId, received }: Wire.ReadTaskRequest): Share {
    const share = this.#shares.get(readerId) ?? {
      consumed: 0,
      unconsumed: [],
      unconsumedBytes: 0,
      sent: 0,
      gone: false,
    };
    if (share.gone || received > share.sent) {
      throw new FeedError(
        'ABORTED',
        'This reader was out of touch with a worker for too long, and lost its place there. Start a new iteration',
      );
    }
    this.#shares.set(readerId, share);
    return share;
  }

  /** With no room it gives no elements, but still tells of the end. */
  #take(room: number, outbox: Outbox): Block | undefined | null {
    if (room > 0) return this.#returned.take(room) ?? this.#pump.take(room);
    outbox.flush();
    return this.#returned.length + this.#pump.queue.length === 0 ? this.#pump.take() : undefined;
  }

  #confirm(share: Share, consumed: number): void {
    while (share.consumed < consumed && share.unconsumed.length > 0) {
      const [block] = share.unconsumed;
      const count = Math.min(block.length, consumed - share.consumed);
      share.consumed += count;
      share.unconsumedBytes -= block.bytes;
      if (count < block.length) share.unconsumedBytes += (share.unconsumed[0] = block.slice(count)).bytes;
      else share.unconsumed.shift()?.recycle();
    }
  }

  #disconnect(share: Share): void {
    share.stream = undefined;
    if (share.unconsumed.length > 0 && this.readerTimeoutMs < Infinity) {
      share.cancelExpiry = this.clock.after(this.readerTimeoutMs, () => this.#reclaim(share));
    }
  }

  #mayGetSomeBack(): boolean {
    return [...this.#shares.values()].some((share) => share.cancelExpiry);
  }

  #reclaim(share: Share): void {
    share.cancelExpiry?.();
    // Never recycled, because the reader's call may still be about to send them.
    for (const block of share.unconsumed.splice(0))
      this.#returned.push(block.withContent(block.content, block.gaps, true));
    [share.stream, share.cancelExpiry, share.gone] = [undefined, undefined, true];
    this.#changed.wake();
  }
}
