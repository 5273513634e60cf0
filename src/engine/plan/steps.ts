import type { GraphNode } from '../../graph/node';
import type { Blocks } from '../blocks/block';
import { timed, timedStage } from '../run/timed';
import { type Around, type Late, rekeyed, type Run, type Stage, type StageBody, type Step } from './stage';

/** A stage of the input's kind, whose every way of reading goes through `around`. */
export function wrap(input: Stage, around: Around): StageBody {
  switch (input.kind) {
    case 'indexed':
      return { ...input, gather: (positions, run) => around((inner) => input.gather(positions, inner), run) };
    case 'streamed':
      return { ...input, read: (start, end, run) => around((inner) => input.read(start, end, inner), run) };
    case 'gathered':
      return { ...input, open: (run, checkpoint) => around((inner) => input.open(inner, checkpoint), run) };
  }
}

/** Holes stay until splits are merged, so a step that makes them can run on any split. */
export function withStep(input: Stage, { around, holes, keys }: Step): StageBody {
  const stage = wrap(input, around);
  if (keys && stage.kind === 'streamed') stage.sizes = rekeyed(stage, keys);
  if (!holes) return stage;
  return {
    ...stage,
    cardinality: input.cardinality === 0 ? 0 : null,
    ...(stage.kind === 'indexed' && { sparse: true }),
  };
}

/** A stage that has no late steps. */
export function whole(node: GraphNode, body: StageBody, ahead = 0): Stage {
  const stage: Stage = { ...timedStage(node, body), node, ahead, late: () => ({ base: stage, steps: [], raw: false }) };
  return stage;
}

/** The base with its first `count` steps. */
export function stageAfter({ base, steps, raw }: Late, count: number): Stage {
  return steps.slice(0, count).reduce(
    (input: Stage, step, at): Stage => ({
      ...timedStage(step.node, withStep(input, step)),
      node: step.node,
      ahead: input.ahead,
      late: () => ({ base, steps: steps.slice(0, at + 1), raw }),
    }),
    base,
  );
}

/** How many steps there are up to the last one that `matters`. */
export const countThrough = (steps: readonly Step[], matters: (step: Step) => unknown): number =>
  steps.findLastIndex(matters) + 1;

/** Runs steps on what `read` gives. */
export function through(steps: readonly Step[], read: (run: Run) => Blocks, run: Run): Blocks {
  return steps.reduce(
    (before, { node, around }) =>
      (outer: Run) =>
        timed(node, outer, (inner) => around(before, inner)),
    read,
  )(run);
}
