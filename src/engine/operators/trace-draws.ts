import type { GraphNode } from '../../graph/node';
import { Block, type Checkpoint, START } from '../blocks/block';
import { BlockReader } from '../blocks/block-reader';
import { gathered } from '../plan/compose';
import { defineOperator } from '../plan/operator';
import { openStage } from '../run/open';

declare module '../../graph/node' {
  interface Operators {
    /** Makes its input's element at a checkpoint, and gives one list of the `Draws` that this took. */
    traceDraws: { args: { at: Checkpoint } };
  }
}

export type Draws = [sample: number, key: number, draws: number];

export const traceDrawsNode = (input: GraphNode, at: Checkpoint): GraphNode => ({
  op: 'traceDraws',
  inputs: [input],
  args: { at },
});

defineOperator('traceDraws', {
  elements: 'groups',
  name: () => 'sample',
  plan(node, [input]) {
    const here = gathered(1, START, async function* (run) {
      const found = new Map<string, Draws>();
      const onDraws = (sample: number, key: number, draws: number): void => {
        const name = `${sample} ${key}`;
        found.set(name, [sample, key, Math.max(draws, found.get(name)?.[2] ?? 0)]);
      };
      const reader = new BlockReader(openStage(input, { ...run, onDraws }, node.args.at));
      try {
        await reader.fill();
      } finally {
        await reader.close();
      }
      yield new Block([[...found.values()]], { index: Float64Array.of(0), pass: Float64Array.of(0) });
    });
    // On references a plan runs ahead, and one thread draws only what it needs.
    return { ...here, open: (run, from) => run.holders?.holdWhole(node, run, from[1]) ?? here.open(run, from) };
  },
});
