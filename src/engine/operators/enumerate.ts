import { singleColumn } from '../../element/columns';
import { NDArray } from '../../element/ndarray';
import { Block, countFrom, type Checkpoint, START } from '../blocks/block';
import { changeBlocks } from '../blocks/streams';
import { gathered } from '../plan/compose';
import { isDense, type Operator } from '../plan/stage';
import { openStage } from '../run/open';
import { zipBlocks } from './zip';

type State = [count: number, input: Checkpoint];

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
      const state: State = [count, block.checkpoint];
      count += block.length;
      return numbered(block, countFrom(start + state[0], block.length)).withCheckpoint([state, 0]);
    });
  });
};
