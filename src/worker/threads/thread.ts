import { Worker, type WorkerOptions } from 'node:worker_threads';
import { FeedError, messageOf } from '../../errors';
import { native } from '../../native/addon';
import { notice } from '../../util/notice';
import { loaderFlags } from '../../util/system/exec-args';

const END_NOTICE_MS = 10_000;

/** What a thread is sent. It answers with the same `id`. */
export interface Envelope<Command> {
  id: number;
  command: Command;
}

interface Pending<Reply> {
  resolve(reply: Reply): void;
  reject(error: FeedError): void;
  /** Whether anyone still wants it done. */
  wanted: () => boolean;
}

/** A thread that runs users' functions, as its server sees it. However it ends, what it was asked fails with the cause. */
export class Thread<Command, Reply extends { id: number }> {
  /** Whom it runs for. A fault here can then harm no other. */
  owner: string | undefined;
  idleSince = performance.now();
  /** Whether it has ever answered. */
  started = false;

  readonly #worker: Worker;
  readonly #pending = new Map<number, Pending<Reply>>();
  #lastId = 0;
  #failure: FeedError | undefined;

  constructor(
    entry: string,
    options: WorkerOptions,
    private readonly onEnd: (failure: FeedError) => void,
  ) {
    this.#worker = new Worker(entry, { ...options, execArgv: loaderFlags() });
    this.#worker.on('message', (reply: Reply) => {
      this.started = true;
      this.onReply?.(reply);
      this.#pending.get(reply.id)?.resolve(reply);
      this.#pending.delete(reply.id);
    });
    this.#worker.on('error', (cause: NodeJS.ErrnoException | undefined) => {
      // No caller will hear of it.
      if (!this.busy && !this.#failure) notice(`A callback that a function left behind failed: ${messageOf(cause)}`);
      if (cause?.code === 'ERR_WORKER_OUT_OF_MEMORY') this.endForMemory();
      else this.end(this.uncaught(cause));
    });
    this.#worker.on('exit', (status) =>
      this.end(new FeedError('ABORTED', `A function called process.exit(${status})${this.where(' ')}`)),
    );
  }

  get busy(): boolean {
    return this.#pending.size > 0;
  }

  /** Whether anyone waits for one of its answers. */
  get isWanted(): boolean {
    return [...this.#pending.values()].some((entry) => entry.wanted());
  }

  ask(command: Command, wanted = () => true): Promise<Reply> {
    return new Promise((resolve, reject) => {
      if (this.#failure) throw this.#failure;
      const id = ++this.#lastId;
      this.#pending.set(id, { resolve, reject, wanted });
      this.#worker.postMessage({ id, command } satisfies Envelope<Command>);
    });
  }

  endForMemory(): void {
    this.end(new FeedError('RESOURCE_EXHAUSTED', 'A function ran out of memory'));
  }

  end(failure: FeedError): void {
    if (this.#failure) return;
    this.#failure = failure;
    const warning = setTimeout(() => {
      notice(
        `A worker's thread cannot be interrupted${this.where(', ')}. It keeps its memory, and holds up a graceful stop, until its call returns`,
      );
    }, END_NOTICE_MS).unref();
    void this.#worker.terminate().then(() => {
      clearTimeout(warning);
      native.trimMemory();
    });
    this.onEnd(failure);
    for (const entry of this.#pending.values()) entry.reject(failure);
    this.#pending.clear();
  }

  protected onReply?(reply: Reply): void;

  /** Says what it was working on, if that is known. */
  protected place?(): string;

  protected uncaught(cause: unknown): FeedError {
    const message = `A function threw outside any call${this.where(', ')}: ${messageOf(cause)}`;
    return new FeedError('UNKNOWN', message, { cause });
  }

  private where(separator: string): string {
    return this.place ? separator + this.place() : '';
  }
}
