import { singleColumn } from '../../element/columns';
import { NDArray } from '../../element/ndarray';
import { Block, countFrom, type Mark, START } from '../block';
import { gathered } from '../compose';
import { openStage } from '../open';
import { isDense, type Operator } from '../stage';
import { changeBlocks } from '../streams';
import { zipBlocks } from './zip';

type State = [count: number, input: Mark];

function numbered(block: Block, numbers: Float64Array): Block {
  const column = new Block(singleColumn(new NDArray('float64', [numbers.length], numbers), true), block);
  return zipBlocks([0, 1], [column, block], 1);
}

export const enumerate: Operator<'enumerate'> = ({ args: { start } }, [input]) => {
  if (isDense(input)) {
    return {
      ...input,
      gather(positions, run) {
        let done = 0;
        return changeBlocks(input.gather(positions, run), (block) =>
          numbered(
            block,
            positions.index.subarray(done, (done += block.length)).map((at) => start + at),
          ),
        );
      },
    };
  }
  return gathered<State>(input.cardinality, [0, START], (run, [first, from]) => {
    let count = first;
    return changeBlocks(openStage(input, run, from), (block) => {
      const state: State = [count, block.mark];
      count += block.length;
      return numbered(block, countFrom(start + state[0], block.length)).marked([state, 0]);
    });
  });
};
