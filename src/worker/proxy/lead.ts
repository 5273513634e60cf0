import { Wakeup } from '../../util/signals';

/** How far a proxy runs ahead of its trainer. That hides a round trip; the reader's own budget lies behind it. */
const AHEAD_BYTES = 32 << 20;
const AHEAD_BLOCKS = 64;
/** A receipt also tells how long the trainer has waited, which must not grow stale. */
const RECEIPT_EVERY_MS = 100;

/** What a proxy has sent and its trainer has yet to use. A receipt costs as much as a block, so few blocks ask for one. */
export class Lead {
  readonly changed = new Wakeup();
  /** For each receipt that is owed, what it covers. The last entry has not asked for one yet. */
  readonly #owed = [{ bytes: 0, blocks: 0 }];
  readonly #mostBytes: number;
  #askedAt = -Infinity;

  /** With `onDemand`, each block waits until the trainer wants it. */
  constructor(
    private readonly onDemand: boolean,
    mostBytes = Infinity,
  ) {
    this.#mostBytes = Math.min(AHEAD_BYTES, mostBytes);
  }

  get isFull(): boolean {
    const total = (key: 'bytes' | 'blocks'): number => this.#owed.reduce((sum, part) => sum + part[key], 0);
    const blocks = total('blocks');
    if (this.onDemand) return blocks > 0;
    return blocks >= AHEAD_BLOCKS || (blocks >= 2 && total('bytes') >= this.#mostBytes);
  }

  /** Gives whether this block is to ask for a receipt. */
  add(bytes: number): boolean {
    const [last, now] = [this.#owed[this.#owed.length - 1], performance.now()];
    [last.bytes, last.blocks] = [last.bytes + bytes, last.blocks + 1];
    const isHalf = 2 * last.bytes >= this.#mostBytes || 2 * last.blocks >= AHEAD_BLOCKS;
    if (!isHalf && !this.onDemand && now - this.#askedAt < RECEIPT_EVERY_MS) return false;
    this.#askedAt = now;
    this.#owed.push({ bytes: 0, blocks: 0 });
    return true;
  }

  takeReceipt(): void {
    if (this.#owed.length > 1) this.#owed.shift();
    this.changed.wake();
  }
}
