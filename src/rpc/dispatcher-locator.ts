import { hasCode, messageOf } from '../errors';
import { systemClock } from '../util/clock';

const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 5000;
/** A user's own resolver may have no deadline. */
const ABANDON_AFTER_MS = 120_000;

/** Where a dispatcher is, as far as one knows. */
export interface DispatcherLocator {
  readonly address: string;
  /** Why the last lookup failed, if it did. */
  readonly problem?: string;
  /** Says that it does not answer there. If it has moved, `address` changes some time later. */
  lookAgain(): void;
}

export function locatorOf(dispatcher: string | DispatcherLocator): DispatcherLocator {
  return typeof dispatcher === 'string' ? { address: dispatcher, lookAgain: () => undefined } : dispatcher;
}

/** Whether a failed lookup may work later: the cluster is still forming, or its API is busy. */
export function isPassing(error: unknown): boolean {
  return hasCode(error, 'UNAVAILABLE', 'DEADLINE_EXCEEDED', 'RESOURCE_EXHAUSTED');
}

/** Lookups go to an API that a whole cluster shares, so they are much rarer than tries to connect. */
export function lookupPauseMs(lookups: number): number {
  return Math.min(LONGEST_PAUSE_MS, FIRST_PAUSE_MS * 2 ** (lookups - 1));
}

/** Follows a dispatcher that may move. */
export class ResolvingLocator implements DispatcherLocator {
  problem: string | undefined;
  #lookups = 0;
  #nextAt = -Infinity;

  constructor(
    public address: string,
    private readonly lookUp: () => Promise<string>,
  ) {}

  lookAgain(): void {
    const idleMs = systemClock.now() - this.#nextAt;
    if (idleMs < 0) return;
    // After so long a silence, this is a new absence.
    if (idleMs > 2 * LONGEST_PAUSE_MS) this.#lookups = 0;
    this.#nextAt = systemClock.now() + ABANDON_AFTER_MS;
    void this.lookUp()
      .then(
        (address) => {
          if (address !== this.address) this.#lookups = 0;
          [this.address, this.problem] = [address, undefined];
        },
        (error: unknown) => (this.problem = messageOf(error)),
      )
      .then(() => (this.#nextAt = systemClock.now() + lookupPauseMs(++this.#lookups)));
  }
}
