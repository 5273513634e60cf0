import { NDArray } from '../../element/ndarray';
import { isTensor } from '../../element/snapshot';
import { invalid } from '../../errors';
import type { UserFunction } from '../../graph/function-types';
import type { GraphNode, NoArgs } from '../../graph/node';
import { userFunction } from '../../graph/user-function';
import { type Block, type Gaps, someGaps } from '../blocks/block';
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

function gapsOf(verdicts: Block): Gaps | undefined {
  const [kept, { gaps }, hole] = [verdicts.views(), verdicts, FILTERED];
  return someGaps(kept.map((keep, at) => gaps?.[at] ?? (keep ? undefined : hole)));
}

defineOperator('filter', {
  elements: 'filters',
  holes: 'silent',
  kernel(node) {
    const invoker = new Invoker(node, node.fn, true, ({ host }) => host.onRandomFilter?.(node));
    return async function* ([blocks], run) {
      for await (const block of blocks) {
        for await (const [inputs, verdicts] of invoker.results(block, run, toVerdict)) {
          const gaps = gapsOf(verdicts);
          yield gaps ? inputs.withGaps(gaps) : inputs;
        }
      }
    };
  },
});
