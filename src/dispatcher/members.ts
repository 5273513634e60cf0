import { isDeepStrictEqual } from 'node:util';
import { FeedError, toFeedError } from '../errors';
import type { ServerStream } from '../rpc/calls';
import type { Environment } from '../rpc/network';
import { type dispatcherMethods, plainWorker, type Wire, type WorkerInfo } from '../rpc/protocol';
import type { Sent } from '../rpc/stream';
import { logEvent } from '../util/notice';
import { CrashChecks } from './jobs/crash-checks';
import { joinJob, leaveJob } from './jobs/jobs';
import { reviseSchedule, scheduleNews } from './jobs/rounds';
import type { Presence } from './state/state';
import type { StateStore } from './state/state-store';
import { areWorkersBusy, checkedLoad, checkedReport } from './status';

type ReaderStream = ServerStream<typeof dispatcherMethods.joinJob>;
type WorkerStream = ServerStream<typeof dispatcherMethods.joinPool>;
type Update = Sent<typeof dispatcherMethods.joinJob.output>;

export interface MemberObserver {
  onReport(presence: Presence): void;
  onReaderLeft(presence: Presence): void;
  onWorkerJoined(id: string): void;
  onWorkerLeft(worker: WorkerInfo): void;
}

/** The workers and readers that are connected. Each change is pushed to those that it concerns. */
export class Members {
  readonly #readers = new Map<string, ReaderStream>();
  readonly #workers = new Map<string, WorkerStream>();
  /** The paused jobs that each worker was last told of. */
  readonly #toldPaused = new WeakMap<WorkerStream, string[]>();
  readonly #crashChecks: CrashChecks;
  #stopping = false;

  constructor(
    private readonly store: StateStore,
    private readonly env: Environment,
    private readonly sweepIntervalMs: number,
    replayMs: number,
    private readonly observer?: MemberObserver,
  ) {
    this.#crashChecks = new CrashChecks(env, store.state, replayMs, () => this.#pushCrashNews());
  }

  async serveWorker(stream: WorkerStream): Promise<void> {
    const { state } = this.store;
    const first = await stream.expect();
    const { id } = first;
    if (id === '' || first.threads === 0)
      throw new FeedError('INVALID_ARGUMENT', 'Expected a worker with an id and at least one thread');
    this.#workers.set(id, stream);
    const { address, threads } = first;
    logEvent('info', 'worker_joined', `The worker at ${address} has joined`, { address, threads });
    this.observer?.onWorkerJoined(id);
    let checkpoints: Record<string, string> = {};
    try {
      for (
        let info: Wire.WorkerInfo | null = first;
        info && this.#workers.get(id) === stream;
        info = await stream.read()
      ) {
        const worker = plainWorker({ ...info, id });
        if (info.load) state.loads.set(id, checkedLoad(info.load));
        ({ checkpoints } = info);
        // A worker's load is no news to readers.
        if (info !== first && isDeepStrictEqual(worker, state.workers.get(id))) continue;
        state.workers.set(id, worker);
        this.#tellWorker(id, stream);
        this.#broadcast({ workers: [worker] });
        for (const jobId of state.schedules.keys()) this.#reviseQuietly(jobId);
      }
    } finally {
      // The worker may have come back on a new call before this one was found dead.
      if (this.#workers.get(id) === stream) {
        this.#workers.delete(id);
        const worker = state.workers.get(id);
        if (worker?.draining) logEvent('info', 'worker_left', `The worker at ${address} has left`, { address });
        else if (!this.#stopping) logEvent('warn', 'worker_lost', `The worker at ${address} is lost`, { address });
        if (worker) this.observer?.onWorkerLeft(worker);
        state.workers.delete(id);
        state.loads.delete(id);
        this.#broadcast({ removedWorkerIds: [id] });
        if (worker?.draining === false && !this.#stopping) this.#crashChecks.onWorkerLost(worker, checkpoints);
      }
    }
  }

  async serveReader(stream: ReaderStream): Promise<void> {
    const { store } = this;
    const { state } = store;
    const { join } = await stream.expect();
    if (!join?.readerId) throw new FeedError('INVALID_ARGUMENT', 'Expected a reader to begin by joining, with an id');
    const { readerId, datasetId, jobName, consumerIndex } = join;
    const decision = joinJob(state, join, this.env.newId());
    const failure = state.failures.get(decision.reply.jobId);
    if (failure) throw failure;
    const joined = store.commit(decision);
    const { jobId } = joined;
    this.#readers.set(readerId, stream);
    state.connected.set(readerId, datasetId);
    const presence: Presence = { jobId, join, heardAt: this.env.clock.now() };
    state.presences.set(readerId, presence);
    const fields = { readerId, jobId, jobName, datasetId };
    const job = jobName === '' ? `dataset ${datasetId}` : `job "${jobName}"`;
    logEvent('debug', 'reader_joined', `A reader of ${job} has joined`, fields);
    state.unheard.delete(readerId);
    store.touch('dataset', datasetId);
    store.touch('name', jobName);
    store.touch('job', jobId);
    store.touch('reader', readerId);
    try {
      stream.send({ joined, workers: [...state.workers.values()] });
      store.record(reviseSchedule(state, jobId));
      this.#pushSchedule(jobId);
      let [readersTold, busyTold] = [1, false];
      for (let message = await stream.read(); message; message = await stream.read()) {
        if (message.report) {
          [presence.report, presence.heardAt] = [checkedReport(message.report), this.env.clock.now()];
          this.observer?.onReport(presence);
          const readers = Math.max(1, state.readersOf(jobId).filter(([id]) => state.connected.has(id)).length);
          if (readers !== readersTold) stream.send({ readers: (readersTold = readers) });
          const workersBusy = state.presences.size > 1 && areWorkersBusy(state);
          if (workersBusy !== busyTold) stream.send({ workersBusy: (busyTold = workersBusy) });
        }
        if (message.progress && state.readers.has(readerId))
          this.#takeProgress(jobId, consumerIndex, message.progress, stream);
      }
    } finally {
      this.observer?.onReaderLeft(presence);
      if (this.#readers.get(readerId) === stream) {
        this.#readers.delete(readerId);
        state.connected.delete(readerId);
        state.presences.delete(readerId);
        logEvent('debug', 'reader_left', `A reader of ${job} has left`, fields);
        this.#pushSchedule(jobId);
      }
    }
  }

  /** The calls that end from now on do so through no fault of their callers. */
  stop(): void {
    this.#stopping = true;
    this.#crashChecks.close();
  }

  leave(request: Wire.LeaveJobRequest): void {
    const { state } = this.store;
    const reader = state.readers.get(request.readerId);
    if (reader) this.#noteRound(reader.jobId, reader.consumerIndex, request.round);
    this.store.commit(leaveJob(state, request));
    this.#reviseQuietly(request.jobId);
    this.#pushSchedule(request.jobId);
  }

  #tellWorker(id: string, stream: WorkerStream): void {
    const pausedJobIds = this.#crashChecks.pausedAt(id);
    this.#toldPaused.set(stream, pausedJobIds);
    stream.send({ sweepIntervalMs: this.sweepIntervalMs, pausedJobIds });
  }

  #pushCrashNews(): void {
    const { presences, failures } = this.store.state;
    for (const [id, stream] of this.#workers)
      if (!isDeepStrictEqual(this.#crashChecks.pausedAt(id), this.#toldPaused.get(stream)))
        this.#tellWorker(id, stream);
    for (const [id, { jobId }] of presences) {
      const failure = failures.get(jobId);
      if (failure) this.#readers.get(id)?.call.finish(failure);
    }
  }

  #noteRound(jobId: string, consumerIndex: number, round: number): void {
    const { schedules, progress } = this.store.state;
    if (!schedules.has(jobId) || !Number.isSafeInteger(round)) return;
    const rounds = progress.get(jobId) ?? [];
    rounds[consumerIndex] = Math.max(rounds.at(consumerIndex) ?? 0, round);
    progress.set(jobId, rounds);
  }

  #takeProgress(jobId: string, consumerIndex: number, { round, missed }: Wire.Progress, stream: ReaderStream): void {
    const { state } = this.store;
    this.#noteRound(jobId, consumerIndex, round);
    const changes = reviseSchedule(state, jobId, missed);
    this.store.record(changes);
    const schedule = state.schedules.get(jobId);
    if (changes.length > 0) this.#pushSchedule(jobId);
    // A consumer that has run out of rounds learns whom it waits for.
    else if (schedule && round >= schedule.firstRound + schedule.workerIds.length)
      stream.send({ schedule: scheduleNews(state, jobId) });
  }

  /** For a change that someone else caused, who is not to blame if the schedule cannot be stored. */
  #reviseQuietly(jobId: string): void {
    const { state } = this.store;
    if (state.readersOf(jobId).length === 0) return;
    try {
      const changes = reviseSchedule(state, jobId);
      this.store.record(changes);
      if (changes.length > 0) this.#pushSchedule(jobId);
    } catch (error) {
      for (const [id] of state.readersOf(jobId)) this.#readers.get(id)?.call.finish(toFeedError(error));
    }
  }

  #pushSchedule(jobId: string): void {
    const { state } = this.store;
    const schedule = scheduleNews(state, jobId);
    if (schedule) for (const [id] of state.readersOf(jobId)) this.#readers.get(id)?.send({ schedule });
  }

  #broadcast(update: Update): void {
    for (const stream of this.#readers.values()) stream.send(update);
  }
}
