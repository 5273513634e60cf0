import { failureOf } from '../blocks/gap';
import { gathered } from '../plan/compose';
import type { Operator } from '../plan/stage';
import { anIterable, Invoker, iterate } from '../run/invoke';

export const generator: Operator<'generator'> = (node) => {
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
};
