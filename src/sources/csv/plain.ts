import { isAscii, isUtf8 } from 'node:buffer';
import type { Frames } from '../records/format';
import { isMarkAt } from '../text/lines';
import { shortNumberAt } from './cells';
import type { Dialect } from './rows';

/** From this length on, V8's slice of a string keeps all of it alive. */
const SHARED_SLICE_LENGTH = 13;
const [LF, CR, QUOTE] = [0x0a, 0x0d, 0x22];

/** Where the quoted cell at `start` ends, or -1 if it is never closed. If it has a line break, `row` joins `multiline`. */
function quotedEnd(bytes: Buffer, start: number, end: number, row: number, multiline: number[]): number {
  for (let at = start + 1; at < end; at++) {
    const byte = bytes[at];
    if (byte === QUOTE) {
      if (++at === end || bytes[at] !== QUOTE) return at;
    } else if (byte <= CR && (byte === LF || byte === CR) && multiline[multiline.length - 1] !== row)
      multiline.push(row);
  }
  return -1;
}

/** For each row, where each of its cells begins and where one more would. Undefined unless every row is plain. */
function boundsOf(
  { bytes, starts, ends }: Frames,
  delimiter: number,
  quote: boolean,
  width: number,
  multiline: number[],
) {
  const bounds = new Uint32Array(starts.length * (width + 1));
  for (let row = 0, next = 0; row < starts.length; row++) {
    const end = ends[row];
    let at = starts[row];
    if (isMarkAt(bytes, at)) return undefined;
    for (let cell = 0; cell < width; cell++, at++) {
      if (at > end) return undefined;
      bounds[next++] = at;
      if (quote && at < end && bytes[at] === QUOTE) {
        at = quotedEnd(bytes, at, end, row, multiline);
        if (at < 0 || (at < end && bytes[at] !== delimiter)) return undefined;
      } else while (at < end && bytes[at] !== delimiter) at++;
    }
    if (at !== end + 1) return undefined;
    bounds[next++] = at;
  }
  return bounds;
}

/**
 * Rows with nothing amiss: UTF-8, of the table's width, and with quotes only around whole cells. They are read where
 * they lie, because a string for every row and cell costs several times as much as the numbers in them.
 */
export class PlainRows {
  /** All of the rows, if each character is one byte. */
  #ascii: string | false | undefined;

  private constructor(
    private readonly bytes: Buffer,
    private readonly bounds: Uint32Array,
    private readonly stride: number,
    private readonly quote: boolean,
    /** The rows that have a line break in a cell. */
    readonly multiline: number[],
  ) {}

  static of(frames: Frames, { delimiter, quote }: Dialect, width: number): PlainRows | undefined {
    const { bytes, starts, ends } = frames;
    const code = delimiter.charCodeAt(0);
    // Short rows must not take the room of a wide table.
    const span = bytes.subarray(starts[0], ends.at(-1));
    if (code > 0x7f || starts.length * (width - 1) > span.length || bytes.length >= 2 ** 28 || !isUtf8(span))
      return undefined;
    const multiline: number[] = [];
    const bounds = boundsOf(frames, code, quote, width, multiline);
    return bounds && new PlainRows(bytes, bounds, width + 1, quote, multiline);
  }

  cells(row: number): string[] {
    return Array.from({ length: this.stride - 1 }, (_, place) => this.#textAt(row * this.stride + place));
  }

  /** The values in one place of each row. */
  column<T>(place: number, read: (cell: string) => T): T[] {
    const values: T[] = [];
    for (let at = place; at < this.bounds.length; at += this.stride) values.push(read(this.#textAt(at)));
    return values;
  }

  /** The same for numbers, of which `read` gets only those that are not short. */
  numbers(place: number, decimalCode: number, read: (cell: string) => number): Float64Array {
    const { bytes, bounds, stride } = this;
    const values = new Float64Array(bounds.length / stride);
    for (let row = 0, at = place; row < values.length; row++, at += stride) {
      const value = shortNumberAt(bytes, bounds[at], bounds[at + 1] - 1, decimalCode);
      values[row] = Number.isNaN(value) ? read(this.#textAt(at)) : value;
    }
    return values;
  }

  #textAt(at: number): string {
    const start = this.bounds[at];
    const end = this.bounds[at + 1] - 1;
    if (!this.quote || start === end || this.bytes[start] !== QUOTE) return this.#decode(start, end);
    return this.#decode(start + 1, end - 1).replaceAll('""', '"');
  }

  #decode(start: number, end: number): string {
    const { bytes, bounds } = this;
    if (this.#ascii === undefined) {
      const span = bytes.subarray(bounds[0], bounds[bounds.length - 1] - 1);
      this.#ascii = isAscii(span) && span.toString('latin1');
    }
    if (!this.#ascii) return bytes.toString('utf8', start, end);
    if (end - start >= SHARED_SLICE_LENGTH) return bytes.toString('latin1', start, end);
    return this.#ascii.slice(start - bounds[0], end - bounds[0]);
  }
}
