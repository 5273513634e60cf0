import type { GraphNode } from '../../graph/node';
import { wrap } from '../plan/compose';
import type { Operator, Stage } from '../plan/stage';
import { readAhead } from '../run/read-ahead';

export { readAhead };

/** How many of a node's elements the prefetches in its stage ask for. */
export function aheadOf(node: GraphNode, inputs: Stage[]): number {
  if (node.op === 'prefetch') return Math.max(node.args.count, inputs[0].ahead);
  const ahead = inputs.reduce((most, input) => Math.max(most, input.ahead), 0);
  return node.op === 'batch' ? Math.ceil(ahead / node.args.size) : ahead;
}

/** Inside a split it could not see the next one, so a stage that has splits is read ahead as a whole. */
export const prefetch: Operator<'prefetch'> = ({ args: { count } }, [input]) =>
  input.kind === 'gathered' ? wrap(input, (read, run) => readAhead(read, run, count)) : input;
