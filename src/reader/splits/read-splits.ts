import type { Blocks, Checkpoint } from '../../engine/blocks/block';
import { plan } from '../../engine/plan/plan';
import { isDense, isShuffledFiles, type Run } from '../../engine/plan/stage';
import { openStage } from '../../engine/run/open';
import type { NumberedGraph } from '../../graph/manifest';
import { dispatcherMethods } from '../../rpc/protocol';
import { onAbort } from '../../util/signals';
import type { JobConnection } from '../job-connection';
import { shardsOf } from '../tickets/membership';
import { readTickets } from '../tickets/read-tickets';
import { type Leased, Leases } from './leases';
import { localAssigner } from './split-assigner';
import { SplitFeed } from './split-feed';
import { StageSplits } from './stage-splits';

/** distributed_epoch: runs the same plan as local iteration, with all work on elements done by workers. */
export function readSplits(connection: JobConnection, graph: NumberedGraph, run: Run, checkpoint: Checkpoint): Blocks {
  const { args, readerId } = connection;
  let leases: Leases | undefined;
  const lease = args.jobName === undefined ? undefined : (leased: Leased) => (leases = new Leases(connection, leased));
  if (lease) {
    onAbort(run.signal, () =>
      connection.sendLast(connection.address, dispatcherMethods.leaveJob, {
        jobId: connection.work.jobId,
        readerId,
        ...leases?.unread(),
      }),
    );
  }
  const root = plan(graph.root);
  // An epoch that a work directory of version 1 holds is finished in the units in which it was begun.
  if ((root.kind === 'gathered' || isShuffledFiles(root)) && !connection.joined?.leasesInputs) {
    connection.sharded = shardsOf(root.node).length > 0;
    return readTickets(connection, graph, root, run, checkpoint, lease);
  }
  const openFeed: Run['openFeed'] = (stage, inner, first) => {
    const source = lease?.({ units: stage.units, dense: isDense(stage) }) ?? localAssigner(first, stage.units);
    return new SplitFeed(connection, new StageSplits(connection, graph, stage, inner), inner, source);
  };
  return openStage(root, { ...run, openFeed }, checkpoint);
}
