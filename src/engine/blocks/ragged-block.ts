import { copyPartLazily } from '../../element/lazy-array';
import { copyPart, viewPart } from '../../element/memory';
import {
  bytesOfRagged,
  gatherRagged,
  type RaggedColumns,
  raggedRowOf,
  recycleRagged,
  sliceRagged,
  tryJoinRagged,
  withOwnValues,
} from '../../element/ragged';
import type { Element } from '../../element/types';
import {
  Block,
  type Content,
  type Gaps,
  joinGaps,
  joinPositions,
  type Positions,
  selectGaps,
  selectPositions,
  someGaps,
} from './block';

/**
 * Elements that are stored by column though some of their arrays differ in length. It is cut, chosen from and joined
 * at little cost for each element. To anything else it shows rows, which are views and so `shared`.
 */
export class RaggedBlock extends Block {
  #rows: Element[] | undefined;
  #lasting: RaggedColumns | undefined;

  /** Only one that `owns` its memory recycles it. */
  constructor(
    readonly table: RaggedColumns,
    positions: Positions,
    gaps?: Gaps,
    private readonly owns = false,
  ) {
    super([], positions, gaps, true);
  }

  override get content(): Content {
    if (this.#rows) return this.#rows;
    const rows: Element[] = [];
    for (let at = 0; at < this.length; at++) rows.push(raggedRowOf(this.table, at, viewPart));
    return (this.#rows = rows);
  }

  override get columns(): undefined {
    return undefined;
  }

  override get isRagged(): boolean {
    return true;
  }

  override get selectsCopies(): boolean {
    return !this.table.columns.arrays.some(({ dtype }) => dtype === 'bytes');
  }

  override get bytes(): number {
    return 16 * this.length + bytesOfRagged(this.table);
  }

  override row(at: number, copy = false): Element {
    if (!copy) return raggedRowOf(this.table, at, copyPart);
    // A function that gets a copy only looks at it, and may keep it longer than the block lasts.
    const lasting = this.#lasting ?? withOwnValues(this.table);
    // Kept past the last row, it would outlive the young collections.
    this.#lasting = at < this.length - 1 ? lasting : undefined;
    return raggedRowOf(lasting, at, copyPart, copyPartLazily);
  }

  override withGaps(gaps: Gaps | undefined): Block {
    return new RaggedBlock(this.table, this, gaps, this.owns).withCheckpoint(this.checkpoint);
  }

  override withPositions(positions: Positions): Block {
    return new RaggedBlock(this.table, positions, this.gaps, this.owns).withCheckpoint(this.checkpoint);
  }

  override slice(start: number, end = this.length): Block {
    if (start === 0 && end === this.length) return this;
    return new RaggedBlock(
      sliceRagged(this.table, start, end),
      { index: this.index.subarray(start, end), pass: this.pass.subarray(start, end) },
      someGaps(this.gaps?.slice(start, end)),
    ).withCheckpoint(this.checkpointAt(start));
  }

  override select(places: Float64Array): Block {
    return new RaggedBlock(
      gatherRagged(this.table, places),
      selectPositions(this, places),
      selectGaps(this.gaps, places),
      true,
    );
  }

  override only(places: Float64Array): Block {
    const kept = this.select(places);
    this.recycle();
    return kept;
  }

  override recycle(): void {
    if (this.owns) this.free();
  }

  /** As `recycle`, for a caller who knows that no view of it is in use. */
  free(): void {
    recycleRagged(this.table);
  }

  protected override join(parts: Block[]): Block {
    const tables = parts.flatMap((part) => tableOf(part) ?? []);
    const positions = joinPositions(parts);
    const joined = tables.length === parts.length && tryJoinRagged(tables, positions.index.length);
    return joined ? new RaggedBlock(joined, positions, joinGaps(parts), true) : super.join(parts);
  }
}

/** Undefined unless the block is stored by column. */
export function tableOf(block: Block): RaggedColumns | undefined {
  return block instanceof RaggedBlock ? block.table : block.columns && { columns: block.columns, ragged: [] };
}
