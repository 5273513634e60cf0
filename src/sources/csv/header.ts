import { describe, FeedError } from '../../errors';
import { notice } from '../../util/notice';
import { withFrozen } from '../frozen';
import { Cursor } from '../records/cursor';
import { placeOf, type RecordFiles, tooLong } from '../records/format';
import { openContent } from '../records/read';
import { textAt } from '../text/encoding';
import { afterBreak, plainLineEnds } from '../text/lines';
import { isFilled, isNumeric, isWord } from './cells';
import { cellsOf, type Dialect, rowEndsOf, unpadded } from './rows';
import { OPEN_QUOTE, type RowLayout } from './table';

// Works out from its first rows how one CSV file is written. What they leave open is an error, and not a guess.

const DELIMITERS = ['\t', ',', ';', '|'];
const HEAD_ROWS = 100;
const HEAD_BYTES = 64 << 10;
const LEAST_HEAD_ROWS = 8;
const MAX_TITLES = 20;

export interface HeaderOptions {
  delimiter?: string;
  quote: boolean;
  header?: boolean;
  skipLines?: number;
  trim?: boolean;
}

export interface FileHead extends RowLayout {
  /** Left out where the file has no header. */
  names?: string[];
}

interface Row {
  start: number;
  end: number;
  cells: string[];
  afterBlank: boolean;
}

type Refuse = (problem: string) => never;

/** The first rows that are not blank, from `start` on. */
function rowsOf(cursor: Cursor, start: number, dialect: Dialect, maxRowBytes: number): Row[] {
  const found: Pick<Row, 'start' | 'end'>[] = [];
  let endOf = rowEndsOf(dialect)(cursor.bytes);
  let filled = 0;
  for (let at = start; filled < (at - start < HEAD_BYTES ? HEAD_ROWS : LEAST_HEAD_ROWS);) {
    const end = endOf(at);
    if (end - at > maxRowBytes) break;
    if (end >= cursor.bytes.length - 1 && cursor.more()) endOf = rowEndsOf(dialect)(cursor.bytes);
    else if (at >= cursor.bytes.length) break;
    else {
      found.push({ start: at, end });
      if (end > at) filled++;
      at = afterBreak(cursor.bytes, end);
    }
  }
  const texts = found.map((row) => cursor.bytes.toString('utf8', row.start, row.end).replace(/^\ufeff/, ''));
  const table = cellsOf(texts, dialect).map((cells, at) => cells ?? [texts[at]]);
  return found
    .map((row, at) => ({ ...row, cells: table[at], afterBlank: at > 0 && !table[at - 1].some(isFilled) }))
    .filter(({ cells }) => cells.some(isFilled));
}

/** The commonest number of cells, the larger of equals, and how many rows have it. */
function usualWidth(rows: Row[]): { width: number; count: number } {
  const counts = new Map<number, number>();
  for (const { cells } of rows) counts.set(cells.length, (counts.get(cells.length) ?? 0) + 1);
  const [[width, count] = [0, 0]] = [...counts].sort((a, b) => b[1] - a[1] || b[0] - a[0]);
  return { width, count };
}

function chooseDelimiter(rowsFor: (delimiter: string) => Row[], refuse: Refuse): string {
  const [best, second] = DELIMITERS.map((delimiter) => {
    const rows = rowsFor(delimiter);
    const cut = rows.filter(({ cells }) => cells.length > 1);
    return { delimiter, score: 3 * cut.length >= rows.length ? usualWidth(cut).count : 0 };
  }).sort((a, b) => b.score - a.score);
  if (best.score > 0 && best.score === second.score && best.delimiter !== '\t')
    refuse(`may be delimited by ${describe(best.delimiter)} or by ${describe(second.delimiter)}. Pass the delimiter`);
  return best.score > 0 ? best.delimiter : ',';
}

/** The places of the columns that hold numbers, and no words, in these rows. */
function numericPlaces(rows: Row[], width: number): number[] {
  const full = rows.filter(({ cells }) => cells.length >= width);
  return Array.from({ length: width }, (_, place) => place).filter(
    (place) => full.some(({ cells }) => isNumeric(cells[place])) && !full.some(({ cells }) => isWord(cells[place])),
  );
}

/** How many rows of title lie above the table. A spreadsheet pads them with empty cells. */
function countTitles(rows: Row[], refuse: Refuse): number {
  const cut = rows.filter(({ cells }) => cells.length > 1);
  const { width } = usualWidth(3 * cut.length >= rows.length ? cut : rows);
  const ends = rows.filter(({ cells }) => cells.length === width).map(({ cells }) => cells.findLastIndex(isFilled));
  // The median, as a note beside the table widens one row.
  const used = ends.sort((a, b) => a - b)[ends.length >> 1] + 1;
  const isSparse = ({ cells }: Row): boolean =>
    !isFilled(cells[used - 1]) && cells.filter(isFilled).length <= Math.max(1, used / 2);
  const count = rows.findIndex((row) => !isSparse(row));
  if (count <= 0) return 0;
  const [header, ...data] = rows.slice(count);
  const namesNumbers = numericPlaces(data, used).some((place) => isWord(header.cells[place]));
  const isApart = header.afterBlank || rows[count - 1].cells.length === width;
  if (
    count <= MAX_TITLES &&
    header.cells.length >= used &&
    (namesNumbers || (isApart && !header.cells.some(isNumeric)))
  )
    return count;
  return refuse(
    `begins with ${describe(rows[0].cells.join(' ').trim())}, which may be its header or a title. Pass skipLines, ` +
      'the number of lines above the header. For a file of one column, pass a delimiter that it lacks',
  );
}

/** Refuses a first row that looks like data, and a second that looks like a header. */
function checkHeader([header, ...data]: Row[], refuse: Refuse): void {
  const width = header.cells.length;
  if (width === 1 && [header, ...data].every(({ cells }) => /^\s*[-+.\deE]+(\s+[-+.\deE]+)+\s*$|\d::/.test(cells[0])))
    refuse("has columns apart by spaces or ::. For single spaces pass delimiter: ' ', and otherwise use textLines()");
  const names = numericPlaces(data, width).map((place) => header.cells[place].trim());
  // Columns may be named by years, or counted from 0.
  const counts =
    /^(0|[12]\d{3})$/.test(names.at(0) ?? '') && names.every((name, at) => name === String(+names[0] + at));
  if (names.some(isNumeric) && !names.some(isWord) && !(counts && names.length > 1))
    refuse('has numbers in its first row, so it may have no header. Pass header: false or header: true');
  const below = data.length > 2 ? numericPlaces(data.slice(1), width) : [];
  const second = below.map((place) => data[0].cells[place]);
  if (second.some(isWord) && !second.some(isNumeric)) {
    refuse(
      `has words in its second row, such as ${describe(second.find(isWord))}, above columns of numbers. ` +
        'If the first is a title, pass skipLines: 1; if both are headers, skipLines: 2, header: false and names; ' +
        'and if the second is data, header: true',
    );
  }
}

/** Where the line after the first `count` begins. */
function afterLines(cursor: Cursor, count: number, maxBytes: number): number {
  let start = 0;
  for (let left = count; left > 0 && start < cursor.bytes.length;) {
    const end = plainLineEnds(cursor.bytes)(start);
    if (end >= cursor.bytes.length - 1 && end - start <= maxBytes && cursor.more()) continue;
    start = Math.min(cursor.bytes.length, afterBreak(cursor.bytes, end));
    left--;
  }
  return start;
}

function headAt(cursor: Cursor, source: RecordFiles, file: number, options: HeaderOptions): FileHead {
  const [{ maxRecordBytes }, { path }] = [source, source.files[file]];
  const refuse: Refuse = (problem) => {
    throw new FeedError('INVALID_ARGUMENT', `${path} ${problem}`);
  };
  cursor.more();
  // Excel's way to name the delimiter.
  const named = /^\ufeff?"?sep=([ -~\t])"?[\r\n]/i.exec(cursor.bytes.toString('utf8', 0, 16))?.[1];
  const start = afterLines(cursor, options.skipLines ?? (named ? 1 : 0), maxRecordBytes);
  const rowsFor = (delimiter: string): Row[] =>
    rowsOf(cursor, start, { delimiter, quote: options.quote }, maxRecordBytes);
  const delimiter = options.delimiter ?? named ?? chooseDelimiter(rowsFor, refuse);
  let rows = rowsFor(delimiter);
  if (rows.length === 0) {
    if (cursor.bytes.length - start > maxRecordBytes) throw tooLong(source, file, start, OPEN_QUOTE);
    if (cursor.more()) refuse('begins with many blank rows. Pass skipLines');
    return { delimiter, start: cursor.bytes.length, width: 0, trim: false };
  }
  const titles = options.skipLines === undefined && options.header !== false ? countTitles(rows, refuse) : 0;
  rows = rows.slice(titles);
  if (titles > 0) {
    const header = describe(rows[0].cells.join(delimiter));
    notice(`csv() takes ${header} for the header of ${path}, and what is above it for a title. skipLines sets that`);
  }
  const [first] = rows;
  const width = first.cells.length;
  const trim = options.trim ?? (width > 1 && first.cells.slice(1).every((cell) => cell.startsWith(' ')));
  if (options.header === false) return { delimiter, start: first.start, width, trim };

  // R writes no name above its row names.
  if (rows.length > 1 && rows.slice(1).every(({ cells }) => cells.length === width + 1 && isFilled(cells[width])))
    first.cells.unshift('');
  if (options.header === undefined) checkHeader(rows, refuse);
  const text = textAt(cursor.bytes, first.start, first.end, () => placeOf(source, file, first.start));
  const names = first.cells.map((cell) => (trim ? unpadded(cell, options.quote) : cell.trim()));
  // A delimiter at the end of each row makes no column.
  while (names.at(-1) === '' && !rows.some(({ cells }) => isFilled(cells[names.length - 1]))) names.pop();
  return {
    delimiter,
    start: Math.min(cursor.bytes.length, afterBreak(cursor.bytes, first.end)),
    header: Buffer.from(text).toString('latin1'),
    width: names.length,
    trim,
    names,
  };
}

export function readHead(source: RecordFiles, file: number, options: HeaderOptions): FileHead {
  return withFrozen(source.files[file], (reader) => {
    const stream = openContent(source, file, reader);
    try {
      return headAt(new Cursor(stream, 0), source, file, options);
    } finally {
      stream.close();
    }
  });
}
