import type { Blocks, Checkpoint } from '../../engine/blocks/block';
import { plan } from '../../engine/plan/plan';
import { isDense, type Run } from '../../engine/plan/stage';
import { openStage } from '../../engine/run/open';
import type { NumberedGraph } from '../../graph/manifest';
import { dispatcherMethods } from '../../rpc/protocol';
import { onAbort } from '../../util/signals';
import type { JobConnection } from '../job-connection';
import { Leases } from './leases';
import { localAssigner } from './split-assigner';
import { SplitFeed } from './split-feed';

/** distributed_epoch: runs the same plan as local iteration, with its splits on workers. */
export function readSplits(connection: JobConnection, graph: NumberedGraph, run: Run, checkpoint: Checkpoint): Blocks {
  const { args, readerId } = connection;
  let leases: Leases | undefined;
  if (args.jobName !== undefined) {
    onAbort(run.signal, () =>
      connection.sendLast(connection.address, dispatcherMethods.leaveJob, {
        jobId: connection.work.jobId,
        readerId,
        ...leases?.unread(),
      }),
    );
  }
  const openFeed: Run['openFeed'] = (stage, inner, first) => {
    const source =
      args.jobName === undefined
        ? localAssigner(first, stage.units)
        : (leases = new Leases(connection, stage.units, isDense(stage)));
    return new SplitFeed(connection, stage, graph.placeOf.get(stage.node) ?? 0, inner, source);
  };
  return openStage(plan(graph.root), { ...run, openFeed }, checkpoint);
}
