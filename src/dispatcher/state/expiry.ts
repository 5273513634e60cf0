import { dropReaders, isAfter } from '../jobs/jobs';
import type { Change, NameRecord } from './records';
import type { State } from './state';

export interface Timeouts {
  readerTimeoutMs: number;
  jobTimeoutMs: number;
  datasetTimeoutMs: number;
}

export const DEFAULT_TIMEOUTS: Timeouts = {
  readerTimeoutMs: 10_000,
  jobTimeoutMs: 300_000,
  datasetTimeoutMs: 7 * 24 * 3_600_000,
};

/** A trainer that holds its event loop cannot reconnect to a restarted dispatcher, so recovered readers get longer. */
export const RECOVERY_GRACE_FACTOR = 6;

/** When each unused thing was first found unused, by `kind:id`. Using a thing deletes its entry. */
export type IdleTimes = Map<string, number>;

export interface Sweep {
  changes: Change[];
  blobIds: string[];
  idleSince: IdleTimes;
  /** When the next thing will be overdue, if nothing is used meanwhile. */
  nextDueAt: number;
}

/** Finds what has been unused for too long. What a dropped record refers to goes in a later sweep. */
export function sweep(state: State, before: IdleTimes, now: number, timeouts: Timeouts): Sweep {
  const { readerTimeoutMs, jobTimeoutMs, datasetTimeoutMs } = timeouts;
  const idleSince: IdleTimes = new Map();
  let nextDueAt = Infinity;
  const overdue = (kind: string, id: string, timeoutMs: number): boolean => {
    const since = before.get(`${kind}:${id}`) ?? now;
    idleSince.set(`${kind}:${id}`, since);
    const isDue = now - since >= timeoutMs;
    if (!isDue) nextDueAt = Math.min(nextDueAt, since + timeoutMs);
    return isDue;
  };
  const changes: Change[] = [];

  const busyNames = new Set<string>();
  const namesWithJobs = new Set<string>();
  const revisedNames = new Map<string, NameRecord>();
  for (const [id, job] of state.jobs) {
    const readers = state.readersOf(id);
    const dead = readers.filter(
      ([readerId]) => !state.connected.has(readerId) && overdue('reader', readerId, readerTimeoutMs),
    );
    const unread = dead.flatMap(([, reader]) => reader.leases.map(({ split }) => split));
    changes.push(
      ...dropReaders(
        id,
        job,
        dead.map(([readerId]) => readerId),
        unread,
      ),
    );
    if (readers.length > 0) busyNames.add(job.name);
    if (readers.length > 0 || !overdue('job', id, jobTimeoutMs)) {
      namesWithJobs.add(job.name);
      continue;
    }
    changes.push({ kind: 'job', id }, { kind: 'schedule', id });
    const name = revisedNames.get(job.name) ?? state.names.get(job.name);
    if (name && (!name.expiredThrough || isAfter(job.turn, name.expiredThrough)))
      revisedNames.set(job.name, { ...name, expiredThrough: job.turn });
  }

  const usedDatasets = new Set(state.connected.values());
  const usedGraphs = new Set<string>();
  for (const [id, name] of state.names) {
    if (!busyNames.has(id) && overdue('name', id, jobTimeoutMs) && !namesWithJobs.has(id))
      changes.push({ kind: 'name', id });
    else if (revisedNames.has(id)) changes.push({ kind: 'name', id, value: revisedNames.get(id) });
    usedDatasets.add(name.datasetId);
    usedGraphs.add(name.graphId);
  }

  for (const [id, { kept, graphId }] of state.datasets) {
    const timeoutMs = kept ? datasetTimeoutMs : Math.min(datasetTimeoutMs, jobTimeoutMs);
    if (!usedDatasets.has(id) && overdue('dataset', id, timeoutMs)) changes.push({ kind: 'dataset', id });
    else usedGraphs.add(graphId);
  }

  const usedBlobs = new Set<string>();
  for (const [id, graph] of state.graphs) {
    if (!usedGraphs.has(id)) changes.push({ kind: 'graph', id });
    for (const blobId of graph.blobIds) usedBlobs.add(blobId);
  }
  // A blob is uploaded before the graph that names it.
  const blobIds = [...state.blobIds].filter((id) => !usedBlobs.has(id) && overdue('blob', id, jobTimeoutMs));
  return { changes, blobIds, idleSince, nextDueAt };
}
