import type { Keys, Split } from '../../rpc/protocol';

// What a dispatcher keeps. A work directory stores these as JSON, so a change here needs a new format version.

export interface DatasetRecord {
  graphId: string;
  /** A user holds its id. */
  kept: boolean;
  elementSpec: string;
  compression: string;
}

export interface GraphRecord {
  manifest: string;
  blobIds: string[];
}

/** Orders the jobs of one name. */
export type Turn = [epoch: number, repetition: number];

/** What all readers of a job name agree on. */
export interface NameRecord {
  datasetId: string;
  graphId: string;
  processingMode: string;
  numConsumers: number;
  /** Stands for the jobs up to here that have expired, so that a late reader finds them finished. */
  expiredThrough?: Turn;
}

/** One epoch of a shared job. A lone reader's job has no record. */
export interface JobRecord {
  name: string;
  turn: Turn;
  keys: Keys;
  /** Under parallel_epochs: a reader has ended the epoch. */
  closed: boolean;
  /** Under distributed_epoch: the first unit never leased, and what readers have given back. */
  cursor: number;
  returned: Split[];
  /** Set where the units are a pipeline's outputs: the latest place in them that a reader has told of. */
  outputs?: { mark: string; markAt: number };
}

export interface ReaderRecord {
  jobId: string;
  consumerIndex: number;
  /** That of its newest lease. */
  sequence: number;
  leases: { sequence: number; split: Split }[];
}

/** Which worker gives each round of a coordinated job. */
export interface ScheduleRecord {
  firstRound: number;
  workerIds: string[];
  /** By worker id. */
  addresses: Record<string, string>;
  /** How many rounds have been dealt, which says whose turn is next. */
  dealt: number;
  /** The consumers that have joined since they last started together. */
  joined: number[];
  /** By consumer index: the round at which it left, until a successor joins. */
  leftAt?: Record<number, number | undefined>;
}

export interface RecordsByKind {
  dataset: DatasetRecord;
  graph: GraphRecord;
  name: NameRecord;
  job: JobRecord;
  reader: ReaderRecord;
  schedule: ScheduleRecord;
}

export type Kind = keyof RecordsByKind;

/** Sets a record or, with no value, deletes it. */
export type Change = { [K in Kind]: { kind: K; id: string; value?: RecordsByKind[K] } }[Kind];

/** What a command comes to. The changes are made durable and applied before anyone hears the reply. */
export interface Decision<Reply = undefined> {
  changes: Change[];
  reply: Reply;
}
