import type { ServiceNode } from '../../graph/node';
import { defineOperator } from '../plan/operator';
import type { Cardinality, Gathered } from '../plan/stage';

function service(node: ServiceNode, cardinality: Cardinality): Gathered {
  return { kind: 'gathered', cardinality, open: (run, checkpoint) => run.host.readService(node, run, checkpoint) };
}

defineOperator('distribute', {
  elements: 'one-to-one',
  transparent: true,
  plan(node, [{ cardinality }]) {
    const getsOneEpoch = node.args.processingMode === 'distributed_epoch' && node.args.jobName === undefined;
    return service(node, getsOneEpoch || cardinality === 0 || cardinality === Infinity ? cardinality : null);
  },
});

defineOperator('registered', { elements: 'hides', name: () => 'fromDatasetId', plan: (node) => service(node, null) });
