/** Long enough to hide a call's cost, and short enough that losing or waiting for one costs little. */
const SPLIT_MS = 200;
export const SPLIT_BYTES = 16 << 20;
const MAX_GROWTH = 8;
/** Costs may have changed since the last epoch, so the first splits get only this part of the size that it suggests. */
const FIRST_SHARE = 1 / 4;
/** When waiting takes this many times as long as making, one thread can keep the link full. */
const LINK_BOUND_FACTOR = 2;
/** From the request to the last element, with the wait for its turn. */
const LONGEST_IN_TURN_MS = 4 * SPLIT_MS;
const LEAST_HEDGE_MS = 500;
const HEDGE_FACTOR = 4;
/** Splits that share a full link end together, so the first takes the wait of all. A second copy would only slow them. */
const LINK_HEDGE_FACTOR = 16;

const blend = (average: number | undefined, sample: number): number =>
  average === undefined ? sample : (average + sample) / 2;

/** Learns what a stage's units cost, to size splits and to tell when one is late. */
export class Pace {
  #msPerUnit: number | undefined;
  #bytesPerUnit = 0;
  #waitedMs = 0;
  #largestUnits = 0;
  #elapsedMsPerUnit = 0;
  /** Sums in which older splits count less and less. */
  readonly #recent = { units: 0, busyMs: 0, waitedMs: 0 };
  /** What is expected until a split has shown better. */
  readonly #guess: { units: number; bytesPerUnit: number };

  /** `last` is from the last reading of the same stage. To grow from one unit would take most calls of a short epoch. */
  constructor(last?: Pace) {
    if (!last?.known) this.#guess = last ? last.#guess : { units: 1, bytesPerUnit: 0 };
    else {
      const units = Math.min(last.#largestUnits, last.unitsIn(FIRST_SHARE * SPLIT_MS));
      this.#guess = { units, bytesPerUnit: last.#bytesPerUnit };
    }
  }

  /** Whether any split has shown what its units cost. */
  get known(): boolean {
    return this.#msPerUnit !== undefined;
  }

  /** Whether the consumer waits for elements to cross, and not for them to be made. */
  get linkBound(): boolean {
    return this.#recent.waitedMs > LINK_BOUND_FACTOR * this.#recent.busyMs;
  }

  record(units: number, busyMs: number, bytes: number, waitedMs: number, elapsedMs = 0): void {
    this.#elapsedMsPerUnit = elapsedMs / units;
    this.#msPerUnit = blend(this.#msPerUnit, Math.max(0, busyMs) / units);
    this.#bytesPerUnit = Math.max(bytes / units, blend(this.#bytesPerUnit, bytes / units));
    this.#waitedMs += (waitedMs - this.#waitedMs) / 8;
    this.#largestUnits = Math.max(this.#largestUnits, units);
    const recent = this.#recent;
    recent.units += units - recent.units / 4;
    recent.busyMs += Math.max(0, busyMs) - recent.busyMs / 4;
    recent.waitedMs += waitedMs - recent.waitedMs / 4;
  }

  /** `senders` is the number of workers that each send one split at a time, or 0 where splits go side by side. */
  splitUnits(budgetBytes: number, senders: number, least = 0): number {
    const bytes = Math.min(SPLIT_BYTES, budgetBytes / 4);
    if (!this.known) {
      const { units, bytesPerUnit } = this.#guess;
      return Math.max(1, Math.floor(Math.min(units, (FIRST_SHARE * bytes) / bytesPerUnit)));
    }
    const [byTime, byBytes] = [this.unitsIn(SPLIT_MS), bytes / this.#bytesPerUnit];
    const wanted = Math.max(least, Math.min(byTime, Math.max(byBytes, this.#unitsByLink(budgetBytes, senders))));
    return Math.max(1, Math.floor(Math.min(wanted, MAX_GROWTH * this.#largestUnits)));
  }

  #unitsByLink(budgetBytes: number, senders: number): number {
    // A thread does not make such an element while it sends the last, so one alone would leave the link idle.
    if (senders === 0 || this.#bytesPerUnit > SPLIT_BYTES) return 0;
    const { units, waitedMs } = this.#recent;
    return Math.min(
      (SPLIT_MS * units) / waitedMs / senders,
      // Splits that shared a slow link end together, and the last of them were hardly awaited.
      LONGEST_IN_TURN_MS / this.#elapsedMsPerUnit,
      // One sender's split is used as it arrives. Those of the others wait in the buffer.
      budgetBytes / (senders - 1) / this.#bytesPerUnit,
    );
  }

  unitsIn(ms: number): number {
    return ms / (this.#msPerUnit ?? Infinity);
  }

  bytesOf(units: number): number {
    return Math.ceil(units * this.#bytesPerUnit);
  }

  /** How long to wait for a split before asking a second worker. Never, until some split has shown what is usual. */
  hedgeAfterMs(units: number): number {
    const byWaits = (this.linkBound ? LINK_HEDGE_FACTOR : HEDGE_FACTOR) * this.#waitedMs;
    return Math.max(LEAST_HEDGE_MS, HEDGE_FACTOR * units * (this.#msPerUnit ?? Infinity), byWaits);
  }
}

/** The paces of a dataset's stages, from epoch to epoch. */
export class Paces {
  readonly #last = new Map<string, Pace>();
  #graphId: string | undefined;

  /** `place` is the stage's in the manifest, and `kind` says what its units are. */
  begin(graphId: string, place: number, kind: string): Pace {
    // A variable that a function uses has changed, and so may its cost.
    if (graphId !== this.#graphId) this.#last.clear();
    this.#graphId = graphId;
    const pace = new Pace(this.#last.get(`${kind} ${place}`));
    this.#last.set(`${kind} ${place}`, pace);
    return pace;
  }
}
