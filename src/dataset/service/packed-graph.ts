import { NDArray } from '../../element/ndarray';
import { serializeGraph } from '../../graph/manifest';
import type { GraphNode } from '../../graph/node';
import { nodesOf } from '../../graph/walk';
import { native } from '../../native/addon';

/** A pipeline with its files listed and its functions captured, for a trainer in another language to keep. */
export interface PackedGraph {
  manifest: string;
  /** Its constants by id, as frames. */
  blobs: Record<string, NDArray<'uint8'>>;
  /** Whether it is one trainer's part already. */
  sharded: boolean;
}

export async function packGraph(root: GraphNode): Promise<PackedGraph> {
  const graph = await serializeGraph(root);
  const blobs: PackedGraph['blobs'] = {};
  for (const [id, constant] of graph.blobs) {
    const frame = native.encodeFrame(await constant.load(), 'lz4');
    blobs[id] = new NDArray('uint8', [frame.length], frame);
  }
  const sharded = nodesOf(root).some((node) => node.op === 'shard' && node.args.count > 1);
  return { manifest: graph.manifest, blobs, sharded };
}
