import { FeedError } from '../../errors';
import {
  type Keys,
  plainKeys,
  plainSplit,
  PROCESSING_MODES,
  type Split,
  type Wire,
  type WorkerInfo,
} from '../../rpc/protocol';
import { aCount, oneOf } from '../../util/checks';
import type { Change, Decision, JobRecord, NameRecord, ReaderRecord, Turn } from '../state/records';
import { jobKey, type State } from '../state/state';
import { datasetOf } from './datasets';
import { checkRoomFor } from './job-limit';
import { admitConsumer, keepRound } from './rounds';

export interface Joined {
  jobId: string;
  graphId: string;
  keys: Keys;
  compression: string;
  elementSpec: string;
  finished: boolean;
  round: number;
  roundIsUnsure?: boolean;
  partRead?: boolean;
  leasesInputs?: boolean;
}

export const isAfter = (a: Turn, b: Turn): boolean => a[0] > b[0] || (a[0] === b[0] && a[1] > b[1]);

/** A reader's own record and that of its job. */
export function membershipOf(state: State, jobId: string, readerId: string): { job: JobRecord; reader: ReaderRecord } {
  const job = jobOf(state, jobId);
  const reader = state.readers.get(readerId);
  if (reader?.jobId === jobId) return { job, reader };
  throw new FeedError(
    'ABORTED',
    `This reader of job "${job.name}" was out of touch with the dispatcher for too long, and its share went to others. Start a new iteration`,
  );
}

function jobOf(state: State, jobId: string): JobRecord {
  const job = state.jobs.get(jobId);
  if (job) return job;
  throw new FeedError(
    'ABORTED',
    'The dispatcher no longer has this shared job: it restarted with no workDir, or the job expired. Start a new ' +
      'iteration, and give the dispatcher a workDir so that shared jobs survive a restart',
  );
}

function checkAgreement(jobName: string, running: NameRecord, wanted: NameRecord): void {
  const consumers = ({ numConsumers }: NameRecord): string =>
    numConsumers > 0 ? `numConsumers ${numConsumers}` : 'no numConsumers';
  let difference: string | undefined;
  if (running.graphId !== wanted.graphId) {
    difference =
      `a different dataset: ${running.datasetId}, where this reader has ${wanted.datasetId}. Their operators, data, ` +
      'functions or captured values differ';
  } else if (running.numConsumers !== wanted.numConsumers) {
    difference = `${consumers(running)}, where this reader has ${consumers(wanted)}`;
  } else if (running.processingMode !== wanted.processingMode) {
    difference = `processingMode ${running.processingMode}, where this reader has ${wanted.processingMode}`;
  }
  if (difference)
    throw new FeedError(
      'FAILED_PRECONDITION',
      `Job name "${jobName}" is in use with ${difference}. Use another jobName, or make the readers agree`,
    );
}

export function joinJob(state: State, join: Wire.Join, newJobId: string): Decision<Joined> {
  const { readerId, datasetId, jobName, numConsumers, consumerIndex } = join;
  const processingMode = oneOf(PROCESSING_MODES)(join.processingMode, 'the processing mode');
  if (jobName !== '' && join.jobId !== '') membershipOf(state, join.jobId, readerId);
  const { graphId, compression, elementSpec } = datasetOf(state, datasetId);
  checkRoomFor(state, join);
  const reply: Joined = {
    jobId: readerId,
    graphId,
    keys: plainKeys(join.keys),
    compression,
    elementSpec,
    finished: false,
    round: 0,
  };
  if (jobName === '') return { changes: [], reply };

  const changes: Change[] = [];
  const wanted: NameRecord = { datasetId, graphId, processingMode, numConsumers };
  const name = state.names.get(jobName);
  if (name) checkAgreement(jobName, name, wanted);
  else changes.push({ kind: 'name', id: jobName, value: wanted });

  const turn: Turn = [aCount(join.jobEpoch, 'the epoch'), aCount(join.repetition, 'the repetition')];
  reply.jobId = state.jobIdsByKey.get(jobKey(jobName, turn)) ?? newJobId;
  const job = state.jobs.get(reply.jobId);
  const known = state.readers.has(readerId);
  const expired = !job && name?.expiredThrough !== undefined && !isAfter(turn, name.expiredThrough);
  // Coordinated reads have no end, so a consumer that comes late starts anew.
  if (!known && (job?.closed || (expired && numConsumers === 0)))
    return { changes: [], reply: { ...reply, finished: true } };

  if (job) {
    const begun = processingMode === 'parallel_epochs' ? numConsumers === 0 : job.cursor > 0;
    reply.keys = job.keys;
    reply.partRead = begun && !known && !state.readersOf(reply.jobId).some(([id]) => state.connected.has(id));
    reply.leasesInputs = job.cursor > 0 && !job.outputs;
  } else
    changes.push({
      kind: 'job',
      id: reply.jobId,
      value: { name: jobName, turn, keys: reply.keys, closed: false, cursor: 0, returned: [] },
    });
  if (numConsumers > 0) {
    const admission = admitConsumer(state, reply.jobId, join);
    changes.push(...admission.changes);
    Object.assign(reply, admission.reply);
  }
  if (!known)
    changes.push({
      kind: 'reader',
      id: readerId,
      value: { jobId: reply.jobId, consumerIndex, sequence: 0, leases: [] },
    });
  return { changes, reply };
}

/** Drops readers of one job, and gives `unread` to those that remain. */
export function dropReaders(jobId: string, job: JobRecord, readerIds: string[], unread: Split[]): Change[] {
  const changes = readerIds.map((id): Change => ({ kind: 'reader', id }));
  if (unread.length > 0)
    changes.push({ kind: 'job', id: jobId, value: { ...job, returned: [...job.returned, ...unread] } });
  return changes;
}

export function leaveJob(state: State, { jobId, readerId, sequence, unread }: Wire.LeaveJobRequest): Decision {
  const [job, reader] = [state.jobs.get(jobId), state.readers.get(readerId)];
  if (!job || reader?.jobId !== jobId) return { changes: [], reply: undefined };
  const unseen = reader.leases.filter((lease) => lease.sequence > sequence).map(({ split }) => split);
  const changes = dropReaders(jobId, job, [readerId], [...unread.map(plainSplit), ...unseen]);
  return { changes: [...changes, ...keepRound(state, jobId, reader.consumerIndex)], reply: undefined };
}

/** Gives the workers that a reader has yet to read. With none, the epoch is over for later readers too. */
export function finishEpoch(
  state: State,
  { jobId, workerIds }: Pick<Wire.FinishEpochRequest, 'jobId' | 'workerIds'>,
): Decision<WorkerInfo[]> {
  const job = jobId === '' ? undefined : jobOf(state, jobId);
  const seen = new Set(workerIds);
  const unread = job?.closed ? [] : state.availableWorkers().filter(({ id }) => !seen.has(id));
  const closes = job && !job.closed && unread.length === 0;
  return { changes: closes ? [{ kind: 'job', id: jobId, value: { ...job, closed: true } }] : [], reply: unread };
}
