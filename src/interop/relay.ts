// What the dispatcher and the workers agree on about relays, which hand elements to TensorFlow's clients.
import type { Wire } from '../rpc/protocol';

/**
 * TensorFlow's client keeps one request in flight for each task. So a relay shows as several tasks, its lanes, whose
 * ids follow its own. The ids after those are of empty tasks, which end at the first request.
 */
export const MAX_LANES = 4;
export const IDS_PER_RELAY = 32;

/** Whether every worker relays its own task. Otherwise one relay is the client's reader. */
export function hasOwnTasks({ processingMode, numConsumers }: Wire.Join): boolean {
  return processingMode === 'parallel_epochs' && numConsumers === 0;
}

/** How far a relay has got. Checkpoints are JSON. */
export interface RelayProgress {
  /** Before the first element that the client has not shown that it has, by asking for another. */
  confirmedCheckpoint: string;
  /** Before the first element that has not been sent whole. */
  sentCheckpoint: string;
  roundOffset?: number;
  finished: boolean;
}
