import { NDArray } from '../../element/ndarray';
import { leavesByPath } from '../../element/nest';
import type { Padding } from '../../element/pad';
import type { Element } from '../../element/types';
import { FeedError, invalid } from '../../errors';
import type { NodeOf } from '../../graph/node';
import { aCount } from '../../util/checks';
import { Block, type Checkpoint, START } from '../blocks/block';
import { failureOf, type Gap } from '../blocks/gap';
import { gathered } from '../plan/compose';
import type { Operator, Run } from '../plan/stage';
import { Invoker } from '../run/invoke';
import { openStage } from '../run/open';
import { toBatches } from './batch';
import { gapAt } from './flat-map';

type Node = NodeOf<'bucketByLength'>;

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

/** Gives each element's bucket, or the gap that stands for it. */
function classifierOf(node: Node): (block: Block, run: Run) => Promise<(number | Gap)[]> {
  const { boundaries, field, padToBoundary } = node.args;
  const invoker = node.fn && new Invoker(node, node.fn, true);
  const bucketOf = (length: number): number => {
    const bucket = boundaries.findIndex((boundary) => length < boundary);
    if (bucket < 0 && padToBoundary) throw invalid('a length below the last boundary', 'padToBoundary', length);
    return bucket < 0 ? boundaries.length : bucket;
  };
  return async (block, run) => {
    if (invoker) {
      const buckets: (number | Gap)[] = [];
      for await (const [, results] of invoker.results(block, run, (length) =>
        bucketOf(aCount(length, "the function's result")),
      )) {
        results.views().forEach((bucket, at) => buckets.push(results.gaps?.[at] ?? (bucket as number)));
      }
      return buckets;
    }
    return block.views().map((element, at) => {
      try {
        return block.gaps?.[at] ?? bucketOf(lengthOf(element, field));
      } catch (error) {
        return failureOf(node, block.index[at], error);
      }
    });
  };
}

function paddingFor({ args: { padding, padToBoundary, boundaries } }: Node, bucket: number): Padding {
  if (!padToBoundary) return padding ?? {};
  return {
    ...padding,
    boundary: { length: boundaries[bucket] - 1, fields: padToBoundary === true ? undefined : padToBoundary },
  };
}

/**
 * Buffers are rebuilt by replay, from the oldest element that waits in one. Elements are numbered as they arrive, and
 * `starts` has, for each bucket and then for gaps, the number of the first that has not been given out.
 */
type State = [input: Checkpoint, number: number, starts: number[]];

interface Bucket {
  members: Block[];
  firstNumber: number;
}

export const bucketByLength: Operator<'bucketByLength'> = (node, [input]) => {
  const { sizes, dropRemainder } = node.args;
  const classify = classifierOf(node);

  return gathered<State>(
    input.cardinality === Infinity ? Infinity : null,
    [START, 0, []],
    async function* (run, [from, firstNumber, starts]) {
      // Under coordinated reads a bucket fills a whole round, so that every consumer gets the same one.
      const batchesAtOnce = run.roundSize ?? 1;
      const buckets = Array.from({ length: sizes.length + 1 }, (): Bucket => ({ members: [], firstNumber: 0 }));
      const gapBucket = sizes.length;
      let number = firstNumber;

      const empty = (at: number): Block => {
        const waiting = buckets.filter(({ members }) => members.length > 0);
        const oldest = waiting.reduce((a, b) => (b.firstNumber < a.firstNumber ? b : a));
        const state: State = [
          oldest.members[0].checkpoint,
          oldest.firstNumber,
          buckets.map((bucket) => (bucket.members.length > 0 ? bucket.firstNumber : number)),
        ];
        const members = Block.concat(buckets[at].members.splice(0));
        if (at === gapBucket) return members.withCheckpoint([state, 0]);
        const size = Math.min(sizes[at], members.length);
        return toBatches(node, members, size, paddingFor(node, at)).withCheckpoint([state, 0]);
      };

      for await (const block of openStage(input, run, from)) {
        for (const [at, found] of (await classify(block, run)).entries()) {
          const place = typeof found === 'number' ? found : gapBucket;
          const bucket = buckets[place];
          if (number++ < (starts.at(place) ?? 0)) continue;
          if (bucket.members.length === 0) bucket.firstNumber = number - 1;
          bucket.members.push(
            typeof found === 'number'
              ? block.slice(at, at + 1)
              : gapAt(block, at, found).withCheckpoint(block.checkpointAt(at)),
          );
          if (place === gapBucket || bucket.members.length === sizes[place] * batchesAtOnce) yield empty(place);
        }
      }
      // A part of a round would put every later round out of step.
      if (dropRemainder || batchesAtOnce > 1) return;
      for (const [at, { members }] of buckets.entries()) if (members.length > 0) yield empty(at);
    },
  );
};
