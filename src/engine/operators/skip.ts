import type { GraphNode } from '../../graph/node';
import { aCount } from '../../util/checks';
import type { Checkpoint } from '../blocks/block';
import { skipRows } from '../blocks/streams';
import { gathered, reindex } from '../plan/compose';
import { defineOperator } from '../plan/operator';
import { isDense } from '../plan/stage';
import { openStage } from '../run/open';

declare module '../../graph/node' {
  interface Operators {
    skip: { args: { count: number } };
  }
}

export function skipNode(input: GraphNode, count: unknown): GraphNode {
  return { op: 'skip', inputs: [input], args: { count: aCount(count, 'the count of skip()') } };
}

defineOperator('skip', {
  elements: 'moves',
  blursPasses: true,
  leavesOut: ({ args }) => args.count > 0,
  plan({ args: { count } }, [input]) {
    if (isDense(input)) {
      return reindex(input, Math.max(0, input.units - count), ({ index, pass }) => ({
        index: index.map((at) => at + count),
        pass,
      }));
    }
    const cardinality = input.cardinality === null ? null : Math.max(0, input.cardinality - count);
    return gathered<Checkpoint | null>(cardinality, null, async function* (run, from) {
      const blocks = from
        ? openStage(input, run, from)
        : skipRows(openStage(input, count > 0 ? { ...run, selective: true } : run), count);
      for await (const block of blocks) yield block.withCheckpoint([block.checkpoint, 0]);
    });
  },
});
