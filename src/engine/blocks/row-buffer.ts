import { bytesOfElement } from '../../element/nest';
import type { Element } from '../../element/types';
import type { Clock } from '../../util/clock';
import { Block, BLOCK_BYTES, BLOCK_ROWS } from './block';
import type { Gap } from './gap';

/** No element waits longer than this for others to fill its block, or than the making of the next one takes. */
const FILL_MS = 4;

/** Collects elements that are made one by one. */
export class RowBuffer {
  #rows: Element[] = [];
  #gaps: Gap[] | undefined;
  #bytes = 0;
  #since: number;

  /** Blocks grow from `limit` elements, so that a reader who wants little causes little work. */
  constructor(
    private readonly clock: Clock,
    private limit = BLOCK_ROWS,
  ) {
    this.#since = clock.now();
  }

  get length(): number {
    return this.#rows.length;
  }

  get full(): boolean {
    return this.#rows.length >= this.limit || this.#bytes >= BLOCK_BYTES || this.clock.now() - this.#since > FILL_MS;
  }

  push(row: Element): void {
    if (this.#rows.length === 0) this.#bytes = 0;
    this.#rows.push(row);
    this.#bytes += bytesOfElement(row);
  }

  pushGap(gap: Gap): void {
    (this.#gaps ??= [])[this.#rows.length] = gap;
    this.push(undefined);
  }

  /** Empties the buffer. */
  toBlock(index: Float64Array, pass: Float64Array): Block {
    const block = new Block(this.#rows, { index, pass }, this.#gaps);
    this.#rows = [];
    this.#gaps = undefined;
    this.limit = Math.min(BLOCK_ROWS, 4 * this.limit);
    return block;
  }

  /** Starts the time for the next block. */
  restart(): void {
    this.#since = this.clock.now();
  }
}
