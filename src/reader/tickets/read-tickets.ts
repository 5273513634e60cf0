import type { Blocks, Checkpoint } from '../../engine/blocks/block';
import { breathe, type Run, type Stage } from '../../engine/plan/stage';
import { Widening } from '../../engine/plan/widening';
import { UnorderedMerger } from '../../engine/run/merge';
import { openStage } from '../../engine/run/open';
import type { NumberedGraph } from '../../graph/manifest';
import { optionOf } from '../../graph/walk';
import { currentTrace } from '../../util/files/trace';
import { Scope } from '../../util/signals';
import type { Job } from '../job';
import type { Leased, Leases } from '../splits/leases';
import { SplitFeed } from '../splits/split-feed';
import { callForElements, maxUnitsOf } from '../splits/stage-splits';
import type { Workload } from '../splits/workload';
import { blocksOf, nextCursor } from './cursors';
import { firstPassesOf } from './first-passes';
import { LeasedTickets } from './leased-tickets';
import { Locations } from './locations';
import { membershipOf } from './membership';
import { Pins } from './pins';
import { PlannedQueue } from './planned-queue';
import { type OfficeOptions, TicketOffice } from './ticket-office';
import { WorkerHolders } from './worker-holders';

/** Elements that are ready wait as well on the workers, so tickets that only fetch them need cover only the link. */
const COPYING_BYTES = 32 << 20;

async function* inOrder(feed: SplitFeed, office: TicketOffice, run: Run): Blocks {
  for (let cursor; (cursor = await nextCursor(feed, office));) {
    const ticket = office.ticketOf(cursor.whole);
    let number = cursor.start;
    for await (const block of blocksOf(cursor, feed)) {
      yield block.withCheckpoint(ticket.checkpointAt(number));
      number += block.length;
      await breathe(run);
    }
  }
}

async function* asTheyCome(feed: SplitFeed, office: TicketOffice, run: Run): Blocks {
  const merger = new UnorderedMerger(feed);
  for (let block = merger.poll(); block !== null; block = merger.poll()) {
    if (block) yield block;
    await (block ? breathe(run) : feed.wait());
  }
  if (office.planned.failure) throw office.planned.failure.error;
}

/**
 * Reads a stage that sees across splits. This thread runs it on references, and workers make the elements that come
 * out. With `lease`, it reads only those that the dispatcher gives it.
 */
export async function* readTickets(
  job: Job,
  graph: NumberedGraph,
  stage: Stage,
  outer: Run,
  checkpoint: Checkpoint,
  lease?: (leased: Leased) => Leases,
): Blocks {
  const scope = new Scope(outer.signal);
  const [run, traceFiles] = [{ ...outer, signal: scope.signal }, currentTrace() !== undefined];
  const pins = new Pins(job, membershipOf(job, graph, stage.node, run.keys), scope.signal);
  const locations = new Locations(job, graph, pins, traceFiles, scope.signal);
  const holders = new WorkerHolders(job, graph, pins, locations);

  const widening = job.forwarding ? undefined : Widening.of(stage);
  // Planning goes on while the trainer has the thread, so its time cannot be told from the trainer's.
  const host = { ...run.host, outer: run.host, profile: undefined };
  const planning: Run = { ...run, host, holders, deterministic: lease ? true : run.deterministic };
  const planFrom = (position: number, from: Checkpoint): PlannedQueue =>
    new PlannedQueue((inner) => openStage(widening?.input ?? stage, inner, from), planning, position);
  const options: OfficeOptions = {
    clock: job.env.clock,
    budget: () => holders.ticketBudget(run),
    diagnose: () => holders.diagnose(),
    trainers: () => holders.sharers,
    firstPasses: firstPassesOf(job, stage.node),
  };
  const units = stage.cardinality ?? Infinity;
  const office = lease
    ? new LeasedTickets(planFrom, units, lease, options)
    : new TicketOffice(planFrom(0, checkpoint), options);

  const request = { node: graph.placeOf.get(stage.node) ?? 0, widens: widening !== undefined };
  const pace = job.paces.begin(graph.id, request.node, 'tickets');
  const workload: Workload = {
    pace,
    dense: true,
    units,
    budget: (bytes) =>
      office.onlyCopies && job.args.maxBufferedBytes === undefined ? Math.min(bytes, COPYING_BYTES) : bytes,
    maxUnits: maxUnitsOf(stage.node),
    leastUnits: (budget) => Math.min(office.worthwhileUnits(pace), budget / 4 / Math.max(1, pace.bytesOf(1))),
    call(peer, split, whole, callOptions) {
      const work = { ...job.work, workerId: peer.id, keys: run.keys, traceFiles };
      const recipe = locations.recipeFor(office.ticketOf(whole).part(split), peer);
      return callForElements(job, peer, { ...request, work, split }, callOptions, recipe);
    },
    widen: widening && ((block) => widening.apply(block, run)),
    rank: (whole) => office.ticketOf(whole).rank(),
    recover: (whole, peer, missing) => office.ticketOf(whole).recover(locations, peer, missing),
    onSettled: (whole) => office.settle(whole),
    describe: (start, end) => (end - start === 1 ? 'an element' : `${end - start} elements`),
    positionsOf: (start, end, whole) => office.ticketOf(whole).positionsOf(start, end, run),
  };
  const feed = new SplitFeed(job, workload, run, office);
  try {
    const ordered = !lease && (run.deterministic ?? optionOf(stage.node, 'deterministic') ?? true);
    yield* (ordered ? inOrder : asTheyCome)(feed, office, run);
  } finally {
    scope.close();
    void office.close();
  }
}
