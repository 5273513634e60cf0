import type { Peer } from '../roster';

const TRIES = 3;
const MOST_EXTRA_TRIES = 3;
const PIECES = 16;
/** The largest split in which `TRIES` are enough to find the unit. */
export const MAX_TRACEABLE_UNITS = 4096;

/** What a feed has learnt about why its workers die. */
export interface Verdicts {
  /** Splits that were lost as their worker's only suspect, and then ran well: proof that something else kills workers here. */
  falseAlarms: number;
}

/**
 * Finds out whether a split crashes workers, and at which unit. After one loss it runs in pieces; after a second, the
 * piece that was lost runs unit by unit.
 */
export class CrashBisection {
  /** How much each loss counts. */
  readonly #victims = new Map<Peer, number>();
  start = 0;
  end = 0;
  #step = 1;
  /** A worker was lost with this as its only suspect, which makes a kill an unlikely cause. */
  lostAlone = false;

  constructor(private readonly verdicts: Verdicts) {}

  get active(): boolean {
    return this.#victims.size > 0;
  }

  /** Workers that have answered since, or have said that they are stopping, were only out of reach. */
  get crashed(): Peer[] {
    return [...this.#victims.keys()].filter((peer) => peer.losses > 0 && !peer.draining);
  }

  get convicted(): boolean {
    const weight = this.crashed.reduce((sum, peer) => sum + (this.#victims.get(peer) ?? 0), 0);
    return weight >= TRIES + Math.min(MOST_EXTRA_TRIES, this.verdicts.falseAlarms);
  }

  /** Where a request that begins at `unit` must stop. */
  limit(unit: number, end: number): number {
    return this.active ? Math.min(this.end, unit + this.#step) : end;
  }

  /** `peer` was lost while it ran units [start, end), perhaps as its only suspect. */
  accuse(peer: Peer, start: number, end: number, alone: boolean): void {
    this.lostAlone ||= alone;
    const pieces = this.active ? MAX_TRACEABLE_UNITS : PIECES;
    // A process that crashes closes its sockets. Silence is more often a freeze or the network.
    this.#victims.set(peer, /keepalive|ping timeout/i.test(peer.lastFailure) ? 1 / 2 : 1);
    [this.start, this.end, this.#step] = [start, end, Math.ceil((end - start) / pieces)];
  }

  /** All before `unit` has run well. */
  passed(unit: number): void {
    if (unit >= this.end) this.clear();
  }

  clear(): void {
    if (this.lostAlone) this.verdicts.falseAlarms++;
    this.lostAlone = false;
    this.#victims.clear();
  }
}
