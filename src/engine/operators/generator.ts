import { gathered } from '../compose';
import { failureOf } from '../gap';
import { anIterable, contextOf, iterate } from '../invoke';
import { OperatorKey } from '../random';
import type { Operator } from '../stage';

export const generator: Operator<'generator'> = (node) => {
  const key = new OperatorKey(node);
  return gathered(null, null, async function* (run) {
    const { epoch, pass } = run.keys;
    const generate = await node.fn.load();
    let items;
    try {
      items = anIterable(
        await generate(contextOf(key.ofEpoch(run.keys), epoch, 0, pass)),
        'an iterable or an async iterable',
      );
    } catch (error) {
      throw failureOf(node, 0, error).error;
    }
    for await (const block of iterate(items, run, (error, position) => failureOf(node, position, error))) {
      yield block.marked([null, block.index[0]]);
    }
  });
};
