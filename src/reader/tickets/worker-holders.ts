import type { Blocks } from '../../engine/blocks/block';
import { changeBlocks } from '../../engine/blocks/streams';
import {
  cycleOf,
  type Expansions,
  type Feed,
  type Holders,
  type HoldOptions,
  remoteStartsOf,
  type Run,
  type SplitStage,
} from '../../engine/plan/stage';
import { hashText, mix } from '../../engine/random/keys';
import { sourcePositions } from '../../engine/run/read';
import { digestsOf, type NumberedGraph } from '../../graph/manifest';
import type { GraphNode } from '../../graph/node';
import { hasFunctions } from '../../graph/walk';
import { plainKeys, type Split } from '../../rpc/protocol';
import type { Diagnosis } from '../../rpc/wait-monitor';
import { shortHash } from '../../graph/signature';
import { onAbort } from '../../util/signals';
import { bufferBudget, type Job } from '../job';
import type { Pace } from '../splits/pace';
import { localAssigner, type SplitAssigner } from '../splits/split-assigner';
import { SplitFeed } from '../splits/split-feed';
import { describeUnits, maxUnitsOf } from '../splits/stage-splits';
import type { Workload } from '../splits/workload';
import { agreedAssigner, AgreedCuts } from './agreed-cuts';
import { BatchLocality } from './batch-locality';
import { RowSource } from './chunks';
import { blocksOf, nextCursor } from './cursors';
import { firstPassesOf } from './first-passes';
import { rankByKey } from './homes';
import type { Locations } from './locations';
import type { Pins } from './pins';
import { PlannedQueue } from './planned-queue';
import { TicketOffice } from './ticket-office';

/** Records are found many times faster than anything is made of them, so few need to be at hand. */
const RAW_SHARE = 1 / 8;
/** Splits that are read in order may be joined, and longer ones take fewer calls. */
const RAW_SHARE_IN_ORDER = 1 / 2;
/** For large batches, workers may hold so many times what the reader buffers. */
const MOST_HELD_PER_BUFFERED = 2;

/** Has a job's workers make and hold the elements that a plan refers to. */
export class WorkerHolders implements Holders {
  /** The most trainers that divide any of the held elements. */
  sharers = 1;
  readonly #feeds = new Set<SplitFeed>();
  /** A stage may be opened for each pass of a `repeat`, and costs the same each time. */
  readonly #paces = new Map<string, Pace>();
  #digests: string[] | undefined;

  constructor(
    private readonly job: Job,
    private readonly graph: NumberedGraph,
    private readonly pins: Pins,
    private readonly locations: Locations,
  ) {}

  diagnose(): Diagnosis | undefined {
    for (const feed of this.#feeds) {
      const slow = feed.slowWorkers();
      if (slow) return slow;
    }
    return undefined;
  }

  openFeed(stage: SplitStage, steps: number, run: Run, first: number): Feed {
    const { node, units } = stage;
    const { request, name, shares, pace } = this.#prepare(node, run, 'splits');
    const homeOf = (start: number): number | undefined => (shares ? mix(hashText(name), start) : undefined);
    // Only a position is about one element.
    const locality = new BatchLocality(pace, this.job.roster, (stage.kind === 'indexed' && run.together) || 0);
    const positionsOf = (start: number, end: number): Promise<number[]> =>
      sourcePositions(stage, start, end, { ...run, holders: undefined });
    const rawShare = cycleOf(stage) ? RAW_SHARE : RAW_SHARE_IN_ORDER;
    const workload: Workload = {
      ...{ pace, units, shares, dense: false, held: true, positionsOf },
      budget: (bytes) => this.#heldBudget(bytes, locality) * (steps === 0 && stage.late().raw ? rawShare : 1),
      maxUnits: cycleOf(stage) ? 1 : maxUnitsOf(node),
      remote: remoteStartsOf(stage),
      repeating: hasFunctions(node) && this.job.args.jobName === undefined ? node : undefined,
      leastUnits: (budget) => locality.leastUnits(budget),
      call: (peer, { start, end, skip }, whole, options) => {
        locality.given(peer);
        const source = new RowSource(
          { ...request, start, end, steps },
          undefined,
          homeOf(whole.start),
          () => positionsOf(start, end),
          node,
        );
        return this.locations.call(peer, source, { ...options, from: skip, urgent: !pace.known });
      },
      rank: ({ start }) => (shares ? rankByKey(homeOf(start) ?? 0) : locality.rank()),
      describe: (start, end) => describeUnits('input', start, end),
    };
    const agrees = shares && workload.maxUnits > 1;
    const assigner = agrees
      ? agreedAssigner(first, units, new AgreedCuts(this.job, name, run.signal))
      : localAssigner(first, units);
    return this.#feedOf(workload, run, assigner);
  }

  holdEach(read: (run: Run) => Blocks, run: Run, { node, position, singly, labelled }: HoldOptions): Expansions {
    const { job, locations } = this;
    const { request, name, shares, pace } = this.#prepare(node, run, 'pieces');
    const planned = new PlannedQueue(read, { ...run, together: undefined }, position);
    const office = new TicketOffice(planned, {
      clock: job.env.clock,
      budget: () => this.ticketBudget(run),
      diagnose: () => undefined,
      trainers: () => 1,
      firstPasses: firstPassesOf(job, node),
      interleaved: singly,
      cuts: shares && !singly ? new AgreedCuts(job, name, run.signal) : undefined,
    });
    const locality = new BatchLocality(pace, job.roster, run.together ?? 0);
    const homeOf = ({ start }: Split): number | undefined => (shares ? mix(hashText(name), start) : undefined);
    const workload: Workload = {
      ...{ pace, units: Infinity, shares, dense: false, held: true },
      budget: (bytes) => this.#heldBudget(bytes, locality),
      maxUnits: singly ? 1 : maxUnitsOf(node),
      leastUnits: (budget) => Math.max(locality.leastUnits(budget), office.worthwhileUnits(pace, run.sharers)),
      call(peer, { start, end, skip }, whole, options) {
        locality.given(peer);
        const ticket = office.ticketOf(whole);
        const source = new RowSource(
          { ...request, start, end, labelled },
          ticket.part({ start, end }),
          homeOf(whole),
          () => ticket.positionsOf(start, end, run),
        );
        return locations.call(peer, source, { ...options, from: skip, urgent: !pace.known });
      },
      rank: (whole) => office.ticketOf(whole).rank(homeOf(whole), locality.rank()),
      recover: (whole, peer, missing) => office.ticketOf(whole).recover(locations, peer, missing),
      onSettled: (whole) => office.settle(whole),
      describe: (start, end) => describeUnits('input', start, end),
      positionsOf: (start, end, whole) => office.ticketOf(whole).positionsOf(start, end, run),
    };
    const feed = this.#feedOf(workload, run, office);
    return {
      async next() {
        const cursor = await nextCursor(feed, office);
        const parent = cursor && office.ticketOf(cursor.whole).checkpointAt(cursor.start);
        return parent && { parent, position: cursor.start, children: blocksOf(cursor, feed) };
      },
      close() {
        feed.close();
        return office.close();
      },
    };
  }

  async *holdWhole(node: GraphNode, run: Run, skip: number): Blocks {
    const { request, pace } = this.#prepare(node, run, 'whole');
    // In every epoch it is the same worker, which keeps what the stage remembers.
    const home = hashText(this.#digestOf(node));
    const positionsOf = (): Promise<number[]> => Promise.resolve([]);
    const workload: Workload = {
      ...{ pace, units: Infinity, maxUnits: 1, dense: false, held: true, positionsOf },
      budget: (bytes) => this.#heldBudget(bytes),
      call: (peer, { start, end, skip: from }, _whole, options) => {
        const source = new RowSource({ ...request, start, end, whole: true }, undefined, home, positionsOf);
        return this.locations.call(peer, source, { ...options, from, urgent: true });
      },
      rank: () => rankByKey(home),
      describe: () => 'the elements',
    };
    const feed = this.#feedOf(workload, run, localAssigner(1, 1));
    try {
      let position = skip;
      yield* changeBlocks(blocksOf(feed.reopen({ start: 0, end: 1, skip }), feed), (block) =>
        block.withCheckpoint([null, (position += block.length) - block.length]),
      );
    } finally {
      feed.close();
    }
  }

  /** A trainer's tickets pin the elements of the other shards that lie between its own. */
  ticketBudget(run: Run): number {
    return ((run.share?.() ?? 1) * this.#heldBudget(bufferBudget(this.job)) * (run.sharers ?? 1)) / this.sharers;
  }

  /** What workers may hold ahead, given what the reader may buffer. */
  #heldBudget(readerBytes: number, locality?: BatchLocality): number {
    const most = this.job.args.maxBufferedBytes ?? MOST_HELD_PER_BUFFERED * readerBytes;
    return Math.min(this.pins.room, most, Math.max(readerBytes, locality?.wantedBytes ?? 0));
  }

  #digestOf(node: GraphNode): string {
    return (this.#digests ??= digestsOf(this.graph.manifest))[this.graph.placeOf.get(node) ?? 0];
  }

  #prepare(node: GraphNode, { keys, sharers = 1 }: Run, kind: string) {
    const place = this.graph.placeOf.get(node) ?? 0;
    const shares = sharers > 1 || this.job.args.jobName !== undefined;
    const pace = this.#paces.get(`${kind} ${place}`) ?? this.job.paces.begin(this.graph.id, place, kind);
    this.#paces.set(`${kind} ${place}`, pace);
    this.sharers = Math.max(this.sharers, sharers);
    const name = shares ? `${this.#digestOf(node)} ${shortHash([this.pins.member.cohort, kind, plainKeys(keys)])}` : '';
    return { request: { node: place, keys, sharers: shares ? sharers : 0 }, name, shares, pace };
  }

  #feedOf(workload: Workload, run: Run, assigner: SplitAssigner): SplitFeed {
    const feed = new SplitFeed(this.job, workload, run, assigner);
    this.#feeds.add(feed);
    onAbort(feed.closed, () => this.#feeds.delete(feed));
    return feed;
  }
}
