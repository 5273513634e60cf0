import type { GraphNode, NoArgs } from '../../graph/node';
import type { UserFunction } from '../../graph/function-types';
import { userFunction } from '../../graph/user-function';
import { defineOperator } from '../plan/operator';
import { Invoker } from '../run/invoke';

declare module '../../graph/node' {
  interface Operators {
    map: { args: NoArgs; fn: UserFunction };
  }
}

export function mapNode(input: GraphNode, fn: unknown): GraphNode {
  return { op: 'map', inputs: [input], args: {}, fn: userFunction(fn, 'the function given to map()') };
}

defineOperator('map', {
  elements: 'one-to-one',
  kernel(node) {
    const invoker = new Invoker(node, node.fn);
    return async function* ([blocks], run) {
      for await (const block of blocks) {
        for await (const [, results] of invoker.results(block, run)) yield results;
        // The function has had copies, unless there was only one row.
        if (block.selectsCopies && block.length > 1) block.recycle();
      }
    };
  },
});
