import { type Blocks, type Checkpoint, START } from '../blocks/block';
import { changeBlocks, skipRows } from '../blocks/streams';
import { isDense, type Run, type SplitStage, type Stage } from '../plan/stage';
import { openReferences } from '../references/open-references';
import { FIRST_SPLIT, MergedSplits, type SplitsState } from './merged-splits';
import { readIndexed } from './read';
import { readAhead } from './read-ahead';

function openSplits(stage: SplitStage, run: Run, [state, skip]: Checkpoint): Blocks {
  if (!isDense(stage)) {
    const elements = new MergedSplits(stage, (state as SplitsState | null) ?? FIRST_SPLIT).elements(run);
    return skip > 0 ? skipRows(elements, skip) : elements;
  }

  let position = skip;
  const blocks = run.openFeed
    ? new MergedSplits(stage, [skip, 0, 0, []]).rows(run)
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
  if (run.holders) return openReferences(stage, run.holders, run, checkpoint);
  const read = (inner: Run): Blocks => openSplits(stage, inner, checkpoint);
  return stage.ahead > 0 && !run.openFeed ? readAhead(read, run, stage.ahead) : read(run);
}
