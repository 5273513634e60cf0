import { FeedError } from '../../errors';
import { graphIdOf } from '../../graph/manifest';
import type { Wire } from '../../rpc/protocol';
import type { Change, DatasetRecord, Decision } from '../state/records';
import type { State } from '../state/state';

export function registerDataset(
  state: State,
  request: Wire.RegisterDatasetRequest,
): Decision<{ datasetId: string; missingBlobIds: string[] }> {
  if (!request.graph) throw new FeedError('INVALID_ARGUMENT', 'Expected a graph to register');
  const { manifest, blobIds } = request.graph;
  const graphId = graphIdOf(manifest);
  const datasetId = request.datasetId || graphId;
  const known = state.datasets.get(datasetId);
  if (known && known.graphId !== graphId) {
    throw new FeedError(
      'ALREADY_EXISTS',
      `Dataset id "${datasetId}" is taken by a different pipeline. Choose another id, or leave it out`,
    );
  }
  const missingBlobIds = blobIds.filter((id) => !state.blobIds.has(id));
  if (missingBlobIds.length > 0) return { changes: [], reply: { datasetId, missingBlobIds } };

  const value: DatasetRecord = {
    graphId,
    kept: request.kept || (known?.kept ?? false),
    elementSpec: request.elementSpec || (known?.elementSpec ?? ''),
    compression: request.compression || (known?.compression ?? ''),
  };
  const changes: Change[] = [];
  if (!state.graphs.has(graphId)) changes.push({ kind: 'graph', id: graphId, value: { manifest, blobIds } });
  if (JSON.stringify(value) !== JSON.stringify(known)) changes.push({ kind: 'dataset', id: datasetId, value });
  return { changes, reply: { datasetId, missingBlobIds } };
}

/** A dataset that can be read. */
export function datasetOf(state: State, id: string): DatasetRecord {
  const dataset = state.datasets.get(id);
  if (!dataset) {
    const fix =
      'Register it with registerDataset(). A dataset is lost when it expires, and when a dispatcher with no workDir restarts';
    throw new FeedError('NOT_FOUND', `Dataset id "${id}" is not registered. ${fix}`);
  }
  if (!state.graphs.get(dataset.graphId)?.blobIds.every((blobId) => state.blobIds.has(blobId))) {
    throw new FeedError(
      'NOT_FOUND',
      `Dataset id "${id}" has lost a file in the dispatcher's work directory. Register it again`,
    );
  }
  return dataset;
}
