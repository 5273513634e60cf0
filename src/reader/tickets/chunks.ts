import type { Held, ReferenceBlock } from '../../engine/references/reference-block';
import type { Segment } from '../../engine/references/recipe';
import type { GraphNode } from '../../graph/node';
import type { ChunkSummary, Keys } from '../../rpc/protocol';
import type { Peer } from '../roster';
import type { PinLink } from './pins';

/** A pure piece of work whose rows workers hold. Any of them can make those again from this. */
export class RowSource {
  /** Its chunks that are still needed. */
  readonly live = new Set<HeldChunk>();
  restoring: Promise<void> | undefined;
  name: string | undefined;

  constructor(
    readonly request: {
      node: number;
      start: number;
      end: number;
      keys: Keys;
      sharers: number;
      steps?: number;
      whole?: boolean;
      labelled?: boolean;
    },
    /** What it is made from, unless that is a stage. */
    readonly input: ReferenceBlock | undefined,
    /** Readers that share the work agree by this on where it runs. */
    readonly home: number | undefined,
    readonly positions: () => Promise<number[]>,
    /** The stage whose split it is, if it is one. */
    readonly stage?: GraphNode,
  ) {}
}

/** A chunk on a worker, which stays pinned while some chunk of this reader has its rows there. */
export class Pin implements Segment {
  readonly key: string;
  readonly worker: { id: string; address: string };
  readonly first: number;
  readonly length: number;
  readonly #bytes: number;
  #users = 0;

  constructor(
    readonly link: PinLink,
    private readonly number: { hold: number; number: number },
    { key, first, length, bytes }: ChunkSummary,
  ) {
    [this.key, this.first, this.length, this.#bytes] = [key, first, length, bytes];
    this.worker = { id: link.peer.id, address: link.peer.address };
  }

  use(): this {
    this.#users++;
    return this;
  }

  leave(): void {
    if (--this.#users === 0) this.link.release(this.number, this.#bytes);
  }
}

/** Rows [first, first + length) of a source, as one summary told of them. */
export class HeldChunk implements Held {
  readonly kind = 'held';
  readonly bytesPerRow: number;
  /** Each has all of the rows, on one worker. */
  copies: Pin[][] = [];
  /** Each time that a worker has dropped it for want of room: the worker, and its count of evictions. */
  evictions: Set<string> | undefined;
  #needed = 0;

  constructor(
    readonly source: RowSource,
    readonly first: number,
    readonly length: number,
    private readonly summary: ChunkSummary,
  ) {
    this.bytesPerRow = Math.max(1, summary.bytes / summary.length);
  }

  get holder(): Peer | undefined {
    return this.copies.at(-1)?.[0].link.peer;
  }

  labelOf(row: number): number {
    return this.summary.labels?.data[row - this.summary.first] ?? 0;
  }

  need(rows: number): void {
    this.#needed += rows;
    if (this.#needed > 0) this.source.live.add(this);
    else {
      this.source.live.delete(this);
      this.forget(() => true);
    }
  }

  overlaps({ first, length }: Segment): boolean {
    return first < this.first + this.length && this.first < first + length;
  }

  addCopy(pins: Pin[]): void {
    if (this.#needed > 0) this.copies.push(pins.map((pin) => pin.use()));
  }

  /** Gives whether it had such a copy. */
  forget(isGone: (pin: Pin) => boolean): boolean {
    const gone = this.copies.filter((copy) => copy.some(isGone));
    this.copies = this.copies.filter((copy) => !gone.includes(copy));
    for (const pin of gone.flat()) pin.leave();
    return gone.length > 0;
  }
}

export function chunksOf(block: ReferenceBlock): Set<HeldChunk> {
  const chunks = new Set<HeldChunk>();
  block.walk((origin) => origin instanceof HeldChunk && chunks.add(origin));
  return chunks;
}
