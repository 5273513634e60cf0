import { FeedError } from '../../errors';
import type { GraphNode } from '../../graph/node';
import type { Keys } from '../../rpc/protocol';
import { lastAtMost } from '../../sources/source';
import { Block, type Blocks, type Content, type Gaps, joinGaps, selectGaps, someGaps } from '../blocks/block';
import { changeBlocks } from '../blocks/streams';
import type { Detail, Kernel, Run } from '../plan/stage';

/** Rows that a worker has made and holds. */
export interface Held {
  readonly kind: 'held';
  readonly bytesPerRow: number;
  labelOf(row: number): number;
  /** Hears that so many more of its rows are needed, or fewer. */
  need(rows: number): void;
}

/** The rows of the input that make one output, and a number for the kernel. Other outputs may use them too. */
export interface Choice {
  rows: number[];
  note: number;
}

/** What a node's kernel will make of its inputs: a row from every `group` rows of each, or from each of the `choices` of one. */
export interface Applied {
  readonly kind: 'applied';
  readonly bytesPerRow: number;
  readonly node: GraphNode;
  readonly keys: Keys;
  readonly inputs: readonly ReferenceBlock[];
  readonly group: number;
  readonly choices?: readonly Choice[];
  readonly detail: Detail;
  /** The kernel does more than copy, so it pays to run it on an idle worker. */
  readonly computes: boolean;
}

/** Where rows come from. Those of an `indexed` origin are a dense stage's positions, and those of `numbers` are themselves. */
export type Origin =
  | Held
  | Applied
  | { readonly kind: 'indexed'; readonly bytesPerRow: 0; readonly node: GraphNode; readonly keys: Keys }
  | { readonly kind: 'numbers'; readonly bytesPerRow: 0 };

export const NUMBERS: Origin = { kind: 'numbers', bytesPerRow: 0 };

/** Rows in order, as runs of consecutive rows of one origin. */
export class Runs {
  readonly origins: Origin[] = [];
  /** The origin's row at which each run begins. */
  readonly starts: number[] = [];
  /** How many rows lie before each run, and then how many there are. */
  readonly offsets: number[] = [0];

  get length(): number {
    return this.offsets[this.origins.length];
  }

  add(origin: Origin, start: number, length: number): this {
    const { origins, starts, offsets } = this;
    const count = origins.length;
    const goesOn =
      count > 0 && origins[count - 1] === origin && starts[count - 1] + offsets[count] - offsets[count - 1] === start;
    if (goesOn) offsets[count] += length;
    else if (length > 0) {
      origins.push(origin);
      starts.push(start);
      offsets.push(offsets[count] + length);
    }
    return this;
  }

  /** Adds rows [from, to) of `other`. */
  addFrom(other: Runs, from: number, to: number): this {
    const { origins, starts, offsets } = other;
    for (let run = lastAtMost(offsets, from), at = from; at < to; at = offsets[++run])
      this.add(origins[run], starts[run] + at - offsets[run], Math.min(to, offsets[run + 1]) - at);
    return this;
  }

  /** Visits the runs of rows [from, to). */
  forEach(visit: Visit, from = 0, to = this.length): void {
    const { origins, starts, offsets } = this;
    for (let run = lastAtMost(offsets, from), at = from; at < to; at = offsets[++run])
      visit(origins[run], starts[run] + at - offsets[run], Math.min(to, offsets[run + 1]) - at);
  }
}

type Visit = (origin: Origin, start: number, length: number) => void;

/** Visits the runs of rows [from, to), and all that they are made from. */
function walk(runs: Runs, visit: Visit, from?: number, to?: number): void {
  const descend: Visit = (origin, start, length) => {
    visit(origin, start, length);
    if (origin.kind !== 'applied') return;
    // Each output counts by itself, so that what it shares is needed until the last has gone.
    if (origin.choices) {
      for (const { rows } of origin.choices.slice(start, start + length))
        for (const row of rows) walk(origin.inputs[0].runs, visit, row, row + 1);
    } else
      for (const input of origin.inputs) walk(input.runs, visit, start * origin.group, (start + length) * origin.group);
  };
  runs.forEach(descend, from, to);
}

const NOWHERE = { index: new Float64Array(0), pass: new Float64Array(0) };

/**
 * Stands for elements that are on workers, or are yet to be made. An operator counts, cuts and orders it as it would
 * the elements. Of their gaps it knows only the holes.
 */
export class ReferenceBlock extends Block {
  #bytes: number | undefined;

  constructor(
    readonly runs: Runs,
    gaps?: Gaps,
  ) {
    super([], NOWHERE, gaps, true, runs.length);
  }

  static of(origin: Origin, start: number, length: number, gaps?: Gaps): ReferenceBlock {
    return new ReferenceBlock(new Runs().add(origin, start, length), gaps);
  }

  override get content(): Content {
    throw new FeedError('INTERNAL', 'An operator has looked at an element outside its kernel');
  }

  override get columns(): undefined {
    return undefined;
  }

  /** What workers hold for it. */
  override get bytes(): number {
    if (this.#bytes === undefined) {
      let bytes = 0;
      this.runs.forEach((origin, _start, length) => (bytes += origin.bytesPerRow * length));
      this.#bytes = bytes;
    }
    return this.#bytes;
  }

  /** Those that the workers gave its rows. */
  get labels(): Uint32Array {
    const labels = new Uint32Array(this.length);
    let at = 0;
    this.runs.forEach((origin, start, length) => {
      for (let row = start; row < start + length; row++) labels[at++] = (origin as Held).labelOf(row);
    });
    return labels;
  }

  override slice(start: number, end = this.length): ReferenceBlock {
    if (start === 0 && end === this.length) return this;
    const part = new ReferenceBlock(new Runs().addFrom(this.runs, start, end), someGaps(this.gaps?.slice(start, end)));
    return part.withCheckpoint(this.checkpointAt(start));
  }

  override select(places: Float64Array): ReferenceBlock {
    const { origins, starts, offsets } = this.runs;
    const chosen = new Runs();
    for (let at = 0, run = 0; at < places.length; at++) {
      const place = places[at];
      if (place < offsets[run] || place >= offsets[run + 1]) run = lastAtMost(offsets, place);
      chosen.add(origins[run], starts[run] + place - offsets[run], 1);
    }
    return new ReferenceBlock(chosen, selectGaps(this.gaps, places));
  }

  override only(places: Float64Array): ReferenceBlock {
    const kept = this.select(places);
    kept.keep();
    this.drop();
    return kept;
  }

  override keep(): void {
    this.#need(1);
  }

  override drop(): void {
    this.#need(-1);
  }

  walk(visit: Visit): void {
    walk(this.runs, visit);
  }

  #need(sign: 1 | -1): void {
    if (this.bytes > 0) this.walk((origin, _start, length) => origin.kind === 'held' && origin.need(sign * length));
  }

  protected override join(parts: Block[]): ReferenceBlock {
    const joined = new Runs();
    for (const { runs, length } of parts.map(asReferences)) joined.addFrom(runs, 0, length);
    return new ReferenceBlock(joined, joinGaps(parts));
  }
}

/** For a block that has been planned on references. */
export function asReferences(block: Block | undefined): ReferenceBlock {
  if (block instanceof ReferenceBlock) return block;
  throw new FeedError('INTERNAL', 'An operator has made an element outside its kernel');
}

/** Stands for what a node's kernel will make of some references, with the first one's checkpoint. */
export function deferred(
  node: GraphNode,
  inputs: Block[],
  { keys }: Run,
  {
    group = 1,
    choices,
    detail,
    computes = false,
  }: Partial<Pick<Applied, 'group' | 'choices' | 'detail' | 'computes'>> = {},
): Block {
  const length = choices?.length ?? inputs[0].length / group;
  const bytesPerRow = inputs.reduce((sum, { bytes }) => sum + bytes, 0) / length;
  const origin: Applied = {
    kind: 'applied',
    bytesPerRow,
    node,
    keys,
    inputs: inputs.map(asReferences),
    group,
    choices,
    detail,
    computes,
  };
  return ReferenceBlock.of(origin, 0, length).withCheckpoint(inputs[0].checkpoint);
}

/** Runs a kernel on elements, and leaves it to the workers for references. */
export function withKernel(node: GraphNode, kernel: Kernel, blocks: Blocks, run: Run): Blocks {
  return run.holders
    ? changeBlocks(blocks, (block) => deferred(node, [block], run, { computes: true }))
    : kernel([blocks], run);
}
