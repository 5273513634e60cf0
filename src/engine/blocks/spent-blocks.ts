import { MIN_POOLED_BYTES } from '../../element/memory';
import type { Block } from './block';

/**
 * Follows the blocks that large batches are copied out of, and recycles each when its last element has been taken.
 * Left to the garbage collector they would double its work, which is the largest cost of a reader.
 */
export class SpentBlocks {
  readonly #held: { block: Block; start: number }[] = [];
  #arrived = 0;
  #taken = 0;

  constructor(private readonly batchSize: number) {}

  /** Whether the next element lies in a block that will be recycled, so that no view of it may be handed on. */
  get holdsNext(): boolean {
    return this.#held.length > 0 && this.#held[0].start <= this.#taken;
  }

  readonly arrive = (block: Block): Block => {
    if (block.columns && !block.shared && this.batchSize * block.bytes >= MIN_POOLED_BYTES * block.length)
      this.#held.push({ block, start: this.#arrived });
    this.#arrived += block.length;
    return block;
  };

  /** `taken` has been copied, unless it is a whole block as it arrived. */
  pass(taken: Block): void {
    this.#taken += taken.length;
    while (this.#held.length > 0 && this.#held[0].start + this.#held[0].block.length <= this.#taken) {
      const [{ block }] = this.#held.splice(0, 1);
      if (block !== taken) block.recycle();
    }
  }
}
