import { isRandomStep, type RandomStep, stepsOf } from '../../graph/builtin';
import type { GraphNode, NodeOf } from '../../graph/node';
import { countBefore } from '../../graph/walk';
import { hashText, mix, OperatorKey } from '../random/keys';

// Saved states and disk caches depend on every value that this file computes.

class StepKey extends OperatorKey {
  constructor(
    node: GraphNode,
    seed: number | undefined,
    override readonly salt: number,
  ) {
    super(node, seed);
  }
}

const kindOf = (step: RandomStep): string => (step.name === 'randomFlip' ? step.name + step.direction : step.name);

const randomStepsOf = (node: GraphNode): RandomStep[] =>
  node.op === 'builtin' ? stepsOf(node.args.tree).filter(isRandomStep) : [];

/**
 * A step is keyed by how many of its kind precede it, so no draw depends on how steps are spread over calls of map().
 * Steps of one kind and one seed draw alike, which keeps an image and its mask together.
 */
export function stepKeysOf(node: NodeOf<'builtin'>): Map<RandomStep, OperatorKey> {
  const steps = randomStepsOf(node);
  return new Map(
    steps.map((step, at) => {
      const kind = kindOf(step);
      const count = (among: RandomStep[]): number => among.filter((other) => kindOf(other) === kind).length;
      const ordinal =
        countBefore(node, `step ${kind}`, (earlier) => count(randomStepsOf(earlier))) + count(steps.slice(0, at));
      return [step, new StepKey(node, step.seed, mix(hashText(kind), step.seed === undefined ? ordinal : -1))];
    }),
  );
}
