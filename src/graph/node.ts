import type { Columns } from '../element/columns';
import type { ElementSpec } from '../element/spec';
import type { Element } from '../element/types';
import { FeedError, invalid } from '../errors';
import type { Compression } from '../rpc/network';
import type { ProcessingMode } from '../rpc/protocol';
import type { Constant } from './constant';
import type {
  ArrayArgs,
  ArrayFile,
  ImageFolderArgs,
  ImageList,
  RecordArgs,
  RecordIndex,
  SavedArgs,
  TableArgs,
  TableIndex,
} from './file-args';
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
  /** Only for an object in a store: the version to which it is pinned. */
  version?: string;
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

export type NoArgs = Record<string, never>;

/**
 * What each operator's node holds. `args` is JSON, so a count without end is left out. These are the sources and the
 * services; every other operator adds its entry in its own file.
 */
export interface Operators {
  range: { args: { start: number; step: number; size?: number } };
  slices: { args: { size: number }; data: Constant<Table>; files?: FrozenFile[] };
  arrays: { args: ArrayArgs; files: FrozenFile[]; data: Constant<ArrayFile[]> };
  records: { args: RecordArgs; files: FrozenFile[]; data?: Constant<RecordIndex> };
  imageFolder: { args: ImageFolderArgs; files: FrozenFile[]; data: Constant<ImageList> };
  table: { args: TableArgs; files: FrozenFile[]; data: Constant<TableIndex> };
  saved: { args: SavedArgs; files: FrozenFile[] };
  registered: { args: ServiceArgs & { datasetId: string; elementSpec?: ElementSpec }; link: ServiceLink };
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

export function aDataset(value: unknown, subject: string): GraphNode {
  const node = graphOf(value);
  if (!node) throw invalid('a Dataset', subject, value);
  return node;
}

/** How an operator's elements relate to those of its inputs. */
export type Relation =
  /** It has no input, and an element's position is its place in the source. */
  | 'reads'
  /** It has no input, and nothing is known of where its elements come from. */
  | 'hides'
  /** One for each, in its place. */
  | 'one-to-one'
  /** One from each input, side by side, with the position of the first. */
  | 'pairs'
  /** Whole elements, chosen or ordered without a look at them. */
  | 'moves'
  /** Whole elements, in order, less some that it has looked at. */
  | 'filters'
  /** Whole elements of several inputs. */
  | 'mixes'
  /** Several make one. */
  | 'groups'
  /** One makes any number. */
  | 'expands';

/** What code that walks a graph may ask of any operator. */
export interface Traits<O extends Op = Op> {
  elements: Relation;
  /** The method that made the node, if that is not the operator's name. */
  name?(node: NodeOf<O>): string;
  /** It decides where and when elements are made, and not which. */
  transparent?: true;
  /** A pass over its input does not begin and end where one over its output does. */
  blursPasses?: true;
}

const traitsByOp = new Map<Op, Traits>();

export function declareTraits<O extends Op>(op: O, traits: Traits<O>): void {
  traitsByOp.set(op, traits);
}

export function traitsOf({ op }: GraphNode): Traits {
  const traits = traitsByOp.get(op);
  if (traits) return traits;
  throw new FeedError(
    'UNIMPLEMENTED',
    `This version of tensorfeed has no operator "${op}". Run one version everywhere`,
  );
}

/** The operator as the user wrote it. */
export const nameOf = (node: GraphNode): string => traitsOf(node).name?.(node) ?? node.op;
