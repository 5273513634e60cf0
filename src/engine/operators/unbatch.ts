import type { Columns } from '../../element/columns';
import { formatShape } from '../../element/dtype';
import { NDArray } from '../../element/ndarray';
import { mapLeaves } from '../../element/nest';
import type { Element } from '../../element/types';
import { describe, FeedError } from '../../errors';
import type { GraphNode, NoArgs } from '../../graph/node';
import { Block, type Blocks } from '../blocks/block';
import { failureOf } from '../blocks/gap';
import { defineOperator } from '../plan/operator';
import { breathe, type Run } from '../plan/stage';
import { asChildren, flattening, gapAt } from './flat-map';

declare module '../../graph/node' {
  interface Operators {
    unbatch: { args: NoArgs };
  }
}

export const unbatchNode = (input: GraphNode): GraphNode => ({ op: 'unbatch', inputs: [input], args: {} });

function columnsOf(batch: Element): Columns {
  const arrays: NDArray[] = [];
  const layout = mapLeaves(batch, (leaf) => {
    if (leaf instanceof NDArray && leaf.shape.length > 0) return arrays.push(leaf) - 1;
    const found = leaf instanceof NDArray ? 'an array of rank 0' : describe(leaf);
    throw new FeedError('INVALID_ARGUMENT', `Expected an array with a first axis at every leaf, received ${found}`);
  });
  const other = arrays.find(({ shape }) => shape[0] !== arrays[0].shape[0]);
  if (other) {
    const shapes = `${formatShape(arrays[0].shape)} and ${formatShape(other.shape)}`;
    throw new FeedError('INVALID_ARGUMENT', `Expected arrays with equal first axes, received shapes ${shapes}`);
  }
  // What batch() makes of numbers, booleans and strings turns back into them.
  const primitive = arrays.map(
    ({ dtype, shape }) => shape.length === 1 && ['float64', 'bool', 'string', 'int64', 'uint64'].includes(dtype),
  );
  return { layout, arrays, primitive };
}

async function* unbatched(node: GraphNode, blocks: Blocks, run: Run): Blocks {
  for await (const block of blocks) {
    for (const [at, batch] of block.views().entries()) {
      let gap = block.gaps?.[at];
      let columns: Columns | undefined;
      try {
        if (!gap) columns = columnsOf(batch);
      } catch (error) {
        gap = failureOf(node, block.index[at], error);
      }
      if (gap) yield gapAt(block, at, gap);
      const places = new Float64Array(columns?.arrays.at(0)?.shape[0] ?? 0);
      if (columns && places.length > 0)
        yield asChildren(new Block(columns, { index: places, pass: places }, undefined, true), block, at, 0);
    }
    await breathe(run);
  }
}

defineOperator('unbatch', {
  elements: 'expands',
  kernel(node) {
    return ([blocks], run) => unbatched(node, blocks, run);
  },
  plan: (node, [input], { kernel }) => flattening(node, input, kernel),
});
