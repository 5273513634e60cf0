import { FeedError } from '../../errors';
import { Wakeup } from '../../util/signals';
import type { Thread } from './thread';

type Pooled = Pick<Thread<unknown, never>, 'owner' | 'idleSince' | 'end'>;

export const retire = (thread: Pooled): void => thread.end(new FeedError('CANCELLED', 'The thread was idle'));

/** Threads that each have one owner or none. Its user decides which one a caller gets, and how many there may be. */
export class ThreadPool<T extends Pooled> {
  stopped = false;
  readonly #threads = new Set<T>();
  readonly #released = new Wakeup();

  /** `server` names what stops, as in 'The worker'. */
  constructor(private readonly server: string) {}

  get size(): number {
    return this.#threads.size;
  }

  all(): T[] {
    return [...this.#threads];
  }

  owned(): T[] {
    return this.all().filter((thread) => thread.owner !== undefined);
  }

  /** The last used comes first. */
  idle(): T[] {
    return this.all()
      .filter((thread) => thread.owner === undefined)
      .sort((a, b) => b.idleSince - a.idleSince);
  }

  /** Adds the thread that `start` gives. That must call `onEnd` when it ends. */
  add(start: (onEnd: () => void) => T): T {
    const thread: T = start(() => this.#threads.delete(thread));
    this.#threads.add(thread);
    return thread;
  }

  release(thread: T): void {
    [thread.owner, thread.idleSince] = [undefined, performance.now()];
    this.#released.wake();
  }

  /** Resolves when a thread has been released, or after `mostMs`. */
  async nextRelease(mostMs?: number): Promise<void> {
    const timer = mostMs === undefined ? undefined : setTimeout(this.#released.wake, mostMs);
    await this.#released.wait();
    clearTimeout(timer);
    if (this.stopped) throw this.#stopping();
  }

  stop(): void {
    this.stopped = true;
    this.#released.wake();
    for (const thread of this.all()) thread.end(this.#stopping());
  }

  #stopping(): FeedError {
    return new FeedError('UNAVAILABLE', `${this.server} is stopping`);
  }
}
