import { nextTurn, turnIsOver } from './event-loop';

/** Time as the control logic sees it, so that a simulation can supply its own. */
export interface Clock {
  /** Milliseconds, which never run backwards. */
  now(): number;
  /** Runs `callback` once, and gives a function that cancels it. A timer never keeps the process alive. */
  after(delayMs: number, callback: () => void): () => void;
  /** Something to await if this thread has run so long that its event loop deserves a turn. */
  turn(): Promise<void> | undefined;
}

const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => performance.now(),
  after(delayMs, callback) {
    const timer = setTimeout(callback, Math.min(delayMs, LONGEST_TIMER_MS)).unref();
    return () => clearTimeout(timer);
  },
  turn: () => (turnIsOver() ? nextTurn() : undefined),
};

/** Resolves after the delay, or as soon as `signal` aborts. */
export function sleep(clock: Clock, delayMs: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) {
      resolve();
      return;
    }
    const finish = (): void => {
      cancel();
      signal?.removeEventListener('abort', finish);
      resolve();
    };
    const cancel = clock.after(delayMs, finish);
    signal?.addEventListener('abort', finish);
  });
}

/** How long to wait before the next try, after `failures` in a row. */
export function backoffMs(failures: number): number {
  return Math.min(500, 25 * 2 ** (failures - 1));
}
