import type { Job } from '../job';
import { type Pace, SPLIT_BYTES } from './pace';
import { SPLITS_PER_THREAD } from './placement';

/** A reader can make some hundreds of calls a second, so with more threads each split takes longer. */
const MS_PER_THREAD = 40;
const LONGEST_SPLIT_MS = 2000;
/** The last splits of an epoch leave threads idle, so a longer one takes only this share of the time so far, and of a thread's rest. */
const SHARE = 1 / 4;
/** Until splits have found their size, which takes a few rounds, more of them would only be more calls. */
const FIRST_SPLITS = 32;
export const DOUBLING_MS = 100;
/** A shorter split would not be worth its call. */
const LEAST_TAPERED_MS = 15;
const LINGER_MS_PER_SPLIT = 10;
const LONGEST_LINGER_MS = 300;

/** Spreads a feed's work over the service's threads, in few calls and frames however many there are. */
export class Spread {
  readonly #openedAt: number;
  readonly #startsSlowly: boolean;

  constructor(
    private readonly job: Job,
    private readonly pace: Pace,
  ) {
    this.#openedAt = job.env.clock.now();
    this.#startsSlowly = !pace.known;
  }

  /** How many splits may run by now. */
  get mostRunning(): number {
    return this.#startsSlowly ? FIRST_SPLITS * 2 ** Math.floor(this.#elapsedMs / DOUBLING_MS) : Infinity;
  }

  leastUnits(budgetBytes: number, unitsLeft: number): number {
    const { threads } = this.job.roster;
    const ms = Math.min(LONGEST_SPLIT_MS, MS_PER_THREAD * threads, SHARE * this.#elapsedMs);
    const bytes = Math.min(SPLIT_BYTES, budgetBytes / (4 * threads));
    const units = Math.min(this.pace.unitsIn(ms), bytes / this.pace.bytesOf(1), (SHARE * unitsLeft) / threads);
    return units > 0 ? units : 0;
  }

  /** Splits shrink towards the end, so that all threads end together. */
  taperedUnits(unitsLeft: number): number {
    const slots = SPLITS_PER_THREAD * Math.max(1, this.job.roster.threads);
    return Math.max(this.pace.unitsIn(LEAST_TAPERED_MS), unitsLeft / slots);
  }

  /** How long a worker may keep small elements to send them together. Those of a split behind many others are not missed. */
  lingerMs(running: number): number {
    return this.pace.known ? Math.min(LONGEST_LINGER_MS, LINGER_MS_PER_SPLIT * running) : 0;
  }

  get #elapsedMs(): number {
    return this.job.env.clock.now() - this.#openedAt;
  }
}
