import type { ServiceNode } from '../../graph/node';
import type { Cardinality, Gathered, Operator } from '../plan/stage';

function service(node: ServiceNode, cardinality: Cardinality): Gathered {
  return { kind: 'gathered', cardinality, open: (run, checkpoint) => run.host.readService(node, run, checkpoint) };
}

export const distribute: Operator<'distribute'> = (node, [{ cardinality }]) => {
  const getsOneEpoch = node.args.processingMode === 'distributed_epoch' && node.args.jobName === undefined;
  return service(node, getsOneEpoch || cardinality === 0 || cardinality === Infinity ? cardinality : null);
};

export const registered: Operator<'registered'> = (node) => service(node, null);
