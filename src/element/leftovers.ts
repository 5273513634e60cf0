import type { Columns } from './columns';
import { recycle } from './memory';

const bufferOf = ({ data }: Columns['arrays'][number]): unknown => (Array.isArray(data) ? data : data.buffer);

/** Frees the numbers of `spent` that `kept` has no view of. Left to the garbage collector, they cost more than their making. */
export function recycleLeftovers(spent: Columns, kept: Columns): void {
  if (kept.arrays.some(({ dtype }) => dtype === 'bytes')) return;
  const used = new Set(kept.arrays.map(bufferOf));
  for (const array of spent.arrays) if (!Array.isArray(array.data) && !used.has(bufferOf(array))) recycle(array);
}
