import { ColumnWriter } from '../../element/column-writer';
import { rowOf } from '../../element/columns';
import { copyPart } from '../../element/memory';
import { bytesOfElement } from '../../element/nest';
import { snapshot } from '../../element/snapshot';
import type { Element } from '../../element/types';
import type { Clock } from '../../util/clock';
import { Block, BLOCK_BYTES, BLOCK_ROWS, rowsPerBlock } from './block';
import type { Gap } from './gap';

/** No element waits longer than this for others to fill its block, or than the making of the next one takes. */
const FILL_MS = 4;
/** Once a block has so many elements, which are alike and small, columns pay if it may get as many more. */
const TRIAL_ROWS = 32;
const SMALL_ROW_BYTES = 4 << 10;

/** Collects elements that are made one by one. */
export class RowBuffer {
  length = 0;
  #rows: Element[] = [];
  /** While it is set, it has the elements, and `model` stands in for the gaps. */
  #columns: { writer: ColumnWriter; model: Element } | undefined;
  #gaps: Gap[] | undefined;
  #gapCount = 0;
  #bytes = 0;
  #since: number;

  /** Blocks grow from `limit` elements, so that a reader who wants little causes little work. */
  constructor(
    private readonly clock: Clock,
    private limit = BLOCK_ROWS,
  ) {
    this.#since = clock.now();
  }

  get full(): boolean {
    const writer = this.#columns?.writer;
    if (this.length >= (writer?.capacity ?? this.limit) || (writer?.characters ?? this.#bytes) >= BLOCK_BYTES)
      return true;
    return this.clock.now() - this.#since > FILL_MS;
  }

  push(row: Element): void {
    if (this.#columns) this.#leaveColumns(this.#columns.writer);
    this.length = this.#rows.push(row);
    this.#bytes += bytesOfElement(row);
  }

  /** Pushes a snapshot of a user's value. At most `following` more will come. */
  pushCopy(value: unknown, following: number): void {
    if (this.#columns?.writer.write(value, this.length)) {
      this.length++;
      return;
    }
    const isUntried = this.length - this.#gapCount === TRIAL_ROWS - 1;
    this.push(snapshot(value));
    if (isUntried && following >= TRIAL_ROWS) this.#tryColumns(Math.min(this.limit, this.length + following));
  }

  pushGap(gap: Gap): void {
    (this.#gaps ??= [])[this.length] = gap;
    this.#gapCount++;
    if (this.#columns) this.#columns.writer.write(this.#columns.model, this.length++);
    else this.push(undefined);
  }

  /** Empties the buffer. */
  toBlock(index: Float64Array, pass: Float64Array): Block {
    const block = new Block(this.#columns?.writer.finish(this.length) ?? this.#rows, { index, pass }, this.#gaps);
    [this.#rows, this.#columns, this.#gaps] = [[], undefined, undefined];
    this.length = this.#gapCount = this.#bytes = 0;
    this.limit = Math.min(BLOCK_ROWS, 4 * this.limit);
    return block;
  }

  /** Starts the time for the next block. */
  restart(): void {
    this.#since = this.clock.now();
  }

  #tryColumns(most: number): void {
    const model = this.#rows[this.length - 1];
    const bytes = bytesOfElement(model);
    const capacity = Math.min(most, rowsPerBlock(bytes));
    const writer = bytes <= SMALL_ROW_BYTES && capacity > this.length && ColumnWriter.like(model, capacity);
    if (!writer) return;
    if (this.#rows.every((row, at) => writer.write(this.#gaps?.[at] ? model : row, at)))
      this.#columns = { writer, model };
    else writer.finish(0);
  }

  #leaveColumns(writer: ColumnWriter): void {
    const columns = writer.finish(this.length);
    this.#columns = undefined;
    for (let at = this.#rows.length, { length } = this; at < length; at++)
      this.push(this.#gaps?.[at] ? undefined : rowOf(columns, at, copyPart));
  }
}
