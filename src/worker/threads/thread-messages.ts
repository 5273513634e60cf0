import type { RelayProgress } from '../../interop/relay';
import type { Wire, WorkerFrame } from '../../rpc/protocol';
import type { Credentials } from '../../rpc/security/credentials';
import type { Link } from '../../storage/messages';
import type { GpuLink } from '../../tfjs/webgpu/messages';
import type { Restrictions } from '../options';
import type { HoldOrder, Order, TaskStatus } from '../orders';

/** What a worker's server asks of an executor's thread. */
export type Command =
  | { name: 'answer'; order: Order; callId: number }
  | { name: 'hold'; order: HoldOrder; holdId: number }
  | { name: 'nextChunk'; holdId: number; key: string; bytes: number }
  | { name: 'endHold'; holdId: number }
  | { name: 'leave'; request: Wire.LeaveTaskRequest }
  | { name: 'dropTask'; jobId: string }
  | { name: 'statusOf'; jobId: string }
  | { name: 'pauseTasks'; jobIds: string[] }
  | { name: 'forgetGraph'; graphId: string }
  | { name: 'finishRounds' }
  | { name: 'ping' };

export interface Reply {
  id: number;
  result?: boolean | RelayProgress | TaskStatus | WorkerFrame;
  /** Whether functions have left callbacks, globals or much memory behind. Told only when nothing else runs. */
  leftovers?: boolean;
}

export interface ThreadSetup {
  livenessTimeoutMs?: number;
  functionMemoryMb: number;
  trust: Restrictions & { credentials?: Credentials };
  storage?: Link;
  gpu?: GpuLink;
  /** Shared memory, which the server can read while the thread is held. Its slots follow. */
  activity: Float64Array;
}

/** The position of the element that a function last started on. The engine writes this one. */
export const POSITION_SLOT = 0;
/** Rises while the thread's event loop runs. */
export const PULSE_SLOT = 1;
/** The system's number for the thread. */
export const SYSTEM_ID_SLOT = 2;
/** Once the thread has found that it holds too much memory, the limit in bytes that it has passed. */
export const EXCESS_SLOT = 3;
/** Totals of what it has made, and of its time in operators and in sending. */
export const ELEMENTS_SLOT = 4;
export const BYTES_SLOT = 5;
export const BUSY_SLOT = 6;
/** The bytes of its objects and buffers, garbage included, at its last pulse. */
export const HELD_SLOT = 7;
/** Written by the server: what it may hold while all threads together hold too much, and otherwise 0. */
export const ALLOWANCE_SLOT = 8;
export const SLOTS = 9;
export const PULSE_MS = 100;
