import type { RelayProgress } from '../interop/relay';
import type { Call } from '../rpc/network';
import type { Wire, WorkerFrame, WorkerInfo } from '../rpc/protocol';

/** A GetElement call of TensorFlow's client, with what the dispatcher has said of its task. */
export interface ElementRequest {
  guest: Wire.Guest;
  start: Wire.Relay;
  dispatcherAddress: string;
  lane: number;
  allowSkip: boolean;
  consumerIndex?: number;
  round?: number;
}

export interface OrderBasis {
  work: Wire.Work;
  self: WorkerInfo;
  modules: string;
  /** The same for the graphs of trainers that each take a shard of one pipeline. */
  family: string;
  paused: boolean;
}

export type HoldOrder = OrderBasis & { method: 'hold'; request: Wire.HoldRowsRequest };

/** Makes the rows of a hold, a chunk at a time. */
export interface ChunkMaker {
  /** Puts about `bytes` of the next rows into native memory under `key`, and gives the frame that tells of them. */
  next(key: string, bytes: number): Promise<WorkerFrame>;
}

/** A request whose graph is at hand, for an executor to answer. It is plain data, so it can cross to a thread. */
export type Order = OrderBasis &
  (
    | { method: 'split'; request: Wire.ReadSplitRequest; inboxCallId?: number }
    | { method: 'task'; request: Wire.ReadTaskRequest }
    | { method: 'round'; request: Wire.ReadRoundRequest }
    | { method: 'spec'; request: Wire.ReadSpecRequest }
    | { method: 'replay'; request: Wire.ReplayTaskRequest }
    | { method: 'element'; request: ElementRequest }
  );

/** Whether it leaves something running when its call has ended. */
export const holdsTask = ({ method }: { method: string }): boolean => ['task', 'round', 'element'].includes(method);

export interface TaskStatus {
  /** JSON: a place that it has passed. Empty for the start. */
  checkpoint: string;
  /** Mostly of elements that wait for its readers. */
  heldBytes: number;
}

/** Runs pipelines for a worker, on this thread or on others. */
export interface Executors {
  /** Resolves when nothing runs for the call any more. Rejects if what ran it was lost. */
  answer(order: Order, call: Call): Promise<RelayProgress | undefined>;
  /** The maker lasts until `signal` aborts. */
  hold(order: HoldOrder, signal: AbortSignal): ChunkMaker | Promise<ChunkMaker>;
  leave(request: Wire.LeaveTaskRequest): void | Promise<void>;
  /** Resolves when nothing runs for the task any more. With `freeMemory`, that is worth more than a warm thread. */
  dropTask(jobId: string, freeMemory?: boolean): Promise<void>;
  statusOf(jobId: string): TaskStatus | undefined | Promise<TaskStatus | undefined>;
  /** The tasks of these jobs make nothing, and all others go on. */
  pauseTasks(jobIds: string[]): void;
  forgetGraph(graphId: string): void;
  /** Stops beginning rounds, and says whether every consumer has had each that was begun. */
  finishRounds(): boolean | Promise<boolean>;
}

/** The native memory in which a worker's threads find a graph's manifest, and keep its caches. */
export const graphSpace = (workerId: string, graphId: string): string => `${workerId}/graph/${graphId}/`;
export const blobSpace = (workerId: string, blobId: string): string => `${workerId}/blob/${blobId}/`;
export const chunkSpace = (workerId: string, key: string): string => `${workerId}/chunk/${key}/`;
export const CONTENT_KEY = 'content';
