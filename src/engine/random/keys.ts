import type { GraphNode } from '../../graph/node';
import { defaultsToSeedZero, optionOf, ordinalOf } from '../../graph/walk';
import type { Keys } from '../../rpc/protocol';

// Saved states and disk caches depend on every value that this file computes.

const TWO_32 = 2 ** 32;
const TWO_53 = 2 ** 53;

/** A bijection on 32 bits, in which every input bit affects every output bit. */
export function scramble(value: number): number {
  let x = Math.imul(value ^ (value >>> 16), 0x21f0aaad);
  x = Math.imul(x ^ (x >>> 15), 0x735a2d97);
  return x ^ (x >>> 15);
}

/** Hashes two safe integers to 53 bits. */
export function mix(a: number, b: number): number {
  let high = scramble(Math.floor(a / TWO_32) ^ scramble((a | 0) ^ 0x9e3779b9));
  let low = scramble((a | 0) ^ high) ^ (b | 0);
  high ^= Math.floor(b / TWO_32);
  high ^= scramble(low ^ 0x3c6ef372);
  low ^= scramble(high ^ 0x1715609d);
  high ^= scramble(low ^ 0x5384540f);
  return (high >>> 11) * TWO_32 + (low >>> 0);
}

/** Draw number `count` of the sequence that `key` names, uniform in [0, 1). */
export const uniform = (key: number, count: number): number => mix(key, count) / TWO_53;

export function hashText(text: string): number {
  let hash = 0;
  for (let at = 0; at < text.length; at++) hash = mix(hash, text.charCodeAt(at));
  return hash;
}

/** The keys that hold for a node, given the seed that a `withOptions` at or before it sets. A later one wins. */
export function withSeed(keys: Keys, seed: number | undefined): Keys {
  return keys.seeded || seed === undefined ? keys : { ...keys, seed, seeded: true, branch: 0 };
}

/** For a pipeline whose reader drew a seed without seeing it, as it reads by id. */
export function withDefaultSeed(keys: Keys, root: GraphNode): Keys {
  return keys.seeded || !defaultsToSeedZero(root) ? keys : { ...keys, seed: 0 };
}

/** The source of one operator's randomness. */
export class OperatorKey {
  readonly salt: number;
  readonly #optionSeed: number | undefined;

  constructor(
    node: GraphNode,
    private readonly ownSeed?: number,
  ) {
    this.salt = mix(hashText(node.op), ordinalOf(node));
    this.#optionSeed = optionOf(node, 'seed');
  }

  settle(keys: Keys): Keys {
    return withSeed(keys, this.#optionSeed);
  }

  /** The same in every epoch. */
  fixed(keys: Keys): number {
    return mix(this.ownSeed ?? this.settle(keys).seed, this.salt);
  }

  /** Still to be mixed with a pass. */
  ofEpoch(keys: Keys): number {
    const branch = this.ownSeed === undefined ? this.settle(keys).branch : 0;
    return mix(mix(this.fixed(keys), branch), keys.epoch);
  }

  /** The keys for one of the operator's inputs. */
  branch(keys: Keys, input: number): Keys {
    const settled = this.settle(keys);
    return { ...settled, branch: this.vary(settled.branch, input) };
  }

  /** The pass or branch for the operator's `count`th visit or input. The first keeps what it was given. */
  vary(value: number, count: number): number {
    return count === 0 ? value : mix(mix(value, this.salt), count);
  }
}
