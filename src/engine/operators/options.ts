import type { GraphNode, PipelineOptions } from '../../graph/node';
import { optionOf } from '../../graph/walk';
import { aBoolean, anInteger, checkOptions } from '../../util/checks';
import { defineOperator } from '../plan/operator';
import { withSeed } from '../random/keys';

declare module '../../graph/node' {
  interface Operators {
    options: { args: PipelineOptions };
  }
}

export function optionsNode(input: GraphNode, options: unknown): GraphNode {
  const args = checkOptions(options, 'withOptions()', { seed: anInteger, deterministic: aBoolean });
  return { op: 'options', inputs: [input], args };
}

defineOperator('options', {
  elements: 'one-to-one',
  name: () => 'withOptions',
  keys: (node) => (keys) => withSeed(keys, optionOf(node, 'seed')),
  around(node) {
    const seed = optionOf(node, 'seed');
    return (read, run) =>
      read({ ...run, keys: withSeed(run.keys, seed), deterministic: run.deterministic ?? node.args.deterministic });
  },
});
