import { FeedError } from '../../errors';
import type { WorkerFrame } from '../../rpc/protocol';
import { unlessCancelled } from '../../util/signals';
import type { Peer } from '../roster';
import type { SplitCall } from './workload';

const MAX_POSITIONS_SHOWN = 8;

/** Clears a worker's losses if it answers `probe`. A successor at its address answers that it is not ready. */
export async function confirmLoss(peer: Peer, probe: SplitCall, signal: AbortSignal): Promise<void> {
  const frame: WorkerFrame | null = await unlessCancelled(probe.stream.read(), signal).catch(() => null);
  probe.close();
  if (frame && frame.notReady === undefined) peer.losses = 0;
}

export function crashError(units: string, positions: number[], crashed: Peer[]): FeedError {
  const shown =
    positions.slice(0, MAX_POSITIONS_SHOWN).join(', ') + (positions.length > MAX_POSITIONS_SHOWN ? ', …' : '');
  const origin = positions.length > 0 ? `, from source position${positions.length > 1 ? 's' : ''} ${shown},` : '';
  return new FeedError(
    'ABORTED',
    `Making ${units} of the epoch${origin} crashed ${crashed.length} workers ` +
      `(${crashed.map((peer) => peer.address).join(', ')}), so it was not tried again. Their logs may say why. ` +
      'Mend that element, or filter it out before the operator that crashes',
  );
}
