import { bytesOfContent } from '../../engine/blocks/block';
import type { BlockData } from '../../engine/blocks/block-wire';
import { FeedError } from '../../errors';
import type { Call, Compression } from '../../rpc/network';
import { type Wire, type WorkerFrame, workerMethods } from '../../rpc/protocol';
import { Stream } from '../../rpc/stream';
import { Wakeup } from '../../util/signals';
import type { FrameSink } from './outbox';

/** Sends a split's elements to a trainer's inbox, and all else to its proxy, which gives credit for them. */
export class Forwarder implements FrameSink {
  readonly #credited = new Wakeup();
  readonly #delivery: number;
  #creditBytes: number;
  #blocks = 0;

  constructor(
    private readonly call: Call,
    private readonly inbox: Call,
    { delivery, creditBytes }: Wire.ReadSplitRequest,
  ) {
    [this.#delivery, this.#creditBytes] = [delivery, creditBytes];
    // Nothing waits for credit on a call that has failed.
    const end = (): void => this.#grant(Infinity);
    this.#takeCredit().then(end, end);
  }

  sendFrame(frame: WorkerFrame, compression: Compression): boolean {
    const block = frame.block as BlockData | undefined;
    if (this.inbox.outcome() !== undefined) this.call.finish(new FeedError('UNAVAILABLE', 'the trainer has left it'));
    else if (!block) this.call.sendFrame(frame, 'none');
    else if (this.call.outcome() === undefined) {
      const { length, content } = block;
      const forwarded = bytesOfContent(content, length);
      this.#creditBytes -= forwarded;
      this.inbox.sendFrame({ delivery: this.#delivery, number: this.#blocks++, length, content }, compression);
      this.call.sendFrame({ ...frame, block: { length, gaps: block.gaps }, forwarded }, 'none');
    }
    return this.#creditBytes > 0;
  }

  watch(_event: 'writable', callback: () => void): void {
    void this.credit().then(callback);
  }

  /** Resolves when it may send. */
  async credit(): Promise<void> {
    while (this.#creditBytes <= 0) await this.#credited.wait();
  }

  #grant(bytes: number): void {
    this.#creditBytes += bytes;
    this.#credited.wake();
  }

  async #takeCredit(): Promise<void> {
    const { input, output } = workerMethods.readSplit;
    const stream = new Stream(this.call, input, output);
    for (let message; (message = await stream.read());) this.#grant(message.creditBytes);
  }
}
