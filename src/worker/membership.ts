import { FeedError, messageOf } from '../errors';
import { type ClientStream, isTransient, openStream } from '../rpc/calls';
import { type DispatcherLocator, locatorOf } from '../rpc/dispatcher-locator';
import type { Environment } from '../rpc/network';
import { dispatcherMethods, type Wire, type WorkerInfo } from '../rpc/protocol';
import { stayConnected } from '../rpc/reconnect';
import { briefly, type WaitOptions, withRetries } from '../rpc/wait-monitor';
import { onAbort, Scope } from '../util/signals';
import type { Load } from './load';

const LEAVE_MS = 500;
/** A dispatcher that restarts is back before anyone needs to hear of it. */
const FAILURES_BEFORE_NOTICE = 8;

type PoolStream = ClientStream<typeof dispatcherMethods.joinPool>;

/** Keeps a worker in the dispatcher's pool. */
export class Membership {
  /** How often the dispatcher wants to be asked what has expired. */
  sweepIntervalMs = Infinity;
  pausedJobIds: string[] = [];
  readonly #dispatcher: DispatcherLocator;
  readonly #scope = new Scope();
  #stream: PoolStream | undefined;
  #load: Load | undefined;
  #checkpoints: Record<string, string> = {};
  #following: Promise<void> = Promise.resolve();

  constructor(
    private readonly env: Environment,
    dispatcher: string | DispatcherLocator,
    public info: WorkerInfo,
    private readonly onNotice: (message: string) => void,
    private readonly onPaused: (jobIds: string[]) => void,
  ) {
    this.#dispatcher = locatorOf(dispatcher);
    onAbort(this.#scope.signal, () => this.#stream?.close());
  }

  /** Resolves once the dispatcher has counted the worker. After that it rejoins for ever. */
  async join(waitOptions: WaitOptions): Promise<void> {
    try {
      await withRetries(waitOptions, this.#dispatcher, () => this.#connect());
    } catch (error) {
      this.#scope.close();
      throw error;
    }
    this.#following = stayConnected(this.env.clock, this.#scope.signal, {
      follow: (failures, onConnected) => this.#follow(failures, onConnected),
      onFailure: (error, failures) => this.#lose(error, failures),
    });
  }

  update(change: Partial<WorkerInfo>): void {
    this.info = { ...this.info, ...change };
    this.#stream?.send({ ...this.info, load: this.#load, checkpoints: this.#checkpoints });
  }

  report(load: Load): void {
    this.#load = load;
    this.update({});
  }

  reportCheckpoints(checkpoints: Record<string, string>): void {
    this.#checkpoints = checkpoints;
    this.update({});
  }

  /** Resolves once the dispatcher has let the worker go, or has had its chance. */
  async leave(): Promise<void> {
    const stream = this.#stream;
    this.#stream = undefined;
    this.#scope.close();
    stream?.call.finish();
    const cancel = this.env.clock.after(LEAVE_MS, () => stream?.close());
    await this.#following;
    cancel();
    stream?.close();
  }

  async #connect(): Promise<void> {
    this.#stream?.close();
    const stream = (this.#stream = openStream(this.env.network, this.#dispatcher.address, dispatcherMethods.joinPool));
    this.update({});
    this.#take(await stream.expect());
  }

  #take({ sweepIntervalMs, pausedJobIds }: Wire.PoolMembership): void {
    this.sweepIntervalMs = sweepIntervalMs;
    this.#pause(pausedJobIds);
  }

  #pause(jobIds: string[]): void {
    if (jobIds.length + this.pausedJobIds.length > 0) this.onPaused((this.pausedJobIds = jobIds));
  }

  async #follow(failures: number, onConnected: () => void): Promise<never> {
    if (failures > 0) await this.#connect();
    if (failures >= FAILURES_BEFORE_NOTICE) this.onNotice(`The dispatcher at ${this.#dispatcher.address} is back`);
    onConnected();
    const stream = this.#stream;
    for (let news = await stream?.read(); news; news = await stream?.read()) this.#take(news);
    throw new FeedError('UNAVAILABLE', 'it ended the call');
  }

  #lose(error: unknown, failures: number): void {
    // No one would end the pause.
    this.#pause([]);
    this.#dispatcher.lookAgain();
    if (failures !== FAILURES_BEFORE_NOTICE) return;
    const { problem } = this.#dispatcher;
    const lookup = problem === undefined ? '' : `; looking it up again failed: ${problem}`;
    const reason = (isTransient(error) ? briefly(error) : messageOf(error)) + lookup;
    this.onNotice(
      `The worker at ${this.info.address} has lost the dispatcher at ${this.#dispatcher.address} (${reason}). It serves on, and keeps trying`,
    );
  }
}
