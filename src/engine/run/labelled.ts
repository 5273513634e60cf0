import type { GraphNode } from '../../graph/node';
import type { Block, Checkpoint } from '../blocks/block';
import type { Labeller } from '../plan/operator';
import type { Run, Stage } from '../plan/stage';
import { asReferences } from '../references/reference-block';
import { openStage } from './open';

export type LabelledBlocks = AsyncGenerator<{ block: Block; labels: Uint32Array }, void, undefined>;

/** An input's elements with the labels that `node` gives them. `position` is the number of the one at `from`. */
export async function* labelled(
  node: GraphNode,
  input: Stage,
  label: Labeller,
  run: Run,
  from: Checkpoint,
  position: number,
): LabelledBlocks {
  if (!run.holders) {
    for await (const block of openStage(input, run, from)) yield await label(block, run);
    return;
  }
  const pieces = run.holders.holdEach((inner) => openStage(input, inner, from), run, {
    node,
    position,
    labelled: true,
  });
  try {
    for (let piece; (piece = await pieces.next());) {
      const [state, skip] = piece.parent;
      let count = 0;
      for await (const block of piece.children) {
        yield { block: block.withCheckpoint([state, skip + count]), labels: asReferences(block).labels };
        count += block.length;
      }
    }
  } finally {
    await pieces.close();
  }
}
