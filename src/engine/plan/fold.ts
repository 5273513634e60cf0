// For operators that make one element of many.
import { FeedError } from '../../errors';
import type { Block, Blocks } from '../blocks/block';
import { withoutHoles } from '../blocks/streams';
import { readUnits } from '../run/read';
import { breathe, type Indexed, type Run, type SplitStage } from './stage';

/** Blocks with no gaps. A failure is thrown. */
export async function* wholeBlocks(blocks: Blocks, run: Run): Blocks {
  for await (const given of blocks) {
    const block = withoutHoles(given, run);
    const failure = block?.gaps?.find(Boolean)?.error;
    if (failure) throw failure;
    if (block) yield block;
    await breathe(run);
  }
}

/** A stage with an element for every `partUnits` of the input's units, which one thread makes as it reads them. */
export function foldUnits(
  input: SplitStage,
  partUnits: number,
  fold: (number: number, read: () => Blocks, run: Run) => Promise<Block>,
): Indexed {
  if (input.units === Infinity)
    throw new FeedError(
      'FAILED_PRECONDITION',
      'This would never end, as the dataset repeats for ever. Use take(n) first',
    );
  const units = Math.ceil(input.units / partUnits);
  return {
    kind: 'indexed',
    sparse: false,
    units,
    cardinality: units,
    async *gather({ index }, run) {
      for (const number of index) {
        const [start, end] = [number * partUnits, Math.min(input.units, (number + 1) * partUnits)];
        yield await fold(number, () => readUnits(input, start, end, run), run);
      }
    },
  };
}
