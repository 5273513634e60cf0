import { plan } from '../../engine/plan/plan';
import type { Host, Run } from '../../engine/plan/stage';
import { openStage } from '../../engine/run/open';
import type { NodeOf } from '../../graph/node';
import type { ServiceReader } from '../../reader/service-reader';
import { systemClock } from '../../util/clock';

/** Looking must take nothing from a shared job. */
export function alone(node: NodeOf<'registered'>): NodeOf<'registered'> {
  return { ...node, args: { ...node.args, jobName: undefined, consumerIndex: undefined, numConsumers: undefined } };
}

/** For a look at the first elements: epoch 0 with seed 0, run here whatever the pipeline distributes. */
export function runHere(
  services: ServiceReader,
  signal: AbortSignal,
  onIgnored: Host['onIgnored'] = () => undefined,
): Run {
  const host: Host = {
    clock: systemClock,
    readService: (node, run, checkpoint) =>
      node.op === 'distribute'
        ? openStage(plan(node.inputs[0]), run, checkpoint)
        : services.read(alone(node), run, checkpoint),
    onIgnored,
  };
  return { host, keys: { seed: 0, seeded: false, branch: 0, epoch: 0, pass: 0 }, signal };
}
