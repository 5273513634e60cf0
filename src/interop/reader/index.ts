// A server that has never heard of our dispatcher's methods may be TensorFlow's. Any other refusal is thrown again.
import type { ElementSpec } from '../../element/spec';
import type { Blocks, Checkpoint } from '../../engine/blocks/block';
import type { Run } from '../../engine/plan/stage';
import { FeedError, hasCode } from '../../errors';
import type { ServiceNode } from '../../graph/node';
import type { JobConnection } from '../../reader/job-connection';
import { onAbort, Scope } from '../../util/signals';
import { readTensorFlow } from './read-tensorflow';
import { TensorFlowJob } from './tensorflow-job';

const UNREPEATABLE = "TensorFlow's service cannot start in the middle of an epoch";

/** A dataset whose dispatcher has refused to let a reader join. */
export interface Refused {
  node: ServiceNode;
  connection: JobConnection;
  refusal: unknown;
}

/** TensorFlow counts each pass of a `repeat()` as an epoch. */
const epochsByNode = new WeakMap<ServiceNode, number>();

function nextEpochOf(node: ServiceNode): number {
  const epoch = (epochsByNode.get(node) ?? 0) + 1;
  epochsByNode.set(node, epoch);
  return epoch;
}

async function jobOf({ node, connection, refusal }: Refused, signal: AbortSignal): Promise<TensorFlowJob> {
  const { env, dispatcher, waitOptions, joined } = connection;
  if (node.op !== 'registered' || joined || !hasCode(refusal, 'UNIMPLEMENTED')) throw refusal;
  const job = new TensorFlowJob(env, dispatcher, node.args, { ...waitOptions, signal });
  if (await job.detect()) return job;
  throw refusal;
}

export async function specFromTensorFlow(refused: Refused, signal: AbortSignal): Promise<ElementSpec | undefined> {
  return (await (await jobOf(refused, signal)).structure())?.spec;
}

export interface FallbackOptions {
  /** Counted from 1, if the user has named it. */
  epoch?: number;
  onUnrepeatable(reason: string): void;
  /** Hears of the message that tells the service that the reader has gone. */
  onLeaving(sent: Promise<void>): void;
}

export async function* readFromTensorFlow(
  refused: Refused,
  outer: Run,
  checkpoint: Checkpoint,
  options: FallbackOptions,
): Blocks {
  const scope = new Scope(outer.signal, refused.node.link.signal);
  try {
    const job = await jobOf(refused, scope.signal);
    if (checkpoint[0] !== null || checkpoint[1] > 0)
      throw new FeedError('FAILED_PRECONDITION', `Cannot resume: ${UNREPEATABLE}`);
    options.onUnrepeatable(UNREPEATABLE);
    onAbort(scope.signal, () => options.onLeaving(job.leave()));
    yield* readTensorFlow(job, { ...outer, signal: scope.signal }, options.epoch ?? nextEpochOf(refused.node));
  } finally {
    scope.close();
  }
}
