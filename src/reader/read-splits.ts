import type { Blocks, Mark } from '../engine/block';
import { openStage } from '../engine/open';
import { plan } from '../engine/plan';
import { isDense, type Run } from '../engine/stage';
import type { NumberedGraph } from '../graph/manifest';
import { dispatcherMethods } from '../rpc/protocol';
import { onAbort } from '../util/signals';
import { Leases } from './leases';
import type { Session } from './session';
import { SplitFeed } from './split-feed';
import { ownCursor } from './split-source';

/** distributed_epoch: runs the same plan as local iteration, with its splits on workers. */
export function readSplits(session: Session, graph: NumberedGraph, run: Run, mark: Mark): Blocks {
  const { args, readerId } = session;
  let leases: Leases | undefined;
  if (args.jobName !== undefined) {
    onAbort(run.signal, () =>
      session.farewell(session.address, dispatcherMethods.leaveJob, {
        jobId: session.work.jobId,
        readerId,
        ...leases?.unread(),
      }),
    );
  }
  const openFeed: Run['openFeed'] = (stage, inner, first) => {
    const source =
      args.jobName === undefined
        ? ownCursor(first, stage.units)
        : (leases = new Leases(session, stage.units, isDense(stage)));
    return new SplitFeed(session, stage, graph.placeOf.get(stage.node) ?? 0, inner, source);
  };
  return openStage(plan(graph.root), { ...run, openFeed }, mark);
}
