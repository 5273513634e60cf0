import { randomUUID } from 'node:crypto';
import { NDArray } from '../../element/ndarray';
import type { GraphNode } from '../../graph/node';
import { native } from '../../native/addon';
import { madeOnce } from '../../sources/made-once';
import { type Host, iterationOf } from '../plan/stage';

const spacesByNode = new WeakMap<GraphNode, string>();
const forgotten = new FinalizationRegistry<string>((space) => native.dropShared(space));

/** Names native memory for what a node keeps between iterations. A worker's threads share it. */
export function spaceOf(node: GraphNode, host: Host): string {
  let space = host.spaceFor?.(node) ?? spacesByNode.get(node);
  if (space === undefined) {
    space = `${randomUUID()}/`;
    spacesByNode.set(node, space);
    forgotten.register(node, space);
  }
  return space;
}

/**
 * The part of a node's space that holds what was made from the inputs that `key` names. If the last part has another
 * key, or `isFresh` rejects it, it is freed and an empty one begins.
 */
export async function freshPartOf(
  space: string,
  key: string,
  isFresh?: (part: string) => Promise<boolean>,
): Promise<string> {
  const parts = `${space}parts/`;
  const last = native.findShared(parts, 'last') as { key: string; part: string } | undefined;
  if (last?.key === key && (!isFresh || (await isFresh(last.part)))) return last.part;
  const part = `${parts}${randomUUID()}/`;
  native.dropShared(parts);
  native.share(parts, 'last', { key, part });
  return part;
}

const findingsByHost = new WeakMap<Host, Map<string, Promise<string>>>();

/**
 * What `find` gave when this iteration first asked about `topic` of a node. On a worker, one thread finds it for all,
 * and `find` calls `onStep` often to keep the others waiting.
 */
export async function oncePerIteration(
  node: GraphNode,
  host: Host,
  topic: string,
  find: (onStep: () => void) => Promise<string>,
): Promise<string> {
  const space = spaceOf(node, host);
  const iteration = iterationOf(host);
  if (typeof iteration === 'string') {
    const make = async (onStep: () => void): Promise<NDArray> => new NDArray('string', [], [await find(onStep)]);
    return ((await madeOnce(`${space}jobs/`, `${iteration} ${topic}`, make)) as NDArray<'string'>).data[0];
  }
  const findings = findingsByHost.get(iteration) ?? new Map<string, Promise<string>>();
  findingsByHost.set(iteration, findings);
  const found = findings.get(space + topic) ?? find(() => undefined);
  findings.set(space + topic, found);
  return found;
}
