import { invalid } from '../../errors';
import type { Split, Wire } from '../../rpc/protocol';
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

  const held = new Set(request.held);
  const leases = reader.leases.filter((lease) => held.has(lease.sequence));
  const readers = state.readersOf(jobId);
  // Leases shrink towards the end, so that readers finish together.
  const fairUnits = Math.ceil((totalUnits - job.cursor) / (2 * readers.length));
  const fresh = { start: job.cursor, end: job.cursor + Math.min(wantedUnits, fairUnits), skip: 0 };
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
        value: split === fresh ? { ...job, cursor: fresh.end } : { ...job, returned: job.returned.slice(1) },
      },
      { kind: 'reader', id: readerId, value: { ...reader, sequence, leases: [...leases, { sequence, split }] } },
    ],
    reply: { split, askAgain: false },
  };
}
