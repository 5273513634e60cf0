import { isCostlyStep, stepsOf } from './builtin';
import { attachmentsOf, type GraphNode, type PipelineOptions, type ServiceNode } from './node';

/** Every node once, each after its inputs. */
export function nodesOf(root: GraphNode): GraphNode[] {
  const seen = new Set<GraphNode>();
  const visit = (node: GraphNode): void => {
    if (seen.has(node)) return;
    node.inputs.forEach(visit);
    seen.add(node);
  };
  visit(root);
  return [...seen];
}

/** The nodes that come before a `distribute`, with those nodes themselves. */
export function distributedNodesOf(root: GraphNode): Set<GraphNode> {
  return new Set(
    nodesOf(root)
      .filter(({ op }) => op === 'distribute')
      .flatMap(nodesOf),
  );
}

export function isService(node: GraphNode): node is ServiceNode {
  return node.op === 'distribute' || node.op === 'registered';
}

/** Whether it runs a user's functions or costly built-ins, whose cost for an element is worth a thread's while. */
export function hasFunctions(root: GraphNode): boolean {
  return nodesOf(root).some(
    (node) =>
      attachmentsOf(node).fn !== undefined || (node.op === 'builtin' && stepsOf(node.args.tree).some(isCostlyStep)),
  );
}

// Every operator asks these as it is planned, so a long chain would cost its square if they were not remembered.
const optionsByNode = new WeakMap<GraphNode, PipelineOptions>();
const countsByKind = new Map<string, WeakMap<GraphNode, number>>();

function optionsOf(node: GraphNode): PipelineOptions {
  let options = optionsByNode.get(node);
  if (!options) {
    options = node.inputs.length > 0 ? optionsOf(node.inputs[0]) : {};
    if (node.op === 'options') {
      const { seed = options.seed, deterministic = options.deterministic } = node.args;
      options = { seed, deterministic } satisfies Record<keyof PipelineOptions, unknown>;
    }
    optionsByNode.set(node, options);
  }
  return options;
}

/** An option as the last `withOptions` at or before this node set it. */
export function optionOf<K extends keyof PipelineOptions>(node: GraphNode, name: K): PipelineOptions[K] {
  return optionsOf(node)[name];
}

/** The most of something that any path to this node passes before it. `count` finds it in a node, and `kind` names it. */
export function countBefore(node: GraphNode, kind: string, count: (node: GraphNode) => number): number {
  // What a registered dataset holds is not known here, so its readers count from past anything in it.
  const unseenOperators = 1000;
  const counts = countsByKind.get(kind) ?? new WeakMap<GraphNode, number>();
  countsByKind.set(kind, counts);
  let before = counts.get(node);
  if (before === undefined) {
    before = node.op === 'registered' ? unseenOperators : 0;
    for (const input of node.inputs) before = Math.max(before, countBefore(input, kind, count) + count(input));
    counts.set(node, before);
  }
  return before;
}

/**
 * How many operators of this node's kind come before it. It keys the node's randomness, so adding operators of other
 * kinds, or distributing, changes no draw.
 */
export function ordinalOf(node: GraphNode): number {
  return countBefore(node, `operator ${node.op}`, ({ op }) => (op === node.op ? 1 : 0));
}

const seedZeroByNode = new WeakMap<GraphNode, boolean>();

/**
 * Whether a pipeline with no seed uses 0, and not a drawn one. Shards, and parts of an order that is kept, are read by
 * processes that must agree on their draws.
 */
export function defaultsToSeedZero(node: GraphNode): boolean {
  let zero = seedZeroByNode.get(node);
  if (zero === undefined) {
    zero = node.op === 'shard' || pinsItsSeed(node) || node.inputs.some(defaultsToSeedZero);
    seedZeroByNode.set(node, zero);
  }
  return zero;
}

/** Whether this is a shuffle that keeps one order, with no seed of its own to say which. */
export function pinsItsSeed(node: GraphNode): boolean {
  return node.op === 'shuffle' && !node.args.reshuffleEachIteration && node.args.seed === undefined;
}

/** The graph with what `change` makes of each node, which it gets with changed inputs and as it was. The rest stays the same objects. */
export function rewrite(root: GraphNode, change: (node: GraphNode, original: GraphNode) => GraphNode): GraphNode {
  const changed = new Map<GraphNode, GraphNode>();
  for (const node of nodesOf(root)) {
    const inputs = node.inputs.map((input) => changed.get(input) as GraphNode);
    changed.set(
      node,
      change(inputs.every((input, at) => input === node.inputs[at]) ? node : { ...node, inputs }, node),
    );
  }
  return changed.get(root) as GraphNode;
}
