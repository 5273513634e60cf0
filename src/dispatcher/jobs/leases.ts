import { FeedError, invalid } from '../../errors';
import { plainSplit, type Split, type Wire } from '../../rpc/protocol';
import { aSize } from '../../util/checks';
import type { Change, Decision } from '../state/records';
import type { State } from '../state/state';
import { membershipOf } from './jobs';

export function leaseSplit(
  state: State,
  request: Wire.LeaseSplitRequest,
): Decision<{ split?: Split; askAgain: boolean }> {
  const { jobId, readerId, sequence, totalUnits } = request;
  const wantedUnits = aSize(request.wantedUnits, 'the units of a lease');
  if (!(totalUnits >= 0)) throw invalid('a count', 'the units of a job', totalUnits);
  const { job, reader } = membershipOf(state, jobId, readerId);
  if (sequence <= reader.sequence) {
    return {
      changes: [],
      reply: { split: reader.leases.find((lease) => lease.sequence === sequence)?.split, askAgain: true },
    };
  }

  if (job.cursor > 0 && request.ofOutputs !== (job.outputs !== undefined)) {
    throw new FeedError(
      'FAILED_PRECONDITION',
      `The readers of job "${job.name}" are of different releases, which divide its epochs otherwise. Run one version in all of them`,
    );
  }

  const held = new Set(request.held);
  const leases = reader.leases.filter((lease) => held.has(lease.sequence));
  const readers = state.readersOf(jobId);
  // Leases shrink towards the end, so that readers finish together.
  const fairUnits = Math.ceil((totalUnits - job.cursor) / (2 * readers.length));
  const { mark, markAt } = job.outputs && !(request.markAt > job.outputs.markAt) ? job.outputs : request;
  const outputs = request.ofOutputs ? { mark, markAt } : undefined;
  const end = job.cursor + Math.min(wantedUnits, fairUnits);
  const fresh = plainSplit({ start: job.cursor, end, skip: 0, mark: outputs?.mark });
  const split = job.returned.at(0) ?? (fresh.end > fresh.start ? fresh : undefined);

  if (!split) {
    const askAgain = readers.some(
      ([id, other]) => id !== readerId && other.leases.length > 0 && !state.connected.has(id),
    );
    const changes: Change[] =
      leases.length < reader.leases.length ? [{ kind: 'reader', id: readerId, value: { ...reader, leases } }] : [];
    return { changes, reply: { askAgain } };
  }
  return {
    changes: [
      {
        kind: 'job',
        id: jobId,
        value: split === fresh ? { ...job, cursor: fresh.end, outputs } : { ...job, returned: job.returned.slice(1) },
      },
      { kind: 'reader', id: readerId, value: { ...reader, sequence, leases: [...leases, { sequence, split }] } },
    ],
    reply: { split, askAgain: false },
  };
}
