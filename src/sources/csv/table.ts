import { FeedError, toFeedError } from '../../errors';
import type { CsvLayout } from '../../graph/file-args';
import { type Framing, type Pieces, placeOf, type RecordFiles, tooLong } from '../records/format';
import { textAt } from '../text/encoding';
import { frameLines, isBlank, isMarkAt } from '../text/lines';
import { cellsOf, rowBoundary, rowEndsOf, unpadded, Unquoted } from './rows';

// The rows of CSV files whose layouts are known, as cells of text.

const [LF, CR, SPACE] = [0x0a, 0x0d, 0x20];

export const OPEN_QUOTE = 'A quote may have been left open there: for a file that quotes nothing, pass quote: false. ';

/** What is known of a file before its columns are. */
export type RowLayout = Omit<CsvLayout, 'places' | 'decimals'>;

/** Tells the rows that hold no data: blank ones, and the header again, as in files that were joined end to end. */
function skipperOf({ delimiter, header = '', width }: RowLayout, quote: boolean) {
  const code = delimiter.charCodeAt(0);
  const headerBytes = Buffer.from(header, 'latin1');
  const quotedBlank = Buffer.from(new Array(width).fill('""').join(delimiter));
  const is = (row: Buffer, bytes: Buffer, start: number, end: number): boolean =>
    end - start === row.length && row[1] === bytes[start + 1] && row.compare(bytes, start, end) === 0;
  return (bytes: Buffer, first: number, end: number): boolean => {
    if (isBlank(bytes, first, end, code)) return true;
    const start = isMarkAt(bytes, first) ? first + 3 : first;
    // In a lone column, either may be a value.
    return width > 1 && (is(headerBytes, bytes, start, end) || (quote && is(quotedBlank, bytes, start, end)));
  };
}

export function csvFraming(source: RecordFiles, layouts: RowLayout[], quote: boolean): Framing {
  let last = { file: -1, unquoted: new Unquoted() };
  return {
    start: (file) => layouts[file].start,
    frame: (cursor, file) =>
      frameLines(cursor, {
        lineEnds: rowEndsOf({ delimiter: layouts[file].delimiter, quote }),
        maxBytes: source.maxRecordBytes,
        tooLong: (offset) => tooLong(source, file, offset, quote ? OPEN_QUOTE : ''),
        skips: skipperOf(layouts[file], quote),
      }),
    boundary(reader, file, from, before) {
      if (file !== last.file) last = { file, unquoted: new Unquoted() };
      const dialect = { delimiter: layouts[file].delimiter, quote };
      return rowBoundary(reader, dialect, source.maxRecordBytes, from, before, last.unquoted);
    },
  };
}

/** From `from` towards `to`, up to a line break, or none if there is no break. A comma before a space is punctuation. */
function delimitersIn(bytes: Buffer, from: number, to: number, { delimiter, trim }: RowLayout): number {
  const code = delimiter.charCodeAt(0);
  const step = to < from ? -1 : 1;
  let count = 0;
  for (let at = from; at !== to; at += step) {
    const byte = bytes[at];
    if (byte === LF || byte === CR) return count;
    if (byte === code && (bytes[at + 1] !== SPACE || trim || delimiter === '\t')) count++;
  }
  return 0;
}

/** Whether a record has several lines, of which the first and the last have delimiters enough to be rows. */
export function mayBeRows(bytes: Buffer, start: number, end: number, layout: RowLayout): boolean {
  const least = layout.width - 1;
  return (
    least > 0 &&
    delimitersIn(bytes, end - 1, start - 1, layout) >= least &&
    delimitersIn(bytes, start, end, layout) >= least
  );
}

/** Is shown the cells of each such record, however many they are. */
export type MultilineCheck = (cells: string[], file: number, offset: number) => void;

/** The cells of each record, or why it has none. */
export function tableOf(
  source: RecordFiles,
  layouts: RowLayout[],
  quote: boolean,
  pieces: Pieces,
  check?: MultilineCheck,
): (string[] | FeedError)[] {
  const { bytes, starts, ends, files, offsets } = pieces;
  const place = (at: number): string => placeOf(source, files[at], offsets[at]);
  const refuse = (at: number, problem: string): FeedError =>
    new FeedError('INVALID_ARGUMENT', `The row at ${place(at)} ${problem}`);
  const table: (string[] | FeedError)[] = [];
  for (let first = 0, end = 0; first < starts.length; first = end) {
    const { delimiter } = layouts[files[first]];
    const texts: string[] = [];
    for (; end < starts.length && layouts[files[end]].delimiter === delimiter; end++) {
      const at = end;
      try {
        texts.push(textAt(bytes, starts[at], ends[at], () => place(at)));
      } catch (error) {
        texts.push('');
        table[at] = toFeedError(error);
      }
    }
    cellsOf(texts, { delimiter, quote }).forEach((cells, row) => {
      const at = first + row;
      const { width, trim } = layouts[files[at]];
      if (cells && check && /[\r\n]/.test(texts[row]) && mayBeRows(bytes, starts[at], ends[at], layouts[files[at]]))
        check(cells, files[at], offsets[at]);
      if (!cells) {
        // It has swallowed any number of rows, so it is no error to ignore.
        if (/[\r\n]/.test(texts[row].trimEnd()))
          throw refuse(
            at,
            'has a quote that is never closed. Mend it, or for a file that quotes nothing pass quote: false',
          );
        table[at] ??= refuse(
          at,
          'has a quote out of place. Double the quotes inside a quoted cell, or pass quote: false',
        );
      } else if (cells.length < width || (cells.length > width && cells.slice(width).some((cell) => cell.trim()))) {
        const fix = 'Quote the cells that hold the delimiter, or drop such rows with ignoreErrors()';
        table[at] ??= refuse(at, `has ${cells.length} cells, where the table has ${width} columns. ${fix}`);
      } else table[at] ??= trim ? cells.map((cell) => unpadded(cell, quote)) : cells;
    });
  }
  return table;
}
