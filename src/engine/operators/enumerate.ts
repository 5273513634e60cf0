import { singleColumn } from '../../element/columns';
import { NDArray } from '../../element/ndarray';
import type { GraphNode } from '../../graph/node';
import { anInteger } from '../../util/checks';
import { Block, type Checkpoint, countFrom, START } from '../blocks/block';
import { changeBlocks } from '../blocks/streams';
import { gathered } from '../plan/compose';
import { defineOperator } from '../plan/operator';
import { isDense } from '../plan/stage';
import { deferred, NUMBERS, ReferenceBlock } from '../references/reference-block';
import { openStage } from '../run/open';
import { inStep, zipBlocks } from './zip';

declare module '../../graph/node' {
  interface Operators {
    enumerate: { args: { start: number } };
  }
}

export function enumerateNode(input: GraphNode, start: unknown): GraphNode {
  return { op: 'enumerate', inputs: [input], args: { start: anInteger(start, 'the start of enumerate()') } };
}

type State = [count: number, input: Checkpoint];

const paired = (parts: Block[]): Block => zipBlocks([0, 1], parts, 1);

function numbered(block: Block, numbers: Float64Array): Block {
  return paired([new Block(singleColumn(new NDArray('float64', [numbers.length], numbers), true), block), block]);
}

defineOperator('enumerate', {
  elements: 'one-to-one',
  kernel: () => (inputs) => inStep(inputs, paired),
  plan(node, [input]) {
    const { start } = node.args;
    if (isDense(input)) {
      return {
        ...input,
        gather(positions, run) {
          let done = 0;
          const numbers = positions.index.map((at) => start + at);
          return changeBlocks(input.gather(positions, run), (block) =>
            numbered(block, numbers.slice(done, (done += block.length))),
          );
        },
      };
    }
    return gathered<State>(input.cardinality, [0, START], (run, [first, from]) => {
      let count = first;
      return changeBlocks(openStage(input, run, from), (block) => {
        const [state, number] = [[count, block.checkpoint] satisfies State, start + count];
        count += block.length;
        const pairs = run.holders
          ? deferred(node, [ReferenceBlock.of(NUMBERS, number, block.length), block], run)
          : numbered(block, countFrom(number, block.length));
        return pairs.withCheckpoint([state, 0]);
      });
    });
  },
});
