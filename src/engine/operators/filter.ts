import { NDArray } from '../../element/ndarray';
import { isTensor } from '../../element/snapshot';
import { invalid } from '../../errors';
import type { UserFunction } from '../../graph/function-types';
import type { GraphNode, NoArgs } from '../../graph/node';
import { userFunction } from '../../graph/user-function';
import { FILTERED } from '../blocks/gap';
import { defineOperator } from '../plan/operator';
import { Invoker } from '../run/invoke';

declare module '../../graph/node' {
  interface Operators {
    filter: { args: NoArgs; fn: UserFunction };
  }
}

export function filterNode(input: GraphNode, keep: unknown): GraphNode {
  return { op: 'filter', inputs: [input], args: {}, fn: userFunction(keep, 'the function given to filter()') };
}

function toVerdict(result: unknown): boolean {
  // These would always count as true.
  if (result instanceof NDArray || ArrayBuffer.isView(result) || isTensor(result))
    throw invalid('a boolean', "the function's result", result);
  return Boolean(result);
}

defineOperator('filter', {
  elements: 'filters',
  holes: 'silent',
  kernel(node) {
    const invoker = new Invoker(node, node.fn, true, ({ host }) => host.onRandomFilter?.(node));
    return async function* ([blocks], run) {
      for await (const block of blocks) {
        for await (const [inputs, verdicts] of invoker.results(block, run, toVerdict)) {
          const gaps = verdicts.views().map((keep, at) => verdicts.gaps?.[at] ?? (keep ? undefined : FILTERED));
          yield gaps.some(Boolean) ? inputs.withGaps(gaps) : inputs;
        }
      }
    };
  },
});
