import type { UserFunction } from '../../graph/function-types';
import type { GraphNode, NoArgs } from '../../graph/node';
import { userFunction } from '../../graph/user-function';
import { failureOf } from '../blocks/gap';
import { gathered } from '../plan/compose';
import { defineOperator } from '../plan/operator';
import { anIterable, Invoker, iterate } from '../run/invoke';

declare module '../../graph/node' {
  interface Operators {
    generator: { args: NoArgs; fn: UserFunction };
  }
}

export function generatorNode(generate: unknown): GraphNode {
  return { op: 'generator', inputs: [], args: {}, fn: userFunction(generate, 'the function of fromGenerator()') };
}

defineOperator('generator', {
  elements: 'hides',
  name: () => 'fromGenerator',
  plan(node) {
    const invoker = new Invoker(node, node.fn);
    return gathered(null, null, async function* (run) {
      const generate = await invoker.bindSource(run);
      let items;
      try {
        items = anIterable(await generate(), 'an iterable or an async iterable');
      } catch (error) {
        throw failureOf(node, 0, error).error;
      }
      for await (const block of iterate(items, run, (error, position) => failureOf(node, position, error))) {
        yield block.withCheckpoint([null, block.index[0]]);
      }
    });
  },
});
