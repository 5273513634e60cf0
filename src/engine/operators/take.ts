import type { GraphNode } from '../../graph/node';
import { aCount } from '../../util/checks';
import { type Checkpoint, START } from '../blocks/block';
import { gathered, reindex } from '../plan/compose';
import { defineOperator } from '../plan/operator';
import { isDense } from '../plan/stage';
import { openStage } from '../run/open';

declare module '../../graph/node' {
  interface Operators {
    take: { args: { count: number } };
  }
}

export function takeNode(input: GraphNode, count: unknown): GraphNode {
  return { op: 'take', inputs: [input], args: { count: aCount(count, 'the count of take()') } };
}

type State = [taken: number, input: Checkpoint];

defineOperator('take', {
  elements: 'moves',
  plan({ args: { count } }, [input]) {
    if (isDense(input)) return reindex(input, Math.min(count, input.units), (positions) => positions);
    const cardinality = count === 0 ? 0 : input.cardinality === null ? null : Math.min(count, input.cardinality);
    return gathered<State>(cardinality, [0, START], async function* (run, [before, from]) {
      if (before >= count) return;
      let taken = before;
      for await (const block of openStage(input, run, from)) {
        const state: State = [taken, block.checkpoint];
        const length = Math.min(block.length, count - taken);
        if (length < block.length) block.slice(length).drop();
        taken += length;
        yield block.slice(0, length).withCheckpoint([state, 0]);
        if (taken === count) return;
      }
    });
  },
});
