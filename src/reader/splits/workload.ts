import type { Block } from '../../engine/blocks/block';
import type { GraphNode } from '../../graph/node';
import type { ClientStream } from '../../rpc/calls';
import type { Missing, Split, WorkerFrame, workerMethods } from '../../rpc/protocol';
import type { Arrival } from '../arrivals';
import type { Peer } from '../roster';
import type { Pace } from './pace';

/** A call on which a worker runs a split. */
export interface SplitCall {
  readonly stream: Pick<ClientStream<typeof workerMethods.readSplit>, 'call' | 'poll' | 'read' | 'readAhead'>;
  /** Lets the worker begin, after a handshake. */
  goAhead(): void;
  /** For a call whose frames tell of elements that stay on the worker. */
  arrivalOf?(frame: WorkerFrame): Arrival | undefined;
  close(): void;
}

export interface CallOptions {
  handshake: boolean;
  /** How far the worker may run ahead of what has been taken from the call. */
  windowBytes: number;
  /** How long the worker may keep small elements, if that is longer than it would. */
  lingerMs?: number;
}

/** How well a worker suits a split, from 0, the best, to below 1. `load` is the share of its slots that are taken. */
export type Rank = (peer: Peer, load: number) => number;

/** What a feed's splits are. `whole` is the range that the assigner gave, of which a call may run a part. */
export interface Workload {
  /** A split begins with a wait for a store, so at least this many next ones are begun early, whatever the budget. */
  remote?: number;
  readonly pace: Pace;
  /** Whether each unit is exactly one element. */
  readonly dense: boolean;
  /** Infinity where that is not known. */
  readonly units: number;
  readonly maxUnits: number;
  /** The pipeline whose first pass should run before its second starts. */
  readonly repeating?: GraphNode;
  /** The elements stay on the workers. */
  readonly held?: true;
  /** Other readers ask the same workers for the same splits. */
  readonly shares?: boolean;
  /** How many bytes to run ahead, given what the reader may buffer. Default: that. */
  budget?(readerBytes: number): number;
  /** The fewest units that are worth a split. */
  leastUnits?(budgetBytes: number): number;
  call(peer: Peer, split: Split, whole: Split, options: CallOptions): SplitCall;
  /** Runs the map that a worker has left to the reader. */
  widen?(block: Block): Block;
  rank?(whole: Split): Rank | undefined;
  /** Has the chunks held again that `peer` could not get. */
  recover?(whole: Split, peer: Peer, missing: Missing): Promise<void>;
  /** No worker will be asked for any of it again. */
  onSettled?(whole: Split): void;
  /** Words for some units, and the first source positions that they read. */
  describe(start: number, end: number): string;
  positionsOf(start: number, end: number, whole: Split): Promise<number[]>;
}
