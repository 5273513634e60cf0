import { resolve } from 'node:path';
import type { Padding, PadShape, PadValue } from '../../element/pad';
import { FeedError, invalid } from '../../errors';
import { aPath } from '../../graph/file-url';
import type { NodeOf } from '../../graph/node';
import { userFunction } from '../../graph/user-function';
import {
  aBoolean,
  aCount,
  aName,
  anInteger,
  anything,
  aSize,
  type Check,
  checkOptions,
  integerIn,
  isPlainObject,
  listOf,
  satisfying,
} from '../../util/checks';

// The options of the operators, and their checks.

export interface BatchOptions {
  /** Leave out a last batch that is not full. Default: false. */
  dropRemainder?: boolean;
}

export type PaddedBatchOptions = BatchOptions & Padding;

export interface BucketOptions<Length> extends BatchOptions, Pick<Padding, 'padValue'> {
  /** Rising lengths. Bucket i holds the lengths below boundary i that no earlier one does; the last holds the rest. */
  boundaries: readonly number[];
  /** One size for all buckets, or one for each. */
  batchSize: number | readonly number[];
  /** The path of the array whose first axis is the length, or a function. Default: the element's first array. */
  length?: string | Length;
  /**
   * Pads the first axis of every array, or of the fields listed, to one less than the bucket's boundary, so that each
   * bucket has one shape. Default: to the batch's longest.
   */
  padToBoundary?: boolean | readonly string[];
}

export interface ShuffleOptions {
  /** Default: the pipeline's seed, or else one that is drawn. */
  seed?: number;
  /** Bounds how far elements move. Default: a full shuffle. */
  bufferSize?: number;
  /** False gives the same order in every epoch and repetition. Default: true. */
  reshuffleEachIteration?: boolean;
}

export interface InterleaveOptions {
  /** How many datasets are open, and running, at once. Default: 4. */
  cycleLength?: number;
  /** How many elements each gives in its turn. Default: 1. */
  blockLength?: number;
}

export interface CacheOptions {
  /** Keep the elements on disk, in this folder. Default: in memory. */
  directory?: string | URL;
  /** The most memory to use, in each process. What does not fit is made again each time. Default: 1 GiB. */
  maxBytes?: number;
}

const DEFAULT_CACHE_BYTES = 2 ** 30;
const MAX_CYCLE_LENGTH = 4096;

function wholeOrByField<T>(check: Check<T>): Check<T | Record<string, T>> {
  return (value, subject) => {
    if (!isPlainObject(value)) return check(value, subject);
    return Object.fromEntries(
      Object.entries(value).map(([path, item]) => [path, check(item, `field "${path}" of ${subject}`)]),
    );
  };
}

// A graph is JSON, which has no NaN or infinity. The engine reads these back as numbers for a numeric field.
const aPadValue: Check<PadValue> = (value, subject) => {
  if (typeof value === 'bigint' && Number.isSafeInteger(Number(value))) return Number(value);
  if (typeof value === 'number') return Number.isFinite(value) ? value : String(value);
  if (typeof value === 'boolean' || typeof value === 'string') return value;
  throw invalid('a number, a boolean or a string', subject, value);
};

const aPadShape: Check<PadShape> = (value, subject) => {
  const isAxis = (length: unknown): boolean => length === null || (Number.isSafeInteger(length) && Number(length) >= 0);
  return satisfying(
    'a shape, with null for the longest in the batch,',
    (shape): shape is PadShape => Array.isArray(shape) && shape.every(isAxis),
  )(value, subject).slice();
};

const allOrSomeFields: Check<boolean | string[]> = (value, subject) => {
  if (Array.isArray(value)) return listOf(aName)(value, subject);
  if (typeof value === 'boolean') return value;
  throw invalid('true, false or a list of fields', subject, value);
};

export function batchArgs(size: unknown, options: unknown): NodeOf<'batch'>['args'] {
  const { dropRemainder = false } = checkOptions(options, 'batch()', { dropRemainder: aBoolean });
  return { size: aSize(size, 'the size of batch()'), dropRemainder };
}

export function paddedBatchArgs(size: unknown, options: unknown): NodeOf<'batch'>['args'] {
  const checks = { dropRemainder: aBoolean, padValue: wholeOrByField(aPadValue), padTo: wholeOrByField(aPadShape) };
  const { dropRemainder = false, ...padding } = checkOptions(options, 'paddedBatch()', checks);
  return { size: aSize(size, 'the size of paddedBatch()'), dropRemainder, padding };
}

export function bucketParts(options: unknown): Pick<NodeOf<'bucketByLength'>, 'args' | 'fn'> {
  const owner = 'bucketByLength()';
  const aBatchSize: Check<number | number[]> = (value, subject) =>
    (Array.isArray(value) ? listOf(aSize) : aSize)(value, subject);
  const checks = {
    boundaries: listOf(aSize),
    batchSize: aBatchSize,
    length: anything,
    padValue: wholeOrByField(aPadValue),
    padToBoundary: allOrSomeFields,
    dropRemainder: aBoolean,
  };
  const {
    boundaries,
    batchSize,
    length,
    padValue,
    padToBoundary = false,
    dropRemainder = false,
  } = checkOptions(options, owner, checks, ['boundaries', 'batchSize']);
  if (boundaries.some((boundary, at) => at > 0 && boundary <= boundaries[at - 1])) {
    throw new FeedError(
      'INVALID_ARGUMENT',
      `Expected rising lengths for option "boundaries" of ${owner}, received ${boundaries.join(', ')}`,
    );
  }
  const sizes = Array.isArray(batchSize) ? batchSize : new Array<number>(boundaries.length + 1).fill(batchSize);
  if (sizes.length !== boundaries.length + 1)
    throw invalid(
      `${boundaries.length + 1} sizes, one more than the boundaries,`,
      `option "batchSize" of ${owner}`,
      sizes,
    );
  const field = typeof length === 'string' ? length : undefined;
  return {
    args: { boundaries, sizes, field, padToBoundary, dropRemainder, padding: { padValue } },
    fn:
      length === undefined || field !== undefined ? undefined : userFunction(length, `the length function of ${owner}`),
  };
}

export function shuffleArgs(options?: unknown, ...more: unknown[]): NodeOf<'shuffle'>['args'] {
  // tf.data takes the seed here, and to drop it would leave the order to chance.
  if (more.some((argument) => argument !== undefined))
    throw new FeedError('INVALID_ARGUMENT', 'shuffle() takes one argument. Write shuffle({ bufferSize, seed })');
  const checks = { seed: anInteger, bufferSize: aSize, reshuffleEachIteration: aBoolean };
  const { reshuffleEachIteration = true, ...rest } = checkOptions(
    typeof options === 'number' ? { bufferSize: options } : options,
    'shuffle()',
    checks,
  );
  return { ...rest, reshuffleEachIteration };
}

export function interleaveArgs(options: unknown): NodeOf<'interleave'>['args'] {
  const checks = { cycleLength: integerIn(1, MAX_CYCLE_LENGTH), blockLength: aSize };
  const { cycleLength = 4, blockLength = 1 } = checkOptions(
    typeof options === 'number' ? { cycleLength: options } : options,
    'interleave()',
    checks,
  );
  return { cycleLength, blockLength };
}

export function shardArgs(count: unknown, index: unknown, options: unknown): NodeOf<'shard'>['args'] {
  const shards = aSize(count, 'the number of shards of shard()');
  const { dropRemainder = false } = checkOptions(options, 'shard()', { dropRemainder: aBoolean });
  return { count: shards, index: integerIn(0, shards - 1)(index, 'the index of shard()'), dropRemainder };
}

export function cacheArgs(options: unknown): NodeOf<'cache'>['args'] {
  const { directory, maxBytes } = checkOptions(
    typeof options === 'string' || options instanceof URL ? { directory: options } : options,
    'cache()',
    { directory: aPath, maxBytes: aCount },
  );
  if (directory !== undefined && maxBytes !== undefined) {
    throw new FeedError(
      'INVALID_ARGUMENT',
      'Option "maxBytes" of cache() bounds memory, and a cache with a directory uses none. Give one of them',
    );
  }
  return { maxBytes: maxBytes ?? DEFAULT_CACHE_BYTES, directory: directory && resolve(directory) };
}

/** Refuses an argument that would be dropped. A number may be the index that an array's `map` passes. */
export function noSecondArgument(second: unknown, owner: string, fix: string): void {
  if (second !== undefined && typeof second !== 'number')
    throw new FeedError('INVALID_ARGUMENT', `Expected one argument for ${owner}, received more. ${fix}`);
}
