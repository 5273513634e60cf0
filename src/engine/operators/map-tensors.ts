import type { Element } from '../../element/types';
import { aPath } from '../../graph/file-url';
import type { Callable } from '../../graph/function-types';
import { loadRuntime } from '../../tfjs/runtime';
import { TensorFunction } from '../../tfjs/tensor-function';
import { wrap } from '../plan/compose';
import { iterationOf, type Operator } from '../plan/stage';
import { Invoker } from '../run/invoke';

export const mapTensors: Operator<'mapTensors'> = (node, [input]) => {
  let runner: TensorFunction | undefined;
  let lastIteration: unknown;
  let refreshDue = false;
  const load = async (): Promise<Callable> => {
    // First, as the function may capture tensors.
    const { tf } = await loadRuntime();
    const [own, fn] = [(runner ??= new TensorFunction(tf, aPath)), await node.fn.load()];
    if (refreshDue) own.refresh();
    refreshDue = false;
    return (element, context) => own.call(fn, element as Element, context as object);
  };
  const invoker = new Invoker(node, { load });
  return wrap(input, async function* (read, run) {
    refreshDue ||= lastIteration !== iterationOf(run.host);
    lastIteration = iterationOf(run.host);
    for await (const block of read(run)) {
      for await (const [, results] of invoker.results(block, run, (result) => result as Element)) yield results;
    }
  });
};
