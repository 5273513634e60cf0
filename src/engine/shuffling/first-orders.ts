import type { GraphNode } from '../../graph/node';
import { nodesOf } from '../../graph/walk';

/** The pipeline with the orders that its shuffles had in version 1, so that a state of that can finish its epoch. */
export function inFirstOrders(root: GraphNode): GraphNode {
  const changed = new Map<GraphNode, GraphNode>();
  for (const node of nodesOf(root)) {
    const inputs = node.inputs.map((input) => changed.get(input) ?? input);
    let args: object = node.args;
    if (node.op === 'shuffle' && node.args.strips) args = { ...args, strips: undefined };
    // Their functions may return datasets that shuffle.
    if (node.op === 'flatMap' || node.op === 'interleave') args = { ...args, orders: 1 };
    if (args !== node.args || node.inputs.some((input) => changed.has(input)))
      changed.set(node, { ...node, inputs, args } as GraphNode);
  }
  return changed.get(root) ?? root;
}
