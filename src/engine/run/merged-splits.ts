import { FeedError } from '../../errors';
import { hasFunctions, optionOf } from '../../graph/walk';
import { BLOCK_ROWS, type Blocks, type Checkpoint } from '../blocks/block';
import { changeBlocks, skipRows, withoutHoles } from '../blocks/streams';
import { breathe, cycleOf, type Run, type SplitStage } from '../plan/stage';
import { LocalFeed } from './local-feed';
import { ProportionalMerger } from './proportional-merge';
import { type Merger, type MergeState, OrderedMerger, UnorderedMerger } from './merge';

/** So many units without an element cannot be chance, even for a random filter on a small dataset. */
const MIN_BARREN_UNITS = 100_000;
/** Resuming inside a block calls the functions again for its earlier elements. */
const MAX_REPEATED_CALLS = 768;

export const BARREN_REPEAT = 'repeat() has found no element in pass after pass, and would never end';

export function barrenRepeat(): FeedError {
  return new FeedError('FAILED_PRECONDITION', `${BARREN_REPEAT}. Check the filters and flatMaps around it`);
}

/** A merger's state, and then how many of its rows have passed, holes included: since that state, and in all. */
export type SplitsState = readonly [...MergeState, passed?: number, position?: number];

export const FIRST_SPLIT: SplitsState = [0, 0, 0, []];

/** The state for a place among merged rows. */
export const splitsStateAt = ([state, passed]: Checkpoint, ...position: [] | [number]): SplitsState => [
  ...(state as MergeState),
  passed,
  ...position,
];

/** One stream of a stage's splits. */
export class MergedSplits {
  #merger: Merger | undefined;
  #unitsAtLastElement = 0;

  constructor(
    private readonly stage: SplitStage,
    private readonly state: SplitsState,
  ) {}

  /** With holes, which their checkpoints count. */
  rows(run: Run): Blocks {
    const passed = this.state[4] ?? 0;
    return passed > 0 ? skipRows(this.#merge(run), passed) : this.#merge(run);
  }

  elements(run: Run): Blocks {
    return changeBlocks(this.rows(run), (block) => {
      const { checkpoint } = block;
      const elements = withoutHoles(block, run);
      if (elements) this.sawElement();
      return elements?.withCheckpoint(checkpoint[0] && checkpoint[1] > 0 ? [splitsStateAt(checkpoint), 0] : checkpoint);
    });
  }

  sawElement(): void {
    this.#unitsAtLastElement = this.#merger?.unitsDone ?? 0;
  }

  async *#merge(run: Run): Blocks {
    const { stage } = this;
    const [nextUnit, turn, takenInTurn, cursors] = this.state;
    const feed = run.openFeed?.(stage, run, nextUnit) ?? new LocalFeed(stage, run, nextUnit);
    try {
      const cycle = cycleOf(stage);
      // One split at a time on this thread is in order anyway, and only an ordered merge gives checkpoints.
      const oneAtATime = !run.openFeed && !cycle;
      const ordered =
        !feed.shared && (oneAtATime || (run.deterministic ?? optionOf(stage.node, 'deterministic') ?? true));
      const mostRows = cycle && !run.openFeed && hasFunctions(stage.node) ? MAX_REPEATED_CALLS : BLOCK_ROWS;
      const from: MergeState = [nextUnit, turn, takenInTurn, cursors];
      const sizeOf = stage.kind === 'streamed' && !feed.shared ? await stage.sizes?.() : undefined;
      let merger: Merger;
      // Splits that gave whatever they had ready would not mix.
      if (cycle && sizeOf)
        merger = new ProportionalMerger(feed, stage.units, from, cycle, (unit) => sizeOf(unit, run.keys), mostRows);
      else if (ordered) merger = new OrderedMerger(feed, stage.units, from, cycle, mostRows);
      else merger = new UnorderedMerger(feed, cycle);
      this.#merger = merger;
      const barrenLimit = Math.max(MIN_BARREN_UNITS, 2 * (stage.passUnits ?? Infinity));
      for (let block = merger.poll(); block !== null; block = merger.poll()) {
        if (block) yield block;
        if (merger.unitsDone - this.#unitsAtLastElement > barrenLimit) throw barrenRepeat();
        await (block ? breathe(run) : feed.wait());
      }
    } finally {
      feed.close();
    }
  }
}
