import { randomUUID } from 'node:crypto';
import type { GraphNode } from '../graph/node';
import { native } from '../native/addon';
import type { Host } from './stage';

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
