import { Block, BLOCK_BYTES, type Checkpoint, START } from '../blocks/block';
import { BlockReader, reading } from '../blocks/block-reader';
import { gathered } from '../plan/compose';
import type { Cardinality, Operator } from '../plan/stage';
import { mix, OperatorKey, uniform } from '../random/keys';
import { openStage } from '../run/open';
import { branchRun } from './zip';

/** An input that has ended has no checkpoint. */
type State = [draws: number, inputs: (Checkpoint | null)[]];

const MAX_PARTS = 256;

/** Two inputs may have the same source positions, and later operators must still draw differently for them. */
function fromSide(key: OperatorKey, block: Block, side: number): Block {
  return side === 0
    ? block
    : block.withPositions({ index: block.index, pass: block.pass.map((pass) => key.vary(pass, side)) });
}

function choose(weights: number[], draw: number): number {
  let left = draw * weights.reduce((sum, weight) => sum + weight, 0);
  const chosen = weights.findIndex((weight) => (left -= weight) < 0);
  return chosen >= 0 ? chosen : weights.findLastIndex((weight) => weight > 0);
}

function cardinalityOf(counts: Cardinality[], stopOnEmpty: boolean): Cardinality {
  if (stopOnEmpty) return counts.every((count) => count === Infinity) ? Infinity : null;
  if (counts.includes(Infinity)) return Infinity;
  return counts.includes(null) ? null : (counts as number[]).reduce((sum, count) => sum + count, 0);
}

export const sample: Operator<'sample'> = (node, inputs) => {
  const { weights, seed, stopOnEmpty } = node.args;
  const key = new OperatorKey(node, seed);
  const cardinality = cardinalityOf(
    inputs.filter((_, at) => weights[at] > 0).map((input) => input.cardinality),
    stopOnEmpty,
  );

  return gathered<State>(cardinality, [0, inputs.map(() => START)], (run, [firstDraw, checkpoints]) => {
    const drawKey = mix(key.ofEpoch(run.keys), run.keys.pass);
    const live = weights.map((weight, at) => (checkpoints[at] ? weight : 0));
    const readers = inputs.map(
      (input, at) =>
        new BlockReader(openStage(input, branchRun(key, run, at), checkpoints[at] ?? START), checkpoints[at] ?? START),
    );

    return reading(readers, async function* () {
      for (let draws = firstDraw; live.some((weight) => weight > 0);) {
        let side = choose(live, uniform(drawKey, draws));
        if (!(await readers[side].fill())) {
          if (stopOnEmpty) return;
          live[side] = 0;
          draws++;
          continue;
        }
        const state: State = [draws, readers.map((reader, at) => (live[at] > 0 ? reader.checkpoint : null))];
        const parts: Block[] = [];
        for (let bytes = 0; readers[side].run > 0 && bytes < BLOCK_BYTES && parts.length < MAX_PARTS;) {
          const part = fromSide(key, readers[side].takeBuffered(1), side);
          parts.push(part);
          bytes += part.bytes;
          side = choose(live, uniform(drawKey, ++draws));
        }
        yield Block.concat(parts).withCheckpoint([state, 0]);
      }
    });
  });
};
