import type { GraphNode } from '../../graph/node';
import { rewrite } from '../../graph/walk';

/** The pipeline with the orders that its shuffles had in version 1, so that a state of that can finish its epoch. */
export const inFirstOrders = (root: GraphNode): GraphNode =>
  rewrite(root, (node) => {
    if (node.op === 'shuffle' && (node.args.strips ?? node.args.spread))
      return { ...node, args: { ...node.args, strips: undefined, spread: undefined } };
    // Their functions may return datasets that shuffle.
    if (node.op !== 'flatMap' && node.op !== 'interleave') return node;
    return { ...node, args: { ...node.args, orders: 1 } } as GraphNode;
  });
