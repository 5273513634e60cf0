import type { Block, Blocks } from '../blocks/block';
import { BlockQueue } from '../blocks/block-queue';

/** Runs a stream of blocks in the background, for a consumer that polls. */
export class Pump {
  readonly queue = new BlockQueue();
  #state: 'idle' | 'running' | 'ended' = 'idle';
  #failure: { error: unknown } | undefined;

  /** It works ahead while `wantsMore` says so, and otherwise only when asked for what it lacks. */
  constructor(
    private readonly blocks: Blocks,
    private readonly onChange: () => void,
    private readonly wantsMore: (queue: BlockQueue) => boolean,
  ) {}

  /** Undefined while nothing is ready, and null after the last element. A failure comes after the elements before it. */
  take(most = Infinity): Block | undefined | null {
    const block = this.takeOnly(most);
    if (block) this.refill();
    return block;
  }

  /** As `take`, but it leaves working ahead to a later `refill`. */
  takeOnly(most: number): Block | undefined | null {
    const block = this.queue.take(most);
    if (!block && this.#state === 'ended') {
      if (this.#failure) throw this.#failure.error;
      return null;
    }
    if (!block) this.start();
    return block;
  }

  refill(): void {
    if (this.wantsMore(this.queue)) this.start();
  }

  start(): void {
    if (this.#state === 'idle') void this.#run();
  }

  async #run(): Promise<void> {
    this.#state = 'running';
    try {
      do {
        const next = await this.blocks.next();
        if (next.done) this.#state = 'ended';
        else this.queue.push(next.value);
        this.onChange();
      } while (this.#state === 'running' && this.wantsMore(this.queue));
      if (this.#state === 'running') this.#state = 'idle';
    } catch (error) {
      this.#failure = { error };
      this.#state = 'ended';
      this.onChange();
    }
  }

  /** Resolves when the stream has stopped, which is never if it is inside a function that never returns. */
  async close(): Promise<void> {
    this.#state = 'ended';
    for (const block of this.queue.takeAll()) block.drop();
    await this.blocks.return().catch(() => undefined);
  }
}
