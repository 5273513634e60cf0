import type { Call } from '../rpc/network';
import type { Wire, WorkerInfo } from '../rpc/protocol';

/** A request whose graph is at hand, for an executor to answer. It is plain data, so it can cross to a thread. */
export type Order = { work: Wire.Work; self: WorkerInfo; modules: string } & (
  | { method: 'split'; request: Wire.ReadSplitRequest }
  | { method: 'task'; request: Wire.ReadTaskRequest }
  | { method: 'round'; request: Wire.ReadRoundRequest }
);

/** Runs pipelines for a worker, on this thread or on others. */
export interface Executors {
  /** Resolves when nothing runs for the call any more. Rejects if what ran it was lost. */
  answer(order: Order, call: Call): Promise<void>;
  leave(request: Wire.LeaveTaskRequest): void | Promise<void>;
  /** Resolves when nothing runs for the task any more. */
  dropTask(jobId: string): Promise<void>;
  forgetGraph(graphId: string): void;
  /** Stops beginning rounds, and says whether every consumer has had each that was begun. */
  finishRounds(): boolean | Promise<boolean>;
}

/** The native memory in which a worker's threads find a graph's manifest, and keep its caches. */
export const graphSpace = (workerId: string, graphId: string): string => `${workerId}/graph/${graphId}/`;
export const blobSpace = (workerId: string, blobId: string): string => `${workerId}/blob/${blobId}/`;
export const CONTENT_KEY = 'content';
