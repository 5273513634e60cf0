import type { Block, Blocks } from '../../engine/blocks/block';
import { BlockQueue } from '../../engine/blocks/block-queue';
import type { Run } from '../../engine/plan/stage';
import { Scope } from '../../util/signals';

/** Plans references in the background, as far as its consumer wants them. */
export class PlannedQueue {
  readonly queue = new BlockQueue();
  /** How many came before the queue's first. */
  position: number;
  ended = false;
  /** It comes after all that is in the queue. */
  failure: { error: unknown } | undefined;
  /** When the queue last ceased to be empty. */
  filledAt = 0;
  readonly #scope: Scope;
  readonly #blocks: Blocks;
  #wanted = { units: 0, bytes: 0, onChange: (): void => undefined };
  #skipTo = 0;
  #running = false;

  constructor(
    read: (run: Run) => Blocks,
    private readonly run: Run,
    position: number,
  ) {
    this.position = position;
    this.#scope = new Scope(run.signal);
    this.#blocks = read({ ...run, signal: this.#scope.signal });
  }

  /** Whether it has so many, or all that there are. If not, it plans on and tells of each step. */
  has(units: number, bytes: number, onChange: () => void): boolean {
    this.#wanted = { units, bytes, onChange };
    if (this.#satisfied) return true;
    if (!this.#running) void this.#plan();
    return false;
  }

  /** Drops all before `position`, now and as they come. */
  skipTo(position: number): void {
    this.#skipTo = position;
    while (this.position < position && this.queue.length > 0) this.take(position - this.position).drop();
  }

  /** Up to `most` of the first block. */
  take(most: number): Block {
    const block = this.queue.take(most) as Block;
    this.position += block.length;
    return block;
  }

  async close(): Promise<void> {
    this.ended = true;
    this.#scope.close();
    for (const block of this.queue.takeAll()) block.drop();
    await this.#blocks.return().catch(() => undefined);
  }

  get #satisfied(): boolean {
    const { length, bytesPerRow } = this.queue;
    return this.ended || (length > 0 && (length >= this.#wanted.units || length * bytesPerRow >= this.#wanted.bytes));
  }

  async #plan(): Promise<void> {
    this.#running = true;
    while (!this.#satisfied) {
      try {
        const next = await this.#blocks.next();
        if (next.done) this.ended = true;
        else this.#add(next.value);
      } catch (error) {
        [this.ended, this.failure] = [true, { error }];
      }
      if (!this.#scope.signal.aborted) this.#wanted.onChange();
    }
    this.#running = false;
  }

  #add(block: Block): void {
    if (this.ended) {
      block.drop();
      return;
    }
    if (this.queue.length === 0) this.filledAt = this.run.host.clock.now();
    this.queue.push(block);
    this.skipTo(this.#skipTo);
  }
}
