import type { NDArray } from '../element/ndarray';
import type { ElementSpec } from '../element/spec';
import type { Batched, Element, ElementOf, SliceOf, Unbatched } from '../element/types';
import type { FieldSummary, Word } from '../engine/aggregates/tallies';
import { type BatchOptions, batchNode, type PaddedBatchOptions, paddedBatchNode } from '../engine/operators/batch';
import { bucketByLengthNode, type BucketOptions } from '../engine/operators/bucket-by-length';
import { builtinNode } from '../engine/operators/builtin';
import { cacheNode, type CacheOptions } from '../engine/operators/cache';
import { concatenateNode } from '../engine/operators/concatenate';
import { enumerateNode } from '../engine/operators/enumerate';
import { filterNode } from '../engine/operators/filter';
import { flatMapNode } from '../engine/operators/flat-map';
import { generatorNode } from '../engine/operators/generator';
import { ignoreErrorsNode } from '../engine/operators/ignore-errors';
import { interleaveNode, type InterleaveOptions } from '../engine/operators/interleave';
import { mapNode } from '../engine/operators/map';
import { mapTensorsNode } from '../engine/operators/map-tensors';
import { optionsNode } from '../engine/operators/options';
import { type Packed, packNode, type PackOptions } from '../engine/operators/pack';
import { prefetchNode } from '../engine/operators/prefetch';
import { repeatNode } from '../engine/operators/repeat';
import { sampleNode, type SampleOptions } from '../engine/operators/sample';
import '../engine/operators/service';
import { shardNode, type ShardOptions } from '../engine/operators/shard';
import { shuffleNode, type ShuffleOptions } from '../engine/operators/shuffle';
import { skipNode } from '../engine/operators/skip';
import { takeNode } from '../engine/operators/take';
import { unbatchNode } from '../engine/operators/unbatch';
import { explain } from '../engine/plan/explain';
import { plan } from '../engine/plan/plan';
import type { ElementContext } from '../engine/run/invoke';
import { FeedError } from '../errors';
import { isModuleExport, type ModuleExport } from '../graph/module-export';
import { aDataset, bindGraph, type GraphNode, type PipelineOptions } from '../graph/node';
import type { ArrayOptions, NamedArrayOptions } from '../sources/arrays/describe';
import type { ImageFolderOptions } from '../sources/image-folder';
import type { Paths } from '../sources/paths';
import type { RecordOptions } from '../sources/records/describe';
import { type TfjsDataset, type TfjsOptions, toTfjsDataset } from '../tfjs/dataset';
import { aCount, aFunction, anything, checkOptions, noSecondArgument } from '../util/checks';
import { keepingAlive } from '../util/event-loop';
import { count, summarize, vocabulary, type VocabularyOptions } from './aggregates';
import { inferSpec } from './element-spec';
import { type DrawnSeed, drawnSeedOf } from './iteration/drawn-seed';
import { DatasetIterator, type Progress } from './iteration/iterator';
import { knowinglyReshuffled } from './iteration/leaking-splits';
import { type IteratorState, loadState } from './iteration/saved-state';
import { unclosedIterators } from './iteration/unclosed-iterators';
import * as files from './nodes/file-nodes';
import type { CsvCell, CsvOptions, JsonLinesOptions, TextOptions, WebDatasetOptions } from './nodes/file-nodes';
import type { CsvRow, DeclaredOr, JsonRow } from './nodes/row-types';
import { itemsNode, listFilesNode, rangeNode, slicesNode, zipNode } from './nodes/source-nodes';
import { splitNodes, type SplitOptions } from './nodes/split-nodes';
import { tableNode, type TableOptions } from './nodes/table-nodes';
import type { AfterMixes, AfterStacks, Mix, Stacking, WithStacks } from './ops/builtin-types';
import { type AfterBuiltins, type BuiltinsFor, toBuiltinTree } from './ops/ops';
import { loadNode } from './saving/load';
import { save, type SaveOptions } from './saving/save';
import { checkServiceOptions, type DistributeOptions } from './service/service-options';
import type { FromTensors, TensorContext, Tensors } from './tensor-types';
import { writeTFRecord, type WriteTFRecordOptions } from './write-tfrecord';

/** An inline function, sync or async, or a module's export. */
export type ElementFunction<T, Result> =
  ((element: T, context: ElementContext) => Result | PromiseLike<Result>) | ModuleExport<Result>;

/** A Dataset is an AsyncIterable. */
export type Items<T> = Iterable<T> | AsyncIterable<T>;

export type Zipped<D> = D extends Dataset<infer T> ? T : { -readonly [K in keyof D]: Zipped<D[K]> };
type DatasetNest = Dataset<unknown> | readonly DatasetNest[] | { readonly [key: string]: DatasetNest };
type FieldOf<T> = T extends readonly unknown[] ? number : keyof T & string;

type LabelledImage = { image: NDArray<'uint8'>; label: number };
export type ImageFolder<More = unknown> = Dataset<LabelledImage & More> & { readonly classNames: readonly string[] };

export interface IteratorOptions {
  /** The epoch to read. Default: the one after the last that this dataset began. */
  epoch?: number;
  /** What `state()` gave: go on from there. */
  resume?: IteratorState;
}

const AS_FIELDS = 'Put them in an object, as in { xs, ys }';
const AS_LIST = 'Put the paths in a list';
const ONE_BY_ONE = 'Call it once for each';

/** An immutable, lazy pipeline. It runs in this process until `distribute()`. Each iteration is the next epoch. */
export class Dataset<T = Element> implements AsyncIterable<T> {
  readonly #node: GraphNode;
  readonly #progress: Progress;

  private constructor(node: GraphNode, drawn?: DrawnSeed) {
    // Planning refuses what cannot run, at the call that asks for it.
    plan(node);
    this.#node = node;
    this.#progress = { nextEpoch: 0, drawn: drawn ?? drawnSeedOf(node) };
    bindGraph(this, node);
  }

  /** @internal */
  static fromGraph<T>(node: GraphNode, drawn?: DrawnSeed): Dataset<T> {
    return new Dataset(node, drawn);
  }

  /** The numbers from `start`, or 0, up to but not including `stop`, which may be Infinity. */
  static range(start: number, stop?: number, step = 1): Dataset<number> {
    return new Dataset(rangeNode(start, stop, step));
  }

  /** One element: a copy of `value`. */
  static fromTensors<V>(value: V): Dataset<ElementOf<V>>;
  static fromTensors(value: unknown, second?: unknown): Dataset<unknown> {
    noSecondArgument(second, 'fromTensors()', AS_FIELDS);
    return new Dataset(itemsNode([value]));
  }

  /** A list's items, an NDArray's or tensor's slices along its first axis, or an object of those side by side. */
  static fromTensorSlices<V extends object>(data: V): Dataset<SliceOf<V>>;
  static fromTensorSlices(data: unknown, second?: unknown): Dataset<unknown> {
    noSecondArgument(second, 'fromTensorSlices()', AS_FIELDS);
    return new Dataset(slicesNode(data));
  }

  /** What the iterable that `generate` returns gives. It is called anew for each epoch. */
  static fromGenerator<V>(
    generate: ((context: ElementContext) => Items<V> | PromiseLike<Items<V>>) | ModuleExport<Items<V>>,
  ): Dataset<ElementOf<V>> {
    return new Dataset(generatorNode(generate));
  }

  /** The absolute paths of the files that match now, sorted. */
  static listFiles(patterns: Paths): Dataset<string>;
  static listFiles(patterns: Paths, second?: unknown): Dataset<string> {
    noSecondArgument(second, 'listFiles()', AS_LIST);
    return new Dataset(listFilesNode(patterns));
  }

  /** The bytes of each record, for `ops.parseExample()`. Checksums are verified. */
  static tfRecord(paths: Paths, options?: RecordOptions): Dataset<NDArray<'uint8'>> {
    return new Dataset(files.tfRecordNode(paths, options));
  }

  /** The bytes of each image, for `ops.decodeImage()`, and its subfolder's place in `classNames`. */
  static imageFolder(paths: Paths, options: ImageFolderOptions & { withPath: true }): ImageFolder<{ path: string }>;
  static imageFolder(paths: Paths, options?: ImageFolderOptions): ImageFolder;
  static imageFolder(paths: Paths, options?: ImageFolderOptions): ImageFolder {
    const { node, classNames } = files.imageFolderParts(paths, options);
    return Object.assign(new Dataset<LabelledImage>(node), { classNames: Object.freeze(classNames) });
  }

  // Each overload that infers a row's type needs two type arguments or more, so a call with one takes the next overload.

  /** An object for each row, keyed by the header. Its type follows from the options. */
  static csv<
    Column extends string,
    Name extends string,
    const Types extends CsvOptions['types'],
    Defaults extends NonNullable<CsvOptions['defaults']>,
    Row,
  >(
    paths: Paths,
    options: CsvOptions & { columns?: readonly Column[]; names?: readonly Name[]; types?: Types; defaults?: Defaults },
  ): Dataset<DeclaredOr<Row, CsvRow<Column, Name, Types, Defaults>>>;
  /** An object for each row, keyed by the header. `Row` is its type, which is not checked. */
  static csv<Row = Record<string, CsvCell | null>>(paths: Paths, options?: CsvOptions): Dataset<Row>;
  static csv(paths: Paths, options?: CsvOptions): Dataset<unknown> {
    return new Dataset(files.csvNode(paths, options));
  }

  /** The value on each line. Its type follows from `types`, whose fields every line is taken to have. */
  static jsonLines<const Types extends NonNullable<JsonLinesOptions['types']>, Row>(
    paths: Paths,
    options: JsonLinesOptions & { types: Types },
  ): Dataset<DeclaredOr<Row, JsonRow<Types>>>;
  /** The value on each line. `Row` is its type, which is not checked. */
  static jsonLines<Row = Record<string, Element>>(paths: Paths, options?: JsonLinesOptions): Dataset<Row>;
  static jsonLines(paths: Paths, options?: JsonLinesOptions): Dataset<unknown> {
    return new Dataset(files.jsonLinesNode(paths, options));
  }

  /** Each line, without its break. */
  static textLines(paths: Paths, options?: TextOptions): Dataset<string> {
    return new Dataset(files.textLinesNode(paths, options));
  }

  /** An object for each sample of tar archives: its `__key__`, and its members by extension. */
  static webDataset<Sample = Record<string, Element>>(paths: Paths, options?: WebDatasetOptions): Dataset<Sample> {
    return new Dataset(files.webDatasetNode(paths, options));
  }

  /** An object for each row of Parquet files, or of all those in a folder. Its keys are `columns`. */
  static parquet<Column extends string, Row>(
    paths: Paths,
    options: TableOptions & { columns: readonly Column[] },
  ): Dataset<DeclaredOr<Row, Record<Column, Element>>>;
  /** An object for each row of Parquet files, or of all those in a folder. `Row` is its type, which is not checked. */
  static parquet<Row = Record<string, Element>>(paths: Paths, options?: TableOptions): Dataset<Row>;
  static parquet(paths: Paths, options?: TableOptions): Dataset<unknown> {
    return new Dataset(tableNode('parquet', paths, options));
  }

  /** As `parquet`, for Arrow's IPC files and streams. */
  static arrow<Column extends string, Row>(
    paths: Paths,
    options: TableOptions & { columns: readonly Column[] },
  ): Dataset<DeclaredOr<Row, Record<Column, Element>>>;
  /** As `parquet`, for Arrow's IPC files and streams. */
  static arrow<Row = Record<string, Element>>(paths: Paths, options?: TableOptions): Dataset<Row>;
  static arrow(paths: Paths, options?: TableOptions): Dataset<unknown> {
    return new Dataset(tableNode('arrow', paths, options));
  }

  /** The slices along the first axis of NumPy arrays. */
  static npy(paths: Paths, options?: ArrayOptions): Dataset<NDArray> {
    return new Dataset(files.arraysNode('npy', paths, options));
  }

  /** The slices of an archive's arrays, side by side. */
  static npz<Field extends string>(paths: Paths, options?: NamedArrayOptions<Field>): Dataset<Record<Field, NDArray>> {
    return new Dataset(files.arraysNode('npz', paths, options));
  }

  /** The slices of a file's tensors, side by side. */
  static safetensors<Field extends string>(
    paths: Paths,
    options?: NamedArrayOptions<Field>,
  ): Dataset<Record<Field, NDArray>> {
    return new Dataset(files.arraysNode('safetensors', paths, options));
  }

  /** The slices along the first axis of IDX files, such as MNIST's. */
  static idx(paths: Paths, options?: ArrayOptions): Dataset<NDArray> {
    return new Dataset(files.arraysNode('idx', paths, options));
  }

  /** What `save()` has written, in its order. `T` is an element's type, which is not checked. */
  static load<T = Element>(folder: string | URL): Dataset<T> {
    return new Dataset(loadNode(folder));
  }

  /** An element of each dataset, in the shape of the array or object that holds them. It ends with the shortest. */
  static zip<const D extends DatasetNest>(datasets: D): Dataset<Zipped<D>>;
  static zip<const D extends readonly DatasetNest[]>(...datasets: D): Dataset<Zipped<D>>;
  static zip(...datasets: unknown[]): Dataset<unknown> {
    return new Dataset(zipNode(datasets.length === 1 ? datasets[0] : datasets));
  }

  /** Takes each element from one of the datasets, chosen at random. */
  static sample<D extends Dataset<unknown>>(
    datasets: readonly D[],
    options?: SampleOptions | readonly number[],
  ): Dataset<Zipped<D>> {
    return new Dataset(sampleNode(datasets, options));
  }

  /** Changes each element with a function, or with built-ins: one, a list, or an object of those by field. */
  map<R>(fn: ElementFunction<T, R>): Dataset<ElementOf<R>>;
  map<M extends Mix>(mixes: M | readonly M[]): Dataset<AfterMixes<T, M extends Mix<infer Field> ? Field : never>>;
  map<const B extends Stacking>(builtins: B): Dataset<AfterBuiltins<T, B>>;
  map<const B extends WithStacks<T, B>>(builtins: B): Dataset<AfterStacks<T, B>>;
  map<const B extends BuiltinsFor<T>>(builtins: B): Dataset<AfterBuiltins<T, B>>;
  map(how: unknown, second?: unknown): Dataset<unknown> {
    noSecondArgument(second, 'map()', 'Put built-ins in a list. For parallel calls, use distribute()');
    const isFunction = typeof how === 'function' || isModuleExport(how);
    return new Dataset(isFunction ? mapNode(this.#node, how) : builtinNode(this.#node, toBuiltinTree(how)));
  }

  /** As `map`, with tfjs tensors for the numbers and arrays. It disposes the tensors that `fn` gets and makes. */
  mapTensors<R>(
    fn: ((tensors: Tensors<T>, context: TensorContext) => R) | ModuleExport<R>,
  ): Dataset<FromTensors<Awaited<R>>>;
  mapTensors(fn: unknown, second?: unknown): Dataset<unknown> {
    noSecondArgument(second, 'mapTensors()', 'For a model, call loadModel() of the context');
    return new Dataset(mapTensorsNode(this.#node, fn));
  }

  /** Keeps the elements for which `keep` gives true. */
  filter<S extends T>(keep: (element: T, context: ElementContext) => element is S): Dataset<S>;
  filter(keep: ElementFunction<T, unknown>): Dataset<T>;
  filter(keep: unknown, second?: unknown): Dataset<unknown> {
    noSecondArgument(second, 'filter()', ONE_BY_ONE);
    return new Dataset(filterNode(this.#node, keep));
  }

  /** Replaces each element by those of the Dataset, array or other iterable that `fn` returns. */
  flatMap<R>(fn: ElementFunction<T, Items<R>>): Dataset<ElementOf<R>>;
  flatMap(fn: unknown, second?: unknown): Dataset<unknown> {
    noSecondArgument(second, 'flatMap()', 'For options, use interleave()');
    return new Dataset(flatMapNode(this.#node, fn));
  }

  /** As `flatMap`, but several of the results run at once and give their elements in turn. */
  interleave<R>(fn: ElementFunction<T, Items<R>>, options?: InterleaveOptions | number): Dataset<ElementOf<R>> {
    return new Dataset(interleaveNode(this.#node, fn, options));
  }

  /** Stacks every `size` elements, field by field, along a new first axis. */
  batch(size: number, options?: BatchOptions): Dataset<Batched<T>> {
    return new Dataset(batchNode(this.#node, size, options));
  }

  /** As `batch`, but pads arrays to one shape first. */
  paddedBatch(size: number, options?: PaddedBatchOptions): Dataset<Batched<T>> {
    return new Dataset(paddedBatchNode(this.#node, size, options));
  }

  /** Makes padded batches of elements of about one length. Under coordinated reads, each round is of one bucket. */
  bucketByLength(options: BucketOptions<ElementFunction<T, number>>): Dataset<Batched<T>> {
    return new Dataset(bucketByLengthNode(this.#node, options));
  }

  /** Lays documents of tokens into rows of exactly `length`, for a language model. */
  pack<const Field extends string = 'tokens'>(length: number, options?: PackOptions<Field>): Dataset<Packed<Field>> {
    return new Dataset(packNode(this.#node, length, options));
  }

  /** Cuts each element along its first axis. */
  unbatch(): Dataset<Unbatched<T>> {
    return new Dataset(unbatchNode(this.#node));
  }

  /** Shuffles the whole dataset, or with a `bufferSize` a part at a time. `shuffle(n)` means `{ bufferSize: n }`. */
  shuffle(options?: ShuffleOptions | number): Dataset<T>;
  shuffle(...given: unknown[]): Dataset<T> {
    const shuffled = new Dataset<T>(shuffleNode(this.#node, ...given));
    if ((given[0] as ShuffleOptions | undefined)?.reshuffleEachIteration) knowinglyReshuffled.add(shuffled.#node);
    return shuffled;
  }

  /** Repeats `count` times, or for ever. Each repetition draws anew. */
  repeat(count = Infinity): Dataset<T> {
    return new Dataset(repeatNode(this.#node, count));
  }

  /** The first `count` elements. */
  take(count: number): Dataset<T> {
    if (count === Infinity) return this.skip(0);
    return new Dataset(takeNode(this.#node, count));
  }

  /** All but the first `count` elements. */
  skip(count: number): Dataset<T> {
    return new Dataset(skipNode(this.#node, count));
  }

  /** Every `count`th element, from `index` on. With `dropRemainder` or `pad`, all shards are of one size. */
  shard(count: number, index: number, options?: ShardOptions): Dataset<T> {
    return new Dataset(shardNode(this.#node, count, index, options));
  }

  /**
   * Divides the dataset into parts with no element in common, as in `split({ train: 0.9, validation: 0.1 })`. An
   * element is in the same part in every epoch and process, and when files are added.
   */
  split<Name extends string>(shares: Readonly<Record<Name, number>>, options?: SplitOptions): Record<Name, Dataset<T>> {
    const parts = splitNodes(this.#node, shares, options).map(([name, node]) => [name, new Dataset<T>(node)]);
    return Object.fromEntries(parts) as Record<Name, Dataset<T>>;
  }

  /** This dataset's elements, and then those of `other`. */
  concatenate<U>(other: Dataset<U>): Dataset<T | U>;
  concatenate(other: unknown, second?: unknown): Dataset<unknown> {
    noSecondArgument(second, 'concatenate()', ONE_BY_ONE);
    return new Dataset(concatenateNode(this.#node, aDataset(other, 'concatenate()')));
  }

  /** Pairs each element with its number. */
  enumerate(start = 0): Dataset<[number, T]> {
    return new Dataset(enumerateNode(this.#node, start));
  }

  /** Keeps the first epoch's elements, and gives them again in later ones. `cache(path)` means `{ directory: path }`. */
  cache(options?: CacheOptions | string | URL): Dataset<T> {
    return new Dataset(cacheNode(this.#node, options));
  }

  /** Makes elements ahead of their use. `distribute()` does so already. */
  prefetch(count = 2): Dataset<T> {
    return new Dataset(prefetchNode(this.#node, count));
  }

  /** Drops the elements on which earlier operators failed, and reports them. An I/O error is never dropped. */
  ignoreErrors(): Dataset<T> {
    return new Dataset(ignoreErrorsNode(this.#node));
  }

  /** Sets options for the whole pipeline. A later call overrides an earlier one. */
  withOptions(options: PipelineOptions): Dataset<T> {
    return new Dataset(optionsNode(this.#node, options));
  }

  /** Runs everything so far on a service. */
  distribute(options: DistributeOptions): Dataset<T> {
    return new Dataset({ op: 'distribute', inputs: [this.#node], ...checkServiceOptions(options, 'distribute()', {}) });
  }

  /** `transform(this)`, to keep a chain going. */
  apply<R>(transform: (dataset: Dataset<T>) => R): R {
    aFunction(transform, 'apply()');
    return transform(this);
  }

  /** An iterator that can save its state. It starts nothing before its first `next()`. */
  iterator(options?: IteratorOptions): DatasetIterator<T> {
    const { epoch, resume } = checkOptions(options, 'iterator()', { epoch: aCount, resume: anything });
    const position = resume === undefined ? undefined : loadState(resume, this.#node);
    if (position && epoch !== undefined && epoch !== position.epoch) {
      throw new FeedError(
        'INVALID_ARGUMENT',
        `The state is of epoch ${position.epoch}, but option "epoch" of iterator() is ${epoch}. Give only one of them`,
      );
    }
    return new DatasetIterator(this.#node, this.#progress, { epoch, position, maySave: true });
  }

  [Symbol.asyncIterator](): DatasetIterator<T> {
    return new DatasetIterator(this.#node, this.#progress, {});
  }

  /** All elements of the next epoch. */
  async toArray(): Promise<T[]> {
    this.#refuseEndless('toArray()');
    const elements: T[] = [];
    for await (const element of this) elements.push(element);
    return elements;
  }

  /** The number of elements in the first epoch. It reads them only if `cardinality()` cannot tell. */
  async count(): Promise<number> {
    this.#refuseEndless('count()');
    return count(this.#node, this.#progress.drawn);
  }

  /** Statistics of each field, or of those named, in the first epoch. After `distribute()` the workers compute them. */
  async summarize(fields?: string | readonly string[]): Promise<Record<string, FieldSummary>> {
    this.#refuseEndless('summarize()');
    return summarize(this.#node, fields, this.#progress.drawn);
  }

  /** The values of a field by falling count, and ties in sorted order, for `ops.lookup()`. `Value` is their type, which is not checked. */
  async vocabulary<Value extends Word = Word>(field: string, options?: VocabularyOptions): Promise<Value[]> {
    this.#refuseEndless('vocabulary()');
    return (await vocabulary(this.#node, field, options, this.#progress.drawn)) as Value[];
  }

  /** Writes the next epoch to a file: objects as Examples, and bytes and strings as they are. Gives their number. */
  async writeTFRecord(path: string | URL, options?: WriteTFRecordOptions): Promise<number> {
    this.#refuseEndless('writeTFRecord()');
    return writeTFRecord(this as AsyncIterable<Element>, this.cardinality(), path, options);
  }

  /**
   * Writes the first epoch to a folder or a store, for `Dataset.load()`, and gives the number of elements. After
   * `distribute()` the workers write. If it is interrupted, the same call goes on from the parts that are done.
   */
  async save(folder: string | URL, options?: SaveOptions): Promise<number> {
    this.#refuseEndless('save()');
    return keepingAlive(save(this.#node, folder, options, this.#progress.drawn));
  }

  /** For `fitDataset` and `evaluateDataset`: the fields that `options` name, or whole elements, as tensors. */
  toTfjs(options?: TfjsOptions<FieldOf<T>, IteratorState>): TfjsDataset<IteratorState> {
    return toTfjsDataset(
      (resume) => unclosedIterators(this.#node, this.#progress, resume),
      this.cardinality(),
      options,
    );
  }

  /** The number of elements: Infinity for an endless dataset, and null where only reading it can tell. */
  cardinality(): number | null {
    return plan(this.#node).cardinality;
  }

  /** The structure, dtypes and shapes of the first elements. An axis that varies is null. It advances no epoch. */
  elementSpec(): Promise<ElementSpec> {
    return keepingAlive(inferSpec(this.#node));
  }

  /** A table of the operators: where each runs, and how many elements it gives. */
  explain(): string {
    return explain(this.#node);
  }

  #refuseEndless(caller: string): void {
    if (this.cardinality() === Infinity)
      throw new FeedError(
        'FAILED_PRECONDITION',
        `${caller} would never end, as this dataset is infinite. Use take(n) first`,
      );
  }
}
