import { countFrom, type Checkpoint, START } from '../blocks/block';
import { BlockReader, reading } from '../blocks/block-reader';
import { gathered, reindex } from '../plan/compose';
import { isDense, type Operator } from '../plan/stage';
import { openStage } from '../run/open';

export const shard: Operator<'shard'> = ({ args: { count, index: own, dropRemainder } }, [input]) => {
  const shareOf = (size: number): number =>
    dropRemainder ? Math.floor(size / count) : Math.max(0, Math.ceil((size - own) / count));
  if (isDense(input)) {
    return reindex(input, shareOf(input.units), ({ index, pass }) => ({
      index: index.map((at) => at * count + own),
      pass,
    }));
  }
  return gathered<Checkpoint>(input.cardinality === null ? null : shareOf(input.cardinality), START, (run, from) => {
    const reader = new BlockReader(openStage(input, run, from));
    return reading([reader], async function* () {
      for (;;) {
        await reader.fill(count);
        const groups = await reader.take(count * Math.max(1, Math.floor(reader.run / count)));
        const share = shareOf(groups?.length ?? 0);
        if (!groups || share === 0) return;
        yield groups.select(countFrom(own, share, count)).withCheckpoint([groups.checkpoint, 0]);
      }
    });
  });
};
