import { FeedError } from '../../errors';
import { type GraphNode, nameOf, type Op, type ServiceArgs } from '../../graph/node';
import { isService, nodesOf } from '../../graph/walk';
import { plan } from './plan';

/** In a gathered stage these count or combine the whole stream, of which a reader of a shared job sees only a part. */
const NEED_THE_WHOLE_STREAM = new Set<Op>([
  'take',
  'skip',
  'shard',
  'enumerate',
  'zip',
  'concatenate',
  'sample',
  'repeat',
  'cache',
]);

function checkSplittable(node: GraphNode, shared: boolean): void {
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
  if (shared && NEED_THE_WHOLE_STREAM.has(node.op) && plan(node).kind === 'gathered') {
    throw new FeedError(
      'INVALID_ARGUMENT',
      `${nameOf(node)}() here needs to see every element, but each reader of a shared job sees only some. Move it ` +
        'after distribute(), or before the first filter, flatMap, interleave or unbatch. explain() shows the stages',
    );
  }
}

/** Refuses a pipeline that a service cannot run as `args` ask. */
export function checkDistributable(root: GraphNode, { processingMode, jobName, numConsumers }: ServiceArgs): void {
  if (processingMode === 'distributed_epoch') {
    for (const node of nodesOf(root)) checkSplittable(node, jobName !== undefined);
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
