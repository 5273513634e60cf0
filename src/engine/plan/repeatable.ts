import type { GraphNode } from '../../graph/node';
import { isService, optionOf } from '../../graph/walk';
import { cycleOf, type Planner } from './stage';

/**
 * Why two runs of a pipeline with the same keys may give different streams, if they may. `deterministic` is as a later
 * `withOptions` set it, and `distributed` says that a later `distribute` runs the pipeline.
 */
export function whyUnrepeatable(
  node: GraphNode,
  plan: Planner,
  deterministic?: boolean,
  distributed = false,
): string | undefined {
  if (isService(node) && node.args.jobName !== undefined)
    return 'the readers of a shared job get its elements in no fixed order';
  if (isService(node) && node.args.processingMode === 'parallel_epochs')
    return 'parallel_epochs gives elements in no fixed order';
  const onWorkers = distributed || isService(node);
  if ((deterministic ?? optionOf(node, 'deterministic')) === false && (onWorkers || cycleOf(plan(node))))
    return 'deterministic: false gives elements in no fixed order';
  const handedDown = deterministic ?? (node.op === 'options' ? node.args.deterministic : undefined);
  return node.inputs.map((input) => whyUnrepeatable(input, plan, handedDown, onWorkers)).find(Boolean);
}
