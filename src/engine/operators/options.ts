import { optionOf } from '../../graph/walk';
import { wrap } from '../compose';
import { withSeed } from '../random';
import type { Operator } from '../stage';

export const options: Operator<'options'> = (node, [input]) => {
  const seed = optionOf(node, 'seed');
  return wrap(input, (read, run) =>
    read({ ...run, keys: withSeed(run.keys, seed), deterministic: run.deterministic ?? node.args.deterministic }),
  );
};
