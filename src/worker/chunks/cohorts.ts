import type { Wire } from '../../rpc/protocol';
import type { ChunkStore } from './chunk-store';
import { type HeldChunk, HeldRows } from './held-rows';

const MOST_CUTS = 4096;

/** The chunks that one call has told its reader of, by their numbers. */
interface Hold {
  pinned: Map<number, HeldChunk>;
  /** The reader has ended the call, and saw none from this number on. */
  unseenFrom: number;
  open: boolean;
}

/** A reader, for as long as it has a call open here. */
export class Member {
  calls = 0;
  readonly #holds = new Map<number, Hold>();

  constructor(
    readonly id: string,
    readonly cohort: Cohort,
    private readonly store: ChunkStore,
  ) {}

  /** Gives false if the reader would never release it. */
  pin(hold: number, number: number, chunk: HeldChunk): boolean {
    const { pinned, unseenFrom } = this.#holdOf(hold);
    if (number >= unseenFrom) return false;
    chunk.seenBy.add(this.id);
    pinned.set(number, chunk);
    this.store.pin(chunk);
    return true;
  }

  /** Releases chunks [from, to) of a hold. */
  release(id: number, from: number, to: number): void {
    const hold = this.#holds.get(id);
    if (!hold) return;
    if (to === Infinity) hold.unseenFrom = from;
    for (const number of to === from + 1 ? [from] : [...hold.pinned.keys()].filter((other) => other >= from)) {
      const chunk = hold.pinned.get(number);
      hold.pinned.delete(number);
      if (chunk) this.store.unpin(chunk);
    }
    if (!hold.open && hold.pinned.size === 0) this.#holds.delete(id);
  }

  /** Counts a hold as running, until the result is called. */
  openHold(id: number): () => void {
    const hold = this.#holdOf(id);
    return () => {
      hold.open = false;
      if (hold.pinned.size === 0) this.#holds.delete(id);
    };
  }

  releaseAll(): void {
    for (const id of [...this.#holds.keys()]) this.release(id, 0, Infinity);
  }

  #holdOf(id: number): Hold {
    const hold = this.#holds.get(id) ?? { pinned: new Map(), unseenFrom: Infinity, open: true };
    this.#holds.set(id, hold);
    return hold;
  }
}

/** The readers that may share chunks: one alone, those of a shared job, or the trainers that each take a shard. */
export class Cohort {
  readonly members = new Map<string, Member>();
  /** By shard, the last reader to take it. */
  readonly #readerIds = new Map<string, string>();
  #rows = new Map<string, HeldRows>();

  constructor(private readonly store: ChunkStore) {}

  admit({ readerId, shard }: Wire.Member): Member {
    const known = this.members.get(readerId);
    if (known) return known;
    const member = new Member(readerId, this, this.store);
    this.members.set(readerId, member);
    // A shard that is read anew is another run, and what its functions read may have changed.
    if (shard !== '' && (this.#readerIds.get(shard) ?? readerId) !== readerId) {
      this.#readerIds.clear();
      this.#rows = new Map();
    }
    this.#readerIds.set(shard, readerId);
    return member;
  }

  /** `sharers` is how many readers will want the rows, at least. Zero keeps them to one. */
  rowsOf(name: string, sharers: number): HeldRows {
    const named = this.#rows;
    const rows: HeldRows =
      named.get(name) ??
      new HeldRows(this.store, {
        readers: () => {
          if (named !== this.#rows || this.members.size === 0) return 0;
          return sharers === 0 ? 1 : Math.max(sharers, this.members.size);
        },
        onEmpty: () => named.get(name) === rows && named.delete(name),
      });
    named.set(name, rows);
    return rows;
  }
}

/** The readers for which a worker holds chunks. */
export class Cohorts {
  readonly #cohorts = new Map<string, Cohort>();
  readonly #cuts = new Map<string, Wire.Cut>();

  constructor(private readonly store: ChunkStore) {}

  get size(): number {
    return this.#cohorts.size;
  }

  /** Runs `call` for a reader. When its last call ends, so do its pins. */
  async during(who: Wire.Member, call: (member: Member) => Promise<void>): Promise<void> {
    const cohort = this.#cohorts.get(who.cohort) ?? new Cohort(this.store);
    this.#cohorts.set(who.cohort, cohort);
    const member = cohort.admit(who);
    member.calls++;
    try {
      await call(member);
    } finally {
      if (--member.calls === 0) {
        cohort.members.delete(member.id);
        if (cohort.members.size === 0) this.#cohorts.delete(who.cohort);
        member.releaseAll();
        this.store.sweep();
      }
    }
  }

  agree(proposal: Wire.Cut): Wire.Cut {
    const cut = this.#cuts.get(proposal.key) ?? proposal;
    this.#cuts.set(cut.key, cut);
    const [oldest] = this.#cuts.keys();
    if (this.#cuts.size > MOST_CUTS) this.#cuts.delete(oldest);
    return cut;
  }
}
