import { type Checkpoint, START } from '../blocks/block';
import { skipRows } from '../blocks/streams';
import { gathered, reindex } from '../plan/compose';
import { isDense, type Operator } from '../plan/stage';
import { openStage } from '../run/open';

type TakeState = [taken: number, input: Checkpoint];

export const take: Operator<'take'> = ({ args: { count } }, [input]) => {
  if (isDense(input)) return reindex(input, Math.min(count, input.units), (positions) => positions);
  const cardinality = count === 0 ? 0 : input.cardinality === null ? null : Math.min(count, input.cardinality);
  return gathered<TakeState>(cardinality, [0, START], async function* (run, [before, from]) {
    if (before >= count) return;
    let taken = before;
    for await (const block of openStage(input, run, from)) {
      const state: TakeState = [taken, block.checkpoint];
      const part = block.slice(0, Math.min(block.length, count - taken));
      taken += part.length;
      yield part.withCheckpoint([state, 0]);
      if (taken === count) return;
    }
  });
};

export const skip: Operator<'skip'> = ({ args: { count } }, [input]) => {
  if (isDense(input)) {
    return reindex(input, Math.max(0, input.units - count), ({ index, pass }) => ({
      index: index.map((at) => at + count),
      pass,
    }));
  }
  const cardinality = input.cardinality === null ? null : Math.max(0, input.cardinality - count);
  return gathered<Checkpoint | null>(cardinality, null, async function* (run, from) {
    const blocks = from ? openStage(input, run, from) : skipRows(openStage(input, run), count);
    for await (const block of blocks) yield block.withCheckpoint([block.checkpoint, 0]);
  });
};
