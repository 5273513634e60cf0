import { randomInt } from 'node:crypto';
import { FeedError } from '../../errors';
import { type GraphNode, nameOf } from '../../graph/node';
import { defaultsToSeedZero, optionOf, pinsItsSeed } from '../../graph/walk';

/** Stands in for a seed that the user left out. */
export class DrawnSeed {
  #value: number;
  #used = false;
  #replacement: DrawnSeed | undefined;

  constructor(value = randomInt(2 ** 47)) {
    this.#value = value;
  }

  get value(): number {
    const own = this.#current();
    own.#used = true;
    return own.#value;
  }

  /** A resumed iteration brings its own. */
  set value(value: number) {
    this.#current().#value = value;
  }

  /** Makes the two one. Gives false if that would change an order that has been read. */
  merge(other: DrawnSeed): boolean {
    const [a, b] = [this.#current(), other.#current()];
    if (a === b) return true;
    if (a.#used && b.#used && a.#value !== b.#value) return false;
    if (b.#used) a.#replacement = b;
    else b.#replacement = a;
    return true;
  }

  #current(): DrawnSeed {
    return this.#replacement ? this.#replacement.#current() : this;
  }
}

const pinnedSeeds = new WeakMap<GraphNode, DrawnSeed>();

/**
 * A seed that a shuffle keeps for ever is kept by all that derives from it, so `take` and `skip` split it cleanly, also
 * when one of them is resumed from a state with a drawn seed.
 * A pipeline has one seed, so those of its branches are merged.
 */
export function drawnSeedOf(node: GraphNode): DrawnSeed {
  if (optionOf(node, 'seed') !== undefined) return new DrawnSeed();
  const inherited = node.inputs.flatMap((input) => pinnedSeeds.get(input) ?? []);
  const drawn = inherited.at(0) ?? new DrawnSeed(defaultsToSeedZero(node) ? 0 : undefined);
  if (!inherited.every((other) => drawn.merge(other))) {
    throw new FeedError(
      'FAILED_PRECONDITION',
      `${nameOf(node)}() joins unseeded shuffles with reshuffleEachIteration: false that were resumed with different ` +
        'seeds, and cannot keep the order of each. Give them seeds',
    );
  }
  if (inherited.length > 0 || pinsItsSeed(node)) pinnedSeeds.set(node, drawn);
  return drawn;
}
