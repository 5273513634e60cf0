import { snapshot } from '../../element/snapshot';
import { wrap } from '../plan/compose';
import type { Operator } from '../plan/stage';
import { Invoker } from '../run/invoke';

export const map: Operator<'map'> = (node, [input]) => {
  const invoker = new Invoker(node, node.fn);
  return wrap(input, async function* (read, run) {
    for await (const block of read(run)) {
      for await (const [, results] of invoker.results(block, run, snapshot)) yield results;
    }
  });
};
