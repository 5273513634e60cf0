import { bytesOfElement } from '../element/nest';
import type { Element } from '../element/types';
import { FeedError } from '../errors';
import { depthOfGraph, graphIdOf } from '../graph/manifest';
import type { Ceiling } from '../rpc/network';
import type { Wire } from '../rpc/protocol';
import { aSize } from '../util/checks';
import type { StateStore } from './state/state-store';

export interface Ceilings {
  /** The most that one pipeline may hold, with its constants and captured values. Default: this machine's memory. */
  maxGraphBytes?: number;
  /** The longest chain of operators in a pipeline. Default: 2000. */
  maxGraphDepth?: number;
  /** How many job names, and iterations without one, there may be at once. Default: 10,000. */
  maxJobs?: number;
}

export const CEILING_CHECKS = { maxGraphBytes: aSize, maxGraphDepth: aSize, maxJobs: aSize };

const DEFAULT_MAX_GRAPH_DEPTH = 2000;
const SMALLER_GRAPH = "Raise the dispatcher's maxGraphBytes (--max-graph-bytes), or read the data from files";

export function blobCeiling({ maxGraphBytes }: Ceilings): Ceiling | undefined {
  return maxGraphBytes === undefined ? undefined : { bytes: maxGraphBytes, advice: SMALLER_GRAPH };
}

/** Counts the blobs that have arrived, so a graph is judged before its upload and again after it. */
export function checkGraph(store: StateStore, graph: Wire.Graph | undefined, ceilings: Ceilings): void {
  const { maxGraphBytes, maxGraphDepth = DEFAULT_MAX_GRAPH_DEPTH } = ceilings;
  if (!graph || store.state.graphs.has(graphIdOf(graph.manifest))) return;
  const depth = depthOfGraph(graph.manifest);
  if (depth > maxGraphDepth) {
    throw new FeedError(
      'RESOURCE_EXHAUSTED',
      `The pipeline nests ${depth} operators deep, which is past the dispatcher's limit of ${maxGraphDepth}. Raise ` +
        'its maxGraphDepth (--max-graph-depth), or give one source many files in place of a chain of concatenate()',
    );
  }
  if (maxGraphBytes === undefined) return;
  let bytes = Buffer.byteLength(graph.manifest);
  for (const id of new Set(graph.blobIds))
    if (store.state.blobIds.has(id)) store.readBlob(id, (value) => (bytes += bytesOfElement(value as Element)));
  if (bytes <= maxGraphBytes) return;
  throw new FeedError(
    'RESOURCE_EXHAUSTED',
    `The pipeline holds ${bytes} bytes or more, which is past the limit of ${maxGraphBytes}. ${SMALLER_GRAPH}`,
  );
}
