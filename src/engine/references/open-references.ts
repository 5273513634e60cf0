import { attachmentsOf } from '../../graph/node';
import type { Blocks, Checkpoint } from '../blocks/block';
import { changeBlocks, skipRows } from '../blocks/streams';
import {
  breathe,
  cycleOf,
  type Holders,
  type Indexed,
  isDense,
  isShuffledFiles,
  type Run,
  type SplitStage,
  type Step,
} from '../plan/stage';
import { countThrough, through } from '../plan/steps';
import { childrenOf } from '../run/expansions';
import { FIRST_SPLIT, MergedSplits, type SplitsState, splitsStateAt } from '../run/merged-splits';
import { ReferenceBlock } from './reference-block';

const POSITIONS_PER_BLOCK = 1 << 14;

/** A dense stage needs no worker to say what it has. */
async function* referToPositions({ node, units }: Indexed & SplitStage, run: Run, first: number): Blocks {
  const origin = { kind: 'indexed', bytesPerRow: 0, node, keys: run.keys } as const;
  for (let at = first; at < units; at += POSITIONS_PER_BLOCK) {
    yield ReferenceBlock.of(origin, at, Math.min(POSITIONS_PER_BLOCK, units - at)).withCheckpoint([null, at]);
    await breathe(run);
  }
}

/**
 * How many of a stage's late steps run before its elements are counted, and whether they wait for its splits to be
 * merged. The others run on tickets.
 */
function cutOf(stage: SplitStage, { selective }: Run): { early: number; afterMerge: boolean } {
  const { steps, raw } = stage.late();
  const counting = countThrough(steps, ({ holes }) => holes);
  // What a map gives is mostly cheaper to hold than what it gets, but not than records or encoded images.
  const spares = selective === true || (raw && counting === 0) || steps.slice(counting).some(({ grows }) => grows);
  // Only a few splits of shuffled files are open, however many threads there are.
  const few = isShuffledFiles(stage);
  // A batch draws on every split of a cycle. Elements that are made after the merge lie where their batch will be.
  const costs = ({ maps, node }: Step): boolean => maps || (few && attachmentsOf(node).fn !== undefined);
  const afterMerge = cycleOf(stage) !== undefined && steps.slice(0, counting).some(costs);
  return { early: spares || few ? counting : steps.length, afterMerge };
}

/** References to a stage's elements, in the order and with the checkpoints that the elements have. */
export function openReferences(stage: SplitStage, holders: Holders, run: Run, [saved, skip]: Checkpoint): Blocks {
  if (isDense(stage)) return referToPositions(stage, run, skip);
  const { steps } = stage.late();
  const { early, afterMerge } = cutOf(stage, run);
  const state = (saved as SplitsState | null) ?? FIRST_SPLIT;
  const splits = new MergedSplits(stage, state);
  const held = (inner: Run, count: number): Run => ({
    ...inner,
    openFeed: (_stage, feedRun, first) => holders.openFeed(stage, count, feedRun, first),
  });

  const madeAfterMerge = (outer: Run): Blocks => {
    const merged = (inner: Run): Blocks => splits.rows(held({ ...inner, deterministic: true }, 0));
    const read = (inner: Run): Blocks => through(steps.slice(0, early), merged, inner);
    const expansions = holders.holdEach(read, outer, { node: stage.node, position: state[5] ?? 0 });
    return changeBlocks(childrenOf(expansions, outer, splitsStateAt), (block) => {
      splits.sawElement();
      return block;
    });
  };
  const counted = (inner: Run): Blocks =>
    skipRows(afterMerge ? madeAfterMerge(inner) : splits.elements(held(inner, early)), skip);
  return through(steps.slice(early), counted, run);
}
