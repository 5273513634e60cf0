import type { BlockData } from '../engine/blocks/block-wire';
import type { Host } from '../engine/plan/stage';
import type { Meter } from '../engine/run/profile';
import { FeedError, hasCode } from '../errors';
import type { NumberedGraph } from '../graph/manifest';
import type { ServiceArgs } from '../graph/node';
import { isTransient } from '../rpc/calls';
import type { Environment } from '../rpc/network';
import type { Work, WorkerFrame } from '../rpc/protocol';
import type { Diagnosis, WaitOptions } from '../rpc/wait-monitor';
import { fromErrorData } from '../util/error-data';
import type { FileRead, FileTrace } from '../util/files/trace';
import { type Arrival, arrivalOf } from './arrivals';
import type { Forwarding } from './forwarding';
import { NotReady, type Peer, type Roster } from './roster';
import type { Paces } from './splits/pace';

const BUFFERED_BYTES_PER_THREAD = 32 << 20;
const LEAST_BUFFERED_BYTES = 64 << 20;
const MOST_BUFFERED_BYTES = 2 ** 31;

/** Hears how a job is going. */
export interface JobWatch {
  /** Gets the time spent waiting for splits. */
  readonly waitMeter?: Meter;
  /** Set by whatever reads the job: the share of the epoch that has been read, if that is known. */
  progress?: () => number | undefined;
  takeTimes(times: number[]): void;
}

/** What the code that reads from workers needs to know of its job. */
export interface Job {
  readonly env: Environment;
  readonly args: ServiceArgs;
  readonly waitOptions: WaitOptions;
  readonly roster: Roster;
  readonly paces: Paces;
  readonly dispatcherAway: boolean;
  /** The part of a request that is the same for every worker and stage. */
  readonly work: Pick<Work, 'jobId' | 'jobName' | 'graphId' | 'compression' | 'forTask' | 'byId' | 'sharded'>;
  readonly graph?: NumberedGraph;
  readonly watch?: JobWatch;
  /** The elements go to a trainer in another process. */
  readonly forwarding?: Forwarding;
  /** Its part of the default budget, where a later operator reads several datasets. */
  readonly share?: () => number;
  /** Says so if there is no worker to wait for. */
  absence(): Diagnosis | undefined;
  /** Calls back on news from the dispatcher. Gives a function that stops listening. */
  onChange(listener: () => void): () => void;
  /** Words for an error that says where it happened. */
  placeOf(peer: Peer): string | undefined;
}

export function bufferBudget({ args, roster, share }: Job): number {
  const byThreads = Math.max(LEAST_BUFFERED_BYTES, roster.threads * BUFFERED_BYTES_PER_THREAD);
  return args.maxBufferedBytes ?? Math.ceil((share?.() ?? 1) * Math.min(MOST_BUFFERED_BYTES, byThreads));
}

/** A pipeline's own errors come in frames, so such a status means that the worker is gone or is not the one meant. */
export function isWorkerLoss(error: unknown, { listed }: Peer): boolean {
  // Another service's worker may have taken the address of one that the dispatcher has not named lately.
  if (hasCode(error, 'UNAUTHENTICATED')) return !listed;
  return isTransient(error) || hasCode(error, 'UNIMPLEMENTED', 'INTERNAL');
}

export const endedEarly = (): FeedError => new FeedError('UNAVAILABLE', 'The worker ended the call early');

/** Who hears of what workers find beside the elements. */
export interface FrameListener {
  readonly host: Host;
  /** That of a cache which the elements fill. */
  readonly trace: FileTrace | undefined;
}

/** Takes in what frames of every method have in common. */
export function unpackFrame(
  frame: WorkerFrame,
  job: Job,
  { host, trace }: FrameListener,
  { peer, askedAt }: { peer: Peer; askedAt: number },
): { arrival?: Arrival; error?: FeedError } {
  const place = job.placeOf(peer);
  if (frame.notReady !== undefined) throw new NotReady(frame.notReady);
  if (frame.stopping) peer.draining = true;
  else job.roster.answered(peer, askedAt);
  if (frame.times) job.watch?.takeTimes(frame.times);
  for (const ignored of frame.ignored ?? []) host.onIgnored(fromErrorData(ignored, place));
  if (frame.reads !== undefined) trace?.noteRemote(JSON.parse(frame.reads) as FileRead[]);
  if (frame.randomFilters) {
    for (const [node, at] of job.graph?.placeOf ?? [])
      if (frame.randomFilters.includes(at)) host.onRandomFilter?.(node);
  }
  return {
    arrival: frame.block && !job.forwarding ? arrivalOf(frame.block as BlockData, place) : undefined,
    error: frame.error && fromErrorData(frame.error, place),
  };
}
