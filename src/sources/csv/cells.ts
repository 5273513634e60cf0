import type { CellType, CsvColumn } from '../../graph/file-args';

// What the text of a cell means.

export type Decimal = '.' | ',';
type Cell = number | bigint | boolean | string | null;

export const CELL_TYPES: readonly CellType[] = ['number', 'bigint', 'boolean', 'string'];

/** Beside the empty cell, what stands for no value in a column that is not text. */
export const MISSING = ['NA', 'N/A', 'n/a', '#N/A', 'NaN', 'nan', 'NULL', 'null', 'None', '?', '\\N'];

/** #DIV/0!, #VALUE!, #NAME? and their kin in any language, and LibreOffice's Err:502. */
const SPREADSHEET_ERROR = /^(?:#[¡¿]?\p{Lu}[\p{Lu}/0_.]+[!?]|#(?:N\/[ABD]|N\/A N\/A|NV|Н\/Д|GETTING_DATA)|Err:\d{3})$/u;

/** A formula that failed has no value, whatever the option `missing` lists. */
export const isSpreadsheetError = (cell: string): boolean => SPREADSHEET_ERROR.test(cell);

const OTHER_SEPARATORS = " \u00a0\u202f'\u2019";

function numberPatterns(decimal: Decimal): { plain: RegExp; grouped: RegExp; separators: RegExp } {
  const separator = `[${decimal === '.' ? ',' : '.'}${OTHER_SEPARATORS}]`;
  return {
    plain: new RegExp(String.raw`^[+-]?(?:\d+(?:[${decimal}]\d*)?|[${decimal}]\d+)(?:[eE][+-]?\d+)?$`),
    grouped: new RegExp(String.raw`^[+-]?[1-9]\d{0,2}(${separator})\d{3}(?:\1\d{3})*(?:[${decimal}]\d+)?$`),
    separators: new RegExp(separator, 'g'),
  };
}

const PATTERNS = { '.': numberPatterns('.'), ',': numberPatterns(',') };

/** The number that a cell spells, as JavaScript spells it. */
export function spelledNumber(given: string, decimal: Decimal): string | undefined {
  const cell = given.startsWith('\u2212') ? `-${given.slice(1)}` : given;
  const { plain, grouped, separators } = PATTERNS[decimal];
  if (plain.test(cell)) return decimal === '.' ? cell : cell.replace(',', '.');
  if (grouped.test(cell)) return cell.replace(separators, '').replace(',', '.');
  return /^[+-]?inf(inity)?$/i.test(cell) ? cell.replace(/[a-z]+/i, 'Infinity') : undefined;
}

export const isFilled = (cell = ''): boolean => cell.trim() !== '';

export const isNumeric = (cell = ''): boolean =>
  (spelledNumber(cell.trim(), '.') ?? spelledNumber(cell.trim(), ',')) !== undefined;

export const isWord = (cell = ''): boolean =>
  isFilled(cell) && !isNumeric(cell) && !MISSING.includes(cell.trim()) && !isSpreadsheetError(cell.trim());

/** A number as accounts write it, such as $5, (5) or 5-, or in full-width digits, spelled plainly. */
export function plainAmount(cell: string): string {
  return cell
    .replace(/[\uff08-\uff19]/g, (character) => character.normalize('NFKC'))
    .replace(/\s*\p{Sc}\s*/u, '')
    .replace(/^\((.+)\)$|^(.+)-$/, '-$1$2');
}

/** Undefined unless it is an integer, which pandas may write as 7.0. */
export function integerOf(spelled: string): bigint | undefined {
  const digits = /^([+-]?\d+)(\.0*)?$/.exec(spelled)?.[1];
  return digits === undefined ? undefined : BigInt(digits);
}

/** As in an id or a postal code, whose zeros a number would lose. */
export const hasLeadingZero = (spelled: string): boolean => /^[+-]?0\d+$/.test(spelled);

export const wouldRound = (spelled: string): boolean =>
  Math.abs(Number(spelled)) > Number.MAX_SAFE_INTEGER && integerOf(spelled) !== undefined;

export function spelledBoolean(cell: string): boolean | undefined {
  const word = cell.length <= 5 ? cell.toLowerCase() : '';
  return word === 'true' ? true : word === 'false' ? false : undefined;
}

const POWERS_OF_TEN = Array.from({ length: 16 }, (_, power) => Number(`1e${power}`));

/** The usual number, quickly: up to 15 digits, which one exact division rounds rightly. NaN for any other cell. */
export function shortNumber(cell: string, decimalCode: number): number {
  const first = cell.charCodeAt(0) === 0x2d ? 1 : 0;
  if (cell.length === first || cell.length - first > 15) return NaN;
  let digits = 0;
  let point = -1;
  for (let at = first; at < cell.length; at++) {
    const code = cell.charCodeAt(at);
    if (code >= 0x30 && code <= 0x39) digits = digits * 10 + (code - 0x30);
    else if (code === decimalCode && point < 0 && at > first) point = at;
    else return NaN;
  }
  if (point < 0 && cell.charCodeAt(first) === 0x30 && cell.length > first + 1) return NaN;
  const value = point < 0 ? digits : digits / POWERS_OF_TEN[cell.length - 1 - point];
  return first === 1 ? -value : value;
}

/** Whether a short number always stands for itself in a column. */
export const takesShortNumbers = ({ type }: CsvColumn, missing: ReadonlySet<string>): boolean =>
  type === 'number' && ![...missing].some((word) => /\d/.test(word) && !isSpreadsheetError(word));

function fillOf({ type, fill }: CsvColumn): Cell {
  if (fill === undefined) return { number: NaN, bigint: null, boolean: null, string: '' }[type];
  return type === 'boolean' ? fill === 'true' : { number: Number, bigint: BigInt, string: String }[type](fill);
}

/** Gives a cell's value, or throws an Error whose message goes on from "which". */
export function cellReader(column: CsvColumn, decimal: Decimal, missing: ReadonlySet<string>): (cell: string) => Cell {
  const { type, declared } = column;
  const fill = fillOf(column);
  if (type === 'string') return (cell) => (cell === '' ? fill : cell);

  const readSlowly = (given: string): Cell => {
    const cell = given.trim();
    if (cell === '' || missing.has(cell) || isSpreadsheetError(cell)) return fill;
    if (type === 'boolean') {
      const value = spelledBoolean(cell) ?? (declared && (cell === '0' || cell === '1') ? cell === '1' : undefined);
      if (value === undefined) throw new Error('is not true or false');
      return value;
    }
    const spelled = spelledNumber(cell, decimal) ?? (declared && spelledNumber(plainAmount(cell), decimal));
    if (!spelled) throw new Error(`is not a number with the decimal mark "${decimal}"`);
    if (!declared && hasLeadingZero(spelled)) throw new Error('would lose its leading zeros as a number');
    if (type === 'number' && !declared && wouldRound(spelled)) throw new Error('a number would round');
    const value = type === 'bigint' ? integerOf(spelled) : Number(spelled);
    if (value === undefined) throw new Error('is not an integer');
    return value;
  };
  if (!takesShortNumbers(column, missing)) return readSlowly;
  const decimalCode = decimal.charCodeAt(0);
  return (cell) => {
    const value = shortNumber(cell, decimalCode);
    return Number.isNaN(value) ? readSlowly(cell) : value;
  };
}
