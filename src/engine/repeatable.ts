import type { GraphNode } from '../graph/node';
import { isService, optionOf } from '../graph/walk';
import { cycleOf, type Planner } from './stage';

/** Why two runs of a pipeline with the same keys may give different streams, if they may. */
export function whyUnrepeatable(node: GraphNode, plan: Planner, deterministic?: boolean): string | undefined {
  if (isService(node) && node.args.jobName !== undefined)
    return 'the readers of a shared job get its elements in no fixed order';
  if (isService(node) && node.args.processingMode === 'parallel_epochs')
    return 'parallel_epochs gives elements in no fixed order';
  const ordered = deterministic ?? optionOf(node, 'deterministic');
  if (ordered === false && (isService(node) || cycleOf(plan(node))))
    return 'deterministic: false gives elements in no fixed order';
  return node.inputs.map((input) => whyUnrepeatable(input, plan, ordered)).find(Boolean);
}
