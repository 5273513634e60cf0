import { singleColumn } from '../element/columns';
import { allocate } from '../element/memory';
import { NDArray } from '../element/ndarray';
import type { NodeOf } from '../graph/node';
import type { OpenSource, Source } from './source';

export function rangeSource({ start, step, size = Infinity }: NodeOf<'range'>['args']): Source {
  const numbers: OpenSource = {
    bytesPerRow: 8,
    read(positions) {
      const values = allocate('float64', positions.length);
      for (let at = 0; at < values.length; at++) values[at] = start + positions[at] * step;
      return { content: singleColumn(new NDArray('float64', [values.length], values), true), shared: false };
    },
  };
  return { size, open: () => numbers };
}
