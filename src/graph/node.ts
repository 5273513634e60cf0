import type { Columns } from '../element/columns';
import type { NDArray } from '../element/ndarray';
import type { Padding } from '../element/pad';
import type { ElementSpec } from '../element/spec';
import type { Element, Nest } from '../element/types';
import type { Compression } from '../rpc/network';
import type { ProcessingMode } from '../rpc/protocol';
import type { BuiltinTree } from './builtin';
import type { Constant } from './constant';
import type { ArrayArgs, ArrayFile, ImageFolderArgs, ImageList, RecordArgs, RecordIndex } from './file-args';
import type { UserFunction } from './function-types';
import type { ServiceLink } from './service-link';

/** An input file as it was when the dataset was built. */
export interface FrozenFile {
  path: string;
  bytes: number;
  /** Of a small file, or the two ends of a large one. Empty where the file is known by its size alone. */
  digest: string;
  /** Its size and time of change when this machine first saw it. A copy has another, so it does not travel. */
  stamp?: string;
}

export interface PipelineOptions {
  /** Fixes the randomness that has no seed of its own: shuffles, samples and `random()`. Default: drawn. */
  seed?: number;
  /** False takes elements as they are ready, not in order. Default: true. */
  deterministic?: boolean;
}

export interface ServiceArgs {
  processingMode: ProcessingMode;
  jobName?: string;
  consumerIndex?: number;
  numConsumers?: number;
  compression?: Compression;
  maxOutstandingRequests?: number;
  maxBufferedBytes?: number;
  connectTimeoutMs?: number;
  livenessTimeoutMs?: number;
}

export type Table = { columns: Columns } | { rows: Element[] };

/** The paths that the node of a `listFiles` holds. */
export const listedPaths = (table: Table): readonly string[] =>
  ('rows' in table ? table.rows : table.columns.arrays[0].data) as string[];

interface Batching {
  size: number;
  dropRemainder: boolean;
  padding?: Padding;
}

type NoArgs = Record<string, never>;

/** What each operator's node holds. `args` is JSON, so a count without end is left out. */
interface Operators {
  range: { args: { start: number; step: number; size?: number } };
  slices: { args: { size: number }; data: Constant<Table>; files?: FrozenFile[] };
  arrays: { args: ArrayArgs; files: FrozenFile[]; data: Constant<ArrayFile[]> };
  records: { args: RecordArgs; files: FrozenFile[]; data?: Constant<RecordIndex> };
  imageFolder: { args: ImageFolderArgs; files: FrozenFile[]; data: Constant<ImageList> };
  generator: { args: NoArgs; fn: UserFunction };
  registered: { args: ServiceArgs & { datasetId: string; elementSpec?: ElementSpec }; link: ServiceLink };

  zip: { args: { layout: Nest<number> } };
  concatenate: { args: NoArgs };
  sample: { args: { weights: number[]; seed?: number; stopOnEmpty: boolean } };

  map: { args: NoArgs; fn: UserFunction };
  mapTensors: { args: NoArgs; fn: UserFunction };
  builtin: { args: { tree: BuiltinTree } };
  filter: { args: NoArgs; fn: UserFunction };
  flatMap: { args: NoArgs; fn: UserFunction };
  interleave: { args: { cycleLength: number; blockLength: number }; fn: UserFunction };
  batch: { args: Batching };
  bucketByLength: {
    args: Omit<Batching, 'size'> & {
      boundaries: number[];
      sizes: number[];
      field?: string;
      padToBoundary: boolean | string[];
    };
    fn?: UserFunction;
  };
  unbatch: { args: NoArgs };
  shuffle: { args: { seed?: number; bufferSize?: number; reshuffleEachIteration: boolean } };
  repeat: { args: { count?: number } };
  take: { args: { count: number } };
  skip: { args: { count: number } };
  shard: { args: { count: number; index: number; dropRemainder: boolean } };
  /** The elements whose draw is in [from, to). `data` lists their `count` positions, where those can be known ahead. */
  split: {
    args: { from: number; to: number; seed: number; key?: string; names?: string; count?: number };
    data?: Constant<NDArray<'uint32'>>;
  };
  enumerate: { args: { start: number } };
  cache: { args: { maxBytes: number; directory?: string } };
  prefetch: { args: { count: number } };
  ignoreErrors: { args: NoArgs };
  options: { args: PipelineOptions };
  distribute: { args: ServiceArgs; link: ServiceLink };
}

export type Op = keyof Operators;
export type NodeOf<O extends Op> = { readonly op: O; readonly inputs: readonly GraphNode[] } & Readonly<Operators[O]>;
export type GraphNode = { [O in Op]: NodeOf<O> }[Op];
export type ServiceNode = NodeOf<'distribute'> | NodeOf<'registered'>;

/** The parts that only some operators have, for code that handles any node. */
export interface Attachments {
  fn?: UserFunction;
  data?: Constant<unknown>;
  files?: FrozenFile[];
  link?: ServiceLink;
}

export const attachmentsOf = (node: GraphNode): Attachments => node as Attachments;

const nodesByDataset = new WeakMap<object, GraphNode>();

/** Lets the engine see the graph of a Dataset that a user's function returns. */
export function bindGraph(dataset: object, node: GraphNode): void {
  nodesByDataset.set(dataset, node);
}

export function graphOf(value: unknown): GraphNode | undefined {
  return nodesByDataset.get(value as object);
}

/** The operator as the user wrote it. */
export function nameOf(node: GraphNode): string {
  if (node.op === 'batch' && node.args.padding) return 'paddedBatch';
  if (node.op === 'arrays' || node.op === 'records') return node.args.format;
  const names: Partial<Record<Op, string>> = {
    slices: 'fromTensorSlices',
    generator: 'fromGenerator',
    registered: 'fromDatasetId',
    builtin: 'map',
    options: 'withOptions',
  };
  return names[node.op] ?? node.op;
}
