import { backoffMs, type Clock, sleep } from '../util/clock';

/** A long-lived call that is opened again whenever it fails. */
export interface Subscription {
  /** Opens the call, after this many failures in a row, and takes in its news. Returning ends the subscription. */
  follow(failures: number, onConnected: () => void): Promise<void>;
  /** Throwing ends the subscription. */
  onFailure?(error: unknown, failures: number): void;
}

/** Keeps a subscription going until `signal` aborts, with longer pauses for as long as it cannot connect. */
export async function stayConnected(clock: Clock, signal: AbortSignal, subscription: Subscription): Promise<void> {
  let failures = 0;
  while (!signal.aborted) {
    try {
      await subscription.follow(failures, () => (failures = 0));
      return;
    } catch (error) {
      failures++;
      subscription.onFailure?.(error, failures);
    }
    await sleep(clock, backoffMs(failures), signal);
  }
}
