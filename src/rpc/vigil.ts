import { FeedError } from '../errors';
import { backoffMs, type Clock } from '../util/clock';
import { notice } from '../util/notice';
import { onAbort, Scope, throwIfCancelled, Wakeup } from '../util/signals';
import { isTransient } from './calls';

export const DEFAULT_CONNECT_TIMEOUT_MS = 120_000;
const TICK_MS = 50;
/** Time in which this thread was held or frozen is no one else's fault, and counts only up to here. */
const MAX_TICK_MS = 250;
const ABSENT_NOTICE_MS = 2000;
const NOTICE_EVERY_MS = 30_000;

/** What a wait is for. */
export interface Diagnosis {
  /** Follows "Waiting for". It names a role and an address. */
  subject: string;
  /** Something is missing, which has a deadline. What is only slow has none. */
  absent: boolean;
}

export interface Patience {
  clock: Clock;
  signal: AbortSignal;
  connectTimeoutMs?: number;
  onNotice?: (message: string) => void;
}

/** Waits, and never in silence: it gives notices, and throws UNAVAILABLE when something has been absent too long. */
export class Vigil {
  readonly #changed = new Wakeup();
  readonly wake = this.#changed.wake;
  readonly close: () => void;
  #unjudgedMs = 0;
  #waitedMs = 0;
  #absentMs = 0;
  #noticedAtMs = 0;

  constructor(
    private readonly patience: Patience,
    private readonly diagnose: () => Diagnosis,
  ) {
    this.close = onAbort(patience.signal, this.wake);
  }

  /** Says that what was awaited has come. */
  reset(): void {
    this.#unjudgedMs = this.#waitedMs = this.#absentMs = this.#noticedAtMs = 0;
  }

  /** Returns at the next `wake`, or after a short time. Gives how long that was. */
  async wait(): Promise<number> {
    const { clock, signal } = this.patience;
    throwIfCancelled(signal);
    const before = clock.now();
    const cancel = clock.after(TICK_MS, this.wake);
    await this.#changed.wait();
    cancel();
    throwIfCancelled(signal);
    const elapsedMs = Math.min(clock.now() - before, MAX_TICK_MS);
    this.#unjudgedMs += elapsedMs;
    if (this.#unjudgedMs >= TICK_MS) this.#judge();
    return elapsedMs;
  }

  #judge(): void {
    const { connectTimeoutMs = DEFAULT_CONNECT_TIMEOUT_MS, onNotice = notice } = this.patience;
    const { subject, absent } = this.diagnose();
    const wasAbsentMs = this.#absentMs;
    this.#waitedMs += this.#unjudgedMs;
    this.#absentMs = absent ? wasAbsentMs + this.#unjudgedMs : 0;
    this.#unjudgedMs = 0;
    if (this.#absentMs >= connectTimeoutMs) {
      throw new FeedError(
        'UNAVAILABLE',
        `Gave up after ${connectTimeoutMs} ms (connectTimeoutMs) of waiting for ${subject}`,
      );
    }
    const newlyAbsent = wasAbsentMs < ABSENT_NOTICE_MS && this.#absentMs >= ABSENT_NOTICE_MS;
    if (newlyAbsent || this.#waitedMs - this.#noticedAtMs >= NOTICE_EVERY_MS) {
      this.#noticedAtMs = this.#waitedMs;
      onNotice(`Waiting for ${subject} (${Math.round(this.#waitedMs / 1000)} s so far)`);
    }
  }
}

export function dispatcherDiagnosis(address: string, failure: string | undefined, answering = false): Diagnosis {
  const subject = `the dispatcher at ${address}`;
  if (answering) return { subject: `${subject} to answer`, absent: false };
  return {
    subject: `${subject}, which does not answer${failure ? ` (${failure})` : ''}. Is it running there?`,
    absent: true,
  };
}

/** Tries a call to the dispatcher until it gets through. A long one calls `onAnswer` to show that someone is there. */
export async function persistently<T>(
  patience: Patience,
  address: string,
  attempt: (signal: AbortSignal, onAnswer: () => void) => Promise<T>,
): Promise<T> {
  const now: { failure?: string; answering: boolean; outcome?: { value: T } | { error: unknown } } = {
    answering: false,
  };
  const scope = new Scope(patience.signal);
  const vigil = new Vigil(patience, () => dispatcherDiagnosis(address, now.failure, now.answering));
  const outcomeOf = async (): Promise<{ value: T } | { error: unknown }> => {
    now.outcome = undefined;
    attempt(scope.signal, () => (now.answering = true))
      .then(
        (value) => (now.outcome = { value }),
        (error: unknown) => (now.outcome = { error }),
      )
      .finally(vigil.wake);
    for (;;) {
      await vigil.wait();
      const { outcome } = now as { outcome?: { value: T } | { error: unknown } };
      if (outcome) return outcome;
    }
  };
  try {
    for (let failures = 1; ; failures++) {
      const outcome = await outcomeOf();
      if ('value' in outcome) return outcome.value;
      if (!isTransient(outcome.error)) throw outcome.error;
      [now.failure, now.answering] = [briefly(outcome.error), false];
      for (let waitedMs = 0; waitedMs < backoffMs(failures);) waitedMs += await vigil.wait();
    }
  } finally {
    scope.close();
    vigil.close();
  }
}

/** gRPC's account of a failed connection, without the layers that it passed through. */
export function briefly(error: unknown): string {
  return (error as Error).message.replace(/^failed to connect to all addresses; last error: (\w+: )?(ipv\d:\S+ )?/, '');
}
