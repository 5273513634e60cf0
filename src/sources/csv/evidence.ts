import { describe, refuse } from '../../errors';
import type { CellType } from '../../graph/file-args';
import { notice } from '../../util/notice';
import type { RecordFiles } from '../records/format';
import { lineOf } from '../text/lines';
import {
  type Decimal,
  hasLeadingZero,
  integerOf,
  isNumeric,
  plainAmount,
  shortNumber,
  spelledBoolean,
  spelledNumber,
  wouldRound,
} from './cells';

/** After this many words of several kinds, the rest of the sample would change nothing. */
const MANY_WORDS = 1000;
/** So few different words are marks of some kind, and not a vocabulary. */
const FEW_KINDS = 3;
/** So many different numbers are measurements, and not categories such as 1 to 22, X and Y. */
const MANY_KINDS = 30;
/** What people type for no value. It may also mean zero, so it is not taken for missing. */
const PLACEHOLDER = /^([-\u2013\u2014.?#*_]+|n[./]?[ad]\.?|nan|nil|null|none|missing|unknown|undefined|error|tbd)$/i;
/** What names a category beside small whole numbers, as in 3+ bedrooms or chromosome X. */
const CODE = /^(?:[A-Z]{1,2}|\d+\+|[<>]=?\d+)$/;

interface Example {
  cell: string;
  file: number;
  offset: number;
}

/** What the sampled cells of a column, in the files of one delimiter, could be. */
export class Evidence {
  numbers = 0;
  booleans = 0;
  words = 0;
  /** Some of its digits are a name: they have leading zeros, are a telephone number, or pass 64 bits. */
  hasNames = false;
  hasFraction = false;
  /** Of the words, those such as $5 and (5). */
  amounts = 0;
  /** The first different ones, up to one past FEW_KINDS and MANY_KINDS. */
  readonly wordKinds = new Map<string, { isAmount: boolean }>();
  readonly numberKinds = new Set<string>();
  /** Examples: of a word, of true or false, and of an integer past 2^53. */
  word?: Example;
  boolean?: Example;
  long?: string;
  /** Of cells that only one decimal mark reads, and of one that both read differently. */
  only: Partial<Record<Decimal, string>> = {};
  either?: string;

  get isEmpty(): boolean {
    return this.numbers + this.booleans + this.words === 0;
  }

  add(cell: string, file: number, offset: number): void {
    const { wordKinds, numberKinds } = this;
    if (this.words >= MANY_WORDS && wordKinds.size > FEW_KINDS) return;
    const known = this.words > 0 ? wordKinds.get(cell) : undefined;
    const settledMark = this.hasFraction && this.only['.'] !== undefined ? 0x2e : NaN;
    if (!known && (!Number.isNaN(shortNumber(cell, settledMark)) || this.#addNumber(cell))) {
      this.numbers++;
      if (numberKinds.size <= MANY_KINDS) numberKinds.add(cell);
    } else if (!known && spelledBoolean(cell) !== undefined) {
      this.booleans++;
      this.boolean ??= { cell, file, offset };
    } else {
      const kind = known ?? { isAmount: !isNumeric(cell) && isNumeric(plainAmount(cell)) };
      if (wordKinds.size <= FEW_KINDS) wordKinds.set(cell, kind);
      this.words++;
      if (kind.isAmount) this.amounts++;
      this.word ??= { cell, file, offset };
    }
  }

  #addNumber(cell: string): boolean {
    const [dot, comma] = [spelledNumber(cell, '.'), spelledNumber(cell, ',')];
    const spelled = dot ?? comma;
    // 101 202 is as likely a list.
    if (spelled === undefined || /^[\d ]+ \d+$/.test(cell)) return false;
    if (dot === undefined || comma === undefined) this.only[dot === undefined ? ',' : '.'] ??= cell;
    else if (dot !== comma && !this.either?.includes(',')) this.either = cell;
    const integer = integerOf(spelled);
    if (wouldRound(spelled)) this.long = cell;
    if (integer === undefined) this.hasFraction = true;
    else
      this.hasNames ||=
        hasLeadingZero(spelled) || /^\+\d{8,}$/.test(cell) || integer >= 2n ** 64n || integer < -(2n ** 63n);
    return true;
  }
}

const totalOf = (seen: Evidence[], kind: 'numbers' | 'booleans' | 'words' | 'amounts'): number =>
  seen.reduce((total, one) => total + one[kind], 0);

const areRare = (others: number, values: number): boolean => values >= (others <= 2 ? 2 : 100) * others;

/** Whether a column's words have strayed among its numbers. Otherwise it is text, of which some looks like numbers. */
function areStrays(seen: Evidence[]): boolean {
  const [numbers, others] = [totalOf(seen, 'numbers'), totalOf(seen, 'words') + totalOf(seen, 'booleans')];
  if (numbers === 0 || others === 0) return false;
  const kinds = [...new Set(seen.flatMap((one) => [...one.wordKinds.keys()]))];
  const hasFraction = seen.some((one) => one.hasFraction);
  const areMeasurements = hasFraction || seen.some((one) => one.numberKinds.size > MANY_KINDS);
  const areCodes = kinds.length <= FEW_KINDS && kinds.every((word) => CODE.test(word) && !PLACEHOLDER.test(word));
  if (areCodes && !areMeasurements && totalOf(seen, 'booleans') === 0) return false;
  if (areRare(others, numbers) || totalOf(seen, 'amounts') === others) return true;
  if (kinds.length > FEW_KINDS) return hasFraction && numbers >= 10 * others;
  return numbers > others && (areMeasurements || kinds.every((word) => PLACEHOLDER.test(word)));
}

/** Undefined for a column with no values. */
export function typeOf(source: RecordFiles, name: string, seen: Evidence[]): CellType | undefined {
  const [numbers, booleans, words] = [totalOf(seen, 'numbers'), totalOf(seen, 'booleans'), totalOf(seen, 'words')];
  const asType = (type: string): string => `types: { ${JSON.stringify(name)}: '${type}' }`;
  if (seen.every((one) => one.isEmpty)) return undefined;
  if (seen.some((one) => one.hasNames)) return 'string';
  const word = seen.find((one) => one.word)?.word;
  const areAmounts = words > 0 && totalOf(seen, 'amounts') === words;
  const stray = word ?? seen.find((one) => one.boolean)?.boolean;
  const amongBooleans = word && numbers === 0 && booleans > 2 * FEW_KINDS && areRare(words, booleans);
  if (stray && (amongBooleans || areStrays(seen))) {
    const fix = areAmounts
      ? `Pass ${asType('number')} to read it as a number`
      : `Mend the cell, or pass missing: [${describe(stray.cell)}] if it stands for no value`;
    refuse(
      `Column "${name}" has ${describe(stray.cell)} among its ${amongBooleans ? 'booleans' : 'numbers'}, in the row at ` +
        `${lineOf(source, stray.file, stray.offset)}. ${fix}, or ${asType('string')} if the column is text`,
    );
  }
  if (word && (areAmounts || (words < MANY_WORDS && numbers > words))) {
    const fix = areAmounts ? `${asType('number')} for numbers` : 'list such cells in the option "missing"';
    notice(
      `csv() reads column "${name}" as text, as it has ${describe(word.cell)}. ` +
        `Pass ${asType('string')} if it is text, or ${fix}`,
    );
  }
  if (words > 0 || (booleans > 0 && numbers > 0)) return 'string';
  if (booleans > 0) return 'boolean';
  const long = seen.find((one) => one.long)?.long;
  if (long === undefined) return 'number';
  if (!seen.some((one) => one.hasFraction)) return 'bigint';
  return refuse(
    `Column "${name}" has fractions, and also ${long}, which a number would round. ` +
      `Pass ${asType('number')} to round it, or 'string'`,
  );
}

/** `others` are the numeric columns of the same files, which tell how this one's 1.234 is meant. */
export function decimalOf(name: string, own: Evidence, others: Evidence[], delimiter: string): Decimal {
  const doubt = (example: string): never =>
    refuse(
      `Column "${name}" has ${example}, which can be read in more than one way. Pass decimal: '.' or decimal: ',', ` +
        `or types: { ${JSON.stringify(name)}: 'string' }`,
    );
  const { '.': dot, ',': comma } = own.only;
  if (dot !== undefined && comma !== undefined) return doubt(`both ${describe(dot)} and ${describe(comma)}`);
  // Between commas, a quoted "1,2" may as well be a list.
  if (comma !== undefined) return delimiter === ',' ? doubt(describe(comma)) : ',';
  if (dot !== undefined) return '.';
  const marks = (['.', ','] as const).filter((mark) => others.some(({ only }) => only[mark] !== undefined));
  if (marks.length === 1) return marks[0];
  if (own.either === undefined || (delimiter !== ';' && marks.length === 0 && !own.either.includes(','))) return '.';
  return doubt(describe(own.either));
}
