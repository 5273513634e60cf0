import { type Decimal, isFilled, isNumeric, isWord, plainAmount, spelledNumber } from './cells';

// Tells a row of totals from a row of data, by its label and by arithmetic.

const TOTAL =
  '(?:grand |overall |sub[- ]?)?(?:total(?:s|e|es| général| general| geral)?|sum|totaal|summe|gesamt(?:summe|ergebnis)?|' +
  'insgesamt|somme|suma|summa|razem|celkem|toplam|итого|всего|合计|总计|合計|總計|総計|합계|총계)';
const MEAN = 'average|mean|avg|mittelwert|durchschnitt|moyenne|promedio';
const BARE_TOTAL = new RegExp(String.raw`^${TOTAL}\s*[:*]?$`, 'i');
const BARE_MEAN = new RegExp(String.raw`^(?:${MEAN})\s*[:*]?$`, 'i');
const LONG_TOTAL = new RegExp(String.raw`^(?:${TOTAL}[\s:(].{0,30}|.{1,30} ${TOTAL}:?)$`, 'i');
const OTHER_LABEL = new RegExp(String.raw`^(?:${MEAN}|all)(?:[\s:(*].{0,30})?$`, 'i');
/** Rounding explains no more of a sum than this. */
const MAX_ROUNDING = 0.05;

/** A quick test of a row's text, which every row with a bare label passes. */
export const MAY_HAVE_TOTAL = new RegExp(TOTAL, 'i');

/** "Total" alone, where "Total Recall" is not. */
export const isBareTotal = (label = ''): boolean => BARE_TOTAL.test(label);

/** The same, or "Average" alone. */
export const isBareLabel = (label = ''): boolean => isBareTotal(label) || BARE_MEAN.test(label);

/** Such as "Total sales", and also "Total Recall". */
export const isLongTotal = (label = ''): boolean => LONG_TOTAL.test(label);

/** An amount or a percentage, without its sign of unit. */
const figureOf = (cell: string): string => plainAmount(cell.trim().replace(/\s*%$/, ''));

/** "Total" alone in any cell, or else the row's first word, if it is such as "Total sales" or "Average". */
export function labelOf(cells: string[]): string | undefined {
  const texts = cells.map((cell) => cell.trim());
  const word = texts.find((text) => isBareTotal(text)) ?? texts.find((text) => isWord(figureOf(text))) ?? '';
  return isBareTotal(word) || isLongTotal(word) || OTHER_LABEL.test(word) ? word.toLowerCase() : undefined;
}

/** Whether a row begins with its only word, as a spreadsheet's totals do. */
function hasOnlyLabel(cells: string[]): boolean {
  const [first, ...others] = cells.filter((cell) => isFilled(cell));
  return isBareTotal(first.trim()) && !others.some((cell) => isWord(figureOf(cell)));
}

/** A row of numbers that lacks its first cell may be totals with no label. */
export const lacksLabel = (cells: string[]): boolean =>
  !isFilled(cells[0]) && cells.some((cell) => isNumeric(cell)) && !cells.some((cell) => isWord(cell));

const DECIMALS: Decimal[] = ['.', ','];

function valueOf(cell: string, decimal: Decimal): string | undefined {
  return spelledNumber(cell.trim(), decimal) ?? spelledNumber(figureOf(cell), decimal);
}

/** Of the numbers in one column, as one decimal mark reads them. */
class Tally {
  count = 0;
  sum = 0;
  least = Infinity;
  most = -Infinity;

  add(value: number): void {
    this.count++;
    this.sum += value;
    this.least = Math.min(this.least, value);
    this.most = Math.max(this.most, value);
  }

  /** A spreadsheet adds up its exact values, and saves them rounded. */
  relationsTo(spelled: string): Relation[] {
    const value = Number(spelled);
    const digits = /\.(\d+)$/.exec(spelled)?.[1].length ?? 0;
    const unit = 10 ** -digits;
    const rounding = digits > 0 ? Math.min(unit * Math.sqrt(this.count), MAX_ROUNDING * Math.abs(value)) : 0;
    const slack = rounding + 1e-9 * Math.max(Math.abs(value), this.most, -this.least);
    const isSum = Math.abs(value - this.sum) <= slack;
    if (this.count < 2 || value === 0) return isSum && this.count > 0 ? ['sum'] : [];
    // The next of 1 and 2 is their sum too.
    const step = digits > 0 ? 0 : 1;
    const tests: Record<Relation, boolean> = {
      sum: isSum,
      proof: isSum && (value > this.most + step || value < this.least - step),
      half: Math.abs(value - this.sum / 2) <= slack,
      mean: this.least < this.most && Math.abs(value - this.sum / this.count) <= (digits > 0 ? unit / 2 : 0) + 1e-9,
      larger: this.most > 0 && value > 1.5 * this.most,
    };
    return (Object.keys(tests) as Relation[]).filter((name) => tests[name]);
  }

  get isAllZero(): boolean {
    return this.count === 0 || (this.least === 0 && this.most === 0);
  }
}

/** `proof` is a sum that lies outside the column's values. One among them may be there by chance. */
type Relation = 'sum' | 'proof' | 'half' | 'mean' | 'larger';

/** `subtotals` is a total of rows among which there are totals too. */
export type Verdict = 'sure' | 'doubtful' | 'subtotals';

/** The rows of data so far. */
export class Totals {
  rows = 0;
  readonly labels = new Set<string>();
  #hasSubtotals = false;
  readonly #tallies: Tally[][];

  constructor(width: number) {
    this.#tallies = Array.from({ length: width }, () => DECIMALS.map(() => new Tally()));
  }

  add(cells: string[], label: string | undefined): void {
    this.rows++;
    if (label !== undefined) this.labels.add(label);
    this.#hasSubtotals ||= cells.some((cell) => /total|summe|ergebnis/i.test(cell));
    this.#tallies.forEach((tallies, place) => {
      DECIMALS.forEach((decimal, at) => {
        const spelled = valueOf(cells[place] ?? '', decimal);
        if (spelled !== undefined) tallies[at].add(Number(spelled));
      });
    });
  }

  /** Undefined for a row of data. */
  judge(cells: string[], label: string | undefined): Verdict | undefined {
    const numbers = this.#tallies.flatMap((tallies, place) => {
      const readings = DECIMALS.map((decimal) => valueOf(cells[place] ?? '', decimal));
      const saysNothing = (spelled: string | undefined, at: number): boolean =>
        spelled === undefined || (Number(spelled) === 0 && tallies[at].isAllZero);
      if (readings.every(saysNothing)) return [];
      return [readings.flatMap((spelled, at) => (spelled === undefined ? [] : tallies[at].relationsTo(spelled)))];
    });
    const share = (...anyOf: Relation[]): number =>
      numbers.filter((own) => anyOf.some((relation) => own.includes(relation))).length / numbers.length;
    const addsUp = share('proof') > 0 ? share('sum', 'mean') : 0;
    if (label === undefined) return lacksLabel(cells) && this.rows > 2 && addsUp === 1 ? 'doubtful' : undefined;
    const isBare = isBareTotal(label);
    // A label that rows of data have too needs more proof.
    if (this.labels.has(label)) return isBare && addsUp === 1 && share('larger') > 0 ? 'doubtful' : undefined;
    if (addsUp === 1 && hasOnlyLabel(cells)) return 'sure';
    if (addsUp >= 0.5 || (BARE_MEAN.test(label) && share('mean') === 1)) return 'doubtful';
    if (!isBare) return undefined;
    if (this.#hasSubtotals && share('half') >= 0.5) return 'subtotals';
    const standsAlone = cells.filter((cell) => isFilled(cell)).length === 1;
    const hasNumbers = this.#tallies.some((tallies) => tallies.some(({ count }) => count === this.rows));
    const isLikely = share('sum') > 0 || share('larger') >= 0.5 || (standsAlone && hasNumbers && this.rows > 1);
    return isLikely ? 'doubtful' : undefined;
  }
}
