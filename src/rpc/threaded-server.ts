import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { FeedError, toFeedError } from '../errors';
import { type ErrorData, fromErrorData } from '../util/error-data';
import { notice } from '../util/notice';
import { loaderFlags } from '../util/system/exec-args';
import { type EndpointOptions, localAddress, localCredentials, publicAddress } from './endpoint';
import { type Credentials, targetOf } from './security/credentials';

export type Role = 'dispatcher' | 'worker' | 'task';

/** What a server's thread or process is started with, and what it answers. Any message to it means "stop". */
export interface ServerOrder {
  role: Role;
  options: EndpointOptions;
}
export type ServerReport = { address: string; port: number } | { error: ErrorData };

const ENTRY = join(__dirname, '../entry/server-thread.js');

/** The life cycle of a server. It runs on a thread of its own, so a busy trainer in the same process cannot stall it. */
export abstract class ThreadedServer {
  readonly #order: ServerOrder;
  #thread: Worker | undefined;
  #starting: Promise<void> | undefined;
  #port: number | undefined;
  #stopped = false;
  #crash: FeedError | undefined;
  #end!: () => void;
  readonly #ended = new Promise<void>((resolve) => (this.#end = resolve));

  /** @internal */
  protected constructor(order: ServerOrder) {
    this.#order = order;
    this.#port = order.options.port || undefined;
  }

  /** `host:port`. Known from the start if a port was given, and otherwise once the server has started. */
  get address(): string {
    return publicAddress(this.#order.options, this.#knownPort());
  }

  /** @internal */
  protected get localAddress(): string {
    return localAddress(this.#order.options, this.#knownPort());
  }

  /** @internal */
  protected get localCredentials(): Credentials {
    return localCredentials(this.#order.options);
  }

  /** `grpc://host:port`, or `grpcs://host:port` under TLS. */
  get target(): string {
    return targetOf(this.address, this.#order.options);
  }

  /** Resolves when the server serves. From then on it keeps the process alive, until it is stopped. */
  start(): Promise<void> {
    if (this.#stopped)
      return Promise.reject(new FeedError('FAILED_PRECONDITION', 'Server cannot be started after it has been stopped'));
    return (this.#starting ??= new Promise((resolve, reject) => {
      let failure: FeedError | undefined;
      let serving = false;
      const thread = (this.#thread = new Worker(ENTRY, { workerData: this.#order, execArgv: loaderFlags() }));
      thread.on('message', (report: ServerReport) => {
        if ('error' in report) failure = fromErrorData(report.error);
        else if (!this.#stopped) {
          [this.#port, serving] = [report.port, true];
          resolve();
        }
      });
      thread.on('error', (error) => (failure = toFeedError(error)));
      thread.on('exit', () => {
        this.#thread = this.#starting = undefined;
        if (serving) [this.#stopped, this.#crash] = [true, failure];
        // No one may be waiting in join().
        if (this.#crash) notice(`The ${this.#order.role} at ${this.address} has failed: ${this.#crash.message}`);
        if (this.#stopped) this.#end();
        reject(failure ?? new FeedError('CANCELLED', `The ${this.#order.role} was stopped before it had started`));
      });
    }));
  }

  /** Resolves when the port is free. */
  stop(): Promise<void> {
    this.#stopped = true;
    if (this.#thread) this.#thread.postMessage('stop');
    else this.#end();
    return this.#ended;
  }

  /** Resolves when the server has stopped, and rejects if it failed. */
  async join(): Promise<void> {
    await this.#ended;
    if (this.#crash) throw this.#crash;
  }

  #knownPort(): number {
    if (this.#port !== undefined) return this.#port;
    throw new FeedError(
      'FAILED_PRECONDITION',
      `The ${this.#order.role} has no port until it has started. Await start() first, or give it a port`,
    );
  }
}
