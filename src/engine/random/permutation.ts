import { mix, scramble, uniform } from './keys';

export type Permutation = (position: number) => number;

/** Up to here a Feistel network has too few states to be uniform, and a table costs little. */
const MAX_TABLE_SIZE = 64;
const DOUBLE_ROUNDS = 5;

function tabled(size: number, key: number): Permutation {
  const table = Array.from({ length: size }, (_, at) => at);
  for (let at = size - 1; at > 0; at--) {
    const other = Math.floor(uniform(key, at) * (at + 1));
    [table[at], table[other]] = [table[other], table[at]];
  }
  return (position) => table[position];
}

/** A Feistel network on a grid just larger than `size`. What lands outside goes through again. */
function computed(size: number, key: number): Permutation {
  const rows = Math.ceil(Math.sqrt(size));
  const columns = Math.ceil(size / rows);
  const roundKeys = Int32Array.from({ length: 2 * DOUBLE_ROUNDS }, (_, round) => mix(key, round) | 0);
  const shift = (value: number, round: number, length: number): number =>
    Math.floor(((scramble(value ^ roundKeys[round]) >>> 0) / 2 ** 32) * length);
  // On a grid with odd sides the network gives only even permutations.
  const swaps = uniform(key, -1) < 0.5;

  return (position) => {
    let cell = swaps && position < 2 ? 1 - position : position;
    do {
      let column = cell % columns;
      let row = (cell - column) / columns;
      for (let round = 0; round < 2 * DOUBLE_ROUNDS; round += 2) {
        row += shift(column, round, rows);
        if (row >= rows) row -= rows;
        column += shift(row, round + 1, columns);
        if (column >= columns) column -= columns;
      }
      cell = row * columns + column;
    } while (cell >= size);
    return cell;
  };
}

/** A random order of [0, size), of which any position can be computed alone, in constant time and memory. */
export function permutation(size: number, key: number): Permutation {
  return size <= MAX_TABLE_SIZE ? tabled(size, key) : computed(size, key);
}

/** The window around a position, of those that cut a stream every `width` elements from a random offset. */
export function windowAt(position: number, width: number, key: number): { start: number; end: number } {
  const start = position - ((position + (key % width)) % width);
  return { start: Math.max(0, start), end: start + width };
}

/** Permutes each window by itself, so that nothing moves as far as `width`. One that holds everything is not cut. */
export function windowedPermutation(size: number, width: number, key: number): Permutation {
  if (size <= width) return permutation(size, key);
  let [start, end] = [0, 0];
  let inWindow: Permutation;
  return (position) => {
    if (position < start || position >= end) {
      ({ start, end } = windowAt(position, width, key));
      end = Math.min(end, size);
      inWindow = permutation(end - start, mix(key, start));
    }
    return start + inWindow(position - start);
  };
}

/** A random order of [0, size), all at once, which is several times quicker than position by position. */
export function shuffledPlaces(size: number, key: number): Float64Array {
  const [places, first, second] = [new Float64Array(size), key | 0, mix(key, 0) | 0];
  for (let at = 0; at < size; at++) {
    const other = Math.floor(((scramble((scramble(at ^ first) + second) | 0) >>> 0) / 2 ** 32) * (at + 1));
    places[at] = places[other];
    places[other] = at;
  }
  return places;
}
