import { FeedError, hasCode, toFeedError } from '../errors';
import type { NumberedGraph, SerializedGraph } from '../graph/manifest';
import type { ServiceArgs } from '../graph/node';
import type { ServiceLink } from '../graph/service-link';
import { type ClientStream, isTransient, type Method, openStream, request } from '../rpc/calls';
import { type DispatcherLocator, locatorOf } from '../rpc/dispatcher-locator';
import type { Compression, Environment } from '../rpc/network';
import { dispatcherMethods, type Keys, type Wire } from '../rpc/protocol';
import { stayConnected } from '../rpc/reconnect';
import type { Sent } from '../rpc/stream';
import { briefly, type Diagnosis, dispatcherDiagnosis, type WaitOptions, WaitMonitor } from '../rpc/wait-monitor';
import { currentTrace } from '../util/files/trace';
import { notice } from '../util/notice';
import { onAbort, Scope } from '../util/signals';
import type { Forwarding } from './forwarding';
import type { Job, JobWatch } from './job';
import { registerGraph } from './register';
import { type Peer, Roster } from './roster';
import type { Paces } from './splits/pace';

/** A reader that closes waits this long for others to hear of it. If they do not, they learn from its silence. */
const LEAVE_MS = 500;

export interface JobConnectionOptions {
  env: Environment;
  address: string;
  link: ServiceLink;
  args: ServiceArgs;
  /** The dataset to read: a graph, which is registered whenever the dispatcher lacks it, or an id. */
  dataset: SerializedGraph | string;
  keys: Keys;
  jobEpoch: number;
  repetition: number;
  paces: Paces;
  signals: (AbortSignal | undefined)[];
  onNotice?: (message: string) => void;
  /** Hears of each message that is still on its way when the connection closes. */
  onLeaving(sent: Promise<void>): void;
}

type JoinStream = ClientStream<typeof dispatcherMethods.joinJob>;

/** One reader's membership of one job. It stays connected to the dispatcher, and comes back whenever it can. */
export class JobConnection implements Job {
  readonly env: Environment;
  readonly args: ServiceArgs;
  readonly dispatcher: DispatcherLocator;
  readonly readerId: string;
  readonly roster: Roster;
  readonly paces: Paces;
  readonly scope: Scope;
  readonly waitOptions: WaitOptions;
  readonly onNotice: (message: string) => void;
  readonly trace = currentTrace();
  graph: NumberedGraph | undefined;
  joined: Wire.Joined | undefined;
  schedule: Wire.Schedule | undefined;
  dispatcherAway = true;
  watch: JobWatch | undefined;
  share: (() => number) | undefined;
  forwarding: Forwarding | undefined;
  /** It runs on a worker, for a trainer in another language. */
  isProxy = false;
  sharded = false;
  /** How often it has joined, and how many readers the job had when the dispatcher last said. */
  connections = 0;
  readers = 1;
  workersBusy = false;
  readonly #listeners = new Set<() => void>();
  #stream: JoinStream | undefined;
  #answering = false;
  /** Those that went without draining first. */
  #lostWorkers = 0;
  #failure: string | undefined;

  constructor(private readonly options: JobConnectionOptions) {
    ({ env: this.env, args: this.args, paces: this.paces } = options);
    this.dispatcher = locatorOf(options.link.locator ?? options.address);
    const { clock } = this.env;
    this.readerId = this.env.newId();
    this.roster = new Roster(clock);
    this.scope = new Scope(...options.signals);
    this.onNotice = options.onNotice ?? notice;
    this.waitOptions = {
      clock,
      signal: this.scope.signal,
      connectTimeoutMs: this.args.connectTimeoutMs,
      onNotice: this.onNotice,
    };
    stayConnected(clock, this.scope.signal, {
      follow: (_failures, onJoined) => this.#registerAndFollow(onJoined),
      onFailure: (error) => this.#lose(error),
    }).catch((error: unknown) => this.scope.close(toFeedError(error)));
  }

  /** The dispatcher's, which may change. */
  get address(): string {
    return this.dispatcher.address;
  }

  get work(): Job['work'] {
    const { args, joined, options } = this;
    return {
      jobId: joined?.jobId ?? this.readerId,
      jobName: args.jobName ?? '',
      sharded: this.sharded,
      byId: typeof options.dataset === 'string' || this.isProxy,
      graphId: joined?.graphId ?? (options.dataset as SerializedGraph).id,
      compression: args.compression ?? ((joined?.compression || 'auto') as Compression),
    };
  }

  get isFirstRead(): boolean {
    return this.options.jobEpoch === 0 && this.options.repetition === 0;
  }

  async ready(): Promise<Wire.Joined> {
    const waitMonitor = new WaitMonitor(this.waitOptions, () => this.dispatcherWait());
    const stop = this.onChange(waitMonitor.wake);
    try {
      while (!this.joined) await waitMonitor.wait();
      return this.joined;
    } finally {
      stop();
      waitMonitor.close();
    }
  }

  dispatcherWait(): Diagnosis {
    return dispatcherDiagnosis(this.dispatcher, this.#failure, this.#answering);
  }

  absence(): Diagnosis | undefined {
    if (this.roster.peers.size > 0) return this.roster.absence();
    if (this.dispatcherAway) return this.dispatcherWait();
    const fix = `Start one with: tensorfeed worker --dispatcher ${this.address}`;
    return {
      subject: `a worker: the dispatcher at ${this.address} has no workers. ${this.#crashHint()}${fix}`,
      absent: true,
    };
  }

  /** Workers that each run the whole pipeline reach an element together, and may leave none to replay it. */
  #crashHint(): string {
    const { processingMode, numConsumers } = this.args;
    if (this.#lostWorkers === 0 || (processingMode === 'distributed_epoch' && numConsumers === undefined)) return '';
    return `It lost ${this.#lostWorkers} as they ran this job: an element may have crashed them, so look at their logs. `;
  }

  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  placeOf(peer: Peer): string {
    return `on worker ${peer.address}`;
  }

  /** Lost if the dispatcher is away. */
  tell(message: Sent<typeof dispatcherMethods.joinJob.input>): void {
    if (!this.dispatcherAway) this.#stream?.send(message);
  }

  /** Sends a last message, which may not arrive. */
  sendLast<M extends Method>(address: string, method: M, message: Sent<M['input']>): void {
    const deadline = new Scope();
    const cancel = this.env.clock.after(LEAVE_MS, () => deadline.close());
    this.options.onLeaving(request(this.env.network, address, method, message, deadline.signal).then(cancel, cancel));
  }

  async #registerAndFollow(onJoined: () => void): Promise<void> {
    const { dataset } = this.options;
    await this.#follow(onJoined).catch(async (error: unknown) => {
      if (!hasCode(error, 'NOT_FOUND') || typeof dataset === 'string') throw error;
      this.#answering = true;
      await registerGraph(this.env.network, this.address, dataset, {}, this.scope.signal);
      await this.#follow(onJoined);
    });
  }

  #lose(error: unknown): void {
    // Workers that hold the graph can finish this epoch, and someone may register the dataset again.
    const forgotten =
      hasCode(error, 'NOT_FOUND') && (this.joined !== undefined || typeof this.options.dataset !== 'string');
    if (!isTransient(error) && !forgotten) throw error;
    [this.dispatcherAway, this.#answering, this.#failure] = [true, false, briefly(error)];
    this.dispatcher.lookAgain();
  }

  /** Joins, and takes in news until the call fails. */
  async #follow(onJoined: () => void): Promise<never> {
    const { dataset, keys, jobEpoch, repetition } = this.options;
    const { processingMode, jobName, numConsumers, consumerIndex } = this.args;
    const stream = (this.#stream = openStream(this.env.network, this.address, dispatcherMethods.joinJob));
    const stop = onAbort(this.scope.signal, () => stream.close());
    try {
      const datasetId = typeof dataset === 'string' ? dataset : dataset.id;
      const { readerId, joined } = this;
      stream.send({
        join: {
          readerId,
          datasetId,
          processingMode,
          keys,
          jobName,
          jobEpoch,
          repetition,
          numConsumers,
          consumerIndex,
          jobId: joined?.jobId,
        },
      });
      for (let update = await stream.read(); update; update = await stream.read()) {
        if (update.joined) onJoined();
        this.#take(update);
      }
      throw new FeedError('UNAVAILABLE', 'The dispatcher ended the call');
    } finally {
      stop();
      stream.close();
    }
  }

  #take({ joined, workers, removedWorkerIds, schedule, readers, workersBusy }: Wire.JobUpdate): void {
    if (joined) {
      this.joined ??= joined;
      this.connections++;
      [this.dispatcherAway, this.#answering] = [false, true];
      this.roster.unlistAll();
    }
    for (const worker of workers) this.roster.add(worker);
    for (const id of removedWorkerIds) {
      if (this.roster.peers.get(id)?.draining === false) this.#lostWorkers++;
      this.roster.remove(id);
    }
    if (readers > 0) this.readers = readers;
    this.workersBusy = workersBusy ?? (joined ? false : this.workersBusy);
    if (schedule) this.schedule = schedule;
    for (const listener of this.#listeners) listener();
  }
}
