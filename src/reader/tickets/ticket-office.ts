import type { Block } from '../../engine/blocks/block';
import type { ReferenceBlock } from '../../engine/references/reference-block';
import type { Split } from '../../rpc/protocol';
import type { Diagnosis } from '../../rpc/wait-monitor';
import type { Clock } from '../../util/clock';
import type { RemoteCursor } from '../splits/remote-cursor';
import type { SplitAssigner } from '../splits/split-assigner';
import type { AgreedCuts } from './agreed-cuts';
import type { PlannedQueue } from './planned-queue';
import { mainHolderOf, Ticket } from './tickets';

/** A ticket costs a call, so planned elements wait this long for others. */
const LINGER_MS = 50;
/** From this size on, a ticket ends where the elements begin to lie on another worker. */
const LOCAL_BYTES = 256 << 10;
const LOCAL_SHARE = 0.9;
const TICKET_BYTES = 32 << 20;

export interface OfficeOptions {
  clock: Clock;
  /** What workers may hold for the tickets that are running. */
  budget(): number;
  diagnose(): Diagnosis | undefined;
  /** Set where other readers make the same tickets. */
  cuts?: AgreedCuts;
}

/** Cuts planned elements into tickets. A feed takes those as its splits, with each element as a unit. */
export class TicketOffice implements SplitAssigner {
  readonly shared: boolean = false;
  readonly #tickets = new WeakMap<Split, Ticket>();
  #runningBytes = 0;
  #bytesPerRow = 0;
  #issued = false;
  #cancelTimer: (() => void) | undefined;

  constructor(
    public planned: PlannedQueue,
    protected readonly options: OfficeOptions,
  ) {}

  next(
    wantedUnits: number,
    open: (split: Split) => RemoteCursor,
    onChange: () => void,
  ): RemoteCursor | undefined | null {
    const { planned, options } = this;
    if (planned.ended && planned.queue.length === 0) return null;
    if (this.full) return undefined;
    const start = planned.position;
    let parts: Block[] | undefined;
    if (options.cuts) {
      const end = options.cuts.endOf(start, this.fitting(wantedUnits), onChange);
      if (end !== undefined && planned.has(end - start, Infinity, onChange)) parts = this.take(end - start);
    } else if (planned.has(wantedUnits, this.#ticketBytes, onChange) || this.#isDue(onChange))
      parts = this.#takeNearby(wantedUnits);
    return parts && this.issue({ start, end: planned.position, skip: 0 }, parts, open);
  }

  diagnose(): Diagnosis | undefined {
    return this.options.diagnose();
  }

  /** That of a split which it has given. One with no elements has none. */
  ticketOf(whole: Split): Ticket {
    return this.#tickets.get(whole) as Ticket;
  }

  /** No worker will need what the ticket is made from. */
  settle(whole: Split): void {
    const ticket = this.#tickets.get(whole);
    this.#runningBytes -= ticket?.bytes ?? 0;
    ticket?.drop();
  }

  async close(): Promise<void> {
    this.#cancelTimer?.();
    await this.planned.close();
  }

  protected get full(): boolean {
    // Sums of fractions may not come back to zero.
    return this.#runningBytes >= Math.max(1, this.options.budget());
  }

  /** As many of `units` as a ticket has room for. */
  protected fitting(units: number): number {
    const bytesPerRow = this.planned.queue.bytesPerRow || this.#bytesPerRow;
    return Math.max(1, Math.min(units, Math.floor(this.#ticketBytes / bytesPerRow)));
  }

  protected take(units: number): Block[] {
    const parts: Block[] = [];
    for (let left = units; left > 0 && this.planned.queue.length > 0; left -= parts[parts.length - 1].length)
      parts.push(this.planned.take(left));
    return parts;
  }

  protected issue(split: Split, parts: Block[], open: (split: Split) => RemoteCursor): RemoteCursor {
    if (parts.length > 0) {
      const ticket = new Ticket(split.start + split.skip, parts);
      this.#tickets.set(split, ticket);
      this.#runningBytes += ticket.bytes;
      [this.#bytesPerRow, this.#issued] = [ticket.bytes / ticket.length, true];
    }
    return open(split);
  }

  get #ticketBytes(): number {
    return Math.max(1, Math.min(TICKET_BYTES, this.options.budget() / 8));
  }

  #isDue(onChange: () => void): boolean {
    const [{ queue, filledAt }, { clock }] = [this.planned, this.options];
    if (queue.length === 0) return false;
    const leftMs = filledAt + LINGER_MS - clock.now();
    if (leftMs <= 0 || !this.#issued) return true;
    this.#cancelTimer ??= clock.after(Math.ceil(leftMs) + 1, () => {
      this.#cancelTimer = undefined;
      onChange();
    });
    return false;
  }

  #takeNearby(wantedUnits: number): Block[] {
    const { queue } = this.planned;
    const parts: Block[] = [];
    let holder: unknown;
    for (let [left, bytes] = [wantedUnits, 0]; left > 0 && queue.length > 0 && bytes < this.#ticketBytes;) {
      const main = queue.bytesPerRow > 0 ? mainHolderOf(queue.first as ReferenceBlock) : undefined;
      if (main && main.share >= LOCAL_SHARE) {
        if (bytes >= LOCAL_BYTES && main.holder !== holder) break;
        ({ holder } = main);
      }
      const part = this.planned.take(this.fitting(left));
      parts.push(part);
      [left, bytes] = [left - part.length, bytes + part.bytes];
    }
    return parts;
  }
}
