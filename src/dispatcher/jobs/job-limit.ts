import { FeedError } from '../../errors';
import { isRelayReader, type Wire } from '../../rpc/protocol';
import type { State } from '../state/state';

const DEFAULT_MAX_JOBS = 10_000;

/** A reader that comes back, or joins a job that runs, is never turned away. */
export function checkRoomFor(state: State, { readerId, jobId, jobName }: Wire.Join): void {
  const { maxJobs = DEFAULT_MAX_JOBS, names, connected, readers } = state;
  if (names.size + connected.size < maxJobs || jobId !== '' || names.has(jobName) || connected.has(readerId)) return;
  // A relay reads for a Python client, which has been counted.
  const lone = [...connected.keys()].filter((id) => !readers.has(id) && !isRelayReader(id));
  if (names.size + lone.length < maxJobs || isRelayReader(readerId)) return;
  throw new FeedError(
    'RESOURCE_EXHAUSTED',
    `The dispatcher is at its limit of ${maxJobs} jobs. Raise its maxJobs (--max-jobs), or end some iterations`,
  );
}
