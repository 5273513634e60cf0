import type { GraphNode } from '../../graph/node';
import { aSize } from '../../util/checks';
import { defineOperator } from '../plan/operator';
import { readAhead } from '../run/read-ahead';

declare module '../../graph/node' {
  interface Operators {
    prefetch: { args: { count: number } };
  }
}

export function prefetchNode(input: GraphNode, count: unknown): GraphNode {
  return { op: 'prefetch', inputs: [input], args: { count: aSize(count, 'the count of prefetch()') } };
}

defineOperator('prefetch', {
  elements: 'one-to-one',
  transparent: true,
  // Tickets run ahead anyway.
  around: (node) => (read, run) => (run.holders ? read(run) : readAhead(read, run, node.args.count)),
  // Inside a split it could not see the next one, so a stage that has splits is read ahead as a whole.
  plan: (_node, [input]) => (input.kind === 'gathered' ? undefined : input),
  ahead: (node, ofInput) => Math.max(node.args.count, ofInput),
});
