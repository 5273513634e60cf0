import { type Decimal, isFilled, isNumeric, isWord, plainAmount, spelledNumber } from './csv-cells';

// Tells a row of totals from a row of data, by its label and by arithmetic.

const TOTAL =
  '(?:grand |overall )?(?:total(?:s|e|es| général| general| geral)?|sum|totaal|summe|gesamt(?:summe|ergebnis)?|' +
  'insgesamt|somme|suma|summa|razem|celkem|toplam|итого|всего|合计|总计|合計|總計|総計|합계|총계)';
const MEAN = 'average|mean|avg|mittelwert|durchschnitt|moyenne|promedio';
const BARE_TOTAL = new RegExp(String.raw`^${TOTAL}\s*:?$`, 'i');
const BARE_MEAN = new RegExp(String.raw`^(?:${MEAN})\s*:?$`, 'i');
const LABEL = new RegExp(String.raw`^(?:(?:${TOTAL}|${MEAN}|all)(?:[\s:(].{0,30})?|.{1,30} ${TOTAL}:?)$`, 'i');

/** A quick test of a row's text, which every row with a bare label passes. */
export const MAY_HAVE_TOTAL = new RegExp(TOTAL, 'i');

/** "Total" alone, where "Total Recall" is not. */
export const isBareTotal = (label = ''): boolean => BARE_TOTAL.test(label);

/** The first word of a row, if it is such as "Total". */
export function labelOf(cells: string[]): string | undefined {
  const word = cells.find((cell) => isWord(plainAmount(cell.trim())))?.trim();
  return word !== undefined && LABEL.test(word) ? word.toLowerCase() : undefined;
}

/** A row of numbers that lacks its first cell may be totals with no label. */
export const lacksLabel = (cells: string[]): boolean =>
  !isFilled(cells[0]) && cells.some((cell) => isNumeric(cell)) && !cells.some((cell) => isWord(cell));

const DECIMALS: Decimal[] = ['.', ','];

function valueOf(cell: string, decimal: Decimal): string | undefined {
  const text = cell.trim();
  return spelledNumber(text, decimal) ?? spelledNumber(plainAmount(text), decimal);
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
    const slack = (digits > 0 ? unit * Math.sqrt(this.count) : 0) + 1e-9 * Math.abs(value);
    const tests: Record<Relation, boolean> = {
      sum: this.sum !== this.most && Math.abs(value - this.sum) <= slack,
      half: Math.abs(value - this.sum / 2) <= slack,
      mean: this.least < this.most && Math.abs(value - this.sum / this.count) <= (digits > 0 ? unit / 2 : 0) + 1e-9,
      larger: this.most > 0 && value > 1.5 * this.most,
    };
    return this.count < 2 || value === 0 ? [] : (Object.keys(tests) as Relation[]).filter((name) => tests[name]);
  }
}

type Relation = 'sum' | 'half' | 'mean' | 'larger';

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
      if (readings.every((spelled) => spelled === undefined || Number(spelled) === 0)) return [];
      return [readings.flatMap((spelled, at) => (spelled === undefined ? [] : tallies[at].relationsTo(spelled)))];
    });
    const share = (...relations: Relation[]): number =>
      numbers.filter((own) => relations.every((relation) => own.includes(relation))).length / numbers.length;
    if (label === undefined) {
      if (!lacksLabel(cells) || this.rows < 3 || share('sum') !== 1) return undefined;
      return numbers.length > 1 ? 'sure' : 'doubtful';
    }
    // Small numbers add up by chance, so a label that rows of data have too needs more proof.
    const isBare = isBareTotal(label);
    if (this.labels.has(label)) return isBare && share('sum', 'larger') === 1 ? 'doubtful' : undefined;
    if (share('sum') === 1 || share('sum', 'larger') >= 0.5) return 'sure';
    if (BARE_MEAN.test(label) && share('mean') === 1) return numbers.length > 1 ? 'sure' : 'doubtful';
    if (!isBare) return undefined;
    if (this.#hasSubtotals && share('half') >= 0.5) return 'subtotals';
    const standsAlone = cells.filter((cell) => isFilled(cell)).length === 1;
    const hasNumbers = this.#tallies.some((tallies) => tallies.some(({ count }) => count === this.rows));
    const isLikely = share('sum') > 0 || share('larger') >= 0.5 || (standsAlone && hasNumbers && this.rows > 1);
    return isLikely ? 'doubtful' : undefined;
  }
}
