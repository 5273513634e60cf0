import type { GraphNode } from '../../graph/node';
import { withKernel } from '../references/reference-block';
import { openStage } from '../run/open';
import { timedStage } from '../run/timed';
import { expanding } from './compose';
import { type Operator, operatorOf } from './operator';
import {
  cycleOf,
  type Gathered,
  isDense,
  type Kernel,
  type Late,
  type Stage,
  type StageBody,
  type Step,
} from './stage';
import { countThrough, stageAfter, through, whole, withStep } from './steps';

const stagesByNode = new WeakMap<GraphNode, Stage>();

/** Decides how a pipeline runs. That follows from the graph alone, so a reader and its workers agree. */
export function plan(node: GraphNode): Stage {
  let stage = stagesByNode.get(node);
  if (!stage) stagesByNode.set(node, (stage = planAnew(node, operatorOf(node), node.inputs.map(plan))));
  return stage;
}

function stepOf(node: GraphNode, operator: Operator, kernel: Kernel): Step {
  const { holes } = operator;
  return {
    node,
    around: operator.around?.(node) ?? ((read, run) => withKernel(node, kernel, read(run), run)),
    keys: operator.keys?.(node),
    maps: !operator.around && !holes,
    grows: operator.grows?.(node) ?? false,
    holes,
  };
}

/** Moves an input's steps past an operator that does not look at elements, as far as that changes no order. */
function movedPast(stage: Stage, input: Stage, replan: (input: Stage) => StageBody): Late {
  const late = input.late();
  // Merging counts elements, and so does cutting a stream into the splits of a new cycle.
  const recuts = cycleOf(stage) !== cycleOf(input) && !operatorOf(stage.node).movesHoles?.(stage.node);
  const stays = countThrough(
    late.steps,
    ({ holes }) => holes && (stage.kind === 'gathered' || (holes === 'silent' && recuts)),
  );
  const before = stageAfter(late, stays);
  const base = whole(stage.node, replan(before), stage.kind === 'gathered' ? 0 : before.ahead);
  return { base, steps: late.steps.slice(stays), raw: late.raw && stays === 0 };
}

/** On one thread, the steps before an operator that leaves most elements out run only on those that it keeps. */
function sparing(body: Gathered, late: () => Late): Gathered {
  return {
    ...body,
    open(run, checkpoint) {
      if (run.holders ?? run.openFeed) return body.open(run, checkpoint);
      const { base, steps } = late();
      return through(steps, (inner) => openStage(base, inner, checkpoint), run);
    },
  };
}

function planAnew(node: GraphNode, operator: Operator, inputs: Stage[]): Stage {
  const [input] = inputs;
  const kernel = operator.kernel?.(node, plan) as Kernel;
  const planOn = (given: Stage[]): StageBody | undefined => operator.plan?.(node, given, { plan, kernel });
  let body = planOn(inputs);
  if (!body && operator.holes && input.kind === 'gathered') body = expanding(node, input, kernel);
  const isStep = !body || operator.around !== undefined;
  const step = stepOf(node, operator, kernel);
  body ??= withStep(input, step);

  // Only when it is needed, or a long chain would be planned twice.
  const findLate = (): Late => {
    const undecoded = operator.undecoded?.(node);
    if (undecoded) return { base: whole(node, undecoded), steps: [step], raw: true };
    // Positions already spare a dense stage all that is not wanted.
    if (!isDense(stage)) {
      if (isStep) return { ...input.late(), steps: [...input.late().steps, step] };
      if (operator.elements === 'moves' && !operator.pinsSteps?.(node))
        return movedPast(stage, input, (base) => planOn([base]) as StageBody);
    }
    return { base: stage, steps: [], raw: false };
  };
  let known: Late | undefined;
  const late = (): Late => (known ??= findLate());

  if (body.kind === 'gathered' && operator.leavesOut?.(node) && !operator.pinsSteps?.(node)) body = sparing(body, late);
  const ofInputs = inputs.reduce((most, { ahead }) => Math.max(most, ahead), 0);
  const stage: Stage = {
    // An operator that gives back its input has no time of its own.
    ...(body === input ? body : timedStage(node, body)),
    node,
    ahead: body.kind === 'gathered' ? 0 : (operator.ahead?.(node, ofInputs) ?? ofInputs),
    kernel,
    late,
  };
  return stage;
}
