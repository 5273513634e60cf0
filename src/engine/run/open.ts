import { FeedError } from '../../errors';
import { optionOf } from '../../graph/walk';
import { type Blocks, type Checkpoint, START } from '../blocks/block';
import { changeBlocks, skipRows, withoutHoles } from '../blocks/streams';
import { breathe, cycleOf, isDense, type Run, type SplitStage, type Stage } from '../plan/stage';
import { LocalFeed } from './local-feed';
import { type Merger, type MergeState, OrderedMerger, UnorderedMerger } from './merge';
import { readIndexed } from './read';
import { readAhead } from './read-ahead';

/** So many units without an element cannot be chance, even for a random filter on a small dataset. */
const MIN_BARREN_UNITS = 100_000;

export const BARREN_REPEAT = 'repeat() has found no element in pass after pass, and would never end';

export function barrenRepeat(): FeedError {
  return new FeedError('FAILED_PRECONDITION', `${BARREN_REPEAT}. Check the filters and flatMaps around it`);
}

async function* mergeSplits(stage: SplitStage, run: Run, state: MergeState): Blocks {
  const feed = run.openFeed?.(stage, run, state[0]) ?? new LocalFeed(stage, run, state[0]);
  try {
    const cycle = cycleOf(stage);
    // One split at a time on this thread is in order anyway, and only an ordered merge gives checkpoints.
    const oneAtATime = !run.openFeed && !cycle;
    const ordered =
      !feed.shared && (oneAtATime || (run.deterministic ?? optionOf(stage.node, 'deterministic') ?? true));
    const merger: Merger = ordered
      ? new OrderedMerger(feed, stage.units, state, cycle)
      : new UnorderedMerger(feed, cycle);
    const barrenLimit = Math.max(MIN_BARREN_UNITS, 2 * (stage.passUnits ?? Infinity));
    let unitsAtLastElement = 0;
    for (let block = merger.poll(); block !== null; block = merger.poll()) {
      const elements = block && withoutHoles(block, run);
      if (elements) {
        unitsAtLastElement = merger.unitsDone;
        yield elements.withCheckpoint(block?.checkpoint ?? START);
      } else if (merger.unitsDone - unitsAtLastElement > barrenLimit) {
        throw barrenRepeat();
      } else if (!block) await feed.wait();
      if (block) await breathe(run);
    }
  } finally {
    feed.close();
  }
}

function openSplits(stage: SplitStage, run: Run, [state, skip]: Checkpoint): Blocks {
  if (!isDense(stage)) return skipRows(mergeSplits(stage, run, (state as MergeState | null) ?? [0, 0, 0, []]), skip);

  let position = skip;
  const blocks = run.openFeed
    ? mergeSplits(stage, run, [skip, 0, 0, []])
    : readIndexed(stage, skip, stage.units, run, 1);
  return changeBlocks(blocks, (block) => {
    block.checkpoint = [null, position];
    position += block.length;
    return block;
  });
}

/** A stage's elements from `checkpoint` on, with no holes. Each block carries its own checkpoint. */
export function openStage(stage: Stage, run: Run, checkpoint: Checkpoint = START): Blocks {
  if (stage.kind === 'gathered') return stage.open(run, checkpoint);
  const read = (inner: Run): Blocks => openSplits(stage, inner, checkpoint);
  return stage.ahead > 0 && !run.openFeed ? readAhead(read, run, stage.ahead) : read(run);
}
