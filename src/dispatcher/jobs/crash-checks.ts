import { FeedError } from '../../errors';
import type { Environment } from '../../rpc/network';
import { type Keys, plainKeys, type WorkerInfo } from '../../rpc/protocol';
import { sleep } from '../../util/clock';
import { logEvent } from '../../util/notice';
import { Scope } from '../../util/signals';
import type { State } from '../state/state';
import { atSamePlace, isPast, type Loss, type Outcome, replayOn } from './replay';

/** For each of its threads, a worker can be this far past its last checkpoint: the report's age and its read-ahead. */
export const REPLAY_MS = 2500;
const REPLAY_ROWS = 8;
/** Two that agree are enough. The third is for when something else has killed one of them. */
const MAX_REPLAYS = 3;
/** A worker whose connection only broke is back in this time, and a run of kills shows in it. */
const CALM_MS = 1000;
/** The longest that a first replay keeps tasks waiting, and that a later one does. */
const PAUSE_MS = 5000;
const LONG_PAUSE_MS = 60_000;
const RETRY_MS = 100;

/** A job in which each worker runs a task. */
interface TaskJob {
  jobId: string;
  jobName: string;
  graphId: string;
  keys: Keys;
  numConsumers: number;
}

/** A task whose worker was lost. */
interface Suspect {
  worker: WorkerInfo;
  mark: string;
}

interface Check {
  readonly job: TaskJob;
  /** The newest that has not been looked into. */
  next?: Suspect;
  /** Workers whose tasks go on during a pause. The others' wait, as they would soon crash too. */
  running: Set<string>;
  /** Set during a pause. */
  cancelPause?: () => void;
}

function taskJobsOf(state: State): TaskJob[] {
  const jobs: TaskJob[] = [];
  for (const { jobId, join } of state.presences.values()) {
    const graphId = state.datasets.get(join.datasetId)?.graphId;
    if (graphId !== undefined && join.jobName === '' && join.processingMode === 'parallel_epochs')
      jobs.push({ jobId, jobName: '', graphId, keys: plainKeys(join.keys), numConsumers: 0 });
  }
  for (const [jobId, { name: jobName, keys }] of state.jobs) {
    const name = state.names.get(jobName);
    if (name && (name.processingMode === 'parallel_epochs' || name.numConsumers > 0) && isRead(state, jobId))
      jobs.push({ jobId, jobName, graphId: name.graphId, keys, numConsumers: name.numConsumers });
  }
  return jobs;
}

const isRead = (state: State, jobId: string): boolean =>
  state.connected.has(jobId) || state.readersOf(jobId).length > 0;

function crashError({ jobName }: TaskJob, first: WorkerInfo, losses: Loss[]): FeedError {
  const { position } = losses[losses.length - 1].last;
  const where = position === undefined ? '' : `, soon after source position ${position}`;
  return new FeedError(
    'ABORTED',
    `An element of this job crashed ${losses.length + 1} workers: ${first.address}, and then ` +
      `${losses.map(({ worker }) => worker.address).join(' and ')}, which repeated its work and ended at the same ` +
      `place${where}. Their logs may say why, and distributed_epoch names the element. Mend it, or filter it out ` +
      `before the operator that crashes${jobName === '' ? '' : ', and use a new jobName'}`,
  );
}

/**
 * Finds the jobs whose tasks crash workers. A kill looks the same as a crash, so a lost worker's last stretch of each
 * task is replayed on another. Only a crash of the pipeline's making ends two replays at the same place.
 */
export class CrashChecks {
  readonly #checks = new Map<string, Check>();
  /** By worker id: the jobs that wait while a replay nears a place where another was lost, so that a crash has one cause. */
  readonly #reserved = new Map<string, string[]>();
  readonly #scope = new Scope();
  /** Workers whose loss a replay would explain. */
  readonly #replaying = new WeakSet<WorkerInfo>();
  #lastLossAt = -Infinity;
  #otherLosses = 0;

  /** `onChange` hears that the paused jobs or the failed ones have changed. */
  constructor(
    private readonly env: Environment,
    private readonly state: State,
    private readonly replayMs: number,
    private readonly onChange: () => void,
  ) {}

  onWorkerLost(worker: WorkerInfo, checkpoints: Partial<Record<string, string>>): void {
    this.#lastLossAt = this.env.clock.now();
    if (!this.#replaying.has(worker)) this.#otherLosses++;
    for (const job of taskJobsOf(this.state)) {
      const { jobId } = job;
      if (this.state.failures.has(jobId)) continue;
      const known = this.#checks.get(jobId);
      const check = known ?? { job, running: new Set() };
      check.next = { worker, mark: checkpoints[jobId] ?? '' };
      if (!known) void this.#follow(check);
    }
  }

  /** The jobs whose tasks must make nothing on this worker. */
  pausedAt(workerId: string): string[] {
    const paused = [...this.#checks.values()].filter((check) => check.cancelPause && !check.running.has(workerId));
    return [
      ...this.state.failures.keys(),
      ...paused.map(({ job }) => job.jobId),
      ...(this.#reserved.get(workerId) ?? []),
    ];
  }

  close(): void {
    this.#scope.close();
  }

  async #follow(check: Check): Promise<void> {
    const { state } = this;
    const { jobId, jobName } = check.job;
    this.#checks.set(jobId, check);
    let failure: FeedError | undefined;
    for (let suspect = check.next; suspect && !failure; suspect = check.next) {
      check.next = undefined;
      const scope = new Scope(this.#scope.signal);
      void this.#closeWhenMoot(scope, jobId, suspect);
      failure = await this.#judge(check, suspect, scope.signal);
      scope.close();
    }
    check.cancelPause?.();
    this.#checks.delete(jobId);
    if (this.#scope.signal.aborted) return;
    if (failure) {
      for (const id of state.failures.keys())
        if (!state.jobs.has(id) && !state.connected.has(id)) state.failures.delete(id);
      state.failures.set(jobId, failure);
      logEvent('warn', 'job_failed', failure.message, { jobId, jobName });
    }
    this.onChange();
  }

  /** The job may end, and a worker that comes back has not crashed. */
  async #closeWhenMoot(scope: Scope, jobId: string, { worker }: Suspect): Promise<void> {
    while (!scope.signal.aborted && isRead(this.state, jobId) && !this.state.workers.has(worker.id))
      await sleep(this.env.clock, RETRY_MS, scope.signal);
    scope.close();
  }

  async #judge(check: Check, suspect: Suspect, signal: AbortSignal): Promise<FeedError | undefined> {
    const { env, state } = this;
    const isAlive = ({ worker }: Suspect | Loss): boolean => state.workers.has(worker.id);
    const losses: Loss[] = [];
    check.running = new Set(state.workers.keys());
    this.#pause(check, PAUSE_MS);
    for (let refusals = 0; losses.length < MAX_REPLAYS;) {
      await sleep(env.clock, RETRY_MS, signal);
      if (signal.aborted) break;
      // The newest has the least to lose, and a rolling restart comes to it last.
      const free = state
        .availableWorkers()
        .filter(({ id }) => !this.#reserved.has(id))
        .reverse();
      if (free.length === 0) {
        this.#pause(check, PAUSE_MS);
        continue;
      }
      const [worker, otherLosses] = [free[refusals % free.length], this.#otherLosses];
      this.#replaying.add(worker);
      const outcome = await this.#replay(check, suspect, losses, worker, signal);
      if (typeof outcome === 'string') this.#replaying.delete(worker);
      if (outcome === 'passed') break;
      if (outcome === 'refused') {
        refusals++;
        continue;
      }
      check.running.clear();
      this.#pause(check, PAUSE_MS);
      if (!(await this.#calm(signal)) || [suspect, outcome].some(isAlive)) break;
      const earlier = losses.find((loss) => !isAlive(loss) && atSamePlace(loss, outcome));
      // The job's tasks were paused, so what ended another worker meanwhile may have ended this one too.
      if (earlier && otherLosses === this.#otherLosses)
        return crashError(check.job, suspect.worker, [earlier, outcome]);
      losses.push(outcome);
    }
    return undefined;
  }

  async #replay(
    check: Check,
    { worker: lost, mark }: Suspect,
    losses: Loss[],
    worker: WorkerInfo,
    signal: AbortSignal,
  ): Promise<Outcome> {
    const { graphId, keys, numConsumers } = check.job;
    const request = {
      work: { workerId: worker.id, jobId: this.env.newId(), graphId, keys, compression: 'none' },
      lostWorkerId: lost.id,
      mark,
      numConsumers,
      leastMs: this.replayMs * lost.threads,
      leastRows: REPLAY_ROWS * lost.threads + 2 * numConsumers,
    };
    if (losses.length === 0) return replayOn(this.env, worker, request, signal, () => undefined);

    this.#pause(check, LONG_PAUSE_MS);
    const release = this.#reserve(worker);
    let past = false;
    const outcome = await replayOn(this.env, worker, request, signal, (progress) => {
      if (past || !losses.every((loss) => isPast(progress, loss))) return;
      past = true;
      // The element may still lie ahead, and this worker's own task must not get there first.
      check.running = new Set([...this.state.workers.keys()].filter((id) => id !== worker.id));
      release();
    });
    release();
    return outcome;
  }

  #pause(check: Check, mostMs: number): void {
    check.cancelPause?.();
    check.cancelPause = this.env.clock.after(mostMs, () => {
      check.cancelPause = undefined;
      this.onChange();
    });
    this.onChange();
  }

  /** Gives a function that ends the reservation, if it has not lapsed. */
  #reserve({ id }: WorkerInfo): () => void {
    const jobIds = taskJobsOf(this.state).map(({ jobId }) => jobId);
    const release = (): void => {
      cancel();
      if (this.#reserved.get(id) === jobIds) this.#reserved.delete(id);
      this.onChange();
    };
    const cancel = this.env.clock.after(LONG_PAUSE_MS, release);
    this.#reserved.set(id, jobIds);
    this.onChange();
    return release;
  }

  /** Waits until no worker has been lost for a while, or the pause is over. Gives false if `signal` aborts first. */
  async #calm(signal: AbortSignal): Promise<boolean> {
    const { clock } = this.env;
    const since = clock.now();
    const until = (): number => Math.min(Math.max(since, this.#lastLossAt) + CALM_MS, since + PAUSE_MS);
    while (!signal.aborted && clock.now() < until()) await sleep(clock, RETRY_MS, signal);
    return !signal.aborted;
  }
}
