import { receiveMessageOnPort } from 'node:worker_threads';
import { FeedError } from '../errors';
import { confined, dataRoots } from '../util/confinement';
import { fromErrorData } from '../util/error-data';
import { untraced } from '../util/files/trace';
import type { Answer, Link, Operation, Operations } from './messages';
import { StorageThread } from './storage-thread';

/** The storage thread rings every second, so one that is silent for this many has died. */
const MAX_SILENT_SECONDS = 60;

let offered: Link | undefined;
let link: Link | undefined;
let lastId = 0;
const calls = new Map<number, Call<unknown>>();

/** Makes this thread share its server's storage thread, in place of starting one. */
export function useStorageLink(given: Link | undefined): void {
  offered = given;
}

function deliver(answer: Answer): void {
  calls.get(answer.id)?.settle(answer);
  calls.delete(answer.id);
}

function hangUp(): void {
  link?.port.removeAllListeners().close();
  link = undefined;
  const message = 'The thread that reads from object stores has ended';
  for (const id of [...calls.keys()]) deliver({ id, error: { code: 'UNAVAILABLE', message } });
}

function connect(): Link {
  offered?.port.postMessage(undefined);
  const opened = offered ?? untraced(() => new StorageThread().link());
  offered = undefined;
  opened.port.on('message', deliver).on('close', hangUp).unref();
  return opened;
}

/** A request that is on its way. */
export class Call<T> {
  readonly done: Promise<void>;
  #answer: Answer | undefined;
  #resolve: (() => void) | undefined;

  constructor() {
    this.done = new Promise((resolve) => (this.#resolve = resolve));
  }

  get failed(): boolean {
    return this.#answer?.error !== undefined;
  }

  /** The result, if it has come. */
  get arrived(): T | undefined {
    return this.#answer?.result as T | undefined;
  }

  settle(answer: Answer): void {
    this.#answer = answer;
    this.#resolve?.();
  }

  /** Blocks this thread until the answer has come. */
  wait(): T {
    for (let silence = 0; !this.#answer && link;) {
      const { port, bell } = link;
      const rung = Atomics.load(bell, 0);
      const received = receiveMessageOnPort(port);
      if (received) deliver(received.message as Answer);
      else if (Atomics.wait(bell, 0, rung, 1000) !== 'timed-out') silence = 0;
      else if (++silence >= MAX_SILENT_SECONDS) hangUp();
    }
    if (!this.#answer) throw new FeedError('INTERNAL', 'A request to a store was lost');
    if (this.#answer.error) throw fromErrorData(this.#answer.error);
    return this.#answer.result as T;
  }
}

/** Every request to a store passes here, and so through the data root. */
export function ask<O extends Operation>(operation: O, args: Operations[O][0]): Call<Operations[O][1]> {
  confined(args.url);
  const [id, call] = [++lastId, new Call<Operations[O][1]>()];
  (link ??= connect()).port.postMessage({ id, operation, args, roots: dataRoots() });
  calls.set(id, call);
  return call;
}
