import { plan } from '../../engine/plan/plan';
import { isDense } from '../../engine/plan/stage';
import { familyOf, type NumberedGraph } from '../../graph/manifest';
import type { GraphNode, NodeOf } from '../../graph/node';
import { nodesOf } from '../../graph/walk';
import type { Keys } from '../../rpc/protocol';
import type { Job } from '../job';

/** Who a reader is to the workers that hold chunks for it. */
export interface Membership {
  readerId: string;
  /** The same for the readers that may share chunks. */
  cohort: string;
  shard: string;
}

/** The shards whose trainers each plan the whole of a stream. */
export function shardsOf(root: GraphNode): NodeOf<'shard'>[] {
  return nodesOf(root).flatMap((node) =>
    node.op === 'shard' && node.args.count > 1 && !isDense(plan(node)) ? [node] : [],
  );
}

export function membershipOf(job: Job, graph: NumberedGraph, root: GraphNode, keys: Keys): Membership {
  const readerId = job.env.newId();
  if (job.args.jobName !== undefined) return { readerId, cohort: job.work.jobId, shard: '' };
  const shard = shardsOf(root)
    .map(({ args }) => args.index)
    .join();
  if (shard === '') return { readerId, cohort: readerId, shard };
  const { seed, epoch, pass } = keys;
  return { readerId, cohort: [familyOf(graph.manifest), graph.placeOf.get(root), seed, epoch, pass].join(), shard };
}
