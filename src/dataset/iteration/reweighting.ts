// A resume may give sample() new weights. Later operators refill their buffers by replay, so the draws that went into
// what was delivered must keep their old weights. How many those are follows from the place alone, so all trainers agree.
import type { Checkpoint } from '../../engine/blocks/block';
import { type EarlierWeights, isTraced } from '../../engine/operators/sample';
import { type Draws, traceDrawsNode } from '../../engine/operators/trace-draws';
import { attachmentsOf, type GraphNode, type NodeOf } from '../../graph/node';
import { nodesOf, rewrite } from '../../graph/walk';
import { keepsCheckpoints, ShardedEnd } from './sharded-end';

type Sample = NodeOf<'sample'>;

/** For each of a pipeline's free samples: the weights that hold now, and those that they replaced in this epoch. */
export type Mixes = [weights: number[], earlier: EarlierWeights[]][];

/** The samples whose weights may change, once for each place. A cache holds its input as it was. */
export function freeSamplesOf(root: GraphNode): Sample[] {
  const nodes = nodesOf(root);
  if (!nodes.some(({ op }) => op === 'sample')) return [];
  const cached = new Set(nodes.filter(({ op }) => op === 'cache').flatMap(nodesOf));
  const within = (node: GraphNode): Sample[] =>
    cached.has(node) ? [] : [...node.inputs.flatMap(within), ...(node.op === 'sample' ? [node] : [])];
  return within(root);
}

export const mixesOf = (root: GraphNode): Mixes | undefined => {
  const samples = freeSamplesOf(root);
  return samples.length > 0 ? samples.map(({ args }) => [args.weights, []]) : undefined;
};

export const isReweighted = (root: GraphNode, mixes: Mixes): boolean =>
  freeSamplesOf(root).some(({ args }, at) => args.weights.join() !== mixes[at][0].join());

/** The pipeline with its samples as `mixes` has them. */
export function withMixes(root: GraphNode, mixes: Mixes, traced = false): GraphNode {
  const samples = freeSamplesOf(root);
  return rewrite(root, (node, original) => {
    const at = samples.indexOf(original as Sample);
    if (at < 0 || (!traced && mixes[at][1].length === 0)) return node;
    const [weights, earlier] = mixes[at];
    const args = {
      ...samples[at].args,
      weights,
      ...(earlier.length > 0 && { earlier }),
      ...(traced && { traced: at }),
    };
    return { ...node, args } as GraphNode;
  });
}

/** A pipeline that finds the draws behind the element before `place`, on the service if that can run all of it. */
function tracingOf(root: GraphNode, [state, skip]: Checkpoint): GraphNode {
  const [end, around] = [ShardedEnd.of(root), [] as GraphNode[]];
  let sequence = root;
  for (; keepsCheckpoints(sequence) || end?.nodes.includes(sequence); [sequence] = sequence.inputs)
    if (sequence.op === 'options' || sequence.op === 'distribute') around.push(sequence);
  for (let node = sequence; node.inputs.length === 1 && !attachmentsOf(node).fn; [node] = node.inputs)
    if (node.op === 'distribute') around.push(node);
  // These read ahead.
  const lazy = rewrite(sequence, (node) =>
    (node.op === 'distribute' || node.op === 'prefetch') && isTraced(node) ? node.inputs[0] : node,
  );
  return around.reduceRight(
    (input: GraphNode, node) => ({ ...node, inputs: [input] }),
    traceDrawsNode(lazy, [state, Math.max(0, skip - 1)]),
  );
}

/** The mixes under which a pipeline with new weights goes on from `place`, which is in its sequence if it ends in a shard. `first` gives a pipeline's first element. */
export async function reweighted(
  root: GraphNode,
  mixes: Mixes,
  place: Checkpoint,
  first: (root: GraphNode) => Promise<unknown>,
): Promise<Mixes> {
  const traced = withMixes(root, mixes, true);
  const isStart = place[0] === null && place[1] === 0;
  const found = isStart ? [] : ((await first(tracingOf(traced, place))) as Draws[]);
  return freeSamplesOf(root).map(({ args }, at, samples) => {
    const [weights, earlier] = mixes[at];
    const own = found.filter(([sample]) => samples[sample] === samples[at]);
    const replaced = own.map(([, key, draws]): EarlierWeights => [key, draws, weights]);
    // No replay goes back to a pass that this one did not.
    const kept = earlier.filter(([key]) => own.some((draws) => draws[1] === key));
    return [args.weights, args.weights.join() === weights.join() ? earlier : [...kept, ...replaced]];
  });
}
