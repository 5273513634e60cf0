import type { Blocks, Checkpoint } from '../blocks/block';
import { BlockReader } from '../blocks/block-reader';
import { streamOf, withoutHoles } from '../blocks/streams';
import type { Expansions, HoldOptions, Kernel, Run } from '../plan/stage';
import { withKernel } from '../references/reference-block';

/** Runs a kernel that may give any number of elements: on this thread or, for references, on workers. */
export function expansionsOf(read: (run: Run) => Blocks, kernel: Kernel, run: Run, options: HoldOptions): Expansions {
  if (run.holders)
    return run.holders.holdEach((inner) => withKernel(options.node, kernel, read(inner), inner), run, options);
  const parents = new BlockReader(read(run));
  let { position } = options;
  return {
    async next() {
      if (!(await parents.fill())) return undefined;
      const block = parents.takeBuffered(options.singly ? 1 : parents.run);
      position += block.length;
      return { parent: block.checkpoint, position: position - block.length, children: kernel([streamOf(block)], run) };
    },
    close: () => parents.close(),
  };
}

/** All children in order, without holes. `stateOf` gives the state from which a stage finds them again. */
export async function* childrenOf(
  expansions: Expansions,
  run: Run,
  stateOf: (parent: Checkpoint, position: number) => unknown,
): Blocks {
  try {
    for (let expansion; (expansion = await expansions.next());) {
      const state = stateOf(expansion.parent, expansion.position);
      let count = 0;
      for await (const block of expansion.children) {
        const part = withoutHoles(block, run);
        if (part) yield part.withCheckpoint([state, count]);
        count += part?.length ?? 0;
      }
    }
  } finally {
    await expansions.close();
  }
}
