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
import { PlainRows } from './plain';
import { strayQuoteCheck } from './quotes';
import { stripFraming } from './strip-framing';
import { mayBeRows, tableOf } from './table';

type Values = Element[] | Float64Array;

interface Table {
  /** For each column. */
  values: Values[];
  errors: (FeedError | undefined)[];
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
      const values = places.map((place, column): Values => {
        const read = readers[column][decimals[column] as Decimal];
        if (!short[column]) return rows.column(place, read);
        return rows.numbers(place, decimals.charCodeAt(column), read as (cell: string) => number);
      });
      return { values, errors: [] };
    } catch {
      return undefined;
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

  const decode = (pieces: Pieces): Rows => {
    const { values, errors } = readPlain(pieces) ?? readAny(pieces);
    const failed = errors.some(Boolean);
    const content = failed ? undefined : columnsOf(settings, values);
    if (content) return { content };
    const rows = pieces.starts.map((_, at) =>
      errors[at] ? undefined : Object.fromEntries(columns.map(({ name }, column) => [name, values[column][at]])),
    );
    return { content: rows, errors: failed ? errors : undefined };
  };
  const framing = footedFraming(source, layouts, quote, settings.footer);
  const { lookBytes } = source.inStrips ?? {};
  return { ...(lookBytes ? stripFraming(source, layouts, framing, lookBytes) : framing), decode };
}
