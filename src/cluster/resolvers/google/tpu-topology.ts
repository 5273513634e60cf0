import { fromBinary } from '@bufbuild/protobuf';
import { FeedError, invalid, messageOf } from '../../../errors';
import { TopologyProtoSchema } from '../../../rpc/generated/tensorfeed/v1/cluster_pb';

const EMBEDDING_FEATURES = ['UNSUPPORTED', 'V1', 'V2'] as const;

export interface TPUHardwareFeature {
  /** A number for one that is later than these. */
  embeddingFeature: 'UNSUPPORTED' | 'V1' | 'V2' | number;
  numEmbeddingDevicesPerChip: number;
}

export interface TPUTopology {
  meshShape: number[];
  numTasks: number;
  numTpuDevicesPerTask: number;
  /** For each task and each of its devices, one coordinate for each axis of the mesh. */
  deviceCoordinates: number[];
  tpuHardwareFeature: TPUHardwareFeature;
}

/** Reads TensorFlow's TopologyProto. */
export function parseTopology(bytes: Uint8Array): TPUTopology {
  if (!(bytes instanceof Uint8Array)) throw invalid('a Uint8Array', 'setTpuTopology()', bytes);
  try {
    const { meshShape, numTasks, numTpuDevicesPerTask, deviceCoordinates, tpuHardwareFeature } = fromBinary(
      TopologyProtoSchema,
      bytes,
    );
    const { embeddingFeature = 0, numEmbeddingDevicesPerChip = 0 } = tpuHardwareFeature ?? {};
    const named = embeddingFeature in EMBEDDING_FEATURES ? EMBEDDING_FEATURES[embeddingFeature] : embeddingFeature;
    const feature = { embeddingFeature: named, numEmbeddingDevicesPerChip };
    return { meshShape, numTasks, numTpuDevicesPerTask, deviceCoordinates, tpuHardwareFeature: feature };
  } catch (cause) {
    throw new FeedError('INVALID_ARGUMENT', `These bytes are no TopologyProto: ${messageOf(cause)}`, { cause });
  }
}
