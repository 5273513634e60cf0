import { Block } from './block';
import type { BlockReader } from './block-reader';

/**
 * One block with an element from the reader that each of `sides` names. Each reader must have its elements at hand.
 * `mark` changes what comes from one side.
 */
export function weave(
  readers: readonly BlockReader[],
  sides: readonly number[],
  mark: (block: Block, side: number) => Block = (block) => block,
): Block {
  const counts = new Map<number, number>();
  for (const side of sides) counts.set(side, (counts.get(side) ?? 0) + 1);
  const joined = Block.concat(Array.from(counts, ([side, count]) => mark(readers[side].takeBuffered(count), side)));
  if (counts.size === 1) return joined;

  const next = new Map<number, number>();
  let start = 0;
  for (const [side, count] of counts) {
    next.set(side, start);
    start += count;
  }
  const places = new Float64Array(sides.length);
  for (let at = 0; at < places.length; at++) next.set(sides[at], (places[at] = next.get(sides[at]) ?? 0) + 1);
  const woven = joined.select(places);
  if (joined.selectsCopies) joined.recycle();
  return woven;
}
