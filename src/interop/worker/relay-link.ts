import { create } from '@bufbuild/protobuf';
import { FeedError } from '../../errors';
import { type ClientStream, isTransient, openStream } from '../../rpc/calls';
import type { DispatcherLocator } from '../../rpc/dispatcher-locator';
import { WorkSchema } from '../../rpc/generated/tensorfeed/v1/service_pb';
import type { Environment } from '../../rpc/network';
import { dispatcherMethods, relayReaderId, type Wire } from '../../rpc/protocol';
import { stayConnected } from '../../rpc/reconnect';
import { Scope } from '../../util/signals';
import { hasOwnTasks, type RelayProgress } from '../relay';

/** What a client was sent in this time may be sent again, if the worker is killed. */
const REPORT_MS = 20;
const LEAVE_MS = 500;

type RelayStream = ClientStream<typeof dispatcherMethods.holdRelay>;

/** Keeps the dispatcher told of one relay, so that another worker can take over and a restarted dispatcher go on. */
export class RelayLink {
  readonly ownTask: boolean;
  /** Names the task that the relay's elements come from. */
  readonly work: Wire.Work;
  /** Resolves when the dispatcher has no more use for the relay. */
  readonly dismissed: Promise<void>;
  readonly #scope = new Scope();
  #progress: RelayProgress | undefined;
  #cancelTimer: (() => void) | undefined;

  private constructor(
    private readonly env: Environment,
    private readonly dispatcher: DispatcherLocator,
    private stream: RelayStream,
    readonly guest: Wire.Guest,
    readonly start: Wire.Relay,
  ) {
    const join = guest.join as Wire.Join;
    this.ownTask = hasOwnTasks(join);
    this.work = create(WorkSchema, {
      workerId: start.workerId,
      graphId: guest.graphId,
      keys: join.keys,
      byId: true,
      // A reader has a thread apart from its splits, whose functions would hold up its answers.
      jobId: this.ownTask ? join.jobId || join.readerId : `host-of-${relayReaderId(start.taskId)}`,
      jobName: this.ownTask ? join.jobName : '',
    });
    this.dismissed = stayConnected(env.clock, this.#scope.signal, {
      follow: (failures, onConnected) => this.#follow(failures, onConnected),
    });
  }

  /** Asks the dispatcher what a task is. */
  static async open(
    env: Environment,
    dispatcher: DispatcherLocator,
    taskId: number,
    workerId: string,
  ): Promise<RelayLink> {
    const stream = openStream(env.network, dispatcher.address, dispatcherMethods.holdRelay);
    try {
      stream.send({ relay: { taskId, workerId } });
      const { guest, relay } = await stream.expect();
      return new RelayLink(env, dispatcher, stream, guest as Wire.Guest, relay as Wire.Relay);
    } catch (cause) {
      stream.close();
      throw new FeedError('UNAVAILABLE', `The dispatcher at ${dispatcher.address} has not confirmed this task`, {
        cause,
      });
    }
  }

  note(progress: RelayProgress): void {
    const urgent = progress.finished || progress.roundOffset !== this.#progress?.roundOffset;
    this.#progress = progress;
    // Only a lone reader can start from a checkpoint.
    const resumable = !this.ownTask && this.guest.join?.jobName === '';
    if (urgent) this.#report();
    else if (resumable) this.#cancelTimer ??= this.env.clock.after(REPORT_MS, () => this.#report());
  }

  /** Says where the relay has stopped. No call of the client's may be open. */
  async close(): Promise<void> {
    this.#scope.close();
    this.#report();
    const { stream } = this;
    stream.call.finish();
    const cancel = this.env.clock.after(LEAVE_MS, () => stream.close());
    await stream.when('done');
    cancel();
    stream.close();
  }

  #report(guest?: Wire.Guest): void {
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
    const ended = this.#scope.signal.aborted;
    const { confirmedCheckpoint, sentCheckpoint, roundOffset, finished = false } = this.#progress ?? {};
    const mark = (ended ? sentCheckpoint : confirmedCheckpoint) ?? this.start.mark;
    this.stream.send({ guest, relay: { ...this.start, mark, roundOffset, finished, ended } });
  }

  async #follow(failures: number, onConnected: () => void): Promise<void> {
    if (failures > 0) {
      this.stream.close();
      this.stream = openStream(this.env.network, this.dispatcher.address, dispatcherMethods.holdRelay);
      this.#report(this.guest);
    }
    try {
      for (let news = await this.stream.read(); news && !news.stop; news = await this.stream.read()) onConnected();
    } catch (error) {
      if (isTransient(error)) throw error;
    }
  }
}
