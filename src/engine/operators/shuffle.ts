import { FeedError } from '../../errors';
import type { GraphNode, NodeOf } from '../../graph/node';
import { aBoolean, anInteger, aSize, checkOptions } from '../../util/checks';
import { type Blocks, countFrom, type Checkpoint, rowsPerBlock, START } from '../blocks/block';
import { BlockReader, reading } from '../blocks/block-reader';
import { changeBlocks, overlapping, withoutSilentHoles } from '../blocks/streams';
import { gathered, reindex } from '../plan/compose';
import { defineOperator } from '../plan/operator';
import type { Indexed, Run, Stage, StageBody, Streamed } from '../plan/stage';
import { mix, OperatorKey } from '../random/keys';
import { type Permutation, permutation, windowAt, windowedPermutation } from '../random/permutation';
import { openStage } from '../run/open';

export interface ShuffleOptions {
  /** Default: the pipeline's seed, or else one that is drawn. */
  seed?: number;
  /** Bounds how far elements move. Default: a full shuffle. */
  bufferSize?: number;
  /** False gives the same order in every epoch and repetition. Default: true. */
  reshuffleEachIteration?: boolean;
}

declare module '../../graph/node' {
  interface Operators {
    shuffle: { args: { seed?: number; bufferSize?: number; reshuffleEachIteration: boolean } };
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
  return { op: 'shuffle', inputs: [input], args: { ...rest, reshuffleEachIteration } };
}

/** A shuffled streamed stage has at most this many splits, and reads this many at once. Orders depend on both. */
const MAX_SPLITS = 256;
const CYCLE_LENGTH = 4;
/** The same for the parts of files, which may make any number of splits. */
const FILE_CYCLE_LENGTH = 16;
/** How many of a split's later parts are fetched from a store while one is read. */
const RANGES_AHEAD = 3;

type KeyOf = (run: Run, pass: number) => number;
type State = [input: Checkpoint, position: number];

/** Gives a stream the order that `windowedPermutation` gives positions. */
function shuffleStream(blocks: Blocks, width: number, key: number, first = 0): Blocks {
  const reader = new BlockReader(blocks);
  return reading([reader], async function* () {
    const whole = first === 0 && !(await reader.fill(width + 1));
    for (let position = first; ;) {
      const window = await reader.take(whole ? Infinity : windowAt(position, width, key).end - position);
      if (!window) return;
      const order = permutation(window.length, whole ? key : mix(key, position));
      const state: State = [window.checkpoint, position];
      const step = rowsPerBlock(window.bytes / window.length);
      try {
        for (let at = 0; at < window.length; at += step) {
          const part = window.select(countFrom(at, Math.min(step, window.length - at)).map(order));
          part.keep();
          yield part.withCheckpoint([state, at]);
        }
      } finally {
        window.drop();
      }
      if (window.selectsCopies) window.recycle();
      position += window.length;
    }
  });
}

function shufflePositions(input: Indexed, width: number, keyOf: KeyOf): Indexed {
  return reindex(input, input.units, ({ index, pass }, run) => {
    let order: Permutation;
    const shuffled = index.map((position, at) => {
      if (at === 0 || pass[at] !== pass[at - 1]) order = windowedPermutation(input.units, width, keyOf(run, pass[at]));
      return order(position);
    });
    return { index: shuffled, pass };
  });
}

/** How a streamed stage is shuffled: in how many splits, how many at once, and in windows of what width. */
interface Cut {
  splits: number;
  cycleLength: number;
  width: number;
  /** The ranges of input units that a split reads, and a number that keys its windows. */
  partsOf(split: number, key: number): [ranges: [start: number, end: number][], salt: number];
}

/** Permutes runs of consecutive units. */
function cutIntoRuns({ units, cycle }: Streamed, width: number): Cut {
  const splitUnits = Math.max(1, Math.ceil(units / MAX_SPLITS));
  const splits = Math.ceil(units / splitUnits);
  return {
    splits,
    cycleLength: Math.max(CYCLE_LENGTH, cycle?.length ?? 0),
    width,
    partsOf(split, key) {
      const first = permutation(splits, key)(split) * splitUnits;
      return [[[first, Math.min(first + splitUnits, units)]], first + 1];
    },
  };
}

/** Files are often sorted, so each split takes units from all over them. The open splits share the buffer. */
function cutScattered({ units }: Streamed, bufferSize: number, rowsPerUnit: number): Cut {
  const cycleLength = Math.min(FILE_CYCLE_LENGTH, units);
  const width = Math.ceil(bufferSize / cycleLength);
  const splits = Math.max(cycleLength, Math.floor(units / Math.ceil(width / rowsPerUnit)));
  return {
    splits,
    cycleLength,
    width,
    partsOf(split, key) {
      const drawn = countFrom(split, Math.ceil((units - split) / splits), splits).map(permutation(units, key));
      return [Array.from(drawn, (unit) => [unit, unit + 1]), split + 1];
    },
  };
}

/** Shuffles within fixed splits, and reads several in turn. */
function shuffleSplits(input: Streamed, bufferSize: number, keyOf: KeyOf): Streamed {
  const { rowsPerUnit, ...rest } = input;
  const cut =
    rowsPerUnit && input.units > 0 ? cutScattered(input, bufferSize, rowsPerUnit) : cutIntoRuns(input, bufferSize);
  const readRanges = (ranges: [number, number][], run: Run): Blocks =>
    changeBlocks(
      overlapping(ranges, ([start, end]) => input.read(start, end, run), input.remote ? RANGES_AHEAD : 0),
      (block) => {
        const gaps = block.gaps?.map((gap) => (gap?.kind === 'vacant' ? ({ ...gap, kind: 'hole' } as const) : gap));
        return gaps ? withoutSilentHoles(block.withContent(block.content, gaps)) : block;
      },
    );
  return {
    ...rest,
    units: cut.splits,
    cycle: { length: cut.cycleLength, blockLength: 1, period: cut.splits },
    async *read(start, end, run) {
      const key = keyOf(run, run.keys.pass);
      for (let split = start; split < end; split++) {
        const [ranges, salt] = cut.partsOf(split, key);
        yield* shuffleStream(readRanges(ranges, run), cut.width, mix(key, salt));
      }
    },
  };
}

/** A few files, which may differ in size, would not mix evenly in turn. The number of their rows is a rough guess. */
const fitsBuffer = ({ units, rowsPerUnit }: Streamed, bufferSize: number): boolean =>
  rowsPerUnit !== undefined && units < 4 * FILE_CYCLE_LENGTH && 2 * bufferSize >= units * rowsPerUnit;

function keysOf(node: NodeOf<'shuffle'>): KeyOf {
  const key = new OperatorKey(node, node.args.seed);
  return node.args.reshuffleEachIteration
    ? (run, pass) => mix(key.ofEpoch(run.keys), pass)
    : (run) => key.fixed(run.keys);
}

function plan(node: NodeOf<'shuffle'>, [input]: Stage[]): StageBody {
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
  if (input.kind === 'indexed') return shufflePositions(input, width, keyOf);
  if (input.kind === 'streamed' && !endless && width < Infinity && !fitsBuffer(input, width))
    return shuffleSplits(input, width, keyOf);
  return gathered<State>(input.cardinality, [START, 0], (run, [from, position]) =>
    shuffleStream(openStage(input, run, from), width, keyOf(run, run.keys.pass), position),
  );
}

defineOperator('shuffle', { elements: 'moves', blursPasses: true, plan });
