import { NDArray } from '../../element/ndarray';
import { leavesByPath } from '../../element/nest';
import type { Padding } from '../../element/pad';
import type { Element } from '../../element/types';
import { FeedError, invalid } from '../../errors';
import type { UserFunction } from '../../graph/function-types';
import type { GraphNode, NodeOf } from '../../graph/node';
import { userFunction } from '../../graph/user-function';
import { aBoolean, aCount, aName, anything, aSize, type Check, checkOptions, listOf } from '../../util/checks';
import type { Block, Blocks } from '../blocks/block';
import { failureOf, type Gap } from '../blocks/gap';
import { gathered } from '../plan/compose';
import { defineOperator, type Labeller } from '../plan/operator';
import { padValues } from '../plan/padding-options';
import type { Run, Stage } from '../plan/stage';
import { deferred } from '../references/reference-block';
import { Buckets, type BucketsState, NO_BUCKETS } from '../run/buckets';
import { Invoker } from '../run/invoke';
import { labelled } from '../run/labelled';
import { type BatchOptions, inBatches, toBatches } from './batch';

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

declare module '../../graph/node' {
  interface Operators {
    bucketByLength: {
      args: {
        boundaries: number[];
        sizes: number[];
        field?: string;
        padToBoundary: boolean | string[];
        dropRemainder: boolean;
        padding?: Padding;
      };
      fn?: UserFunction;
    };
  }
}

type Node = NodeOf<'bucketByLength'>;

const allOrSomeFields: Check<boolean | string[]> = (value, subject) => {
  if (Array.isArray(value)) return listOf(aName)(value, subject);
  if (typeof value === 'boolean') return value;
  throw invalid('true, false or a list of fields', subject, value);
};

export function bucketByLengthNode(input: GraphNode, options: unknown): GraphNode {
  const owner = 'bucketByLength()';
  const aBatchSize: Check<number | number[]> = (value, subject) =>
    (Array.isArray(value) ? listOf(aSize) : aSize)(value, subject);
  const checks = {
    boundaries: listOf(aSize),
    batchSize: aBatchSize,
    length: anything,
    padValue: padValues,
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
    op: 'bucketByLength',
    inputs: [input],
    args: { boundaries, sizes, field, padToBoundary, dropRemainder, padding: { padValue } },
    fn:
      length === undefined || field !== undefined ? undefined : userFunction(length, `the length function of ${owner}`),
  };
}

/** The arrays of rank 1 or more in an element, by path. */
function sequencesOf(element: Element): [string, NDArray][] {
  return leavesByPath(element).filter(
    (entry): entry is [string, NDArray] => entry[1] instanceof NDArray && entry[1].shape.length > 0,
  );
}

function lengthOf(element: Element, field: string | undefined): number {
  const sequences = sequencesOf(element);
  const found = sequences.find(([path]) => field === undefined || path === field);
  if (found) return found[1].shape[0];
  const has =
    sequences.length > 0
      ? `Its arrays are: ${sequences.map(([path]) => path).join(', ')}`
      : 'Return a typed array or an NDArray from map()';
  throw new FeedError(
    'INVALID_ARGUMENT',
    `The element has no array ${field === undefined ? '' : `"${field}" `}to take a length from. ${has}`,
  );
}

/** An element's label is its bucket. Gaps have one of their own, after the last. */
function labeller(node: Node): Labeller {
  const { boundaries, field, padToBoundary, sizes } = node.args;
  const invoker = node.fn && new Invoker(node, node.fn, true);
  const bucketOf = (length: number): number => {
    const bucket = boundaries.findIndex((boundary) => length < boundary);
    if (bucket < 0 && padToBoundary) throw invalid('a length below the last boundary', 'padToBoundary', length);
    return bucket < 0 ? boundaries.length : bucket;
  };
  const accept = (length: unknown): number => bucketOf(aCount(length, "the function's result"));

  async function classify(block: Block, run: Run): Promise<(number | Gap)[]> {
    if (invoker) {
      const buckets: (number | Gap)[] = [];
      for await (const [, results] of invoker.results(block, run, accept))
        results.views().forEach((bucket, at) => buckets.push(results.gaps?.[at] ?? (bucket as number)));
      return buckets;
    }
    return block.views().map((element, at) => {
      try {
        return block.gaps?.[at] ?? bucketOf(lengthOf(element, field));
      } catch (error) {
        return failureOf(node, block.index[at], error);
      }
    });
  }

  return async (block, run) => {
    const found = await classify(block, run);
    const gaps = found.map((bucket) => (typeof bucket === 'number' ? undefined : bucket));
    return {
      block: gaps.some(Boolean) ? block.withGaps(gaps) : block,
      labels: Uint32Array.from(found, (bucket) => (typeof bucket === 'number' ? bucket : sizes.length)),
    };
  };
}

function paddingFor({ args: { padding, padToBoundary, boundaries } }: Node, bucket: number): Padding {
  if (!padToBoundary) return padding ?? {};
  return {
    ...padding,
    boundary: { length: boundaries[bucket] - 1, fields: padToBoundary === true ? undefined : padToBoundary },
  };
}

async function* readBatches(node: Node, input: Stage, label: Labeller, run: Run, state: BucketsState): Blocks {
  const { sizes, dropRemainder } = node.args;
  // Under coordinated reads a bucket fills a whole round, so that every consumer gets the same one.
  const batchesAtOnce = run.roundSize ?? 1;
  const buckets = new Buckets(input, [...sizes.map((size) => size * batchesAtOnce), 1], state);
  // A part of a round would put every later round out of step.
  const flushes = !dropRemainder && batchesAtOnce === 1;
  const read = labelled(node, input, label, run, state[0], state[1]);
  for await (const { bucket, members, state: before } of buckets.fill(run, read, flushes)) {
    let batches = members;
    if (bucket < sizes.length) {
      const group = Math.min(sizes[bucket], members.length);
      batches = run.holders
        ? deferred(node, [members], run, { group, detail: [bucket, group] })
        : toBatches(node, members, group, paddingFor(node, bucket));
    }
    yield batches.withCheckpoint([before, 0]);
  }
}

defineOperator('bucketByLength', {
  elements: 'groups',
  labeller,
  kernel(node) {
    return ([blocks], _run, detail) => {
      const [bucket, size] = detail as number[];
      const make = (members: Block, group: number): Block => toBatches(node, members, group, paddingFor(node, bucket));
      return inBatches(blocks, { size: aSize(size, 'the size of a batch') }, make);
    };
  },
  plan(node, [input]) {
    const label = labeller(node);
    return gathered(input.cardinality === Infinity ? Infinity : null, NO_BUCKETS, (run, state) =>
      readBatches(node, input, label, run, state),
    );
  },
});
