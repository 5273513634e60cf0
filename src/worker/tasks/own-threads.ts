import type { Run } from '../../engine/plan/stage';
import { LocalFeed } from '../../engine/run/local-feed';
import type { NumberedGraph } from '../../graph/manifest';
import { hasFunctions } from '../../graph/walk';
import type { Job } from '../../reader/job';
import { Roster } from '../../reader/roster';
import { localAssigner } from '../../reader/splits/split-assigner';
import { SplitFeed } from '../../reader/splits/split-feed';
import type { Environment } from '../../rpc/network';
import { onAbort } from '../../util/signals';
import type { WorkMeter } from '../executor/work-meter';
import type { Order } from '../orders';

/**
 * Spreads a task's functions over the worker's threads, by reading its splits as a reader with this one worker would.
 * `feeds` gets those that are open.
 */
export function feedsOnOwnThreads(
  env: Environment,
  { self, work }: Order,
  graph: NumberedGraph,
  meter: WorkMeter,
  feeds: Set<SplitFeed>,
): Run['openFeed'] {
  if (self.threads === 1) return undefined;
  return (stage, run, first) => {
    if (!hasFunctions(stage.node)) return new LocalFeed(stage, run, first);
    const roster = new Roster(env.clock);
    roster.add({ ...self, draining: false });
    const job: Job = {
      env,
      args: { processingMode: 'distributed_epoch' },
      // The task's own readers give the notices.
      waitOptions: { clock: env.clock, signal: run.signal, onNotice: () => undefined },
      roster,
      dispatcherAway: false,
      work: {
        jobId: work.jobId,
        jobName: work.jobName,
        graphId: work.graphId,
        compression: 'none',
        forTask: true,
        byId: work.byId,
      },
      graph,
      watch: { takeTimes: (times) => meter.takeTimes(times) },
      absence: () => roster.absence(),
      onChange: () => () => undefined,
      placeOf: () => undefined,
    };
    const feed = new SplitFeed(job, stage, graph.placeOf.get(stage.node) ?? 0, run, localAssigner(first, stage.units));
    feeds.add(feed);
    onAbort(feed.closed, () => feeds.delete(feed));
    return feed;
  };
}
