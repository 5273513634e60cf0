import { describe, refuse } from '../../errors';
import type { CellType, CsvColumn, CsvSettings } from '../../graph/file-args';
import { notice } from '../../util/notice';
import { mapAhead } from '../ahead';
import { headRange } from '../frozen';
import type { RecordFiles } from '../records/format';
import { sampleOf } from '../records/sample';
import { listed } from '../storage';
import { type Decimal, isSpreadsheetError, MISSING } from './cells';
import { decimalOf, Evidence, typeOf } from './evidence';
import { footedFraming } from './footer';
import { type FileHead, type HeaderOptions, readHead } from './header';
import { strayQuoteCheck } from './quotes';
import { tableOf } from './table';

// Fixes the columns of CSV files and their types, once, so that every split reads them alike.

/** A sample of fewer rows is likely the whole file. */
const MANY_ROWS = 1000;

type Default = number | bigint | boolean | string;

export interface ColumnOptions extends Omit<HeaderOptions, 'quote'> {
  quote?: boolean;
  multiline?: boolean;
  footer?: boolean;
  names?: string[];
  columns?: string[];
  types?: CellType | Record<string, CellType>;
  defaults?: Record<string, Default>;
  missing?: string[];
  decimal?: Decimal;
}

const quoted = (names: readonly string[]): string => listed(names.map(describe));

/** `given` are for the columns in the order of `first`, which has the first header. */
function namesOf({ names, width }: FileHead, path: string, given: string[] | undefined, first: string[]): string[] {
  if (!given) return Array.from({ length: width }, (_, place) => names?.[place] || `column${place + 1}`);
  if (given.length !== width)
    refuse(`Option "names" of csv() has ${given.length} names, but ${path} has ${width} columns`);
  const isReordered = new Set(names).size === width && names?.every((name) => first.includes(name));
  return names && isReordered ? names.map((name) => given[first.indexOf(name)]) : given;
}

function placesOf(wanted: string[], names: string[], path: string, whole: boolean): number[] {
  const places = new Map<string, number>();
  names.forEach((name, place) => places.set(name, places.has(name) ? -1 : place));
  const twice = wanted.find((name) => places.get(name) === -1);
  if (twice !== undefined)
    refuse(`${path} has two columns named "${twice}". Name all its columns with the option "names"`);
  if (wanted.some((name) => !places.has(name)) || (whole && names.length > wanted.length)) {
    const fix = whole ? 'Choose those that all files have with the option "columns"' : 'Check the option "columns"';
    refuse(`Expected the columns ${quoted(wanted)}, but ${path} has ${quoted(names)}. ${fix}`);
  }
  return wanted.map((name) => places.get(name) as number);
}

function columnOf(source: RecordFiles, name: string, seen: Evidence[], options: ColumnOptions): CsvColumn {
  const { types = {}, defaults = {} } = options;
  const declared = typeof types === 'string' ? types : Object.hasOwn(types, name) ? types[name] : undefined;
  const fill = Object.hasOwn(defaults, name) ? defaults[name] : undefined;
  const type = declared ?? typeOf(source, name, seen) ?? (typeof (fill ?? '') as CellType);
  if (fill !== undefined && typeof fill !== type && !(type === 'bigint' && Number.isSafeInteger(fill)))
    refuse(`Expected a ${type} for "${name}" in option "defaults" of csv(), received ${describe(fill)}`);
  return { name, type, declared: declared && true, fill: fill?.toString() };
}

export function inferCsvSettings(source: RecordFiles, options: ColumnOptions): CsvSettings {
  const { quote = true, missing = MISSING, types = {}, defaults = {} } = options;
  if (options.names && options.header === undefined)
    refuse('Option "names" of csv() needs header: false, or header: true to replace the names in the first row');
  const heads = mapAhead(
    source.files,
    (frozen) => [headRange(frozen)],
    (_, file) => readHead(source, file, { ...options, quote }),
  );
  const first = heads.find(({ width }) => width > 0)?.names ?? [];
  const names = heads.map(
    (head, file) => head.width > 0 && namesOf(head, source.files[file].path, options.names, first),
  );
  const wanted = options.columns ?? (names.find(Boolean) || []);
  const places = names.map((own, file) =>
    own ? placesOf(wanted, own, source.files[file].path, !options.columns) : [],
  );
  const named = [...Object.keys(typeof types === 'string' ? {} : types), ...Object.keys(defaults)];
  const unknown = named.find((name) => !wanted.includes(name));
  if (unknown !== undefined && wanted.length > 0)
    refuse(`The options of csv() name the column "${unknown}", but the columns are ${quoted(wanted)}`);

  const evidence = new Map<string, Evidence[]>();
  for (const { delimiter } of heads)
    if (!evidence.has(delimiter))
      evidence.set(
        delimiter,
        wanted.map(() => new Evidence()),
      );
  let rows = 0;
  let footer: CsvSettings['footer'] = options.footer;
  const framing = footedFraming(source, heads, quote, footer, (account) => {
    if (!footer) notice(`csv() leaves out ${account}. To read it as data, pass footer: false`);
    footer = 'totals';
  });
  const checkQuotes = options.multiline ? undefined : strayQuoteCheck(source, heads);
  const errorCells: string[] = [];
  const absent = new Set(['', ...missing]);
  for (const pieces of types === 'string' ? [] : sampleOf(source, framing)) {
    const [file] = pieces.files;
    const seen = evidence.get(heads[file].delimiter) as Evidence[];
    tableOf(source, heads, quote, pieces, checkQuotes).forEach((cells, row) => {
      if (!Array.isArray(cells)) return;
      rows++;
      places[file].forEach((place, column) => {
        const cell = cells[place].trim();
        if (absent.has(cell)) return;
        if (isSpreadsheetError(cell)) errorCells[column] ??= cell;
        else seen[column].add(cell, file, pieces.offsets[row]);
      });
    });
  }

  const columns = wanted.map((name, at) =>
    columnOf(
      source,
      name,
      Array.from(evidence.values(), (all) => all[at]),
      options,
    ),
  );
  const isBlind = ({ declared, fill }: CsvColumn, at: number): boolean =>
    !declared && fill === undefined && [...evidence.values()].every((seen) => seen[at].isEmpty);
  const blind = rows >= MANY_ROWS ? columns.filter(isBlind).map(({ name }) => name) : [];
  if (blind.length > 0)
    notice(`csv() found no value of ${quoted(blind)} in ${rows} rows, and reads any as text. Pass types for another`);
  const isNumeric = (_: unknown, at: number): boolean => ['number', 'bigint'].includes(columns[at].type);
  const decimals = new Map<string, string>();
  for (const [delimiter, seen] of evidence) {
    const others = seen.filter(isNumeric);
    const marks = seen.map(
      (own, at) => options.decimal ?? (isNumeric(own, at) ? decimalOf(wanted[at], own, others, delimiter) : '.'),
    );
    decimals.set(delimiter, marks.join(''));
  }
  const layouts = heads.map(({ delimiter, start, header, width, trim }, file) => {
    return { delimiter, start, header, width, trim, places: places[file], decimals: decimals.get(delimiter) as string };
  });
  // Listed so that a state or a cache is not taken over from a version that failed those rows.
  const errors = new Set(errorCells.filter((_, at) => columns[at].type !== 'string'));
  return {
    columns,
    quote,
    missing: [...missing, ...errors],
    layouts,
    footer,
    multiline: options.multiline ? true : undefined,
  };
}
