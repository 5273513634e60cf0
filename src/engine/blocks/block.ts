import {
  bytesOfColumns,
  canJoin,
  type Columns,
  gatherColumns,
  joinColumns,
  rowOf,
  sliceColumns,
} from '../../element/columns';
import { copyPart, recycle, viewPart } from '../../element/memory';
import { bytesOfElement, copyElement, recycleElement } from '../../element/nest';
import { tryStack } from '../../element/stack';
import type { Element } from '../../element/types';
import type { Gap } from './gap';

/** A place in a stage's output: open the stage in `state`, which is JSON, and drop `skip` elements. */
export type Checkpoint = readonly [state: unknown, skip: number];

export const START: Checkpoint = [null, 0];

/** About how much an operator puts in one block, unless a single element is more. */
export const BLOCK_BYTES = 1 << 20;
export const BLOCK_ROWS = 4096;

/** For each element, a position, and a hash that tells apart the times that the position is visited. */
export interface Positions {
  readonly index: Float64Array;
  readonly pass: Float64Array;
}

export type Content = Columns | Element[];
export type Gaps = readonly (Gap | undefined)[];

export type Blocks = AsyncGenerator<Block, void, undefined>;

/** One or more consecutive elements, with their source positions. Operators work on blocks to share their costs. */
export class Block implements Positions {
  readonly length: number;
  readonly index: Float64Array;
  readonly pass: Float64Array;
  /** The place of the first element. Only the output of a whole stage has one that means something. */
  checkpoint = START;
  readonly #content: Content;
  #bytes: number | undefined;

  /** A `shared` block's memory is also someone else's, so it is never handed out or recycled. */
  constructor(
    content: Content,
    { index, pass }: Positions,
    readonly gaps?: Gaps,
    readonly shared = false,
    length = index.length,
  ) {
    this.#content = content;
    this.length = length;
    this.index = index;
    this.pass = pass;
  }

  get content(): Content {
    return this.#content;
  }

  get columns(): Columns | undefined {
    return Array.isArray(this.content) ? undefined : this.content;
  }

  /** Such a block can join others that have columns, and not the other way round. */
  get isRagged(): boolean {
    return false;
  }

  /** Whether what `select` gives is free of this block's memory. */
  get selectsCopies(): boolean {
    return this.columns !== undefined && !this.columns.arrays.some(({ dtype }) => dtype === 'bytes');
  }

  get bytes(): number {
    return (this.#bytes ??= bytesOfContent(this.content, this.length));
  }

  /** An element for the caller to keep. It shares memory with no other, nor with the block if `copy`. */
  row(at: number, copy = false): Element {
    const { content } = this;
    const shared = copy || this.shared;
    if (Array.isArray(content)) return shared ? copyElement(content[at]) : content[at];
    return rowOf(content, at, this.length === 1 && !shared ? viewPart : copyPart);
  }

  /** The elements, only to be read while the block lasts. */
  views(): Element[] {
    const { content } = this;
    return Array.isArray(content) ? content : Array.from(this.index, (_, at) => rowOf(content, at, viewPart));
  }

  checkpointAt(at: number): Checkpoint {
    return [this.checkpoint[0], this.checkpoint[1] + at];
  }

  withCheckpoint(checkpoint: Checkpoint): this {
    this.checkpoint = checkpoint;
    return this;
  }

  /** The same places in the stream, with other elements. */
  withContent(content: Content, gaps = this.gaps, shared = this.shared): Block {
    return new Block(content, this, gaps, shared).withCheckpoint(this.checkpoint);
  }

  withGaps(gaps: Gaps | undefined): Block {
    return this.withContent(this.content, gaps);
  }

  withPositions(positions: Positions): Block {
    return new Block(this.content, positions, this.gaps, this.shared).withCheckpoint(this.checkpoint);
  }

  slice(start: number, end = this.length): Block {
    if (start === 0 && end === this.length) return this;
    const { content } = this;
    return new Block(
      Array.isArray(content) ? content.slice(start, end) : sliceColumns(content, start, end),
      { index: this.index.subarray(start, end), pass: this.pass.subarray(start, end) },
      someGaps(this.gaps?.slice(start, end)),
      this.shared || !Array.isArray(content),
    ).withCheckpoint(this.checkpointAt(start));
  }

  /** The elements at `places`, each of which appears once. */
  select(places: Float64Array): Block {
    const { content } = this;
    const rows = Array.isArray(content);
    return new Block(
      rows ? Array.from(places, (at) => content[at]) : gatherColumns(content, places),
      selectPositions(this, places),
      selectGaps(this.gaps, places),
      rows && this.shared,
    );
  }

  /** As `select`, where no one will use the other elements. */
  only(places: Float64Array): Block {
    const kept = this.select(places);
    if (this.selectsCopies) this.recycle();
    // A few views would keep alive all the memory that they look into, which no budget counts.
    if (!kept.shared || 2 * kept.length > this.length) return kept;
    return new Block(kept.views().map(copyElement), kept, kept.gaps);
  }

  /** Says that these elements are needed until one more `drop`. */
  keep(): void {
    // Elements that are here last as long as they are referred to.
  }

  /** Says that no one will use these elements, which lets a worker that holds them for this thread free them. */
  drop(): void {
    // Elements that are here are left to the garbage collector.
  }

  /** Frees the memory now. Nothing may use the block, or an element or slice taken from it, afterwards. */
  recycle(): void {
    if (this.shared) return;
    if (Array.isArray(this.content)) this.content.forEach(recycleElement);
    else this.content.arrays.forEach(recycle);
  }

  /** Joins one or more blocks. */
  static concat(parts: Block[]): Block {
    const [first] = parts;
    if (parts.length === 1) return first;
    return (parts.find((part) => part.isRagged) ?? first).join(parts).withCheckpoint(first.checkpoint);
  }

  /** This block is one of `parts`. */
  protected join(parts: Block[]): Block {
    const [positions, gaps] = [joinPositions(parts), joinGaps(parts)];
    const columns = columnsOfAll(parts, positions.index.length);
    if (columns) return new Block(joinColumns(columns, positions.index.length), positions, gaps);
    const rows: Element[] = [];
    for (const part of parts) for (const row of part.views()) rows.push(row);
    const shared = parts.some((part) => part.shared || part.columns !== undefined);
    return new Block(rows, positions, gaps, shared);
  }
}

/** Columns that can be joined. A few rows among them are stacked, so that they do not turn all the others into rows. */
function columnsOfAll(parts: Block[], length: number): Columns[] | undefined {
  const model = parts.find((part) => part.columns)?.columns;
  const inRows = parts.reduce((sum, part) => sum + (part.columns ? 0 : part.length), 0);
  if (!model || inRows > length / 4) return undefined;
  const all: Columns[] = [];
  for (const part of parts) {
    const columns =
      part.columns ?? tryStack(part.views().map((row, at) => (part.gaps?.[at] ? rowOf(model, 0, viewPart) : row)));
    if (!columns || !canJoin(model, columns)) return undefined;
    all.push(columns);
  }
  return all;
}

/** With the positions of its `length` elements. */
export function bytesOfContent(content: Content, length: number): number {
  const bytes = Array.isArray(content)
    ? content.reduce<number>((sum, row) => sum + bytesOfElement(row), 0)
    : bytesOfColumns(content);
  return 16 * length + bytes;
}

export function selectNumbers(numbers: Float64Array, places: Float64Array): Float64Array {
  const chosen = new Float64Array(places.length);
  for (let at = 0; at < chosen.length; at++) chosen[at] = numbers[places[at]];
  return chosen;
}

export function selectPositions({ index, pass }: Positions, places: Float64Array): Positions {
  return { index: selectNumbers(index, places), pass: selectNumbers(pass, places) };
}

export function selectGaps(gaps: Gaps | undefined, places: Float64Array): Gaps | undefined {
  let chosen: (Gap | undefined)[] | undefined;
  for (let at = 0; gaps && at < places.length; at++) {
    const gap = gaps[places[at]];
    if (gap) (chosen ??= new Array<undefined>(places.length).fill(undefined))[at] = gap;
  }
  return chosen;
}

export function joinPositions(parts: Block[]): Positions {
  const length = parts.reduce((sum, part) => sum + part.length, 0);
  const positions = { index: new Float64Array(length), pass: new Float64Array(length) };
  let filled = 0;
  for (const part of parts) {
    positions.index.set(part.index, filled);
    positions.pass.set(part.pass, filled);
    filled += part.length;
  }
  return positions;
}

export function joinGaps(parts: Block[]): Gaps | undefined {
  let gaps: (Gap | undefined)[] | undefined;
  let filled = 0;
  for (const part of parts) {
    part.gaps?.forEach((gap, at) => ((gaps ??= [])[filled + at] = gap));
    filled += part.length;
  }
  return gaps;
}

export function someGaps(gaps: Gaps | undefined): Gaps | undefined {
  return gaps?.some((gap) => gap !== undefined) ? gaps : undefined;
}

/** How many of a block's elements make about one block of the usual size. */
export function rowsPerBlock(bytesPerRow: number): number {
  return Math.max(1, Math.min(BLOCK_ROWS, Math.floor(BLOCK_BYTES / bytesPerRow)));
}

export function countFrom(start: number, length: number, step = 1): Float64Array {
  const numbers = new Float64Array(length);
  for (let at = 0; at < length; at++) numbers[at] = start + at * step;
  return numbers;
}
