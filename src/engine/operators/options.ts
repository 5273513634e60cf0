import { optionOf } from '../../graph/walk';
import { wrap } from '../plan/compose';
import type { Operator } from '../plan/stage';
import { withSeed } from '../random/keys';

export const options: Operator<'options'> = (node, [input]) => {
  const seed = optionOf(node, 'seed');
  return wrap(input, (read, run) =>
    read({ ...run, keys: withSeed(run.keys, seed), deterministic: run.deterministic ?? node.args.deterministic }),
  );
};
