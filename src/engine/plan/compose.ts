import type { GraphNode } from '../../graph/node';
import { type Blocks, type Checkpoint, type Positions, START } from '../blocks/block';
import { skipRows } from '../blocks/streams';
import { childrenOf, expansionsOf } from '../run/expansions';
import { openStage } from '../run/open';
import type { Cardinality, Gathered, Indexed, Kernel, Run, Stage } from './stage';

// The shapes that operators have in common.

/** An indexed stage whose elements are those of its input at other positions. */
export function reindex(input: Indexed, units: number, locate: (positions: Positions, run: Run) => Positions): Indexed {
  return {
    ...input,
    units,
    cardinality: input.sparse ? input.cardinality : units,
    gather: (positions, run) => input.gather(locate(positions, run), run),
  };
}

/** A gathered stage that starts from `initial`, or from a state that it has put in a block's checkpoint. */
export function gathered<State>(
  cardinality: Cardinality,
  initial: State,
  open: (run: Run, state: State) => Blocks,
): Gathered {
  return {
    kind: 'gathered',
    cardinality,
    open(run, [state, skip]) {
      const blocks = open(run, (state as State | null) ?? initial);
      return skip > 0 ? skipRows(blocks, skip) : blocks;
    },
  };
}

/** A place in an input, with the number of elements before it where workers have needed that. */
type Parent = readonly [...Checkpoint, position?: number];

/** A gathered stage that makes any number of elements of each input element, and remembers nothing between them. */
export function expanding(node: GraphNode, input: Stage, kernel: Kernel): Gathered {
  return gathered<Parent>(null, START, (run, [state, skip, position = 0]) => {
    const read = (inner: Run): Blocks => openStage(input, inner, [state, skip]);
    const expansions = expansionsOf(read, kernel, run, { node, position });
    return childrenOf(expansions, run, (parent, at): Parent => (run.holders ? [...parent, at] : parent));
  });
}
