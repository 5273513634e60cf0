import { FeedError } from '../../errors';
import type { GraphNode, NodeOf } from '../../graph/node';
import { aBoolean, anInteger, aSize, checkOptions } from '../../util/checks';
import { START } from '../blocks/block';
import { gathered } from '../plan/compose';
import { defineOperator } from '../plan/operator';
import { plan } from '../plan/plan';
import type { Stage, StageBody } from '../plan/stage';
import { mix, OperatorKey } from '../random/keys';
import { openStage } from '../run/open';
import { type Layout, layoutOf } from '../shuffling/layout';
import { shufflePositions, type Spread, spreadOf } from '../shuffling/positions';
import { fitsBuffer, shuffleSplits } from '../shuffling/splits';
import { shuffleStrips } from '../shuffling/strips';
import { type KeyOf, shuffleStream, type WindowState } from '../shuffling/windows';

export interface ShuffleOptions {
  /** Default: the pipeline's seed, or else one that is drawn. */
  seed?: number;
  /** How many elements are mixed at a time. From files, they come from many places. Default: a full shuffle. */
  bufferSize?: number;
  /** False gives the same order in every epoch and repetition. Default: true. */
  reshuffleEachIteration?: boolean;
}

declare module '../../graph/node' {
  interface Operators {
    shuffle: {
      args: { seed?: number; bufferSize?: number; reshuffleEachIteration: boolean; strips?: Layout; spread?: Spread };
    };
  }
}

export function shuffleNode(input: GraphNode, options?: unknown, ...more: unknown[]): GraphNode {
  // tf.data takes the seed here, and to drop it would leave the order to chance.
  if (more.some((argument) => argument !== undefined))
    throw new FeedError('INVALID_ARGUMENT', 'shuffle() takes one argument. Write shuffle({ bufferSize, seed })');
  const checks = { seed: anInteger, bufferSize: aSize, reshuffleEachIteration: aBoolean };
  const { reshuffleEachIteration = true, ...rest } = checkOptions(
    typeof options === 'number' ? { bufferSize: options } : options,
    'shuffle()',
    checks,
  );
  const [stage, { bufferSize = Infinity }] = [plan(input), rest];
  const [strips, spread] = [layoutOf(stage, bufferSize), spreadOf(stage, bufferSize)];
  return {
    op: 'shuffle',
    inputs: [input],
    args: { ...rest, reshuffleEachIteration, ...(strips && { strips }), ...(spread && { spread }) },
  };
}

function keysOf(node: NodeOf<'shuffle'>): KeyOf {
  const key = new OperatorKey(node, node.args.seed);
  return node.args.reshuffleEachIteration ? (keys, pass) => mix(key.ofEpoch(keys), pass) : (keys) => key.fixed(keys);
}

function planShuffle(node: NodeOf<'shuffle'>, [input]: Stage[]): StageBody {
  const width = node.args.bufferSize ?? Infinity;
  const endless = input.cardinality === Infinity || (input.kind !== 'gathered' && input.units === Infinity);
  if (endless && width === Infinity) {
    throw new FeedError(
      'INVALID_ARGUMENT',
      'An infinite dataset cannot be fully shuffled. Give shuffle() a bufferSize, or put it before repeat()',
    );
  }
  if (input.kind === 'indexed' && Math.min(input.units, width) > Number.MAX_SAFE_INTEGER) {
    throw new FeedError(
      'INVALID_ARGUMENT',
      'A dataset of 2^53 elements or more cannot be fully shuffled. Put shuffle() before repeat()',
    );
  }
  const keyOf = keysOf(node);
  if (input.kind === 'indexed') return shufflePositions(input, width, keyOf, node.args.spread);
  const { strips } = node.args;
  if (strips) return shuffleStrips(node, input, strips, (keys) => keyOf(keys, keys.pass));
  if (input.kind === 'streamed' && !endless && width < Infinity && !fitsBuffer(input, width))
    return shuffleSplits(input, width, keyOf);
  return gathered<WindowState>(input.cardinality, [START, 0], (run, [from, position]) =>
    shuffleStream(openStage(input, run, from), width, keyOf(run.keys, run.keys.pass), position),
  );
}

defineOperator('shuffle', {
  elements: 'moves',
  blursPasses: true,
  movesHoles: ({ args }) => args.strips !== undefined,
  plan: planShuffle,
});
