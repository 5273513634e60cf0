import { type Block, type Blocks, type Mark, type Positions, START } from '../block';
import { BlockReader, reading } from '../block-reader';
import { gathered } from '../compose';
import { openStage } from '../open';
import { OperatorKey } from '../random';
import type { Indexed, Operator, Run } from '../stage';
import { branchRun } from './zip';

type State = [side: number, input: Mark];

/** Two inputs may have the same source positions, and later operators must still draw differently for them. */
export function fromSide(key: OperatorKey, block: Block, side: number): Block {
  return side === 0
    ? block
    : block.withPositions({ index: block.index, pass: block.pass.map((pass) => key.vary(pass, side)) });
}

function gatherSides(key: OperatorKey, sides: Indexed[], { index, pass }: Positions, run: Run): Blocks {
  const boundary = sides[0].units;
  const sideOf = (at: number): number => (index[at] < boundary ? 0 : 1);
  const readers = sides.map((input, side) => {
    const positions = {
      index: index
        .filter((_, at) => sideOf(at) === side)
        .map((position) => (side === 0 ? position : position - boundary)),
      pass: pass.filter((_, at) => sideOf(at) === side),
    };
    return new BlockReader(input.gather(positions, branchRun(key, run, side)));
  });
  return reading(readers, async function* () {
    for (let at = 0, sameUntil = 0; at < index.length;) {
      const side = sideOf(at);
      while (sameUntil < index.length && sideOf(sameUntil) === side) sameUntil++;
      await readers[side].fill();
      const part = readers[side].takeBuffered(Math.min(sameUntil - at, readers[side].run));
      at += part.length;
      yield fromSide(key, part, side);
    }
  });
}

export const concatenate: Operator<'concatenate'> = (node, inputs) => {
  const key = new OperatorKey(node);
  const [first, second] = inputs;
  const counts = [first.cardinality, second.cardinality];
  const cardinality = counts.includes(Infinity)
    ? Infinity
    : first.cardinality === null || second.cardinality === null
      ? null
      : first.cardinality + second.cardinality;

  if (first.kind === 'indexed' && second.kind === 'indexed' && (first.passUnits ?? second.passUnits) === undefined) {
    return {
      kind: 'indexed',
      sparse: first.sparse || second.sparse,
      cardinality,
      units: first.units + second.units,
      gather: (positions, run) => gatherSides(key, [first, second], positions, run),
    };
  }
  return gathered<State>(cardinality, [0, START], async function* (run, [firstSide, from]) {
    for (let side = firstSide; side < inputs.length; side++) {
      for await (const block of openStage(inputs[side], branchRun(key, run, side), side === firstSide ? from : START)) {
        yield fromSide(key, block, side).marked([[side, block.mark] satisfies State, 0]);
      }
    }
  });
};
