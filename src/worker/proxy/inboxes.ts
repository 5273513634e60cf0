import { FeedError } from '../../errors';
import type { ServerStream } from '../../rpc/calls';
import { idOf } from '../../rpc/native-network';
import type { workerMethods } from '../../rpc/protocol';
import { aName } from '../../util/checks';
import { Wakeup } from '../../util/signals';

/** A proxy names an inbox while its trainer is still connecting. */
const OPENING_MS = 5000;

/** The calls on which trainers in other languages wait for elements. */
export class Inboxes {
  readonly #callIds = new Map<string, number>();
  readonly #changed = new Wakeup();

  /** Resolves when the trainer has gone. */
  async hold(stream: ServerStream<typeof workerMethods.openInbox>): Promise<void> {
    const name = aName(((await stream.expect()) as { inbox?: unknown }).inbox, 'the name of an inbox');
    this.#callIds.set(name, idOf(stream.call));
    this.#changed.wake();
    stream.send({ opened: true });
    await stream.when('done');
    this.#callIds.delete(name);
  }

  /** The id of its call, on which any thread may send. */
  async find(name: string): Promise<number> {
    const patience = { over: false };
    const timer = setTimeout(() => {
      patience.over = true;
      this.#changed.wake();
    }, OPENING_MS).unref();
    while (!this.#callIds.has(name) && !patience.over) await this.#changed.wait();
    clearTimeout(timer);
    const callId = this.#callIds.get(name);
    if (callId === undefined) throw new FeedError('UNAVAILABLE', 'the trainer has not connected to it');
    return callId;
  }
}
