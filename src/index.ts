import { localService } from './cluster/local-cluster';
import { provideLocalService } from './dataset/service/service-link';
import { provideModule } from './graph/capture';

export { LocalCluster, type LocalClusterOptions } from './cluster/local-cluster';
export type { VocabularyOptions } from './dataset/aggregates';
export { Dataset, type IteratorOptions } from './dataset/dataset';
export type { CsvOptions, JsonLinesOptions, TextOptions, WebDatasetOptions } from './dataset/nodes/file-nodes';
export type { DatasetIterator, IteratorStats } from './dataset/iteration/iterator';
export { type Builtin, ops } from './dataset/ops/ops';
export type { IteratorState } from './dataset/iteration/saved-state';
export {
  distribute,
  fromDatasetId,
  type FromDatasetIdOptions,
  registerDataset,
  type RegisterOptions,
} from './dataset/service/service';
export type { ServiceResolver } from './dataset/service/service-link';
export type { DistributeOptions } from './dataset/service/service-options';
export type { SplitOptions } from './dataset/nodes/split-nodes';
export type { TableOptions } from './dataset/nodes/table-nodes';
export type { SaveOptions } from './dataset/saving/save';
export type { TensorContext } from './dataset/tensor-types';
export type { WriteTFRecordOptions } from './dataset/write-tfrecord';
export type { DispatcherOptions } from './dispatcher/options';
export { DispatchServer } from './dispatcher/server';
export { ndarray } from './element/create';
export type { DType } from './element/dtype';
export { NDArray } from './element/ndarray';
export { release } from './element/release';
export type { ElementSpec } from './element/spec';
export type { Batched, Element } from './element/types';
export type { FieldSummary } from './engine/aggregates/tallies';
export type { BatchOptions, PaddedBatchOptions } from './engine/operators/batch';
export type { BucketOptions } from './engine/operators/bucket-by-length';
export type { CacheOptions } from './engine/operators/cache';
export type { InterleaveOptions } from './engine/operators/interleave';
export type { PackOptions } from './engine/operators/pack';
export type { SampleOptions } from './engine/operators/sample';
export type { ShardOptions } from './engine/operators/shard';
export type { ShuffleOptions } from './engine/operators/shuffle';
export type { ElementContext } from './engine/run/invoke';
export { type ErrorCode, FeedError } from './errors';
export type { Where } from './graph/condition';
export { fromModule, type ModuleExport } from './graph/module-export';
export type { PipelineOptions } from './graph/node';
export type { TlsOptions } from './rpc/security/certificates';
export type { ArrayOptions, NamedArrayOptions } from './sources/arrays/describe';
export type { ImageFolderOptions } from './sources/image-folder';
export type { RecordOptions } from './sources/records/describe';
export type { WorkerOptions } from './worker/options';
export { WorkerServer } from './worker/server';

provideLocalService(localService);
provideModule('tensorfeed', () => module.exports);
