import type { Element } from '../../element/types';
import type { GraphNode } from '../../graph/node';
import type { Block } from '../blocks/block';
import { failureOf } from '../blocks/gap';
import type { RowBuffer } from '../blocks/row-buffer';
import { isThenable } from '../random/draws';

/** The calls of a function on one block. Their loop is in no generator, which V8 would compile again and again. */
export class BlockCalls {
  /** The next element. */
  at = 0;

  /** Without `accept`, the results are snapshots. */
  constructor(
    private readonly node: GraphNode,
    private readonly block: Block,
    private readonly results: RowBuffer,
    private readonly call: (at: number) => unknown,
    private readonly accept?: (result: unknown) => Element,
  ) {}

  /** Goes on until the results are full or the block ends, or up to a call that gives a promise, which is for `settle`. */
  fill(): PromiseLike<unknown> | undefined {
    const { block, results } = this;
    do {
      const gap = block.gaps?.[this.at];
      try {
        if (gap) results.pushGap(gap);
        else {
          const result = this.call(this.at);
          if (isThenable(result)) return result;
          this.#push(result);
        }
      } catch (error) {
        this.#fail(error);
      }
    } while (++this.at < block.length && !results.full);
    return undefined;
  }

  async settle(pending: PromiseLike<unknown>): Promise<void> {
    try {
      this.#push(await pending);
    } catch (error) {
      this.#fail(error);
    }
    this.at++;
  }

  #push(result: unknown): void {
    if (this.accept) this.results.push(this.accept(result));
    else this.results.pushCopy(result, this.block.length - this.at - 1);
  }

  #fail(error: unknown): void {
    this.results.pushGap(failureOf(this.node, this.block.index[this.at], error));
  }
}
