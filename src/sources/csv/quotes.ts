import { refuse } from '../../errors';
import type { RecordFiles } from '../records/format';
import { sampleOf } from '../records/sample';
import { lineOf } from '../text/lines';
import { isFilled, isNumeric, isWord } from './cells';
import { csvFraming, type MultilineCheck, type RowLayout, tableOf } from './table';

// In a file that quotes nothing, two stray quotes make one well-formed cell of all the rows between them.

const LINE_BREAKS = /[\r\n]+/;
/** Where nearly every row has such a cell, and this many do, that is how the table is. */
const LEAST_HABIT = 3;

/** The rows that a record's lines would be, were the quotes around them plain characters. */
function linesAsRows(cells: string[], delimiter: string): string[][] {
  const rows: string[][] = [[]];
  for (const cell of cells) {
    const lines = cell.split(LINE_BREAKS);
    lines.forEach((line, at) => {
      const parts = lines.length > 1 ? line.split(delimiter) : [line];
      if (at > 0) rows.push(parts);
      else rows[rows.length - 1] = rows[rows.length - 1].concat(parts);
    });
  }
  return rows;
}

/** As code is, with tabs. */
const isIndented = (rows: string[][]): boolean => rows.every(([first], at) => (first === '') === at > 0);

interface Swallowed {
  count: number;
  /** This is in doubt even where a CSV writer made the file. */
  isEvident: boolean;
}

/** Undefined unless a record's lines look like rows of the table. */
function swallowedRows(cells: string[], { delimiter, width }: RowLayout): Swallowed | undefined {
  const lines = linesAsRows(cells, delimiter);
  const rows = lines.filter((row) => row.length === width || (row.length === width + 1 && row[width] === ''));
  if (rows.length < Math.max(2, 0.9 * lines.length) || isIndented(rows)) return undefined;
  const numbersAgree = rows[0].some((_, place) => rows.every((row) => isNumeric(row[place])));
  const clashes = (cell: string, place: number): boolean =>
    isNumeric(cell) && 2 * rows.filter((row) => isWord(row[place])).length >= rows.length;
  if (!numbersAgree && cells.some(clashes)) return undefined;
  const isRow = (line: string): boolean => line.split(delimiter).filter(isFilled).length > 1;
  const holdsRow = cells.some((cell) => cell.split(LINE_BREAKS).slice(1, -1).some(isRow));
  const signs = [numbersAgree, delimiter === '\t', holdsRow, width > 2].filter(Boolean).length;
  const isEvident = holdsRow && signs > 2;
  // A quote inside the cell was doubled, as a CSV writer does it.
  const hasEscape = cells.some((cell) => cell.includes('"') && LINE_BREAKS.test(cell));
  if (signs === 0 || (hasEscape && !isEvident)) return undefined;
  return { count: rows.length, isEvident };
}

/** Whether cells are quoted as only a CSV writer does it, apart from around what look like rows. */
function findDeliberateQuotes(source: RecordFiles, layouts: RowLayout[]): boolean {
  if (layouts.some(({ header }) => header?.startsWith('"'))) return true;
  let [rows, doubted] = [0, 0];
  for (const pieces of sampleOf(source, csvFraming(source, layouts, true))) {
    const { bytes, starts, ends, files } = pieces;
    const layout = layouts[files[0]];
    rows += starts.length;
    if (!bytes.subarray(starts[0], ends.at(-1)).includes('"')) continue;
    const swallowers = new Set<number>();
    const table = tableOf(source, layouts, true, pieces, (cells, _file, offset) => {
      if (swallowedRows(cells, layout)) swallowers.add(offset);
    });
    doubted += swallowers.size;
    const needsQuotes = (cell: string): boolean => cell.includes(layout.delimiter) || LINE_BREAKS.test(cell);
    for (const [at, cells] of table.entries()) {
      if (!swallowers.has(pieces.offsets[at]) && Array.isArray(cells) && cells.some(needsQuotes)) return true;
    }
  }
  return doubted >= LEAST_HABIT && doubted > 0.9 * rows;
}

const findings = new WeakMap<RecordFiles['files'], boolean>();

/** From the sample, so every thread finds the same. It is read only once a record is in doubt. */
function hasDeliberateQuotes(source: RecordFiles, layouts: RowLayout[]): boolean {
  const found = findings.get(source.files) ?? findDeliberateQuotes(source, layouts);
  findings.set(source.files, found);
  return found;
}

/** Its error stands for any number of rows, so it is thrown, and is none to ignore. */
export function strayQuoteCheck(source: RecordFiles, layouts: RowLayout[]): MultilineCheck {
  return (cells, file, offset) => {
    const swallowed = swallowedRows(cells, layouts[file]);
    if (!swallowed || (!swallowed.isEvident && hasDeliberateQuotes(source, layouts))) return;
    refuse(
      `The row at ${lineOf(source, file, offset)} has quotes around what look like ${swallowed.count} rows. For a ` +
        'file that quotes nothing, pass quote: false. If those lines are one cell, pass multiline: true',
    );
  };
}
