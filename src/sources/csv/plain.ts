import { isAscii, isUtf8 } from 'node:buffer';
import { giveBack } from '../../element/garbage';
import { allocate } from '../../element/memory';
import { native } from '../../native/addon';
import type { CsvNumbers, CsvRows } from '../../native/table-types';
import type { Frames } from '../records/format';
import type { Decimal } from './cells';
import type { Dialect } from './rows';

/** From this length on, V8's slice of a string keeps all of it alive. */
const SHARED_SLICE_LENGTH = 13;
const QUOTE = 0x22;

export interface NumberColumn {
  place: number;
  decimal: Decimal;
  /** It gets only the cells that are not spelled plainly. */
  read: (cell: string) => number;
}

/**
 * Rows with nothing amiss: UTF-8, of the table's width, and with quotes only around whole cells. The core reads them
 * where they lie, because a string for every row and cell costs several times as much as the numbers in them.
 */
export class PlainRows {
  /** For the texts of one column at a time. */
  #packed: Buffer | undefined;

  private constructor(
    private readonly table: CsvRows,
    private readonly length: number,
    /** The rows that have a line break in a cell. */
    readonly multiline: Uint32Array,
  ) {}

  static of({ bytes, starts, ends }: Frames, { delimiter, quote }: Dialect, width: number): PlainRows | undefined {
    const code = delimiter.charCodeAt(0);
    // Short rows must not take the room of a wide table.
    const span = bytes.subarray(starts[0], ends.at(-1));
    if (code > 0x7f || starts.length * (width - 1) > span.length || bytes.length >= 2 ** 28 || !isUtf8(span))
      return undefined;
    const table: CsvRows = [bytes, allocate('uint32', starts.length * (width + 1)), code, quote, width];
    const multiline = native.cutCsvRows(...table, new Float64Array(starts), new Float64Array(ends));
    if (!multiline) giveBack(table[1].buffer);
    return multiline && new PlainRows(table, starts.length, multiline);
  }

  cells(row: number): string[] {
    return Array.from({ length: this.table[4] }, (_, place) => this.#textAt(row, place));
  }

  /** The values in one place of each row. */
  column<T>(place: number, read: (cell: string) => T): T[] {
    const [, bounds] = this.table;
    const packed = (this.#packed ??= Buffer.from(allocate('uint8', bounds[bounds.length - 1] - bounds[0]).buffer));
    const lengths = new Int32Array(this.length);
    const all = packed.subarray(0, native.packCsvTexts(...this.table, place, packed, lengths));
    const ascii = isAscii(all);
    let text: string | undefined;
    const values = new Array<T>(lengths.length);
    for (let row = 0, start = 0; row < lengths.length; row++) {
      const length = lengths[row];
      if (length < 0) {
        values[row] = values[-1 - length];
        continue;
      }
      values[row] = read(
        ascii && length < SHARED_SLICE_LENGTH
          ? (text ??= all.toString('latin1')).slice(start, start + length)
          : all.toString(ascii ? 'latin1' : 'utf8', start, start + length),
      );
      start += length;
    }
    return values;
  }

  /** The same for several columns of numbers. */
  numbers(columns: NumberColumn[]): Float64Array[] {
    const wanted = columns.map(({ place, decimal, read }): CsvNumbers => [
      place,
      decimal.charCodeAt(0),
      read(''),
      allocate('float64', this.length),
    ]);
    const [left, values] = [native.readCsvNumbers(...this.table, wanted), wanted.map((column) => column[3])];
    for (let at = 0; at < left.length; at += 2) {
      const [{ place, read }, row] = [columns[left[at]], left[at + 1]];
      values[left[at]][row] = read(this.#textAt(row, place));
    }
    return values;
  }

  /** Nothing may be read afterwards. */
  free(): void {
    giveBack(this.table[1].buffer);
    if (this.#packed) giveBack(this.#packed.buffer);
  }

  #textAt(row: number, place: number): string {
    const [bytes, bounds, , quote, width] = this.table;
    const at = row * (width + 1) + place;
    const [start, end] = [bounds[at], bounds[at + 1] - 1];
    if (!quote || start === end || bytes[start] !== QUOTE) return bytes.toString('utf8', start, end);
    return bytes.toString('utf8', start + 1, end - 1).replaceAll('""', '"');
  }
}
