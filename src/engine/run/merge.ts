import { Block, BLOCK_BYTES, BLOCK_ROWS, countFrom } from '../blocks/block';
import type { Cycle, Feed, SplitCursor } from '../plan/stage';

/** Makes one stream of a feed's splits. */
export interface Merger {
  /** Units whose splits have ended. */
  readonly unitsDone: number;
  /** Undefined while nothing is ready, and null after the last element. */
  poll(): Block | undefined | null;
}

type CursorState = [start: number, end: number, offset: number];
export type MergeState = [nextUnit: number, turn: number, takenInTurn: number, cursors: (CursorState | null)[]];

export const statesOf = (cursors: readonly (SplitCursor | undefined)[]): (CursorState | null)[] =>
  Array.from(cursors, (cursor) => (cursor ? [cursor.start, cursor.end, cursor.offset] : null));

export const reopened = (feed: Feed, states: readonly (CursorState | null)[]): (SplitCursor | undefined)[] =>
  states.map((state) => (state ? feed.reopen({ start: state[0], end: state[1], skip: state[2] }) : undefined));

const ONE_AT_A_TIME: Cycle = { length: 1, blockLength: Infinity, period: Infinity };
const MAX_PARTS = 256;

/** Gives the one order that follows from the graph. In a cycle, that is the order of TensorFlow's interleave. */
export class OrderedMerger implements Merger {
  unitsDone = 0;
  readonly #cursors: (SplitCursor | undefined)[];
  #open: number;
  #nextUnit: number;
  #turn: number;
  #takenInTurn: number;
  #failure: { error: unknown } | undefined;

  constructor(
    private readonly feed: Feed,
    private readonly units: number,
    [nextUnit, turn, takenInTurn, cursors]: MergeState,
    private readonly cycle = ONE_AT_A_TIME,
    private readonly mostRows = BLOCK_ROWS,
  ) {
    this.#cursors = reopened(feed, cursors);
    this.#open = cursors.filter(Boolean).length;
    [this.#nextUnit, this.#turn, this.#takenInTurn] = [nextUnit, turn, takenInTurn];
  }

  poll(): Block | undefined | null {
    if (this.#failure) throw this.#failure.error;
    const state: MergeState = [this.#nextUnit, this.#turn, this.#takenInTurn, statesOf(this.#cursors)];
    const rounds = this.#wholeRounds();
    if (rounds) return rounds.withCheckpoint([state, 0]);
    const first = this.#step();
    return (
      first && Block.concat(this.cycle.length > 1 ? this.#andWhatIsReady(first) : [first]).withCheckpoint([state, 0])
    );
  }

  /** How many turns of one element every cursor could take now. */
  #roundsReady(): number {
    const { length, blockLength } = this.cycle;
    if (blockLength !== 1 || this.#open < length) return 0;
    return this.#cursors.reduce(
      (least, cursor) => Math.min(least, cursor?.ready ?? 0),
      Math.floor(this.mostRows / length),
    );
  }

  /** Several turns at once, which spares small elements a block each. */
  #wholeRounds(): Block | undefined {
    const [{ length }, rounds] = [this.cycle, this.#roundsReady()];
    if (rounds < 2) return undefined;
    const cursors = [...this.#cursors.slice(this.#turn), ...this.#cursors.slice(0, this.#turn)] as SplitCursor[];
    const joined = Block.concat(cursors.map((cursor) => cursor.take(rounds) as Block));
    return joined.select(countFrom(0, joined.length).map((at) => (at % length) * rounds + Math.floor(at / length)));
  }

  #andWhatIsReady(first: Block): Block[] {
    const parts = [first];
    try {
      for (let { bytes } = first; bytes < BLOCK_BYTES && parts.length < MAX_PARTS && this.#roundsReady() < 2;) {
        const part = this.#step();
        if (!part) break;
        parts.push(part);
        bytes += part.bytes;
      }
    } catch (error) {
      this.#failure = { error };
    }
    return parts;
  }

  #step(): Block | undefined | null {
    for (;;) {
      let cursor = this.#cursors[this.#turn];
      if (!cursor) {
        const exhausted = this.#nextUnit >= this.units;
        if (exhausted || this.#nextUnit % this.cycle.period === 0) {
          if (this.#open > 0) {
            this.#passTurn();
            continue;
          }
          if (exhausted) return null;
          this.#turn = 0;
        }
        cursor = this.feed.next(true) ?? undefined;
        if (!cursor) return undefined;
        this.#cursors[this.#turn] = cursor;
        this.#nextUnit = cursor.end;
        this.#open++;
      }

      const block = cursor.take(this.cycle.blockLength - this.#takenInTurn);
      if (block === undefined) return undefined;
      if (block === null || block.gaps?.[0]?.kind === 'vacant') {
        cursor.close();
        this.#cursors[this.#turn] = undefined;
        this.#open--;
        this.unitsDone += cursor.end - cursor.start;
        if (block) return block;
        this.#passTurn();
      } else {
        if (this.cycle.length > 1) this.#takenInTurn += block.length;
        if (this.#takenInTurn >= this.cycle.blockLength) this.#passTurn();
        return block;
      }
    }
  }

  #passTurn(): void {
    this.#turn = (this.#turn + 1) % this.cycle.length;
    this.#takenInTurn = 0;
  }
}

/** Gives whatever is ready. Each split's elements keep their order. */
export class UnorderedMerger implements Merger {
  unitsDone = 0;
  readonly #cursors: SplitCursor[] = [];

  constructor(
    private readonly feed: Feed,
    private readonly cycle = ONE_AT_A_TIME,
  ) {}

  poll(): Block | undefined | null {
    // What a reader of a shared job has taken, it cannot give back.
    const most = this.feed.shared ? 1 : this.cycle.blockLength;
    for (;;) {
      const exhausted = this.#takeCursors();
      if (this.#cursors.length === 0) return exhausted ? null : undefined;
      const before = this.#cursors.length;
      for (const [at, cursor] of this.#cursors.entries()) {
        const block = cursor.take(most);
        if (block === undefined) continue;
        if (block === null || this.cycle.length > 1) this.#cursors.splice(at, 1);
        if (block) {
          if (this.cycle.length > 1) this.#cursors.push(cursor);
          return block;
        }
        cursor.close();
        this.unitsDone += cursor.end - cursor.start;
        break;
      }
      if (this.#cursors.length === before) return undefined;
    }
  }

  #takeCursors(): boolean {
    for (;;) {
      const cursor = this.feed.next(this.#cursors.length < this.cycle.length);
      if (!cursor) return cursor === null;
      this.#cursors.push(cursor);
    }
  }
}
