import type { GraphNode, NoArgs } from '../../graph/node';
import type { Block } from '../blocks/block';
import type { Gap } from '../blocks/gap';
import { changeBlocks } from '../blocks/streams';
import { defineOperator } from '../plan/operator';

declare module '../../graph/node' {
  interface Operators {
    ignoreErrors: { args: NoArgs };
  }
}

export const ignoreErrorsNode = (input: GraphNode): GraphNode => ({ op: 'ignoreErrors', inputs: [input], args: {} });

const forgive = (gap: Gap | undefined): Gap | undefined =>
  gap?.kind === 'failed' ? { kind: 'hole', error: gap.error } : gap;

const forgiven = (block: Block): Block => (block.gaps ? block.withGaps(block.gaps.map(forgive)) : block);

defineOperator('ignoreErrors', {
  elements: 'filters',
  holes: 'reported',
  kernel() {
    return ([blocks]) => changeBlocks(blocks, forgiven);
  },
});
