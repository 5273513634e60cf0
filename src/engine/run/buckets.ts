import { FeedError } from '../../errors';
import { Block, type Checkpoint, START } from '../blocks/block';
import { BlockReader } from '../blocks/block-reader';
import { isDense, type Run, type Stage } from '../plan/stage';
import type { LabelledBlocks } from './labelled';
import { openStage } from './open';

/** Resuming replays at least this far back for what waits in a bucket, and looks older elements up. */
const LEAST_HORIZON = 1 << 14;
const HORIZON_FILLS = 16;

/** Waiting elements that lie near each other: the place and number of the first, and each one's distance and bucket. */
type Listed = [input: Checkpoint, number: number, offsets: number[], buckets: number[]];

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
    private readonly input: Stage,
    private readonly sizes: number[],
    private readonly from: BucketsState,
  ) {
    this.#pieces = sizes.map(() => []);
    this.#counts = sizes.map(() => 0);
    this.#horizon = Math.max(LEAST_HORIZON, HORIZON_FILLS * sizes.reduce((sum, size) => sum + size));
    this.#number = from[1];
    this.#next = () => from[0];
  }

  /** `blocks` go on from the state's place in the input. If it `flushes`, it ends with the buckets that are not full. */
  async *fill(run: Run, blocks: LabelledBlocks, flushes: boolean): AsyncGenerator<Filled> {
    const [, , starts, listed = []] = this.from;
    const { sizes } = this;
    let unsorted: (() => void) | undefined;
    try {
      await this.#lookUp(listed, run);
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

  /**
   * Unless the input is dense, only trying tells whether it can seek. So it reads on for as long as opening took, and
   * then opens it anew.
   */
  async #lookUp(listed: Listed[], run: Run): Promise<void> {
    const { clock } = run.host;
    let [reader, next, openingMs] = [undefined as BlockReader | undefined, 0, 0];
    const reach = async (number: number, until = Infinity): Promise<boolean> => {
      while (reader && clock.now() < until && (await reader.fill())) {
        if (next === number) return true;
        const passed = reader.takeBuffered(Math.min(number - next, reader.run));
        next += passed.length;
        passed.drop();
      }
      return false;
    };
    try {
      for (const [place, first, offsets, buckets] of listed) {
        if (isDense(this.input) || !(await reach(first, clock.now() + openingMs))) {
          await reader?.close();
          const since = clock.now();
          [reader, next] = [new BlockReader(openStage(this.input, run, place)), first];
          await reader.fill();
          openingMs = clock.now() - since;
        }
        for (const [at, offset] of offsets.entries()) {
          if (!reader || !(await reach(first + offset))) throw inputEnded();
          const [member, number] = [reader.takeBuffered(1).select(Float64Array.of(0)), next++];
          this.#pieces[buckets[at]].push({
            number,
            place: [place[0], place[1] + offset],
            offsets: [0],
            take: () => member,
          });
          this.#counts[buckets[at]]++;
        }
      }
    } finally {
      await reader?.close();
    }
  }

  #empty(bucket: number): Filled {
    const state = this.#state();
    this.#counts[bucket] = 0;
    return { bucket, state, members: Block.concat(this.#pieces[bucket].splice(0).map((piece) => piece.take())) };
  }

  #state(): BucketsState {
    const next = this.#next();
    // A place that is reached by skipping costs that much replay anyway.
    const since = this.#number - Math.max(this.#horizon, isDense(this.input) ? 0 : next[1]);
    const old: { number: number; bucket: number; piece: Piece }[] = [];
    let oldest: Piece | undefined;
    const starts = this.#pieces.map((pieces, bucket) => {
      for (const [at, piece] of pieces.entries()) {
        // A full bucket is given out as its last element is replayed.
        const last = at === pieces.length - 1 && this.#counts[bucket] === this.sizes[bucket];
        if (piece.number >= since || last) {
          if (!oldest || piece.number < oldest.number) oldest = piece;
          return piece.number;
        }
        for (const offset of piece.offsets) old.push({ number: piece.number + offset, bucket, piece });
      }
      return this.#number;
    });

    const listed: Listed[] = [];
    for (const { number, bucket, piece } of old.sort((a, b) => a.number - b.number)) {
      if (number - (listed.at(-1)?.[1] ?? -Infinity) > this.#horizon)
        listed.push([[piece.place[0], piece.place[1] + number - piece.number], number, [], []]);
      const [, first, offsets, buckets] = listed[listed.length - 1];
      offsets.push(number - first);
      buckets.push(bucket);
    }
    const [input, number] = oldest ? [oldest.place, oldest.number] : [next, this.#number];
    return listed.length > 0 ? [input, number, starts, listed] : [input, number, starts];
  }
}

function inputEnded(): FeedError {
  return new FeedError(
    'FAILED_PRECONDITION',
    'The input of bucketByLength() has fewer elements than when the state was saved. Its functions must depend only on ' +
      'their elements and on random()',
  );
}
