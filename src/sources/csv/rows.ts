import type * as Papa from 'papaparse';
import { type ByteReader, readBytes } from '../storage';
import { afterBreak, finder, isMarkAt, lineBoundary, type LineEnds, plainLineEnds } from '../text/lines';

// Finds where the rows of a CSV file end, and cuts them into cells.

const QUOTE = 0x22;
const FIRST_WINDOW_BYTES = 16 << 10;
const LAST_WINDOW_BYTES = 256 << 10;

export interface Dialect {
  delimiter: string;
  quote: boolean;
}

/** A quote opens a cell only at its start. Elsewhere it is a character, as in 5" disk. */
function quotedRowEnds(bytes: Buffer, delimiter: number): (start: number, quoted?: boolean) => number {
  const [nextBreak, nextQuote] = [plainLineEnds(bytes), finder(bytes, QUOTE)];
  return (start, quoted = false) => {
    for (let at = start, inside = quoted; ;) {
      const quote = nextQuote(at);
      if (inside) {
        if (quote === bytes.length) return quote;
        inside = bytes[quote + 1] === QUOTE;
        at = quote + (inside ? 2 : 1);
      } else {
        const end = nextBreak(at);
        if (end <= quote) return end;
        inside = quote === start || bytes[quote - 1] === delimiter || (quote === start + 3 && isMarkAt(bytes, start));
        at = quote + 1;
      }
    }
  };
}

export const rowEndsOf = ({ delimiter, quote }: Dialect): LineEnds =>
  quote ? (bytes) => quotedRowEnds(bytes, delimiter.charCodeAt(0)) : plainLineEnds;

/** Every search reads into this, which stays in the processor's cache. */
let searched: Buffer | undefined;

/** Bytes of one file that are known to have no quote. Neighbouring splits ask about much the same ones. */
export class Unquoted {
  #from = 0;
  #to = 0;

  covers(reader: ByteReader, from: number, to: number): boolean {
    if (from < this.#from || from > this.#to) this.#from = this.#to = from;
    for (let length = 4 * FIRST_WINDOW_BYTES; this.#to < to; length = LAST_WINDOW_BYTES) {
      const window = (searched ??= Buffer.allocUnsafeSlow(LAST_WINDOW_BYTES)).subarray(
        0,
        Math.min(length, to - this.#to),
      );
      reader.readInto(window, this.#to);
      if (window.includes(QUOTE)) return false;
      this.#to += window.length;
    }
    return true;
  }
}

/**
 * A line break may lie inside a quoted cell or outside. Both readings are followed until they end a row at the same
 * byte, or one needs a row that is over the limit. So the answer is certain without reading from the file's start.
 */
export function rowBoundary(
  reader: ByteReader,
  { delimiter, quote }: Dialect,
  maxRowBytes: number,
  from: number,
  before: number,
  unquoted?: Unquoted,
): number | undefined {
  const start = lineBoundary(reader, from, before);
  if (start === undefined || !quote) return start;
  const within = (at: number): number | undefined => (start + at <= before ? start + at : undefined);
  const reach = before - start + maxRowBytes + 2;
  for (let length = FIRST_WINDOW_BYTES; ; length *= 4) {
    const window = readBytes(reader, start, Math.min(length, reach));
    // A cell that was open could not close in time.
    if (unquoted && length === FIRST_WINDOW_BYTES && !window.includes(QUOTE)) {
      const end = start + maxRowBytes + 1;
      if (unquoted.covers(reader, start + window.length, Math.min(end, reader.bytes)))
        return end <= reader.bytes ? within(0) : start;
    }
    const readings = [false, true].map((quoted) => {
      const endOf = quotedRowEnds(window, delimiter.charCodeAt(0));
      const end = endOf(0, quoted);
      return { endOf, first: quoted ? afterBreak(window, end) : 0, rowStart: 0, end };
    });
    for (;;) {
      const [behind, ahead] = readings[0].end <= readings[1].end ? readings : [readings[1], readings[0]];
      if (ahead.end - ahead.rowStart > maxRowBytes) return within(behind.first);
      if (behind.end >= window.length - 1) break;
      if (behind.end === ahead.end) return within(afterBreak(window, behind.end));
      behind.rowStart = afterBreak(window, behind.end);
      behind.end = behind.endOf(behind.rowStart);
    }
    // At the end of the file, a cell that was open could not close without a quote.
    if (window.length < length) return window.includes(QUOTE) ? undefined : start;
  }
}

let papa: typeof Papa | undefined;

function parse(rows: string[], { delimiter, quote }: Dialect): string[][] | undefined {
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- Most threads never read CSV.
  papa ??= require('papaparse') as typeof Papa;
  const config = { delimiter, newline: '\n', fastMode: quote ? undefined : true } as const;
  // The breaks at both ends make the first and last rows parse as all others do.
  const { data, errors } = papa.parse<string[]>(`\n${rows.join('\n')}\n`, config);
  return errors.length === 0 && data.length === rows.length + 2 ? data.slice(1, -1) : undefined;
}

/** Each row's cells, or undefined for one whose quotes are out of place. */
export function cellsOf(rows: string[], dialect: Dialect): (string[] | undefined)[] {
  return parse(rows, dialect) ?? rows.map((row) => parse([row], dialect)?.[0]);
}

/** A cell without the spaces around it. After a space, its quotes have been left in. */
export function unpadded(cell: string, quote: boolean): string {
  const text = cell.trim();
  return quote && /^ +"([^"]|"")*" *$/.test(cell) ? text.slice(1, -1).replaceAll('""', '"') : text;
}
