import { invalid } from '../../errors';
import { aDataset, type GraphNode, type NodeOf } from '../../graph/node';
import { nodesOf } from '../../graph/walk';
import { aBoolean, anInteger, checkOptions, listOf, satisfying } from '../../util/checks';
import { type Block, BLOCK_BYTES, type Blocks, type Checkpoint, START } from '../blocks/block';
import { BlockReader, reading } from '../blocks/block-reader';
import { changeBlocks } from '../blocks/streams';
import { weave } from '../blocks/weave';
import { gathered } from '../plan/compose';
import { defineOperator } from '../plan/operator';
import { type Cardinality, type Run, type Stage, withShare } from '../plan/stage';
import { mix, OperatorKey, uniform } from '../random/keys';
import { deferred } from '../references/reference-block';
import { openStage } from '../run/open';
import { branchRun } from './zip';

export interface SampleOptions {
  /** How likely each dataset is to give the next element. Default: all alike. */
  weights?: readonly number[];
  /** Default: the pipeline's. */
  seed?: number;
  /** End when any dataset does, and not when all have. Default: false. */
  stopOnEmpty?: boolean;
}

/** The weights of the draws before number `until`, in the pass whose draws have this key. */
export type EarlierWeights = [key: number, until: number, weights: number[]];

declare module '../../graph/node' {
  interface Operators {
    /** With `traced`, it makes one draw at a time, and tells the run of each under that number. */
    sample: {
      args: { weights: number[]; seed?: number; stopOnEmpty: boolean; earlier?: EarlierWeights[]; traced?: number };
    };
  }
}

export function sampleNode(datasets: unknown, options: unknown): GraphNode {
  const inputs = listOf(aDataset)(datasets, 'the datasets of sample()');
  const aWeight = satisfying(
    'a finite number of 0 or more',
    (value): value is number => Number.isFinite(value) && Number(value) >= 0,
  );
  const checks = { weights: listOf(aWeight), seed: anInteger, stopOnEmpty: aBoolean };
  const {
    weights = inputs.map(() => 1),
    seed,
    stopOnEmpty = false,
  } = checkOptions(Array.isArray(options) ? { weights: options } : options, 'sample()', checks);
  if (weights.length !== inputs.length || !weights.some((weight) => weight > 0)) {
    throw invalid(`${inputs.length} weights, not all of them 0,`, 'option "weights" of sample()', weights);
  }
  return { op: 'sample', inputs, args: { weights, seed, stopOnEmpty } };
}

/** An input that has ended has no checkpoint. In version 1, neither has one of weight 0. */
type State = [draws: number, inputs: (Checkpoint | null)[]];

/** Resuming makes a block's earlier elements again. */
const MAX_DRAWS = 1024;

/** Two inputs may have the same source positions, and later operators must still draw differently for them. */
function fromSide(key: OperatorKey, block: Block, side: number): Block {
  return side === 0
    ? block
    : block.withPositions({ index: block.index, pass: block.pass.map((pass) => key.vary(pass, side)) });
}

const sumOf = (weights: number[]): number => weights.reduce((sum, weight) => sum + weight, 0);

/** `point` lies between 0 and the weights' sum. */
function choose(weights: number[], point: number): number {
  for (let side = 0, left = point; side < weights.length; side++) if ((left -= weights[side]) < 0) return side;
  return weights.findLastIndex((weight) => weight > 0);
}

function cardinalityOf(counts: Cardinality[], stopOnEmpty: boolean): Cardinality {
  if (stopOnEmpty) return counts.every((count) => count === Infinity) ? Infinity : null;
  if (counts.includes(Infinity)) return Infinity;
  return counts.includes(null) ? null : sumOf(counts as number[]);
}

export const isTraced = (root: GraphNode): boolean =>
  nodesOf(root).some((node) => node.op === 'sample' && node.args.traced !== undefined);

function readDraws(node: NodeOf<'sample'>, inputs: Stage[], run: Run, [firstDraw, checkpoints]: State): Blocks {
  const key = new OperatorKey(node, node.args.seed);
  const drawKey = mix(key.ofEpoch(run.keys), run.keys.pass);
  const { earlier, traced, stopOnEmpty } = node.args;
  const ended = checkpoints.map((from, at) => !from && (earlier !== undefined || node.args.weights[at] > 0));
  let [live, total, until] = [[] as number[], 0, 0];
  const weigh = (draws: number): void => {
    const [, end = Infinity, weights = node.args.weights] =
      earlier?.find((own) => own[0] === drawKey && own[1] > draws) ?? [];
    live = weights.map((weight, at) => (ended[at] ? 0 : weight));
    [total, until] = [sumOf(live), end];
  };
  const trace = (draws: number): unknown => traced !== undefined && run.onDraws?.(traced, drawKey, draws);
  const nested = traced === undefined ? [] : [...inputs.keys()].filter((at) => isTraced(node.inputs[at]));
  weigh(firstDraw);
  const readers = inputs.map((input, at) => {
    const [inner, from] = [withShare(run, () => live[at] / total || 0), checkpoints[at] ?? START];
    return new BlockReader(openStage(input, branchRun(key, inner, at), from), from);
  });
  const mark = (block: Block, side: number): Block =>
    run.holders ? deferred(node, [block], run, { detail: side }) : fromSide(key, block, side);

  return reading(readers, async function* () {
    for (let draws = firstDraw; total > 0;) {
      let side = choose(live, uniform(drawKey, draws) * total);
      if (!(await readers[side].fill())) {
        if (stopOnEmpty) break;
        ended[side] = true;
        weigh(++draws);
        continue;
      }
      const state: State = [draws, readers.map((reader, at) => (ended[at] ? null : reader.checkpoint))];
      const [sides, left] = [[] as number[], readers.map((reader) => reader.run)];
      const most = traced === undefined ? Math.min(MAX_DRAWS, until - draws) : 1;
      for (let bytes = 0; left[side]-- > 0 && bytes < BLOCK_BYTES && sides.length < most;) {
        sides.push(side);
        bytes += readers[side].bytesPerRow;
        side = choose(live, uniform(drawKey, ++draws) * total);
      }
      trace(draws);
      const block = weave(readers, sides, mark);
      // A sample within an input has drawn too, even if this one has not come to that input since its checkpoint.
      for (const at of nested) if (!ended[at]) await readers[at].fill();
      yield block.withCheckpoint([state, 0]);
      if (draws >= until) weigh(draws);
    }
    // A later operator has acted on the end, which must therefore stay.
    trace(Number.MAX_SAFE_INTEGER);
  });
}

defineOperator('sample', {
  elements: 'mixes',
  kernel(node) {
    const key = new OperatorKey(node, node.args.seed);
    return ([blocks], _run, side) => changeBlocks(blocks, (block) => fromSide(key, block, side as number));
  },
  plan(node, inputs) {
    const { weights, stopOnEmpty, earlier } = node.args;
    const counts = inputs.filter((_, at) => weights[at] > 0).map((input) => input.cardinality);
    const cardinality = cardinalityOf(counts, stopOnEmpty);
    const first: State = [0, inputs.map(() => START)];
    return gathered(earlier && cardinality !== Infinity ? null : cardinality, first, (run, state) =>
      readDraws(node, inputs, run, state),
    );
  },
});
