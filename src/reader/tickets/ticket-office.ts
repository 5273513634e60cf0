import type { Block } from '../../engine/blocks/block';
import { asReferences } from '../../engine/references/reference-block';
import type { Split } from '../../rpc/protocol';
import type { Diagnosis } from '../../rpc/wait-monitor';
import type { Clock } from '../../util/clock';
import type { Pace } from '../splits/pace';
import type { RemoteCursor } from '../splits/remote-cursor';
import type { SplitAssigner } from '../splits/split-assigner';
import type { AgreedCuts } from './agreed-cuts';
import type { FirstPasses } from './first-passes';
import type { PlannedQueue } from './planned-queue';
import { stretchFor } from './stretch';
import { mainHolderOf, Ticket } from './tickets';

/** A ticket costs a call, so planned elements wait this long for others. */
const LINGER_MS = 50;
/** From this size on, a ticket ends where the elements begin to lie on another worker. */
const LOCAL_BYTES = 3 << 19;
const LOCAL_SHARE = 0.9;
const TICKET_BYTES = 32 << 20;
/** A ticket takes several calls. So it has this much input, unless that would take longer than this. */
const WORTHWHILE_BYTES = 4 << 20;
const WORTHWHILE_MS = 800;
/** The last tickets of an epoch leave threads idle, so a longer one takes only this share of the time so far. */
const ELAPSED_SHARE = 1 / 4;

export interface OfficeOptions {
  clock: Clock;
  /** What workers may hold for the tickets that are running. */
  budget(): number;
  diagnose(): Diagnosis | undefined;
  /** How many trainers each get only a part of what has been planned. */
  trainers(): number;
  /** Set where other readers make the same tickets. */
  cuts?: AgreedCuts;
  firstPasses?: FirstPasses;
  /** Set where the consumer reads several tickets side by side, so none of them may wait for another to end. */
  interleaved?: boolean;
}

/** Cuts planned elements into tickets. A feed takes those as its splits, with each element as a unit. */
export class TicketOffice implements SplitAssigner {
  readonly shared: boolean = false;
  /** Whether the latest ticket has no function to run. */
  onlyCopies = false;
  readonly #tickets = new WeakMap<Split, Ticket>();
  readonly #openedAt: number;
  #running = 0;
  #runningBytes = 0;
  /** A ticket that waits for those that are running, and whether one that did so is running now. */
  #waiting: { split: Split; parts: Block[] } | undefined;
  #alone = false;
  #bytesPerRow = 0;
  #issued = false;
  #cancelTimer: (() => void) | undefined;

  constructor(
    public planned: PlannedQueue,
    protected readonly options: OfficeOptions,
  ) {
    this.#openedAt = options.clock.now();
  }

  next(
    wantedUnits: number,
    open: (split: Split) => RemoteCursor,
    onChange: () => void,
    needed: boolean,
  ): RemoteCursor | undefined | null {
    const { planned, options } = this;
    const mayWait = !(needed && options.interleaved);
    if (mayWait && this.#running > 0 && (this.#waiting ?? this.#alone)) return undefined;
    const waiting = this.#waiting;
    [this.#waiting, this.#alone] = [undefined, waiting !== undefined];
    if (waiting) return this.issue(waiting.split, waiting.parts, open);
    if (planned.ended && planned.queue.length === 0) return null;
    if (mayWait && this.full) return undefined;
    const start = planned.position;
    let parts: Block[] | undefined;
    if (options.cuts) {
      const end = options.cuts.endOf(start, this.fitting(wantedUnits), onChange);
      if (end !== undefined && planned.has(end - start, Infinity, onChange)) parts = this.take(end - start);
    } else if (planned.has(wantedUnits, this.#ticketBytes, onChange) || this.#isDue(onChange))
      parts = this.#takeNearby(wantedUnits);
    if (!parts) return undefined;
    const split = { start, end: planned.position, skip: 0 };
    const beginning = parts.filter((part) => options.firstPasses?.begunBy(asReferences(part)));
    if (beginning.length === 0) return this.issue(split, parts, open);
    this.#waiting = { split, parts };
    return this.next(wantedUnits, open, onChange, needed);
  }

  diagnose(): Diagnosis | undefined {
    return this.options.diagnose();
  }

  /** `trainers` ask for the same tickets. Without held input, there is nothing to fetch and no such size. */
  worthwhileUnits(pace: Pace, trainers = 1): number {
    if (this.#bytesPerRow === 0) return 0;
    const stretch = stretchFor(trainers);
    const bytesPerUnit = Math.max(this.#bytesPerRow, pace.bytesOf(1));
    const elapsedMs = this.options.clock.now() - this.#openedAt;
    const longestMs = stretchFor(trainers * this.options.trainers()) ** 2 * WORTHWHILE_MS;
    const ms = Math.max(WORTHWHILE_MS, Math.min(longestMs, ELAPSED_SHARE * elapsedMs));
    return Math.min((stretch * WORTHWHILE_BYTES) / bytesPerUnit, pace.unitsIn(ms));
  }

  /** That of a split which it has given. One with no elements has none. */
  ticketOf(whole: Split): Ticket {
    return this.#tickets.get(whole) as Ticket;
  }

  /** No worker will need what the ticket is made from. */
  settle(whole: Split): void {
    const ticket = this.#tickets.get(whole);
    if (!ticket) return;
    this.#running--;
    this.#runningBytes -= ticket.bytes;
    ticket.drop();
  }

  async close(): Promise<void> {
    this.#cancelTimer?.();
    for (const part of this.#waiting?.parts.splice(0) ?? []) part.drop();
    await this.planned.close();
  }

  protected get full(): boolean {
    return this.#running > 0 && this.#runningBytes >= this.options.budget();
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
      this.onlyCopies = !ticket.main.computes;
      this.#running++;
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
    const leftMs = filledAt + LINGER_MS * stretchFor(this.options.trainers()) ** 2 - clock.now();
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
      const main = queue.bytesPerRow > 0 ? mainHolderOf(asReferences(queue.first)) : undefined;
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
