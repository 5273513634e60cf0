import { randomInt } from 'node:crypto';
import { create } from '@bufbuild/protobuf';
import { datasetOf } from '../../dispatcher/jobs/datasets';
import { dropReaders, finishEpoch, joinJob } from '../../dispatcher/jobs/jobs';
import { vacateConsumer } from '../../dispatcher/jobs/rounds';
import { jobKey } from '../../dispatcher/state/state';
import type { StateStore } from '../../dispatcher/state/state-store';
import { FeedError } from '../../errors';
import type { ServerStream } from '../../rpc/calls';
import { RelaySchema } from '../../rpc/generated/tensorfeed/v1/service_pb';
import { type dispatcherMethods, relayReaderId, type Wire, type WorkerInfo } from '../../rpc/protocol';
import type { Sent } from '../../rpc/stream';
import { asFatal, type tfDispatcherMethods, TRANSFER_PROTOCOL } from '../protocol';
import { hasOwnTasks, IDS_PER_RELAY, MAX_LANES } from '../relay';
import { noWorkers } from './descriptions';

export type Heartbeat = Sent<typeof tfDispatcherMethods.clientHeartbeat.output>;
type TaskInfo = NonNullable<Heartbeat['taskInfo']>[number];
type RelayStream = ServerStream<typeof dispatcherMethods.holdRelay>;

/** A client sends a heartbeat each second, and logs one that fails with UNAVAILABLE. That is the one way to warn it. */
const BEATS_PER_WARNING = 10;
/** So many relays lost in a row, each soon after it began, point to an element that crashes their workers. */
const MAX_LOSSES = 3;
const SOON_BEATS = 30;

/** Ids are drawn, so that a restarted dispatcher repeats none. */
export const newWireId = (): number => randomInt(1, 2 ** 47) * IDS_PER_RELAY;

function tasksAt(address: string, firstId: number, count: number, workerTags: string[] = []): TaskInfo[] {
  return Array.from({ length: count }, (_, at) => ({
    taskId: BigInt(firstId + at),
    workerAddress: address,
    workerTags,
    transferServers: [{ protocol: TRANSFER_PROTOCOL, address }],
  }));
}

/**
 * One epoch of one of TensorFlow's clients, which reads from relays on the workers. Under parallel_epochs each worker
 * relays its own task. Otherwise one worker reads the job for the client, and another takes over if it is lost.
 */
export class TfIteration {
  readonly #join: Wire.Join;
  readonly #ownTasks: boolean;
  readonly #streams = new Map<number, RelayStream>();
  #relays: Wire.Relay[] = [];
  /** The one relay has been given up, and awaits a successor. */
  #vacant = false;
  #toldOfEnd = false;
  #late = false;
  #beats = 0;
  #contacted = false;
  /** Of the one relay: when and where it began, and how many before it got nowhere. */
  #placed = { beat: 0, mark: '', losses: 0 };

  constructor(
    private readonly store: StateStore,
    readonly guest: Wire.Guest,
    newJobId: string,
  ) {
    const join = (this.#join = guest.join as Wire.Join);
    this.#ownTasks = hasOwnTasks(join);
    // Elsewhere, it is the relay that joins.
    if (this.#ownTasks && join.jobName !== '') {
      const { jobId, keys, finished } = store.commit(joinJob(store.state, join, newJobId));
      [join.jobId, join.keys, this.#late] = [jobId, { ...(join.keys as Wire.Keys), ...keys }, finished];
      store.state.unheard.delete(join.readerId);
      store.touch('name', join.jobName);
      store.touch('job', jobId);
    }
    if (this.#ownTasks) store.state.presences.set(join.readerId, { jobId: join.jobId || join.readerId, join });
    store.state.connected.set(join.readerId, join.datasetId);
    store.touch('dataset', join.datasetId);
  }

  relayOf(taskId: number): Wire.Relay | undefined {
    return this.#relays.find((relay) => relay.taskId === taskId);
  }

  heartbeat(): Heartbeat {
    const { failures, silent } = this.store.state;
    silent.delete(this.#join.readerId);
    const failure = failures.get(this.#jobId());
    if (failure) throw asFatal(failure);
    if (this.#late) return { iterationFinished: true };
    if (this.#isOver()) return this.#ending();
    this.#beats++;
    // After a restart with no workDir, only relays that are running have the dataset.
    if (!this.#relays.some((relay) => this.#isLive(relay))) datasetOf(this.store.state, this.#join.datasetId);
    if (this.#ownTasks) this.#relayEverywhere();
    else this.#relayOnce();
    // A coordinated client gives a task up by itself, and says at which round.
    const listed = this.#relays.filter((relay) => this.#isLive(relay) || this.#join.numConsumers > 0);
    if (listed.length === 0) throw noWorkers();
    if (!this.#contacted && this.#beats % BEATS_PER_WARNING === 0) {
      const problem = `This client has not reached the worker at ${listed[0].address}`;
      throw new FeedError('UNAVAILABLE', `${problem}. If it cannot, start the workers with --advertise`);
    }
    const taskInfo = listed.flatMap(({ address, taskId, lanes }) => tasksAt(address, taskId, lanes));
    if (this.#join.numConsumers > 0) return { taskInfo };

    // The client has a thread for each task, and a frozen worker holds those that had asked it. Empty tasks add more.
    const [{ address, taskId, lanes, generation }] = listed;
    const lost = generation + this.#relays.length - listed.length;
    taskInfo.push(...tasksAt(address, taskId + MAX_LANES, Math.min(lost * lanes, IDS_PER_RELAY - MAX_LANES)));
    // A client that has passed over a task ends when its others have, and not up to a second later, at a heartbeat.
    if (this.guest.endsByItself) taskInfo.push(...tasksAt(address, this.guest.id, 1, ['COLOCATED']));
    return { taskInfo };
  }

  /** A coordinated client cannot reach its relay, and has not had `round`. Gives whether it should stop trying. */
  removeRelay(consumerIndex: number, round: number): boolean {
    const [relay] = this.#relays;
    if (this.#vacant) return true;
    if (this.#join.numConsumers === 0 || this.#isLive(relay)) return false;
    if (relay.roundOffset !== undefined) relay.round = round + relay.roundOffset;
    this.store.record(vacateConsumer(this.store.state, this.#join, consumerIndex, relay.round));
    this.#giveUp(relay);
    return true;
  }

  /** Takes in a relay from before a restart. Of those that followed each other, the last counts. */
  adopt(relay: Wire.Relay): void {
    const earlier = this.#ownTasks ? undefined : this.#relays.at(0);
    if (this.relayOf(relay.taskId) || (earlier && earlier.generation >= relay.generation)) return;
    if (earlier) this.#streams.get(earlier.taskId)?.close();
    this.#relays = [...this.#relays.filter((other) => other !== earlier), relay];
  }

  /** `known` says that the worker has had the relay before, and may have got further with it. */
  async follow(claimed: Wire.Relay, known: boolean, stream: RelayStream): Promise<void> {
    const relay = this.relayOf(claimed.taskId);
    if (relay?.workerId !== claimed.workerId || relay.ended || this.#vacant)
      throw new FeedError('NOT_FOUND', 'The task has gone to another worker');
    this.#streams.set(relay.taskId, stream);
    this.#contacted = true;
    try {
      stream.send({ guest: this.guest, relay });
      let news = known ? claimed : (await stream.read())?.relay;
      for (; news && this.#streams.get(relay.taskId) === stream; news = (await stream.read())?.relay) {
        const { mark, roundOffset, finished, ended } = news;
        Object.assign(relay, { mark, roundOffset, finished, ended });
        // The client may end without asking again, and a shared epoch must then be closed.
        if (finished) this.#isOver();
      }
    } finally {
      if (this.#streams.get(relay.taskId) === stream) this.#streams.delete(relay.taskId);
    }
  }

  /** The client has fallen silent. What its relay holds goes back to the job, and another relay starts if it returns. */
  pause(): void {
    this.store.state.silent.add(this.#join.readerId);
    if (!this.#ownTasks) this.#stopRelays();
  }

  end(): void {
    this.#stopRelays();
    this.store.state.presences.delete(this.#join.readerId);
    this.store.state.connected.delete(this.#join.readerId);
    this.store.state.silent.delete(this.#join.readerId);
    this.store.touch('dataset', this.#join.datasetId);
  }

  #jobId(): string {
    const { jobName, jobEpoch, readerId } = this.#join;
    return this.store.state.jobIdsByKey.get(jobKey(jobName, [jobEpoch, 0])) ?? readerId;
  }

  #stopRelays(): void {
    for (const stream of this.#streams.values()) stream.send({ stop: true });
  }

  #isLive({ workerId, ended }: Wire.Relay): boolean {
    return !ended && this.store.state.workers.has(workerId);
  }

  #isOver(): boolean {
    const finished = this.#relays.filter((relay) => relay.finished);
    if (finished.length === 0 || this.#relays.some((relay) => !relay.finished && this.#isLive(relay))) return false;
    if (!this.#ownTasks) return true;
    const request = { jobId: this.#join.jobId, workerIds: finished.map(({ workerId }) => workerId) };
    return this.store.commit(finishEpoch(this.store.state, request)).length === 0;
  }

  /** A client that ends by itself waits for every task that it knows, so those are first replaced by an empty one. */
  #ending(): Heartbeat {
    if (!this.guest.endsByItself || this.#toldOfEnd) return { iterationFinished: true };
    const { address } = this.#anyWorker();
    this.#toldOfEnd = true;
    return { taskInfo: tasksAt(address, this.guest.id + MAX_LANES, 1) };
  }

  #relayEverywhere(): void {
    const served = new Set(this.#relays.map(({ workerId }) => workerId));
    const { state } = this.store;
    const workers = state.graphs.has(this.guest.graphId) ? state.availableWorkers() : [];
    for (const worker of workers) {
      if (!served.has(worker.id)) this.#relays.push(this.#newRelay(worker, Math.ceil(MAX_LANES / workers.length)));
    }
  }

  #relayOnce(): void {
    const last = this.#relays.at(0);
    const coordinated = this.#join.numConsumers > 0;
    if (last && !this.#vacant) {
      if (coordinated || this.#isLive(last)) return;
      this.#giveUp(last);
    }
    if (last && this.#placed.losses >= MAX_LOSSES) {
      throw new FeedError(
        'FAILED_PRECONDITION',
        `${MAX_LOSSES} workers in a row were lost soon after they began to serve this client, the last at ${last.address}. ` +
          'An element may crash them. Read the dataset from TypeScript, which names such an element',
      );
    }
    const relay = this.#newRelay(this.#anyWorker(), coordinated ? 1 : MAX_LANES);
    this.#relays = [last ? { ...relay, generation: last.generation + 1, mark: last.mark, round: last.round } : relay];
    this.#vacant = false;
    this.#placed = { ...this.#placed, beat: this.#beats, mark: last?.mark ?? '' };
  }

  /** A lost relay's leases go back at once, as no one waits for it to return. */
  #giveUp({ taskId, mark, ended }: Wire.Relay): void {
    const placed = this.#placed;
    // Only a lone reader has checkpoints.
    const gotOn = mark !== placed.mark || (this.#join.jobName !== '' && this.#beats - placed.beat > SOON_BEATS);
    placed.losses = ended || gotOn ? 0 : placed.losses + 1;
    const { state } = this.store;
    const readerId = relayReaderId(taskId);
    const reader = state.readers.get(readerId);
    const job = reader && state.jobs.get(reader.jobId);
    const unread = reader?.leases.map(({ split }) => split) ?? [];
    if (job) this.store.record(dropReaders(reader.jobId, job, [readerId], unread));
    this.#streams.get(taskId)?.close();
    this.#streams.delete(taskId);
    this.#vacant = true;
  }

  /** In turn, which spreads the clients of one job over the workers. */
  #anyWorker(): WorkerInfo {
    const { state } = this.store;
    const workers = state.availableWorkers();
    if (workers.length === 0) throw noWorkers();
    return workers[state.relaysPlaced++ % workers.length];
  }

  #newRelay({ id: workerId, address }: WorkerInfo, lanes: number): Wire.Relay {
    return create(RelaySchema, { taskId: newWireId(), workerId, address, lanes: this.guest.ordered ? 1 : lanes });
  }
}
