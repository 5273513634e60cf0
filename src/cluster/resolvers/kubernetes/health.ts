// What a pod's record says of whether it serves. A pod that is merely not ready may be waiting for this very lookup.
import type { Pod } from './pods';

/** Outlasts the restart of a container, after which a leader still has its work directory. */
const UNREADY_LIMIT_MS = 45_000;

/** No more than four digits, as the random end of a generated name has five characters. */
const ORDINAL = /-\d{1,4}$/;
const COMPLETION_INDEX = 'batch.kubernetes.io/job-completion-index';

export const timeOf = (stamp: Date | string | undefined): number => new Date(stamp ?? 0).getTime();

const conditionOf = ({ status }: Pod, name: string) => status?.conditions?.find(({ type }) => type === name);

export const hasEnded = ({ status }: Pod): boolean => status?.phase === 'Succeeded' || status?.phase === 'Failed';

export const isGone = (pod: Pod): boolean => hasEnded(pod) || Boolean(pod.metadata?.deletionTimestamp);

/** When a node stops reporting, the control plane marks its pods as not ready, and leaves their containers ready. */
export const isOnLostNode = (pod: Pod): boolean =>
  conditionOf(pod, 'Ready')?.status === 'False' &&
  conditionOf(pod, 'ContainersReady')?.status === 'True' &&
  (pod.spec?.readinessGates ?? []).every(({ conditionType }) => conditionOf(pod, conditionType)?.status === 'True');

/** Whether it has long been unready, after it was ready or crashed. A pod that is still starting is never down. */
export function isDown(pod: Pod): boolean {
  const ready = conditionOf(pod, 'Ready');
  if (pod.status?.phase !== 'Running' || !ready || ready.status === 'True') return false;
  const [since, containers] = [timeOf(ready.lastTransitionTime), pod.status.containerStatuses ?? []];
  const crashed = containers.some(({ restartCount = 0 }) => restartCount > 0);
  const wasReady = containers.every(({ state }) => {
    const run = state?.running ?? state?.terminated;
    return run !== undefined && timeOf(run.startedAt) < since;
  });
  return (crashed || wasReady) && Date.now() - since > UNREADY_LIMIT_MS;
}

/** What a numbered pod has in common with the pod that replaces it. */
function rankOf({ metadata: { name = '', namespace = '', generateName, labels } = {} }: Pod): string | undefined {
  const index = labels?.[COMPLETION_INDEX];
  if (index !== undefined) return `${namespace}/${generateName ?? name}/${index}`;
  return ORDINAL.test(name) ? `${namespace}/${name}` : undefined;
}

/** The pods that have a task index. A numbered one keeps its own until it is replaced, so that no other's shifts. */
export function withIndices(pods: Pod[]): Set<Pod> {
  const kept = new Set(pods.filter((pod) => !isGone(pod)));
  const taken = new Set([undefined, ...[...kept].map(rankOf)]);
  for (const pod of pods) {
    if (!taken.has(rankOf(pod))) kept.add(pod);
    taken.add(rankOf(pod));
  }
  return kept;
}
