import { familyOf } from '../../graph/manifest';
import { REPORT_INTERVAL_MS, type WorkerInfo } from '../../rpc/protocol';
import type { Clock } from '../../util/clock';
import type { MemberObserver } from '../members';
import type { Presence, State } from '../state/state';
import { serviceVerdict } from '../status';
import { JobHistory } from './job-history';
import type { JobView, ServiceView, WorkerView } from './view';

const MOST_JOBS_SHOWN = 50;
/** Past this many, those that have ended are forgotten early. */
const MOST_JOBS_KEPT = 1000;
const MOST_DEPARTED = 100;

const urgencyOf = ({ endedMsAgo, waitShare }: JobView): number =>
  endedMsAgo === undefined ? waitShare : -1 - endedMsAgo;

/** Remembers what the status page shows of the past. Its timer runs only while there are jobs to show. */
export class History implements MemberObserver {
  readonly #jobs = new Map<string, JobHistory>();
  readonly #jobsByReader = new WeakMap<Presence, JobHistory>();
  readonly #families = new WeakMap<object, string>();
  readonly #joinedAt = new Map<string, number>();
  /** By id, the oldest first. */
  readonly #departed = new Map<string, { worker: WorkerInfo; at: number }>();
  readonly #startedAt: number;
  #cancel: (() => void) | undefined;

  constructor(
    private readonly state: State,
    private readonly clock: Clock,
  ) {
    this.#startedAt = clock.now();
  }

  onReport(presence: Presence): void {
    let job = this.#jobsByReader.get(presence);
    if (!job) {
      const key = this.#keyOf(presence);
      job = this.#jobs.get(key) ?? new JobHistory(key);
      this.#jobs.set(key, job);
      this.#jobsByReader.set(presence, job);
    }
    job.hear(presence, this.clock.now());
    this.#cancel ??= this.clock.after(REPORT_INTERVAL_MS, () => this.#sample());
  }

  onReaderLeft(presence: Presence): void {
    this.#jobsByReader.get(presence)?.leave(presence, this.clock.now());
  }

  onWorkerJoined(id: string): void {
    this.#departed.delete(id);
    if (!this.#joinedAt.has(id)) this.#joinedAt.set(id, this.clock.now());
  }

  onWorkerLeft(worker: WorkerInfo): void {
    this.#joinedAt.delete(worker.id);
    this.#departed.set(worker.id, { worker, at: this.clock.now() });
    const [oldest] = this.#departed.keys();
    if (this.#departed.size > MOST_DEPARTED) this.#departed.delete(oldest);
  }

  view(address: string): ServiceView {
    const [{ state }, now] = [this, this.clock.now()];
    const available = state.availableWorkers().length;
    const jobs = Array.from(this.#jobs.values(), (job) => job.view(available, now));
    const describe = (worker: WorkerInfo, standing: WorkerView['state'], since = now): WorkerView => {
      const { id, threads, adapter = '' } = worker;
      const { busyThreads = 0, elementsPerSecond = 0, bytesPerSecond = 0, memoryBytes = 0 } = state.loads.get(id) ?? {};
      return {
        ...{ id, address: worker.address, state: standing, ageMs: Math.round(now - since), threads, adapter },
        ...{ busyShare: Math.min(1, busyThreads / threads), elementsPerSecond, bytesPerSecond, memoryBytes },
      };
    };
    return {
      uptimeMs: now - this.#startedAt,
      verdict: serviceVerdict(
        state,
        jobs.filter(({ endedMsAgo }) => endedMsAgo === undefined),
      ),
      address,
      jobs: jobs.sort((a, b) => urgencyOf(b) - urgencyOf(a)).slice(0, MOST_JOBS_SHOWN),
      moreJobs: Math.max(0, jobs.length - MOST_JOBS_SHOWN),
      workers: [
        ...Array.from(state.workers.values(), (worker) =>
          describe(worker, worker.draining ? 'draining' : 'serving', this.#joinedAt.get(worker.id)),
        ),
        ...Array.from(this.#departed.values(), ({ worker, at }) =>
          describe(worker, worker.draining ? 'left' : 'lost', at),
        ),
      ],
    };
  }

  close(): void {
    this.#cancel?.();
  }

  #keyOf({ join: { jobName, datasetId } }: Presence): string {
    if (jobName !== '') return `name ${jobName}`;
    const graph = this.state.graphs.get(this.state.datasets.get(datasetId)?.graphId ?? '');
    if (!graph) return `dataset ${datasetId}`;
    if (!this.#families.has(graph)) this.#families.set(graph, `family ${familyOf(graph.manifest)}`);
    return this.#families.get(graph) as string;
  }

  #sample(): void {
    const [workers, now] = [this.state.availableWorkers().length, this.clock.now()];
    for (const [key, job] of this.#jobs)
      if (!job.sample(workers, now) || (job.ended && this.#jobs.size > MOST_JOBS_KEPT)) this.#jobs.delete(key);
    this.#cancel = this.#jobs.size > 0 ? this.clock.after(REPORT_INTERVAL_MS, () => this.#sample()) : undefined;
  }
}
