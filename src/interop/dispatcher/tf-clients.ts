import { randomInt } from 'node:crypto';
import { create } from '@bufbuild/protobuf';
import type { Timeouts } from '../../dispatcher/state/expiry';
import type { StateStore } from '../../dispatcher/state/state-store';
import { hashText } from '../../engine/random/keys';
import { FeedError } from '../../errors';
import type { ServerStream } from '../../rpc/calls';
import { GuestSchema } from '../../rpc/generated/tensorfeed/v1/service_pb';
import type { dispatcherMethods, Wire } from '../../rpc/protocol';
import type { Clock } from '../../util/clock';
import { asFatal, ShardingPolicy, TargetWorkers, type TfWire } from '../protocol';
import { IDS_PER_RELAY } from '../relay';
import type { Description } from './descriptions';
import { type Heartbeat, newWireId, TfIteration } from './tf-iteration';

type RelayStream = ServerStream<typeof dispatcherMethods.holdRelay>;

/** Workers are back within this time of a restart. */
const REJOIN_MS = 1500;
/** A client asks for its iteration right after its job. */
const MAX_ANNOUNCED = 4096;

interface Entry {
  iteration: TfIteration;
  /** Its relays told of it, after a restart. */
  adopted: boolean;
  stopTimers: (() => void)[];
}

/** TensorFlow's clients. Like workers they are not stored: after a restart, their relays tell of them. */
export class TfClients {
  readonly #announced = new Map<bigint, Wire.Guest>();
  readonly #entries = new Map<number, Entry>();
  readonly #startedAt: number;

  constructor(
    private readonly store: StateStore,
    private readonly clock: Clock,
    private readonly timeouts: Timeouts,
    private readonly newId: () => string,
  ) {
    this.#startedAt = clock.now();
  }

  /** Gives a job id for `admit`. Readers that share a job meet by its name, not by this id. */
  announce(job: TfWire.GetOrCreateJobRequest, description: Description): bigint {
    const { graphId, ordered, snappy, elementSpec, inferredSpec, pinsSeed } = description;
    const dynamic = job.processingModeDef?.shardingPolicy === ShardingPolicy.DYNAMIC;
    const guest = create(GuestSchema, {
      graphId,
      snappy,
      elementSpec,
      inferredSpec,
      ordered: ordered && !job.jobName,
      endsByItself: job.targetWorkers === TargetWorkers.AUTO && job.numConsumers === undefined,
      join: {
        datasetId: job.datasetId,
        processingMode: dynamic ? 'distributed_epoch' : 'parallel_epochs',
        jobName: job.jobName,
        numConsumers: Number(job.numConsumers ?? 0),
        // Nothing tells that two epochs are one client's, so a seed that must last is the graph's.
        keys: { seed: pinsSeed ? hashText(graphId) : randomInt(2 ** 47) },
      },
    });
    const jobId = BigInt(newWireId());
    this.#announced.set(jobId, guest);
    const [oldest] = this.#announced.keys();
    if (this.#announced.size > MAX_ANNOUNCED) this.#announced.delete(oldest);
    return jobId;
  }

  admit({ jobId, repetition }: TfWire.GetOrCreateIterationRequest): bigint {
    const announced = this.#announced.get(jobId);
    if (!announced?.join?.keys) throw new FeedError('NOT_FOUND', `This dispatcher has no job ${jobId}. Iterate again`);
    const id = newWireId();
    const epoch = Math.max(0, Number(repetition) - 1);
    const keys = { ...announced.join.keys, epoch };
    const join = { ...announced.join, readerId: `guest-${id}`, jobEpoch: epoch, keys };
    this.#add({ ...announced, id, join }, false);
    return BigInt(id);
  }

  heartbeat(clientId: bigint): Heartbeat {
    const entry = this.#entries.get(Number(clientId));
    // A list that lacked some tasks could end the epoch early.
    if (this.#youngerThan(entry ? (entry.adopted ? REJOIN_MS : 0) : this.timeouts.readerTimeoutMs)) throw restarted();
    if (!entry) {
      throw new FeedError(
        'FAILED_PRECONDITION',
        'The dispatcher no longer has this iteration: its reader was silent for longer than jobTimeoutMs, or the ' +
          'dispatcher restarted and no worker could restore it. Start a new iteration',
      );
    }
    this.#expectBack(entry);
    entry.stopTimers.push(this.clock.after(this.timeouts.readerTimeoutMs, () => entry.iteration.pause()));
    return entry.iteration.heartbeat();
  }

  removeTask({ taskId, consumerIndex, round }: TfWire.MaybeRemoveTaskRequest): boolean {
    const iteration = this.#iterationOf(Number(taskId));
    if (!iteration || this.#youngerThan(REJOIN_MS)) return false;
    return iteration.removeRelay(Number(consumerIndex), Number(round));
  }

  release(clientId: bigint): void {
    const entry = this.#entries.get(Number(clientId));
    this.#entries.delete(Number(clientId));
    for (const stop of entry?.stopTimers ?? []) stop();
    entry?.iteration.end();
  }

  /** Tells a worker what a task is, and then follows its progress. */
  async serveRelay(stream: RelayStream): Promise<void> {
    const { guest, relay: claimed } = await stream.expect();
    if (guest && claimed && this.#youngerThan(this.timeouts.readerTimeoutMs))
      (this.#entries.get(guest.id) ?? this.#add(guest, true)).iteration.adopt(claimed);
    const iteration = claimed && this.#iterationOf(claimed.taskId);
    if (!iteration) throw new FeedError('NOT_FOUND', 'The dispatcher has no such task');
    await iteration.follow(claimed, guest !== undefined, stream);
  }

  close(): void {
    for (const { stopTimers } of this.#entries.values()) for (const stop of stopTimers) stop();
  }

  #add(guest: Wire.Guest, adopted: boolean): Entry {
    try {
      const entry = { iteration: new TfIteration(this.store, guest, this.newId()), adopted, stopTimers: [] };
      this.#entries.set(guest.id, entry);
      this.#expectBack(entry);
      return entry;
    } catch (error) {
      throw asFatal(error);
    }
  }

  #expectBack(entry: Entry): void {
    for (const stop of entry.stopTimers) stop();
    const leave = (): void => this.release(BigInt(entry.iteration.guest.id));
    entry.stopTimers = [this.clock.after(this.timeouts.jobTimeoutMs, leave)];
  }

  #iterationOf(taskId: number): TfIteration | undefined {
    const relayId = taskId - (taskId % IDS_PER_RELAY);
    return [...this.#entries.values()].find(({ iteration }) => iteration.relayOf(relayId))?.iteration;
  }

  #youngerThan(ageMs: number): boolean {
    return this.clock.now() - this.#startedAt < ageMs;
  }
}

const restarted = (): FeedError =>
  new FeedError('UNAVAILABLE', 'The dispatcher has restarted, and waits for its workers');
