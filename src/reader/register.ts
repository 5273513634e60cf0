import { FeedError } from '../errors';
import type { SerializedGraph } from '../graph/manifest';
import { request } from '../rpc/calls';
import type { Network } from '../rpc/network';
import { dispatcherMethods } from '../rpc/protocol';

export interface Registration {
  datasetId?: string;
  /** Whether a user holds the id, so that the dataset must outlast its jobs. */
  kept?: boolean;
  elementSpec?: string;
  compression?: string;
}

/** One try at registering a graph. It uploads only the blobs that the dispatcher lacks, and gives the dataset's id. */
export async function registerGraph(
  network: Network,
  address: string,
  { manifest, blobs }: SerializedGraph,
  registration: Registration,
  signal: AbortSignal,
  onAnswer?: () => void,
): Promise<string> {
  const message = { ...registration, graph: { manifest, blobIds: [...blobs.keys()] } };
  for (;;) {
    const { datasetId, missingBlobIds } = await request(
      network,
      address,
      dispatcherMethods.registerDataset,
      message,
      signal,
    );
    onAnswer?.();
    if (missingBlobIds.length === 0) return datasetId;
    for (const [id, blob] of blobs) {
      if (!missingBlobIds.includes(id)) continue;
      const { blobId } = await request(
        network,
        address,
        dispatcherMethods.putBlob,
        (await blob.load()) as object,
        signal,
      );
      if (blobId !== id)
        throw new FeedError(
          'DATA_LOSS',
          `A constant of the dataset changed on its way to the dispatcher at ${address}`,
        );
    }
  }
}
