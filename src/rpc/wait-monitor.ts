import { FeedError } from '../errors';
import { backoffMs, type Clock } from '../util/clock';
import { notice } from '../util/notice';
import { onAbort, Scope, throwIfCancelled, Wakeup } from '../util/signals';
import { isTransient } from './calls';
import { isPassing, lookupPauseMs, type DispatcherLocator, locatorOf } from './dispatcher-locator';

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

export interface WaitOptions {
  clock: Clock;
  signal: AbortSignal;
  connectTimeoutMs?: number;
  onNotice?: (message: string) => void;
}

/** Waits, and never in silence: it gives notices, and throws UNAVAILABLE when something has been absent too long. */
export class WaitMonitor {
  readonly #changed = new Wakeup();
  readonly wake = this.#changed.wake;
  readonly close: () => void;
  #unjudgedMs = 0;
  #waitedMs = 0;
  #absentMs = 0;
  #noticedAtMs = 0;

  constructor(
    private readonly waitOptions: WaitOptions,
    private readonly diagnose: () => Diagnosis,
  ) {
    this.close = onAbort(waitOptions.signal, this.wake);
  }

  /** Says that what was awaited has come. */
  reset(): void {
    this.#unjudgedMs = this.#waitedMs = this.#absentMs = this.#noticedAtMs = 0;
  }

  /** Returns at the next `wake`, or after a short time. Gives how long that was. */
  async wait(): Promise<number> {
    const { clock, signal } = this.waitOptions;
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
    const { connectTimeoutMs = DEFAULT_CONNECT_TIMEOUT_MS, onNotice = notice } = this.waitOptions;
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

export function dispatcherDiagnosis(
  { address, problem }: DispatcherLocator,
  failure: string | undefined,
  answering = false,
): Diagnosis {
  const subject = `the dispatcher at ${address}`;
  if (answering) return { subject: `${subject} to answer`, absent: false };
  const hint = problem === undefined ? 'Is it running there?' : `Looking it up again failed: ${problem}`;
  return { subject: `${subject}, which does not answer${failure ? ` (${failure})` : ''}. ${hint}`, absent: true };
}

/** How to go on trying something, and what to say meanwhile. */
export interface RetryPolicy {
  diagnose(failure: string | undefined, answering: boolean): Diagnosis;
  /** Gives the pause before the next try, or undefined if there should be none. */
  pauseMs(error: unknown, failures: number): number | undefined;
}

type Attempt<T> = (signal: AbortSignal, onAnswer: () => void) => Promise<T>;

/** Tries until an attempt gets through. A long one calls `onAnswer` to show that someone is there. */
export async function keepTrying<T>(waitOptions: WaitOptions, policy: RetryPolicy, attempt: Attempt<T>): Promise<T> {
  const now: { failure?: string; answering: boolean; outcome?: { value: T } | { error: unknown } } = {
    answering: false,
  };
  const scope = new Scope(waitOptions.signal);
  const waitMonitor = new WaitMonitor(waitOptions, () => policy.diagnose(now.failure, now.answering));
  const outcomeOf = async (): Promise<{ value: T } | { error: unknown }> => {
    now.outcome = undefined;
    attempt(scope.signal, () => (now.answering = true))
      .then(
        (value) => (now.outcome = { value }),
        (error: unknown) => (now.outcome = { error }),
      )
      .finally(waitMonitor.wake);
    for (;;) {
      await waitMonitor.wait();
      const { outcome } = now as { outcome?: { value: T } | { error: unknown } };
      if (outcome) return outcome;
    }
  };
  try {
    for (let failures = 1; ; failures++) {
      const outcome = await outcomeOf();
      if ('value' in outcome) return outcome.value;
      const pauseMs = policy.pauseMs(outcome.error, failures);
      if (pauseMs === undefined) throw outcome.error;
      [now.failure, now.answering] = [briefly(outcome.error), false];
      for (let waitedMs = 0; waitedMs < pauseMs;) waitedMs += await waitMonitor.wait();
    }
  } finally {
    scope.close();
    waitMonitor.close();
  }
}

/** Tries a call to the dispatcher until it gets through. If that can move, `attempt` reads its address each time. */
export function withRetries<T>(
  waitOptions: WaitOptions,
  dispatcher: string | DispatcherLocator,
  attempt: Attempt<T>,
): Promise<T> {
  const locator = locatorOf(dispatcher);
  const policy: RetryPolicy = {
    diagnose: (failure, answering) => dispatcherDiagnosis(locator, failure, answering),
    pauseMs(error, failures) {
      if (!isTransient(error)) return undefined;
      locator.lookAgain();
      return backoffMs(failures);
    },
  };
  return keepTrying(waitOptions, policy, attempt);
}

/** Asks a resolver for `what` until it knows. */
export function lookUpWithRetries<T>(waitOptions: WaitOptions, what: string, lookUp: Attempt<T>): Promise<T> {
  const policy: RetryPolicy = {
    diagnose: (failure) => ({ subject: `the resolver to find ${what}${failure ? `: ${failure}` : ''}`, absent: true }),
    pauseMs: (error, failures) => (isPassing(error) ? lookupPauseMs(failures) : undefined),
  };
  return keepTrying(waitOptions, policy, lookUp);
}

/** gRPC's account of a failed connection, without the layers that it passed through. */
export function briefly(error: unknown): string {
  return (error as Error).message.replace(/^failed to connect to all addresses; last error: (\w+: )?(ipv\d:\S+ )?/, '');
}
