import { OWN_BUFFER_BYTES } from '../../element/memory';
import type { Peer, Roster } from '../roster';
import type { Pace } from '../splits/pace';
import { byLoad } from '../splits/placement';
import type { Rank } from '../splits/workload';

/** How many batches a split should hold, at best and at least. */
const BATCHES_PER_SPLIT = 4;
const LEAST_BATCHES_PER_SPLIT = 2.5;
const LONGEST_SPLIT_MS = 4000;
/** The part of a budget that one split for each thread may fill. */
const RUNNING_SHARE = 0.75;

/** A batch that spans two workers is partly fetched. So large elements are made in long runs, on one worker. */
export class BatchLocality {
  #last: Peer | undefined;
  #streak = 0;

  /** `batchSize` is 0 where no batch follows. */
  constructor(
    private readonly pace: Pace,
    private readonly roster: Roster,
    private readonly batchSize: number,
  ) {}

  /** The budget in which every thread has room for such a run. */
  get wantedBytes(): number {
    return (LEAST_BATCHES_PER_SPLIT * this.#batchBytes * this.roster.threads) / RUNNING_SHARE;
  }

  leastUnits(budgetBytes: number): number {
    if (this.#batchBytes === 0) return 0;
    const batches = Math.min(BATCHES_PER_SPLIT, (RUNNING_SHARE * budgetBytes) / this.roster.threads / this.#batchBytes);
    return Math.min(batches * this.batchSize, this.pace.unitsIn(LONGEST_SPLIT_MS));
  }

  /** It prefers the worker that has had the last splits, until that has had one for each of its threads. */
  rank(): Rank | undefined {
    const neighbour = this.#neighbour;
    if (!neighbour || this.#batchBytes === 0) return undefined;
    return (peer, load) => (peer === neighbour && load < 1 ? 0 : (1 + byLoad(peer, load)) / 2);
  }

  given(peer: Peer): void {
    this.#streak = peer === this.#neighbour ? this.#streak + 1 : 1;
    this.#last = peer;
  }

  get #neighbour(): Peer | undefined {
    return this.#last && this.#streak < this.#last.threads ? this.#last : undefined;
  }

  get #batchBytes(): number {
    return this.pace.bytesOf(1) < OWN_BUFFER_BYTES ? 0 : this.pace.bytesOf(this.batchSize);
  }
}
