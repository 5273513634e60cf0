import { convert } from '../../element/convert';
import { isReal, sizeOf } from '../../element/dtype';
import { viewPart } from '../../element/memory';
import { NDArray } from '../../element/ndarray';
import type { Leaf } from '../../element/types';

/** A few tenths of a second, for a field. */
const MAX_VALUES = 2 ** 26;

export interface Statistics {
  /** These three are of the finite numbers, if there are any. */
  min?: number | bigint;
  max?: number | bigint;
  mean?: number;
  nan: number;
  infinite: number;
  /** Nulls and undefineds. */
  missing: number;
  /** The least and the most characters of a text. */
  lengths?: [number, number];
  /** How many values were looked at, where that is not all. */
  onlyFirst?: number;
}

/** The first `most` values of a real array, with half floats as the numbers that their bits stand for. */
export function numbersOf(array: NDArray, most = Infinity): ArrayLike<number | bigint> {
  const part = viewPart(array, 0, [Math.min(most, sizeOf(array.shape))]);
  const isHalf = (array.dtype === 'float16' || array.dtype === 'bfloat16') && part.data.length > 0;
  return (isHalf ? convert(part, 'float32') : part).data as ArrayLike<number | bigint>;
}

export function statisticsOf(leaves: Leaf[]): Statistics {
  const found: Statistics = { nan: 0, infinite: 0, missing: 0 };
  let [seen, finite, sum] = [0, 0, 0];
  const addNumbers = (values: ArrayLike<number | bigint>): void => {
    let [min, max, own, count] = [found.min ?? Infinity, found.max ?? -Infinity, 0, 0];
    for (let at = 0; at < values.length; at++) {
      const value = values[at];
      const near = Number(value);
      if (Number.isFinite(near)) {
        if (value < min) min = value;
        if (value > max) max = value;
        own += near;
        count++;
      } else if (Number.isNaN(near)) found.nan++;
      else found.infinite++;
    }
    [seen, finite, sum] = [seen + values.length, finite + count, sum + own];
    if (finite > 0) [found.min, found.max, found.mean] = [min, max, sum / finite];
  };
  const addText = ({ length }: string): void => {
    const [least, most] = found.lengths ?? [length, length];
    found.lengths = [Math.min(least, length), Math.max(most, length)];
  };
  for (const leaf of leaves) {
    if (leaf === null || leaf === undefined) found.missing++;
    else if (typeof leaf === 'string') addText(leaf);
    else if (!(leaf instanceof NDArray)) addNumbers([typeof leaf === 'boolean' ? Number(leaf) : leaf]);
    else if (leaf.dtype === 'string') (leaf.data as string[]).forEach(addText);
    else if (isReal(leaf.dtype)) {
      const room = Math.max(0, MAX_VALUES - seen);
      if (leaf.data.length > room) found.onlyFirst = MAX_VALUES;
      addNumbers(numbersOf(leaf, room));
    }
  }
  return found;
}
