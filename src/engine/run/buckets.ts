import { Block, type Checkpoint, START } from '../blocks/block';
import { BlockReader } from '../blocks/block-reader';
import type { Run, Stage } from '../plan/stage';
import type { LabelledBlocks } from './labelled';
import { openStage } from './open';

/** Resuming reads at least this far back for what waits in a bucket, and looks up older elements one by one. */
const LEAST_HORIZON = 1 << 14;
const HORIZON_FILLS = 16;

/** Elements that wait in a bucket: a place in the input, and how far from there each lies. */
type Listed = [bucket: number, input: Checkpoint, offsets: number[]];

/**
 * Buckets are refilled by replay from `input`. Elements are numbered as they arrive, and `starts` has, for each bucket,
 * the number of the first that the replay adds. Those that have waited longer are listed.
 */
export type BucketsState = [input: Checkpoint, number: number, starts: number[], listed?: Listed[]];

export const NO_BUCKETS: BucketsState = [START, 0, []];

/** What one block of the input has put into a bucket. */
interface Piece {
  /** Of the first. */
  number: number;
  place: Checkpoint;
  offsets: number[];
  take(): Block;
}

export interface Filled {
  bucket: number;
  members: Block;
  /** From which they come first. */
  state: BucketsState;
}

/** Sorts a stream by label, and gives each bucket's elements when there are enough. */
export class Buckets {
  readonly #pieces: Piece[][];
  readonly #counts: number[];
  readonly #horizon: number;
  #number: number;
  #next: () => Checkpoint;

  constructor(
    private readonly sizes: number[],
    private readonly from: BucketsState,
  ) {
    this.#pieces = sizes.map(() => []);
    this.#counts = sizes.map(() => 0);
    this.#horizon = Math.max(LEAST_HORIZON, HORIZON_FILLS * sizes.reduce((sum, size) => sum + size));
    this.#number = from[1];
    this.#next = () => from[0];
  }

  /** `blocks` go on from the state's place in `input`. If it `flushes`, it ends with the buckets that are not full. */
  async *fill(input: Stage, run: Run, blocks: LabelledBlocks, flushes: boolean): AsyncGenerator<Filled> {
    const [, , starts, listed = []] = this.from;
    const { sizes } = this;
    let unsorted: (() => void) | undefined;
    try {
      for (const entry of listed) await this.#lookUp(entry, input, run);
      for await (const { block, labels } of blocks) {
        const open = new Map<number, Piece & { at: number }>();
        let at = 0;
        this.#next = () => block.checkpointAt(at);
        unsorted = () => at < block.length && block.slice(at).drop();
        while (at < block.length) {
          const [bucket, row, number] = [labels[at], at++, this.#number++];
          if (number < (starts.at(bucket) ?? 0)) {
            block.slice(row, at).drop();
            continue;
          }
          const piece = open.get(bucket) ?? this.#begin(bucket, block, row, number);
          open.set(bucket, piece);
          piece.offsets.push(row - piece.at);
          if (++this.#counts[bucket] < sizes[bucket]) continue;
          open.delete(bucket);
          yield this.#empty(bucket);
        }
        // The rest of the block can then be freed.
        for (const piece of open.values()) {
          const members = piece.take();
          piece.take = () => members;
        }
      }
      for (const [bucket, count] of this.#counts.entries()) if (flushes && count > 0) yield this.#empty(bucket);
    } finally {
      unsorted?.();
      for (const piece of this.#pieces.flat()) piece.take().drop();
    }
  }

  #begin(bucket: number, block: Block, at: number, number: number): Piece & { at: number } {
    const offsets: number[] = [];
    const take = (): Block => block.select(Float64Array.from(offsets, (offset) => at + offset));
    const piece = { number, place: block.checkpointAt(at), offsets, take, at };
    this.#pieces[bucket].push(piece);
    return piece;
  }

  async #lookUp([bucket, place, offsets]: Listed, input: Stage, run: Run): Promise<void> {
    const reader = new BlockReader(openStage(input, run, place));
    try {
      const span = (await reader.take(offsets[offsets.length - 1] + 1)) as Block;
      const members = span.only(Float64Array.from(offsets));
      this.#pieces[bucket].push({ number: -Infinity, place, offsets, take: () => members });
      this.#counts[bucket] += offsets.length;
    } finally {
      await reader.close();
    }
  }

  #empty(bucket: number): Filled {
    const state = this.#state();
    this.#counts[bucket] = 0;
    return { bucket, state, members: Block.concat(this.#pieces[bucket].splice(0).map((piece) => piece.take())) };
  }

  #state(): BucketsState {
    const listed: Listed[] = [];
    let oldest: Piece | undefined;
    const starts = this.#pieces.map((pieces, bucket) => {
      for (const [at, piece] of pieces.entries()) {
        // A full bucket is given out as its last element is replayed.
        const last = at === pieces.length - 1 && this.#counts[bucket] === this.sizes[bucket];
        if (piece.number >= this.#number - this.#horizon || last) {
          if (!oldest || piece.number < oldest.number) oldest = piece;
          return piece.number;
        }
        listed.push([bucket, piece.place, [...piece.offsets]]);
      }
      // A replay may not have reached what an earlier iteration gave out.
      return Math.max(this.#number, this.from[2].at(bucket) ?? 0);
    });
    const [input, number] = oldest ? [oldest.place, oldest.number] : [this.#next(), this.#number];
    return listed.length > 0 ? [input, number, starts, listed] : [input, number, starts];
  }
}
