import { receiveMessageOnPort } from 'node:worker_threads';
import { FeedError } from '../../errors';
import type { Answer, GpuLink, Operations, Request } from './messages';

function resultOf({ result, error }: Answer): unknown {
  if (!error) return result;
  // Another worker might have managed, so the cause tells ignoreErrors() not to drop the element.
  throw new FeedError(error.code, error.message, { cause: new FeedError('UNAVAILABLE', error.message) });
}

/** Asks the GPU's thread. If the device is lost no answer comes, and the worker ends this thread. */
export class DeviceClient {
  readonly #waiting = new Map<number, (answer: Answer) => void>();
  #released: number[] = [];
  #lastId = 0;

  constructor(private readonly link: GpuLink) {
    link.port.postMessage(undefined);
    link.port.on('message', (answer: Answer) => this.#deliver(answer)).unref();
  }

  async ask<O extends keyof Operations>(operation: O, args: Operations[O][0]): Promise<Operations[O][1]> {
    const id = this.#send(operation, args);
    return resultOf(await new Promise((resolve) => this.#waiting.set(id, resolve))) as Operations[O][1];
  }

  /** Blocks this thread, as tfjs's kernels and `dataSync()` must. */
  askSync<O extends keyof Operations>(operation: O, args: Operations[O][0], moved?: ArrayBuffer[]): Operations[O][1] {
    const { port, bell } = this.link;
    const id = this.#send(operation, args, moved);
    for (;;) {
      const rung = Atomics.load(bell, 0);
      const answer = receiveMessageOnPort(port)?.message as Answer | undefined;
      if (!answer) Atomics.wait(bell, 0, rung);
      else if (answer.id === id) return resultOf(answer) as Operations[O][1];
      else this.#deliver(answer);
    }
  }

  release(id: number): void {
    if (this.#released.push(id) === 1) queueMicrotask(() => this.#sendReleased());
  }

  #sendReleased(): void {
    if (this.#released.length === 0) return;
    this.link.port.postMessage({ operation: 'release', args: this.#released } satisfies Request);
    this.#released = [];
  }

  #send(operation: keyof Operations, args: unknown, moved?: ArrayBuffer[]): number {
    this.#sendReleased();
    this.link.port.postMessage({ id: ++this.#lastId, operation, args }, moved);
    return this.#lastId;
  }

  #deliver(answer: Answer): void {
    this.#waiting.get(answer.id)?.(answer);
    this.#waiting.delete(answer.id);
  }
}
