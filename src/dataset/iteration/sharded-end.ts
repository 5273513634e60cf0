import { type Checkpoint, START } from '../../engine/blocks/block';
import { skipNode } from '../../engine/operators/skip';
import { operatorOf } from '../../engine/plan/operator';
import { plan } from '../../engine/plan/plan';
import { isDense } from '../../engine/plan/stage';
import type { GraphNode } from '../../graph/node';

/** Whether a place in its output is the same place in its input. */
export function keepsCheckpoints(node: GraphNode): boolean {
  const operator = operatorOf(node);
  return operator.elements === 'one-to-one' && (operator.transparent ?? operator.plan === undefined);
}

const factorOf = (node: GraphNode): number =>
  node.op === 'batch' ? node.args.size : node.op === 'shard' ? node.args.count : 1;

/**
 * The last `shard` and `batch` of a pipeline, with the maps around them. All trainers cut one sequence with these, so a
 * place in that sequence says where all of them stand, whatever their number and their batch size.
 */
export class ShardedEnd {
  /** How many elements of the sequence all trainers take in one step. */
  readonly elementsPerStep: number;

  /** `nodes` begin with the pipeline's last. */
  private constructor(readonly nodes: readonly GraphNode[]) {
    this.elementsPerStep = nodes.reduce((product, node) => product * factorOf(node), 1);
  }

  static of(root: GraphNode): ShardedEnd | undefined {
    const nodes: GraphNode[] = [];
    for (let node = root; ; [node] = node.inputs) {
      const cuts = node.op === 'shard' || (node.op === 'batch' && !nodes.some(({ op }) => op === 'batch'));
      if (!cuts && !keepsCheckpoints(node)) break;
      nodes.push(node);
    }
    const end = nodes.slice(0, nodes.findLastIndex((node) => !keepsCheckpoints(node)) + 1);
    return end.some(({ op }) => op === 'shard') ? new ShardedEnd(end) : undefined;
  }

  /** The arguments of one of its nodes that another trainer must have too. */
  readonly fixedArgsOf = (node: GraphNode): unknown => {
    if (!this.nodes.includes(node)) return undefined;
    if (node.op === 'shard') return {};
    return node.op === 'batch' ? { ...node.args, size: undefined } : undefined;
  };

  /** The place in the sequence for one in the pipeline's output. `consumed` elements of it lie before that. */
  toSequence(checkpoint: Checkpoint, consumed: number): Checkpoint {
    if (isDense(plan(this.#sequence))) return [null, consumed];
    return this.nodes.reduce((outer: Checkpoint, node): Checkpoint => {
      if (keepsCheckpoints(node)) return outer;
      const [state, skip] = (outer[0] as Checkpoint | null) ?? START;
      return [state, skip + outer[1] * factorOf(node)];
    }, checkpoint);
  }

  /** The reverse. Undefined where an indexed batch or shard cannot begin there, and `skipping` must move their start. */
  fromSequence(checkpoint: Checkpoint): Checkpoint | undefined {
    let outer = checkpoint;
    for (const node of this.nodes.toReversed()) {
      if (keepsCheckpoints(node)) continue;
      outer = isDense(plan(node)) ? [null, outer[1] / factorOf(node)] : [outer, 0];
      if (!Number.isInteger(outer[1])) return undefined;
    }
    return outer;
  }

  /** The pipeline on all but the first `count` elements of the sequence. */
  skipping(count: number): GraphNode {
    return this.nodes.reduceRight(
      (input: GraphNode, node) => ({ ...node, inputs: [input] }),
      skipNode(this.#sequence, count),
    );
  }

  get #sequence(): GraphNode {
    return this.nodes[this.nodes.length - 1].inputs[0];
  }
}
