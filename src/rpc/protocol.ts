import type { NDArray } from '../element/ndarray';
import type { ErrorData } from '../util/error-data';
import { Dispatcher, Worker } from './generated/tensorfeed/v1/service_pb';
import type { Compression } from './network';

export type * as Wire from './generated/tensorfeed/v1/service_pb';

export const dispatcherMethods = Dispatcher.method;
export const workerMethods = Worker.method;

export const DISPATCHER_SERVICE = Dispatcher.typeName;
export const WORKER_SERVICE = Worker.typeName;

/** How often busy readers and workers tell the dispatcher how they are doing. */
export const REPORT_INTERVAL_MS = 2000;

export const PROCESSING_MODES = ['distributed_epoch', 'parallel_epochs'] as const;
export type ProcessingMode = (typeof PROCESSING_MODES)[number];

/** The messages that both sides keep, as plain data. proto/ describes their fields. */
export interface WorkerInfo {
  id: string;
  address: string;
  threads: number;
  draining: boolean;
  drained: boolean;
  adapter?: string;
}

export interface Keys {
  seed: number;
  seeded: boolean;
  branch: number;
  epoch: number;
  pass: number;
}

export interface Split {
  start: number;
  end: number;
  skip: number;
  mark?: string;
}

export const plainWorker = ({ id, address, threads, draining, drained, adapter }: WorkerInfo): WorkerInfo => ({
  id,
  address,
  threads,
  draining,
  drained,
  ...(adapter && { adapter }),
});
export const plainSplit = ({ start, end, skip, mark }: Split): Split => ({ start, end, skip, ...(mark && { mark }) });

export function plainKeys(keys: Keys | undefined): Keys {
  const { seed = 0, seeded = false, branch = 0, epoch = 0, pass = 0 } = keys ?? {};
  return { seed, seeded, branch, epoch, pass };
}

/** A chunk that a worker holds: rows [first, first + length) of what it was asked for. */
export interface ChunkSummary {
  key: string;
  first: number;
  length: number;
  bytes: number;
  holes: { at: number; kind: 'hole' | 'vacant'; error?: ErrorData }[];
  labels?: NDArray<'uint32'>;
}

/** How many bytes a worker can hold for one reader, and how many pinned chunks it has ever dropped for want of more. */
export interface Room {
  bytes: number;
  evictions: number;
}

/** Why a recipe could not be followed. A key has its holder's id before it, and a space between. */
export interface Missing {
  keys: string[];
  workers: string[];
}

/** What a worker sends. proto/ describes the keys. */
export interface WorkerFrame {
  started?: true;
  block?: object;
  narrow?: true;
  forwarded?: number;
  ignored?: ErrorData[];
  /** JSON: the files that functions have read. */
  reads?: string;
  /** The places in the manifest of the filters that have drawn random numbers. */
  randomFilters?: number[];
  end?: { rows: number; busyMs: number };
  times?: number[];
  error?: ErrorData;
  stopping?: true;
  notReady?: string;
  elementSpec?: string;
  held?: ChunkSummary;
  room?: Room;
  missing?: Missing;
}

/** Adds a frame's `times` to meters that lie in the same order. */
export function addTimes(meters: { ms: number }[], times: number[]): void {
  meters.forEach((meter, at) => (meter.ms += times[at] > 0 ? times[at] : 0));
}

export interface Work {
  workerId: string;
  jobId: string;
  jobName: string;
  graphId: string;
  keys: Keys;
  compression: Compression;
  deterministic?: boolean;
  forTask?: boolean;
  traceFiles?: boolean;
  byId?: boolean;
  sharded?: boolean;
}

/** The id of a reader that a worker runs on behalf of one of TensorFlow's clients. */
export const relayReaderId = (taskId: number): string => `relay-${taskId}`;
export const isRelayReader = (readerId: string): boolean => readerId.startsWith('relay-');
