import { FeedError } from '../../errors';
import type { GraphNode, ServiceArgs } from '../../graph/node';
import { isService, nodesOf } from '../../graph/walk';
import { plan } from './plan';

function checkSplittable(node: GraphNode): void {
  if (isService(node)) {
    throw new FeedError(
      'UNIMPLEMENTED',
      'Cannot create a split provider for dataset of type DataServiceDataset: the output of a service cannot be split ' +
        "again. Use processingMode: 'parallel_epochs' for the later distribute()",
    );
  }
  if (node.op === 'generator') {
    throw new FeedError(
      'UNIMPLEMENTED',
      'fromGenerator() cannot be split among workers, because a generator only runs from its start. Use ' +
        "Dataset.range(n).flatMap(...) to make the elements in pieces, or processingMode: 'parallel_epochs'",
    );
  }
}

/** Refuses a pipeline that a service cannot run as `args` ask. */
export function checkDistributable(root: GraphNode, { processingMode, numConsumers }: ServiceArgs): void {
  if (processingMode === 'distributed_epoch') {
    for (const node of nodesOf(root)) checkSplittable(node);
  }
  const { cardinality } = plan(root);
  if (numConsumers !== undefined && cardinality !== null && cardinality < Infinity)
    throw finiteUnderCoordination(`has ${cardinality} elements`);
}

export function finiteUnderCoordination(fact: string): FeedError {
  return new FeedError(
    'FAILED_PRECONDITION',
    `Coordinated reads need an infinite dataset, but this one is finite: it ${fact}. Add repeat() before distribute(), and take(steps) after it`,
  );
}
