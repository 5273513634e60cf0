import type { Keys } from '../../rpc/protocol';
import type { Block } from '../blocks/block';
import type { OperatorKey } from '../random/keys';
import type { Run, Stage } from './stage';

/** One call of `concatenate()`. */
export interface Link {
  key: OperatorKey;
  inputs: Stage[];
  /** The input in which the chain goes on: a concatenation with the same kind of stage. */
  inner?: { side: number; link: Link };
  /** Of the chain from here inwards. */
  length: number;
}

/** One input of a chain's link. The outermost link has depth 0. */
export interface Place {
  depth: number;
  side: number;
}

/** Follows only the longer of two chains, as a dataset that is joined to itself again and again has too many parts to list. */
export function linkOf(key: OperatorKey, inputs: Stage[], [first, second]: (Link | undefined)[]): Link {
  const side = (second?.length ?? 0) > (first?.length ?? 0) ? 1 : 0;
  const link = side === 0 ? first : second;
  return { key, inputs, inner: link && { side, link }, length: 1 + (link?.length ?? 0) };
}

/**
 * Calls of `concatenate()` that nest, on either side. The outermost reads every part itself, so no element has to climb
 * through the calls between. It gives each part the keys and passes that those calls would.
 */
export class Chain {
  /** The outermost comes first. */
  readonly links: Link[] = [];
  /** The links that go on in their second input. A first input keeps the keys and passes that it is given. */
  readonly #turns: OperatorKey[] = [];
  /** By depth. */
  readonly #turnsAbove: number[] = [];
  /** Those of the latest run, and then what each turn makes of them. */
  #keys: Keys[] = [];
  /** A part's elements mostly have one pass, which is then hashed through the turns only once. */
  #latest: { place: Place; pass: number; varied: number } | undefined;

  constructor(outermost: Link) {
    for (let link: Link | undefined = outermost; link; link = link.inner?.link) {
      this.links.push(link);
      this.#turnsAbove.push(this.#turns.length);
      if (link.inner?.side === 1) this.#turns.push(link.key);
    }
  }

  /** The inputs that are not links of the chain, in the order of their elements. */
  places(): Place[] {
    const onSide = (side: number): Place[] =>
      this.links.flatMap(({ inner }, depth) => (inner?.side === side ? [] : [{ depth, side }]));
    return [...onSide(0), ...onSide(1).reverse()];
  }

  inputAt({ depth, side }: Place): Stage {
    return this.links[depth].inputs[side];
  }

  runAt({ depth, side }: Place, run: Run): Run {
    if (this.#keys[0] !== run.keys) this.#keys = [run.keys];
    const [known, turns] = [this.#keys, this.#turnsAbove[depth]];
    for (let at = known.length - 1; at < turns; at++) known.push(this.#turns[at].branch(known[at], 1));
    return { ...run, keys: this.links[depth].key.branch(known[turns], side) };
  }

  /** Two parts may have the same source positions, and later operators must still draw differently for them. */
  from(place: Place, block: Block): Block {
    if (place.side === 0 && this.#turnsAbove[place.depth] === 0) return block;
    return block.withPositions({ index: block.index, pass: block.pass.map((pass) => this.#vary(place, pass)) });
  }

  #vary(place: Place, pass: number): number {
    if (this.#latest?.place === place && this.#latest.pass === pass) return this.#latest.varied;
    let varied = this.links[place.depth].key.vary(pass, place.side);
    for (let at = this.#turnsAbove[place.depth] - 1; at >= 0; at--) varied = this.#turns[at].vary(varied, 1);
    this.#latest = { place, pass, varied };
    return varied;
  }
}
