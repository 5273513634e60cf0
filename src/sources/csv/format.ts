import { freeBuffer } from '../../element/memory';
import type { Columns } from '../../element/columns';
import { NDArray } from '../../element/ndarray';
import { setKey } from '../../element/nest';
import { tryStack } from '../../element/stack';
import type { Element } from '../../element/types';
import { describe, FeedError, messageOf } from '../../errors';
import type { CsvSettings } from '../../graph/file-args';
import { type Pieces, placeOf, type RecordFiles, type RecordFormat } from '../records/format';
import type { Rows } from '../source';
import { cellReader, type Decimal, takesShortNumbers } from './cells';
import { footedFraming } from './footer';
import { type NumberColumn, PlainRows } from './plain';
import { strayQuoteCheck } from './quotes';
import { stripFraming } from './strip-framing';
import { mayBeRows, tableOf } from './table';

const PART_ROWS = 256;

type Values = Element[] | Float64Array;

interface Table {
  /** For each column. */
  values: Values[];
  errors: (FeedError | undefined)[];
}

/** Gives the failed rows the values of another, so that all can stay in columns. False if there is no other. */
function fillFailed({ values, errors }: Table, length: number): boolean {
  let model = 0;
  while (model < length && errors[model]) model++;
  if (model === length) return false;
  errors.forEach((error, at) => error && values.forEach((cells) => ((cells as Element[])[at] = cells[model])));
  return true;
}

/** Columns, unless a value is missing from one that has no NaN. */
function columnsOf({ columns }: CsvSettings, values: Values[]): Columns | undefined {
  const layout: Record<string, number> = {};
  const arrays: NDArray[] = [];
  for (const [at, { name, type }] of columns.entries()) {
    const cells = values[at];
    const shape = [cells.length];
    const array =
      type === 'number'
        ? new NDArray('float64', shape, cells instanceof Float64Array ? cells : new Float64Array(cells as number[]))
        : type === 'string'
          ? new NDArray('string', shape, cells as string[])
          : tryStack(cells as Element[])?.arrays[0];
    if (!array) return undefined;
    setKey(layout, name, arrays.push(array) - 1);
  }
  return { layout, arrays, primitive: arrays.map(() => true) };
}

export function csvFormat(source: RecordFiles, settings: CsvSettings): RecordFormat {
  const { columns, layouts, quote } = settings;
  const missing = new Set(settings.missing);
  const readers = columns.map((column) => ({
    '.': cellReader(column, '.', missing),
    ',': cellReader(column, ',', missing),
  }));

  const short = columns.map((column) => takesShortNumbers(column, missing));
  const checkQuotes = settings.multiline ? undefined : strayQuoteCheck(source, layouts);

  // A shuffle mixes the rows of several files, which are mostly written alike.
  const dialects = layouts.map(({ delimiter, width, trim, places, decimals }) =>
    JSON.stringify([delimiter, width, trim, places, decimals]),
  );

  /** Undefined where anything is amiss, which is for `readAny` to explain. */
  const readPlain = (pieces: Pieces): Table | undefined => {
    const [file] = pieces.files;
    const { delimiter, width, trim, places, decimals } = layouts[file];
    if (trim || pieces.files.some((other) => dialects[other] !== dialects[file])) return undefined;
    const rows = PlainRows.of(pieces, { delimiter, quote }, width);
    if (!rows) return undefined;
    for (const row of rows.multiline)
      if (mayBeRows(pieces.bytes, pieces.starts[row], pieces.ends[row], layouts[pieces.files[row]]))
        checkQuotes?.(rows.cells(row), pieces.files[row], pieces.offsets[row]);
    try {
      const wanted = places.map((place, column) => {
        const decimal = decimals[column] as Decimal;
        return { place, decimal, read: readers[column][decimal] };
      });
      const numbers = rows.numbers(wanted.filter((_, column) => short[column]) as NumberColumn[]);
      let next = 0;
      const values = wanted.map(({ place, read }, column) =>
        short[column] ? numbers[next++] : rows.column(place, read),
      );
      return { values, errors: [] };
    } catch {
      return undefined;
    } finally {
      rows.free();
    }
  };

  const readAny = (pieces: Pieces): Table => {
    const table = tableOf(source, layouts, quote, pieces, checkQuotes);
    const errors = table.map((cells) => (Array.isArray(cells) ? undefined : cells));
    const values = columns.map(({ name }, column) => {
      let [file, place, read] = [-1, 0, readers[column]['.']];
      return table.map((cells, at): Element => {
        if (!Array.isArray(cells)) return undefined;
        if (pieces.files[at] !== file) {
          const { places, decimals } = layouts[(file = pieces.files[at])];
          [place, read] = [places[column], readers[column][decimals[column] as Decimal]];
        }
        try {
          return read(cells[place]);
        } catch (error) {
          errors[at] ??= new FeedError(
            'INVALID_ARGUMENT',
            `Column "${name}" of the row at ${placeOf(source, file, pieces.offsets[at])} has ${describe(cells[place])}, ` +
              `which ${messageOf(error)}. Mend the cell, list it in the option "missing", or name the column's type, ` +
              `as in types: { ${JSON.stringify(name)}: 'string' }`,
          );
          return undefined;
        }
      });
    });
    return { values, errors };
  };

  /** So that an odd row slows only its neighbours. */
  const readInParts = (pieces: Pieces): Table => {
    const { bytes, starts, ends, files, offsets } = pieces;
    if (starts.length <= PART_ROWS) return readAny(pieces);
    const whole = { values: columns.map(() => new Array<Element>(starts.length)), errors: [] as Table['errors'] };
    for (let first = 0; first < starts.length; first += PART_ROWS) {
      const cut = (numbers: number[]): number[] => numbers.slice(first, first + PART_ROWS);
      const part = { bytes, starts: cut(starts), ends: cut(ends), files: cut(files), offsets: cut(offsets) };
      const { values, errors } = readPlain(part) ?? readAny(part);
      values.forEach((cells, column) => {
        for (let at = 0; at < cells.length; at++) whole.values[column][first + at] = cells[at];
      });
      errors.forEach((error, at) => (whole.errors[first + at] = error));
    }
    return whole;
  };

  const decode = (pieces: Pieces): Rows => {
    const table = readPlain(pieces) ?? readInParts(pieces);
    if (pieces.owned) freeBuffer(pieces.bytes.buffer);
    const [{ values, errors }, failed] = [table, table.errors.some(Boolean)];
    const content = !failed || fillFailed(table, pieces.starts.length) ? columnsOf(settings, values) : undefined;
    if (content) return { content, errors: failed ? errors : undefined };
    const rows = pieces.starts.map((_, at) =>
      errors[at] ? undefined : Object.fromEntries(columns.map(({ name }, column) => [name, values[column][at]])),
    );
    return { content: rows, errors: failed ? errors : undefined };
  };
  const framing = footedFraming(source, layouts, quote, settings.footer);
  const { bytes, lookBytes } = source.inStrips ?? {};
  const inStrips = bytes && lookBytes ? stripFraming(source, layouts, framing, { bytes, lookBytes }) : undefined;
  return { ...(inStrips ?? framing), decode, inBulk: true };
}
