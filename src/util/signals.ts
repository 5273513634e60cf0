import { setMaxListeners } from 'node:events';
import { FeedError } from '../errors';

/** Lets tasks wait until another says that something has changed. */
export class Wakeup {
  #pending: { promise: Promise<void>; resolve: () => void } | undefined;

  wait(): Promise<void> {
    if (!this.#pending) {
      let resolve!: () => void;
      this.#pending = { promise: new Promise((done) => (resolve = done)), resolve };
    }
    return this.#pending.promise;
  }

  readonly wake = (): void => {
    this.#pending?.resolve();
    this.#pending = undefined;
  };
}

export function cancellation(signal: AbortSignal): FeedError {
  const reason: unknown = signal.reason;
  return reason instanceof FeedError
    ? reason
    : new FeedError('CANCELLED', 'The operation was cancelled by its signal', { cause: reason });
}

export function throwIfCancelled(signal: AbortSignal): void {
  if (signal.aborted) throw cancellation(signal);
}

/** Runs `callback` when `signal` aborts, or now if it has. Gives a function that stops listening. */
export function onAbort(signal: AbortSignal, callback: () => void): () => void {
  if (signal.aborted) callback();
  else signal.addEventListener('abort', callback, { once: true });
  return () => signal.removeEventListener('abort', callback);
}

/** Settles as `work` does, unless `signal` aborts first. */
export function unlessCancelled<T>(work: PromiseLike<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const stop = onAbort(signal, () => reject(cancellation(signal)));
    Promise.resolve(work).then(resolve, reject).finally(stop);
  });
}

const CLOSED = new FeedError('CANCELLED', 'The iteration was closed');

/** A signal for some work, which aborts when the work is closed or any parent aborts. */
export class Scope {
  readonly #controller = new AbortController();
  readonly signal: AbortSignal = this.#controller.signal;
  readonly #unlinks: (() => void)[] = [];

  constructor(...parents: (AbortSignal | undefined)[]) {
    setMaxListeners(0, this.signal);
    for (const parent of parents) {
      if (parent) this.#unlinks.push(onAbort(parent, () => this.close(cancellation(parent))));
    }
  }

  close(reason = CLOSED): void {
    for (const unlink of this.#unlinks) unlink();
    this.#controller.abort(reason);
  }
}
