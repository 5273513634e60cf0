import type { Run } from '../../engine/plan/stage';
import { LocalFeed } from '../../engine/run/local-feed';
import type { NumberedGraph } from '../../graph/manifest';
import { hasFunctions } from '../../graph/walk';
import type { Job } from '../../reader/job';
import { Roster } from '../../reader/roster';
import { Paces } from '../../reader/splits/pace';
import { localAssigner } from '../../reader/splits/split-assigner';
import { SplitFeed } from '../../reader/splits/split-feed';
import { StageSplits } from '../../reader/splits/stage-splits';
import type { Compression, Environment } from '../../rpc/network';
import type { WorkerInfo } from '../../rpc/protocol';
import { onAbort } from '../../util/signals';
import type { WorkMeter } from '../executor/work-meter';
import type { Order, OrderBasis } from '../orders';

/** Lets a worker read part of a job from some workers, as a reader would. Without `others`, that is from itself for a task. */
export function jobOnWorkers(
  env: Environment,
  { self, work }: OrderBasis,
  graph: NumberedGraph,
  meter: WorkMeter,
  others: WorkerInfo[] | undefined,
  signal: AbortSignal,
): Job {
  const roster = new Roster(env.clock);
  for (const worker of [...(others ?? []), self]) roster.add({ ...worker, draining: false });
  const { jobId, jobName, graphId, byId, sharded } = work;
  const compression = others ? (work.compression as Compression) : 'none';
  return {
    env,
    args: { processingMode: 'distributed_epoch' },
    // The job's own readers give the notices.
    waitOptions: { clock: env.clock, signal, onNotice: () => undefined },
    roster,
    paces: new Paces(),
    dispatcherAway: false,
    work: { jobId, jobName, graphId, compression, forTask: !others, byId, sharded },
    graph,
    watch: { takeTimes: (times) => meter.takeTimes(times) },
    absence: () => roster.absence(),
    onChange: () => () => undefined,
    placeOf: () => undefined,
  };
}

/** Spreads a task's functions over the worker's threads. `feeds` gets those that are open. */
export function feedsOnOwnThreads(
  env: Environment,
  order: Order,
  graph: NumberedGraph,
  meter: WorkMeter,
  feeds: Set<SplitFeed>,
): Run['openFeed'] {
  if (order.self.threads === 1) return undefined;
  return (stage, run, first) => {
    if (!hasFunctions(stage.node)) return new LocalFeed(stage, run, first);
    const job = jobOnWorkers(env, order, graph, meter, undefined, run.signal);
    const feed = new SplitFeed(job, new StageSplits(job, graph, stage, run), run, localAssigner(first, stage.units));
    feeds.add(feed);
    onAbort(feed.closed, () => feeds.delete(feed));
    return feed;
  };
}
