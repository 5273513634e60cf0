import { type ChildProcess, fork } from 'node:child_process';
import { join } from 'node:path';
import { FeedError, toFeedError } from '../errors';
import type { ServerOrder, ServerReport } from '../rpc/threaded-server';
import { fromErrorData } from '../util/error-data';
import { keepingAlive } from '../util/event-loop';
import { loaderFlags } from '../util/system/exec-args';

const ENTRY = join(__dirname, '../entry/server-process.js');

const children = new Set<ChildProcess>();

/** A child ends itself when it loses its parent, but a frozen one cannot. */
function killChildren(): void {
  for (const child of children) child.kill('SIGKILL');
}

/** A server in a child process, which dies with this one and never keeps it alive. */
export class ServerProcess {
  /** Resolves to `host:port` once it serves. */
  readonly ready: Promise<string>;
  /** Resolves to how it ended. */
  readonly ended: Promise<string>;
  running = true;
  readonly #child: ChildProcess;

  constructor(order: ServerOrder) {
    const child = (this.#child = fork(ENTRY, [order.role], {
      execArgv: loaderFlags(),
      serialization: 'advanced',
      stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
    }));
    if (children.size === 0) process.on('exit', killChildren);
    children.add(child);
    this.ended = new Promise<string>((resolve) => {
      child.on('exit', (status, signal) => resolve(signal ?? `exit status ${status ?? 0}`));
      child.on('error', (error) => child.pid ?? resolve(error.message));
    }).finally(() => {
      this.running = false;
      children.delete(child);
      if (children.size === 0) process.off('exit', killChildren);
    });
    this.ready = new Promise((resolve, reject) => {
      child.once('message', (report: ServerReport) =>
        'error' in report ? reject(fromErrorData(report.error)) : resolve(report.address),
      );
      // Once it has a process, an error is a message that it died too soon for, which 'disconnect' explains better.
      child.on('error', (error) => child.pid ?? reject(toFeedError(error)));
      // Messages come before 'disconnect', but may come after 'exit'.
      child.on(
        'disconnect',
        () =>
          void this.ended.then((how) =>
            reject(new FeedError('UNAVAILABLE', `The ${order.role}'s process ended before it was ready (${how})`)),
          ),
      );
    });
    child.send(order);
    child.unref();
    child.channel?.unref();
  }

  get pid(): number {
    return this.#child.pid ?? 0;
  }

  signal(name: NodeJS.Signals): void {
    this.#child.kill(name);
  }

  /** Lets it drain. */
  async stop(): Promise<void> {
    this.signal('SIGCONT');
    if (this.#child.connected) this.#child.send('stop');
    await keepingAlive(this.ended);
  }

  async kill(): Promise<void> {
    this.signal('SIGKILL');
    await keepingAlive(this.ended);
  }
}
