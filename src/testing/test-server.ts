import { ServerProcess } from '../cluster/server-process';
import { FeedError } from '../errors';
import type { EndpointOptions } from '../rpc/endpoint';
import { targetOf } from '../rpc/security/credentials';
import type { Role } from '../rpc/threaded-server';
import { aBoolean, checkOptions } from '../util/checks';
import { keepingAlive } from '../util/event-loop';
import { pickUnusedPort } from './ports';

export interface RestartOptions {
  /** Default: true. */
  samePort?: boolean;
  /** Kill it, if it is running, and do not let it drain. Default: false. */
  kill?: boolean;
}

/** One server of a TestCluster, in a process of its own. */
export class TestServer {
  #process: ServerProcess | undefined;
  #port: number | undefined;
  #address = '';
  #started: Promise<unknown> = Promise.resolve();

  /** @internal */
  constructor(
    private readonly role: Role,
    private readonly options: () => EndpointOptions,
    private readonly mayStart: () => boolean,
  ) {}

  /** `host:port`. */
  get address(): string {
    return this.#address;
  }

  get target(): string {
    return targetOf(this.#address, this.options());
  }

  get pid(): number {
    return this.#process?.pid ?? 0;
  }

  get running(): boolean {
    return this.#process?.running ?? false;
  }

  /** Stops it gracefully. */
  async stop(): Promise<void> {
    await this.#process?.stop();
  }

  /** SIGKILL. */
  async kill(): Promise<void> {
    await this.#process?.kill();
  }

  /** SIGSTOP: its connections stay open, and it answers nothing. */
  freeze(): void {
    this.#process?.signal('SIGSTOP');
  }

  thaw(): void {
    this.#process?.signal('SIGCONT');
  }

  /** Ends it if it is running, and resolves when its successor serves. */
  async restart(options?: RestartOptions): Promise<void> {
    const { samePort = true, kill = false } = checkOptions(options, 'restart()', {
      samePort: aBoolean,
      kill: aBoolean,
    });
    await (kill ? this.kill() : this.stop());
    const given = this.options();
    this.#port = (samePort ? (this.#port ?? (given.port || undefined)) : undefined) ?? (await pickUnusedPort());
    // Another restart may have overtaken this one.
    while (this.running) await this.#started.then(() => this.kill());
    if (!this.mayStart()) throw new FeedError('FAILED_PRECONDITION', 'The TestCluster has been stopped');
    this.#process = new ServerProcess({ role: this.role, options: { ...given, port: this.#port } });
    this.#started = this.#process.ready.catch(() => undefined);
    this.#address = await keepingAlive(this.#process.ready);
  }
}
