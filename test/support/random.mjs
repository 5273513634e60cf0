import { createHash } from 'node:crypto';

/** Draws that follow from a seed, and share no code with the product's own randomness. */
export function seededRandom(seed) {
  let pool = Buffer.alloc(0);
  let refills = 0;
  const next = () => {
    if (pool.length === 0)
      pool = createHash('shake256', { outputLength: 4096 }).update(`${seed} ${refills++}`).digest();
    const value = pool.readUInt32LE(0) / 2 ** 32;
    pool = pool.subarray(4);
    return value;
  };
  const between = (least, most) => least + next() * (most - least);
  const integer = (least, most) => Math.floor(between(least, most + 1));
  return {
    between,
    integer,
    chance: (probability) => next() < probability,
    pick: (items) => items[integer(0, items.length - 1)],
  };
}
