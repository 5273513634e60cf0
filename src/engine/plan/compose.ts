import { type Block, type Blocks, type Checkpoint, type Positions, START } from '../blocks/block';
import { skipRows } from '../blocks/streams';
import { openStage } from '../run/open';
import type { Cardinality, Gathered, Indexed, Run, Stage, StageBody } from './stage';

// The shapes that operators have in common.

/** A stage of the input's kind, whose every way of reading goes through `around`. */
export function wrap(input: Stage, around: (read: (run: Run) => Blocks, run: Run) => Blocks): StageBody {
  switch (input.kind) {
    case 'indexed':
      return { ...input, gather: (positions, run) => around((inner) => input.gather(positions, inner), run) };
    case 'streamed':
      return { ...input, read: (start, end, run) => around((inner) => input.read(start, end, inner), run) };
    case 'gathered':
      return { ...input, open: (run, checkpoint) => around((inner) => input.open(inner, checkpoint), run) };
  }
}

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

/** A gathered stage that makes any number of elements of each input element, and remembers nothing between them. */
export function expanding(input: Stage, expand: (block: Block, run: Run) => Blocks): Gathered {
  return gathered<Checkpoint>(null, START, async function* (run, from) {
    for await (const block of openStage(input, run, from)) {
      const { checkpoint } = block;
      let count = 0;
      for await (const part of expand(block, run)) {
        yield part.withCheckpoint([checkpoint, count]);
        count += part.length;
      }
    }
  });
}
