import { attachmentsOf, type GraphNode } from '../../graph/node';
import { capturingOnce } from '../../graph/user-function';
import { distributedNodesOf, nodesOf } from '../../graph/walk';

/** The identities of a pipeline's functions, with the values that they capture, at two moments. */
export interface FunctionIdentities {
  now: Map<GraphNode, string>;
  /** A function that runs here may use what it captures as scratch, so it also counts as it was when first seen. */
  first: Map<GraphNode, string>;
}

const firstIdentities = new WeakMap<GraphNode, string>();

export function identifyFunctions(root: GraphNode): FunctionIdentities {
  const nodes = nodesOf(root);
  const sent = distributedNodesOf(root);
  const identities: FunctionIdentities = { now: new Map(), first: new Map() };
  const found = capturingOnce(() => nodes.map((node) => attachmentsOf(node).fn?.identity()));
  for (const [at, node] of nodes.entries()) {
    const identity = found[at];
    if (identity === undefined) continue;
    const first = firstIdentities.get(node) ?? identity;
    firstIdentities.set(node, first);
    identities.now.set(node, identity);
    identities.first.set(node, sent.has(node) ? identity : first);
  }
  return identities;
}
