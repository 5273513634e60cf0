import type { FeedError } from '../../errors';
import type { ReaderReport, WorkerLoad } from '../../rpc/generated/tensorfeed/v1/status_pb';
import type { Wire, WorkerInfo } from '../../rpc/protocol';
import type {
  Change,
  DatasetRecord,
  GraphRecord,
  JobRecord,
  NameRecord,
  ReaderRecord,
  ScheduleRecord,
  Turn,
} from './records';

export const jobKey = (name: string, turn: Turn): string => `${turn.join(':')}:${name}`;

/** A connected reader, and what it last said of itself. */
export interface Presence {
  jobId: string;
  join: Wire.Join;
  report?: ReaderReport;
  heardAt?: number;
}

/** All that the dispatcher knows. Decisions read it, and do no I/O. */
export class State {
  readonly datasets = new Map<string, DatasetRecord>();
  readonly graphs = new Map<string, GraphRecord>();
  readonly names = new Map<string, NameRecord>();
  readonly jobs = new Map<string, JobRecord>();
  readonly readers = new Map<string, ReaderRecord>();
  readonly schedules = new Map<string, ScheduleRecord>();
  readonly jobIdsByKey = new Map<string, string>();
  readonly #readerIdsByJob = new Map<string, Set<string>>();

  // The rest lasts no longer than the connections that it comes from, and is not stored.
  readonly workers = new Map<string, WorkerInfo>();
  readonly loads = new Map<string, WorkerLoad>();
  /** By reader id. One of TensorFlow's clients that reads through a relay is present as that relay. */
  readonly presences = new Map<string, Presence>();
  readonly blobIds = new Set<string>();
  /** The dataset of each connected reader. */
  readonly connected = new Map<string, string>();
  /** Readers from before a restart that have not connected since. They may be alive, and holding their event loops. */
  readonly unheard = new Set<string>();
  /** TensorFlow's clients that have stopped sending heartbeats, and have not expired yet. */
  readonly silent = new Set<string>();
  /** By job id: why a job that crashes workers was stopped. */
  readonly failures = new Map<string, FeedError>();
  /** For each coordinated job, the next round of each consumer that has said. */
  readonly progress = new Map<string, number[]>();
  /** Says whose turn it is to hold the next relay. */
  relaysPlaced = 0;
  maxJobs: number | undefined;

  readersOf(jobId: string): [id: string, reader: ReaderRecord][] {
    return [...(this.#readerIdsByJob.get(jobId) ?? [])].map((id) => [id, this.readers.get(id) as ReaderRecord]);
  }

  /** Whether a job has a reader that is connected, or has not had its chance since a restart. */
  isAttended(jobId: string): boolean {
    // A job that is not shared has its reader's id.
    const readerIds = [jobId, ...(this.#readerIdsByJob.get(jobId) ?? [])];
    return readerIds.some((id) => (this.connected.has(id) && !this.silent.has(id)) || this.unheard.has(id));
  }

  availableWorkers(): WorkerInfo[] {
    return [...this.workers.values()].filter((worker) => !worker.draining);
  }

  /** The one way that records change, in recovery as in live operation. */
  apply(change: Change): void {
    const { id } = change;
    switch (change.kind) {
      case 'dataset':
        assign(this.datasets, id, change.value);
        break;
      case 'graph':
        assign(this.graphs, id, change.value);
        break;
      case 'name':
        assign(this.names, id, change.value);
        break;
      case 'schedule':
        if (!change.value) this.progress.delete(id);
        assign(this.schedules, id, change.value);
        break;
      case 'job': {
        const job = change.value ?? this.jobs.get(id);
        if (job) assign(this.jobIdsByKey, jobKey(job.name, job.turn), change.value && id);
        assign(this.jobs, id, change.value);
        break;
      }
      case 'reader': {
        const jobId = (change.value ?? this.readers.get(id))?.jobId ?? '';
        const ids = this.#readerIdsByJob.get(jobId) ?? new Set();
        if (change.value) ids.add(id);
        else {
          ids.delete(id);
          this.unheard.delete(id);
        }
        assign(this.#readerIdsByJob, jobId, ids.size > 0 ? ids : undefined);
        assign(this.readers, id, change.value);
        break;
      }
    }
  }
}

function assign<T>(map: Map<string, T>, id: string, value: T | undefined): void {
  if (value === undefined) map.delete(id);
  else map.set(id, value);
}
