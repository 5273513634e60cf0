import { describe, refuse } from '../../errors';
import type { CsvSettings } from '../../graph/file-args';
import type { FrozenFile } from '../../graph/node';
import type { Frames, Framing, RecordFiles } from '../records/format';
import { isSeekable, piecesOf } from '../records/read';
import { firstOf } from '../records/sample';
import { afterBreak, lineOf } from '../text/lines';
import { isFilled, isWord } from './cells';
import { cellsOf } from './rows';
import { csvFraming, type RowLayout } from './table';
import {
  isBareLabel,
  isBareTotal,
  isLongTotal,
  labelOf,
  lacksLabel,
  MAY_HAVE_TOTAL,
  Totals,
  type Verdict,
} from './totals';

// Finds the totals and notes that a spreadsheet has below its table. A file is read a second time for this only if a
// row near its end looks like one.

const MAX_FOOTER_ROWS = 16;
const TAIL_BYTES = 16 << 10;
/** No more rows are added up for a row that is likely data: one with no bare "Total", or whose label data has too. */
const MAX_DOUBTED_ROWS = 1 << 16;

/** What a row may be other than data: one with a label such as "Total", totals with none, or a note. */
interface Doubt {
  kind?: 'label' | 'unlabelled' | 'note';
  label?: string;
}

interface Row extends Doubt {
  offset: number;
  cells: string[];
  /** The bytes of the blank rows and repeated headers above it. */
  gap: number;
}

interface Footer {
  offset: number;
  text: string;
  verdict: Verdict;
}

function kindOf(cells: string[]): Doubt {
  const label = labelOf(cells);
  if (label !== undefined) return { kind: 'label', label };
  if (lacksLabel(cells)) return { kind: 'unlabelled' };
  return isWord(cells[0]) && !cells.slice(1).some((cell) => isFilled(cell)) ? { kind: 'note' } : {};
}

function* rowsOf(source: RecordFiles, layouts: RowLayout[], quote: boolean, file: number): Generator<Row> {
  const { delimiter, start } = layouts[file];
  let lastEnd = start;
  const pieces = piecesOf(source, csvFraming(source, layouts, quote), file);
  for (const { bytes, starts, ends, offsets } of firstOf(pieces, Infinity)) {
    const texts = starts.map((from, at) => bytes.toString('utf8', from, ends[at]));
    for (const [at, cells = []] of cellsOf(texts, { delimiter, quote }).entries()) {
      yield { offset: offsets[at], cells, gap: offsets[at] - lastEnd, ...kindOf(cells) };
      lastEnd = offsets[at] + afterBreak(bytes, ends[at]) - starts[at];
    }
  }
}

const isRemark = ({ kind, label }: Row): boolean => kind === 'note' || isBareLabel(label);

/** Where the user says that there is a footer, a label is enough, unless rows of data have it too. */
function verdictByLabel({ label = '' }: Row, below: Row[], totals: Totals): Verdict | undefined {
  if (totals.labels.has(label)) return isBareTotal(label) && below.every(isRemark) ? 'subtotals' : undefined;
  const isLast = below.every(({ kind }) => kind === 'note');
  return (isBareLabel(label) && below.every(isRemark)) || (isLongTotal(label) && isLast) ? 'doubtful' : undefined;
}

/** It gives up where rows like the one that raised the doubt prove to be data. */
function findFooter(rows: Iterable<Row>, layout: RowLayout, doubted: Doubt, isDeclared: boolean): Footer | undefined {
  const { width, delimiter, header } = layout;
  const totals = new Totals(width);
  const last: Row[] = [];
  let widestGap = 0;
  const takeAsData = (row: Row): void => {
    totals.add(row.cells, row.label);
    widestGap = Math.max(widestGap, row.gap);
  };
  const footerAt = ({ offset, cells }: Row, verdict: Verdict): Footer => ({
    offset,
    text: cells.join(delimiter),
    verdict,
  });
  for (const row of rows) {
    // Files that were joined end to end have their totals above the next one's header.
    const above = header && row.gap > header.length ? last.at(0) : undefined;
    if (above && totals.judge(above.cells, above.label)) return footerAt(above, 'subtotals');
    last.push(row);
    for (const data of last.splice(0, row.kind ? last.length - MAX_FOOTER_ROWS : last.length)) {
      if (doubted.label === undefined && data.kind === doubted.kind) return undefined;
      takeAsData(data);
    }
    const isLikelyData = !isBareTotal(doubted.label) || totals.labels.has(doubted.label ?? '');
    if (!isDeclared && totals.rows > MAX_DOUBTED_ROWS && isLikelyData) return undefined;
  }
  for (const [at, row] of last.entries()) {
    const below = last.slice(at + 1);
    // A note that is not padded to the table's width is an error as it is.
    const isApart = row.kind === 'note' && row.cells.length >= width && totals.rows > 1 && row.gap > widestGap;
    const judged =
      isApart && below.every(({ kind }) => kind === 'note') ? 'doubtful' : totals.judge(row.cells, row.label);
    // What is below the totals goes with them, so it must be no data either.
    const verdict =
      judged === 'sure' && !below.every(isRemark)
        ? 'doubtful'
        : (judged ?? (isDeclared ? verdictByLabel(row, below, totals) : undefined));
    const isName = row.label !== undefined && below.some(({ label }) => label === row.label);
    if (verdict && !isName) return footerAt(row, verdict);
    takeAsData(row);
  }
  return undefined;
}

const footers = new WeakMap<FrozenFile, Map<string, Footer | undefined>>();

/**
 * As csvFraming(), but it ends each file above a footer that `footer` allows to leave out. Any other is an error,
 * unless it is beyond doubt and `onSure` takes the news.
 */
export function footedFraming(
  source: RecordFiles,
  layouts: RowLayout[],
  quote: boolean,
  footer: CsvSettings['footer'],
  onSure?: (account: string) => void,
): Framing {
  const framing = csvFraming(source, layouts, quote);
  if (footer === false) return framing;
  const isDeclared = footer === true;

  /** A footer runs to the file's end, so rows that have any of it end with it. */
  const footerIn = ({ bytes, starts, ends }: Frames, file: number, isNearEnd: boolean): Footer | undefined => {
    const layout = layouts[file];
    if (starts.length === 0 || layout.width < 2) return undefined;
    // Any number of blank rows may follow, and a stream's end is not always known before it is passed.
    if (!isNearEnd && !MAY_HAVE_TOTAL.test(bytes.toString('utf8', starts.at(-1), ends.at(-1)))) return undefined;
    let doubted: Doubt = {};
    for (let at = starts.length - 1; at >= Math.max(0, starts.length - MAX_FOOTER_ROWS) && !doubted.label; at--) {
      const [cells = []] = cellsOf([bytes.toString('utf8', starts[at], ends[at])], { ...layout, quote });
      const found = kindOf(cells);
      if (!found.kind) break;
      doubted = found;
    }
    if (!doubted.kind || (!isNearEnd && !isBareTotal(doubted.label))) return undefined;
    const known = footers.get(source.files[file]) ?? new Map<string, Footer | undefined>();
    footers.set(source.files[file], known);
    const key = `${String(isDeclared)} ${doubted.label ?? doubted.kind}`;
    if (!known.has(key)) known.set(key, findFooter(rowsOf(source, layouts, quote, file), layout, doubted, isDeclared));
    return known.get(key);
  };

  const leaveOut = ({ offset, text, verdict }: Footer, file: number): void => {
    if (isDeclared ? verdict !== 'subtotals' : footer === 'totals' && verdict === 'sure') return;
    const row = `${describe(text)}, at ${lineOf(source, file, offset)}`;
    if (verdict === 'subtotals')
      refuse(`The row ${row}, holds totals of a table with subtotals. Delete all such rows, or pass footer: false`);
    if (verdict === 'doubtful' || !onSure) {
      refuse(
        `The row ${row}, ${verdict === 'sure' ? 'holds the totals of the table' : 'may be totals or a note below the table'}. ` +
          'Pass footer: true to leave it out, or footer: false to read it as data',
      );
    }
    onSure(`the row of totals ${row}`);
  };

  return {
    ...framing,
    *frame(cursor, file, cut) {
      const tail = isSeekable(source, file) ? source.files[file].bytes - TAIL_BYTES : Infinity;
      for (const frames of framing.frame(cursor, file, cut)) {
        const { bytes, starts, ends } = frames;
        const end = ends.at(-1) ?? 0;
        const isNearEnd = cursor.offset + end > tail || (cursor.ended && end > bytes.length - TAIL_BYTES);
        const found = footerIn(frames, file, isNearEnd);
        const count = found ? starts.findIndex((start) => cursor.offset + start >= found.offset) : -1;
        if (!found || count < 0) {
          yield frames;
          continue;
        }
        yield { bytes, starts: starts.slice(0, count), ends: ends.slice(0, count) };
        leaveOut(found, file);
      }
    },
  };
}
