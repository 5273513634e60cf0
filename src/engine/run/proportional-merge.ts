import { Block, BLOCK_ROWS } from '../blocks/block';
import type { Cycle, Feed, SplitCursor } from '../plan/stage';
import { scramble } from '../random/keys';
import { type Merger, type MergeState, reopened, statesOf } from './merge';

/** Reads a cycle's splits in groups. Each gives elements in proportion to its size, so that a group's splits end together. */
export class ProportionalMerger implements Merger {
  unitsDone = 0;
  #cursors: (SplitCursor | undefined)[];
  /** By slot: how many elements it gives in a round, which may be a fraction. */
  #quotas: number[] = [];
  #sizes: number[];
  #nextUnit: number;
  /** Counts on through the group's rounds. */
  #turn: number;
  #takenInTurn: number;

  constructor(
    private readonly feed: Feed,
    private readonly units: number,
    [nextUnit, turn, takenInTurn, cursors]: MergeState,
    private readonly cycle: Cycle,
    private readonly sizeOf: (unit: number) => number,
    private readonly mostRows = BLOCK_ROWS,
  ) {
    this.#cursors = reopened(feed, cursors);
    this.#sizes = this.#cursors.map((cursor) => (cursor ? sizeOf(cursor.start) : 0));
    [this.#nextUnit, this.#turn, this.#takenInTurn] = [nextUnit, turn, takenInTurn];
    this.#apportion();
  }

  poll(): Block | undefined | null {
    for (;;) {
      if (this.#cursors.length === 0 && this.#nextUnit >= this.units) return null;
      if (!this.#openGroup()) return undefined;
      const state: MergeState = [this.#nextUnit, this.#turn, this.#takenInTurn, statesOf(this.#cursors)];
      const block = this.#takeReady();
      if (block !== null) return block?.withCheckpoint([state, 0]);
    }
  }

  #openGroup(): boolean {
    while (this.#cursors.length < this.cycle.length) {
      const cursor = this.feed.next(true);
      if (!cursor) return false;
      this.#sizes[this.#cursors.push(cursor) - 1] = this.sizeOf(cursor.start);
      this.#nextUnit = cursor.end;
      this.#apportion();
    }
    return true;
  }

  #apportion(): void {
    const sizes = this.#cursors.map((cursor, slot) => (cursor ? Math.max(1, this.#sizes[slot]) : 0));
    const [largest, alone] = [Math.max(1, ...sizes), sizes.filter(Boolean).length === 1];
    this.#quotas = sizes.map((size) => ((alone ? BLOCK_ROWS : this.cycle.blockLength) * size) / largest);
  }

  /** Goes on to a turn that has elements left to give, and gives its slot and their number. */
  #due(): [slot: number, left: number] {
    const { length } = this.cycle;
    for (; ; this.#turn++, this.#takenInTurn = 0) {
      const round = Math.floor(this.#turn / length);
      // Each round begins elsewhere, or every nth element would be of one split.
      const slot = (this.#turn + (scramble(round) >>> 0)) % length;
      const [quota, phase] = [this.#quotas[slot], (slot + 0.5) / length];
      const left = Math.floor((round + 1) * quota + phase) - Math.floor(round * quota + phase) - this.#takenInTurn;
      if (left > 0) return [slot, left];
    }
  }

  /** Null if a split has ended. */
  #takeReady(): Block | undefined | null {
    const cursors = this.#cursors as SplitCursor[];
    const [counts, turns] = [cursors.map(() => 0), [] as number[]];
    let rows = 0;
    while (rows < this.mostRows) {
      const [slot, left] = this.#due();
      const count = Math.min(left, cursors[slot].ready - counts[slot], this.mostRows - rows);
      if (count <= 0 && rows > 0) break;
      if (count <= 0) return this.#takeFrom(slot, Math.min(left, this.mostRows));
      turns.push(slot, counts[slot], count);
      counts[slot] += count;
      this.#takenInTurn += count;
      rows += count;
    }
    const parts = counts.flatMap((count, slot) => (count > 0 ? [cursors[slot].take(count) as Block] : []));
    if (parts.length === 1) return parts[0];

    const [starts, places] = [[0], new Float64Array(rows)];
    for (const [slot, count] of counts.entries()) starts.push(starts[slot] + count);
    for (let at = 0, filled = 0; at < turns.length; at += 3)
      for (let row = 0; row < turns[at + 2]; row++) places[filled++] = starts[turns[at]] + turns[at + 1] + row;
    const joined = Block.concat(parts);
    const merged = joined.select(places);
    if (joined.selectsCopies) joined.recycle();
    return merged;
  }

  #takeFrom(slot: number, most: number): Block | undefined | null {
    const cursor = this.#cursors[slot] as SplitCursor;
    const block = cursor.take(most);
    this.#takenInTurn += block?.length ?? 0;
    if (block !== null) return block;
    cursor.close();
    this.#cursors[slot] = undefined;
    this.unitsDone++;
    this.#takenInTurn = 0;
    if (this.#cursors.some(Boolean)) this.#turn++;
    else [this.#cursors, this.#turn] = [[], 0];
    this.#apportion();
    return null;
  }
}
