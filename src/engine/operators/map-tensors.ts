import type { Element } from '../../element/types';
import { aPath } from '../../graph/file-url';
import type { Callable, UserFunction } from '../../graph/function-types';
import type { GraphNode, NoArgs, NodeOf } from '../../graph/node';
import { userFunction } from '../../graph/user-function';
import { loadRuntime, sharesGpu } from '../../tfjs/runtime';
import { TensorFunction } from '../../tfjs/tensor-function';
import type { Block } from '../blocks/block';
import { defineOperator } from '../plan/operator';
import { iterationOf, type Kernel } from '../plan/stage';
import { Invoker } from '../run/invoke';
import { overlapped } from '../run/overlap';

declare module '../../graph/node' {
  interface Operators {
    mapTensors: { args: NoArgs; fn: UserFunction };
  }
}

export function mapTensorsNode(input: GraphNode, fn: unknown): GraphNode {
  return { op: 'mapTensors', inputs: [input], args: {}, fn: userFunction(fn, 'the function given to mapTensors()') };
}

function kernel(node: NodeOf<'mapTensors'>): Kernel {
  let runner: TensorFunction | undefined;
  let lastIteration: unknown;
  let refreshDue = false;
  const load = async (): Promise<Callable> => {
    // First, as the function may capture tensors.
    const runtime = await loadRuntime();
    const [own, fn] = [(runner ??= new TensorFunction(runtime, aPath)), await node.fn.load()];
    if (refreshDue) own.refresh();
    refreshDue = false;
    return (element, context) => own.call(fn, element as Element, context as object);
  };
  const invoker = new Invoker(node, { load });
  return async function* ([blocks], run) {
    refreshDue ||= lastIteration !== iterationOf(run.host);
    lastIteration = iterationOf(run.host);
    async function* resultsOf(block: Block): AsyncGenerator<Block> {
      for await (const [, results] of invoker.results(block, run, (result) => result as Element)) yield results;
    }
    if (!sharesGpu()) for await (const block of blocks) yield* resultsOf(block);
    else {
      yield* overlapped(blocks, async (element) => {
        const all: Block[] = [];
        for await (const results of resultsOf(element)) all.push(results);
        return all;
      });
    }
  };
}

defineOperator('mapTensors', { elements: 'one-to-one', kernel });
