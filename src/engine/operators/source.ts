import type { GraphNode } from '../../graph/node';
import { idxSource } from '../../sources/idx';
import { rangeSource } from '../../sources/range';
import { slicesSource } from '../../sources/slices';
import type { Source } from '../../sources/source';
import { Block, rowsPerBlock } from '../block';
import { spaceOf } from '../spaces';
import { breathe, type Indexed, type Operator } from '../stage';

function fromSource(node: GraphNode, source: Source): Indexed {
  return {
    kind: 'indexed',
    sparse: false,
    units: source.size,
    cardinality: source.size,
    async *gather({ index, pass }, run) {
      run.probe?.(index);
      const table = await source.open(() => spaceOf(node, run.host));
      const step = rowsPerBlock(table.bytesPerRow);
      for (let at = 0; at < index.length; at += step) {
        const positions = { index: index.subarray(at, at + step), pass: pass.subarray(at, at + step) };
        const { content, shared } = table.read(positions.index);
        yield new Block(content, positions, undefined, shared);
        await breathe(run);
      }
    },
  };
}

export const range: Operator<'range'> = (node) => fromSource(node, rangeSource(node.args));
export const slices: Operator<'slices'> = (node) => fromSource(node, slicesSource(node));
export const idx: Operator<'idx'> = (node) => fromSource(node, idxSource(node));
