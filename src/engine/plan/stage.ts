import type { FeedError } from '../../errors';
import type { GraphNode, ServiceNode } from '../../graph/node';
import type { Keys, Split } from '../../rpc/protocol';
import type { Clock } from '../../util/clock';
import { throwIfCancelled } from '../../util/signals';
import type { Block, Blocks, Checkpoint, Positions } from '../blocks/block';
import type { Meter, Profile } from '../run/profile';

/** A number of elements, Infinity, or null where only running the pipeline can tell. */
export type Cardinality = number | null;

interface Divisible {
  cardinality: Cardinality;
  /** How many pieces the work has. A split is a range of them. */
  units: number;
  /** The units of one pass, under an endless `repeat` whose passes may be empty. */
  passUnits?: number;
}

/** Element i follows from i alone. Each unit is one element or, if the stage is `sparse`, perhaps a hole. */
export interface Indexed extends Divisible {
  kind: 'indexed';
  sparse: boolean;
  gather(positions: Positions, run: Run): Blocks;
}

/** Each unit gives any number of elements. */
export interface Streamed extends Divisible {
  kind: 'streamed';
  /** Set where units are not read one after another. */
  cycle?: Cycle;
  /** About how many elements a unit gives, where units are parts of files. */
  rowsPerUnit?: number;
  /** A unit begins with a wait for a store, which is best spent on another. */
  remote?: boolean;
  /** Gives numbers in proportion to the units' elements. In a cycle, a smaller unit then gives fewer in its turn. See `rekeyed`. */
  sizes?: () => Promise<(unit: number, keys: Keys) => number>;
  read(start: number, end: number, run: Run): Blocks;
}

/** `length` units are open at once, and give `blockLength` elements in turn. All end before each `period` units. */
export interface Cycle {
  length: number;
  blockLength: number;
  period: number;
}

/** One stream, which sees across splits. With a service, it runs on references. */
export interface Gathered {
  kind: 'gathered';
  cardinality: Cardinality;
  open(run: Run, checkpoint: Checkpoint): Blocks;
}

export type StageBody = Indexed | Streamed | Gathered;

interface Planned {
  node: GraphNode;
  /** How many elements to make ahead of their use, where the stage's splits run on the thread that reads it. */
  ahead: number;
  kernel?: Kernel;
  late(): Late;
}

/** What an operator tells its kernel beside the elements. It is JSON. */
export type Detail = number | readonly number[] | undefined;

/** The part of an operator that touches the elements. It runs wherever they are, on any choice of them. */
export type Kernel = (inputs: Blocks[], run: Run, detail?: Detail) => Blocks;

export type Around = (read: (run: Run) => Blocks, run: Run) => Blocks;

/** An operator that works on each element alone, and leaves it or a hole in its place. */
export interface Step {
  node: GraphNode;
  around: Around;
  /** What it makes of the keys for its input. */
  keys?: (keys: Keys) => Keys;
  /** It changes elements. */
  maps: boolean;
  /** It may make them many times larger. */
  grows: boolean;
  /** It makes holes. Those with an error to report count as rows of a split, and silent ones do not. */
  holes?: 'silent' | 'reported';
}

/** A stage as steps that can wait until it is known which elements of `base` are wanted, and where. */
export interface Late {
  base: Stage;
  steps: readonly Step[];
  /** The base gives undecoded records, which cost next to nothing to hold and to move. */
  raw: boolean;
}

/** How to run a pipeline up to and including `node`. */
export type Stage = StageBody & Planned;
export type SplitStage = (Indexed | Streamed) & Planned;

export type Planner = (node: GraphNode) => Stage;

export const isDense = (stage: StageBody): stage is Indexed & { sparse: false } =>
  stage.kind === 'indexed' && !stage.sparse;
export const cycleOf = (stage: StageBody): Cycle | undefined => (stage.kind === 'streamed' ? stage.cycle : undefined);

/** Keys decide what a shuffle's units hold. So whatever reads its input under other keys must size it under those too. Later units repeat the input's. */
export function rekeyed({ sizes, units }: Streamed, change: (keys: Keys, unit: number) => Keys): Streamed['sizes'] {
  return (
    sizes &&
    (async () => {
      const sizeOf = await sizes();
      return (unit, keys) => sizeOf(unit % units, change(keys, unit));
    })
  );
}

export const isShuffledFiles = (stage: StageBody): boolean =>
  stage.kind === 'streamed' && stage.cycle !== undefined && stage.sizes !== undefined;

/** For a cycle whose splits begin with a wait for a store: how many of them begin at one time. */
export function remoteStartsOf(stage: StageBody): number | undefined {
  if (stage.kind !== 'streamed' || !stage.remote || !stage.cycle) return undefined;
  return isShuffledFiles(stage) ? stage.cycle.length : 1;
}

/** One split's elements, as they become ready. */
export interface SplitCursor {
  readonly start: number;
  readonly end: number;
  /** How many of the split's elements have been taken or skipped. */
  readonly offset: number;
  /** How many elements one `take` can give now. */
  readonly ready: number;
  /** Undefined while nothing is ready, and null after the last element. */
  take(most: number): Block | undefined | null;
  close(): void;
}

/** Cuts a stage into splits and runs them, here or on workers. */
export interface Feed {
  /** Whether other readers take splits of the same stage. */
  readonly shared: boolean;
  /** Runs a split that an earlier iteration began. */
  reopen(split: Split): SplitCursor;
  /** The next split: undefined for none yet, null for none ever. Unless `needed`, only one that is running already. */
  next(needed: boolean): SplitCursor | undefined | null;
  /** Resolves when something may have changed. */
  wait(): Promise<void>;
  close(): void;
}

/** What some consecutive elements of an input have become. */
export interface Expansion {
  /** The place of the first of them, and how many came before it. */
  parent: Checkpoint;
  position: number;
  children: Blocks;
}

export interface Expansions {
  next(): Promise<Expansion | undefined>;
  /** Also ends the children that it has given. */
  close(): Promise<void>;
}

export interface HoldOptions {
  node: GraphNode;
  /** How many elements came before the first. */
  position: number;
  /** Each element has an expansion of its own. */
  singly?: boolean;
  /** The node gives each element a label. */
  labelled?: boolean;
}

/** Has workers make elements and hold them, and gives references to those. */
export interface Holders {
  /** The splits of a stage, with only the first `steps` of its late steps. */
  openFeed(stage: SplitStage, steps: number, run: Run, first: number): Feed;
  /** Makes the elements that `read` refers to, however many they turn out to be. */
  holdEach(read: (run: Run) => Blocks, run: Run, options: HoldOptions): Expansions;
  /** Runs a gathered stage on one worker. */
  holdWhole(node: GraphNode, run: Run, skip: number): Blocks;
}

/** What a pipeline needs from the place where it runs. */
export interface Host {
  readonly clock: Clock;
  /** Gets the position of each element as a user's function starts on it, for another thread to read. */
  readonly activity?: Float64Array;
  readonly profile?: Profile;
  /** On a worker, where one iteration has a host for each split. Elsewhere a host serves one whole iteration. */
  readonly jobId?: string;
  /** The job's reader has not built the dataset, so it cannot check that the files are as they were. */
  readonly byId?: boolean;
  /** The host that this is a variant of, within one iteration. */
  readonly outer?: Host;
  readService(node: ServiceNode, run: Run, checkpoint: Checkpoint): Blocks;
  /** Names native memory that lasts as long as the node is of use. */
  spaceFor?(node: GraphNode): string | undefined;
  onIgnored(error: FeedError): void;
  /** Hears that a filter has drawn a random number. It must not throw. */
  onRandomFilter?(node: GraphNode): void;
}

/** The same for all runs of one iteration, and only for those. */
export const iterationOf = (host: Host): string | Host => host.jobId ?? (host.outer ? iterationOf(host.outer) : host);

/** A run whose `onIgnored` also tells `listener`. */
export function hearingIgnored(run: Run, listener: Host['onIgnored']): Run {
  const outer = run.host;
  const onIgnored = (error: FeedError): void => {
    listener(error);
    outer.onIgnored(error);
  };
  return { ...run, host: { ...outer, outer, onIgnored } };
}

export interface Run {
  readonly host: Host;
  readonly keys: Keys;
  readonly signal: AbortSignal;
  /** As a later `withOptions` set it. */
  readonly deterministic?: boolean;
  /** Runs the splits of a stage, from unit `first` on. Without it they run on this thread. */
  readonly openFeed?: (stage: SplitStage, run: Run, first: number) => Feed;
  /** Set while blocks hold references in place of elements. */
  readonly holders?: Holders;
  /** For a stage that runs whole on a worker: has all workers make its input. */
  readonly openRemotely?: (stage: Stage, run: Run) => Blocks;
  /** How many trainers divide these elements among them, by a later `shard`. */
  readonly sharers?: number;
  /** A later operator leaves many of these elements out. */
  readonly selective?: boolean;
  /** How many consecutive elements a later operator joins, so that they had best lie on one worker. */
  readonly together?: number;
  /** In a ticket, the node whose elements go straight into batches of `size`. */
  readonly batched?: { node: GraphNode; size: number };
  /** The part of the iteration's memory budget that this input may fill. Default: all. */
  readonly share?: () => number;
  /** Under coordinated reads, how many consecutive elements make one round. */
  readonly roundSize?: number;
  /** That of the operator that is reading. */
  readonly meter?: Meter;
  /** Hears how many draws a traced `sample` has made in the pass with this key. */
  readonly onDraws?: (sample: number, key: number, draws: number) => void;
  /** Called in place of reading a source, and must throw. */
  readonly probe?: (index: Float64Array) => never;
}

export const withKeys = (run: Run, keys: Partial<Keys>): Run => ({ ...run, keys: { ...run.keys, ...keys } });

/** The run for an input that gives `share` of an operator's elements. */
export const withShare = (run: Run, share: () => number): Run => ({
  ...run,
  share: () => share() * (run.share?.() ?? 1),
});

/** Every loop that may run for long awaits this between blocks. */
export async function breathe({ host, signal }: Run): Promise<void> {
  const turn = host.clock.turn();
  await (turn && host.profile ? host.profile.away(turn) : turn);
  throwIfCancelled(signal);
}
