// What count(), summarize() and vocabulary() keep of some elements. Tallies merge to the same, in any order.
import type { Element } from '../../element/types';
import { describe, FeedError, refuse } from '../../errors';
import { isMissing } from '../../graph/condition';
import type { Block } from '../blocks/block';
import { ExactSums, momentsOf } from './exact-sums';
import { visitFields, WHOLE } from './fields';

export type TallyArgs =
  { kind: 'count' } | { kind: 'summarize'; fields?: string[] } | { kind: 'vocabulary'; field: string };

/** Of a field's values. What is not a number has only the counts, and null for the rest. */
export interface FieldSummary {
  /** The values that are there. An array or a list counts with each of its own. */
  count: number;
  /** Those that are null or NaN, and the elements that lack the field. */
  missing: number;
  min: number | bigint | null;
  max: number | bigint | null;
  mean: number | null;
  /** The population's standard deviation. */
  std: number | null;
}

export type Word = string | number | bigint | boolean;

/** What one Map can hold. */
const MAX_WORDS = 2 ** 24;
const MAX_FIELDS = 100_000;

type Bound = number | bigint | null;
type FieldPart = [
  elements: number,
  count: number,
  missing: number,
  numbers: number,
  min: Bound,
  max: Bound,
  sum: string,
  squares: string,
];

/** Where a number and a bigint are equal, the bigint is taken, whichever came first. */
const beats = (value: number | bigint, bound: Bound, sign: 1 | -1): boolean =>
  bound === null ||
  (sign > 0 ? value > bound : value < bound) ||
  (typeof value === 'bigint' && value >= bound && value <= bound);

class FieldTally {
  elements = 0;
  #count = 0;
  #missing = 0;
  #numbers = 0;
  #min: Bound = null;
  #max: Bound = null;
  readonly #sums = new ExactSums();

  add(values: ArrayLike<unknown>): void {
    let [least, most, missing, others] = [Infinity, -Infinity, 0, 0];
    for (let at = 0; at < values.length; at++) {
      const given = values[at];
      const value = typeof given === 'boolean' ? Number(given) : given;
      if (typeof value === 'number' && !Number.isNaN(value)) {
        if (value < least) least = value;
        if (value > most) most = value;
        if (Number.isFinite(value)) this.#sums.add(value);
      } else if (typeof value === 'bigint') {
        this.#sums.addInteger(value);
        this.#bound(value, value);
      } else if (isMissing(value)) missing++;
      else others++;
    }
    // Adding 0 makes -0 one with 0.
    if (least <= most) this.#bound(least + 0, most + 0);
    this.#missing += missing;
    this.#count += values.length - missing;
    this.#numbers += values.length - missing - others;
  }

  /** An element has no room for a bigint of any size. */
  toPart(): FieldPart {
    const [sum, squares] = this.#sums.totals().map(String);
    return [this.elements, this.#count, this.#missing, this.#numbers, this.#min, this.#max, sum, squares];
  }

  merge([elements, count, missing, numbers, min, max, sum, squares]: FieldPart): void {
    this.elements += elements;
    this.#count += count;
    this.#missing += missing;
    this.#numbers += numbers;
    if (min !== null && max !== null) this.#bound(min, max);
    this.#sums.merge([BigInt(sum), BigInt(squares)]);
  }

  summary(elements: number): FieldSummary {
    const [min, max] = [this.#min, this.#max];
    const counts = { count: this.#count, missing: this.#missing + elements - this.elements, min, max };
    if (min === null) return { ...counts, mean: null, std: null };
    if (min === -Infinity || max === Infinity) return { ...counts, mean: Number(min) + Number(max), std: NaN };
    return { ...counts, ...momentsOf(this.#sums.totals(), this.#numbers) };
  }

  #bound(min: number | bigint, max: number | bigint): void {
    if (beats(min, this.#min, -1)) this.#min = min;
    if (beats(max, this.#max, 1)) this.#max = max;
  }
}

export type TallyPart = [
  elements: number,
  fields: [string, FieldPart][],
  words: Word[],
  counts: number[],
  others: string[],
];

const ORDER_OF_TYPES = ['boolean', 'number', 'bigint', 'string'];

function compareWords(a: Word, b: Word): number {
  if (typeof a !== typeof b) return ORDER_OF_TYPES.indexOf(typeof a) - ORDER_OF_TYPES.indexOf(typeof b);
  return a < b ? -1 : Number(a > b);
}

export class Tally {
  elements = 0;
  readonly #fields = new Map<string, FieldTally>();
  readonly #words = new Map<Word, number>();
  /** The fields that were not asked for, to name if one that was is not there. */
  readonly #others = new Set<string>();
  readonly #named: string[] | undefined;

  constructor(private readonly args: TallyArgs) {
    this.#named = args.kind === 'vocabulary' ? [args.field] : args.kind === 'summarize' ? args.fields : [];
  }

  /** It must have no gaps. */
  add(block: Block): void {
    this.elements += block.length;
    const { kind } = this.args;
    if (kind === 'count') return;
    visitFields(block, this.#wants, this.#named?.includes(WHOLE) ?? false, (field, values, elements) => {
      const tally = this.#fieldOf(field);
      tally.elements += elements;
      if (kind === 'summarize') tally.add(values);
      else for (const value of values as Word[]) if (!isMissing(value)) this.#addWord(value, 1);
    });
  }

  toPart(): TallyPart & Element {
    const fields = Array.from(this.#fields, ([name, tally]): [string, FieldPart] => [name, tally.toPart()]);
    return [this.elements, fields, [...this.#words.keys()], [...this.#words.values()], [...this.#others]];
  }

  merge([elements, fields, words, counts, others]: TallyPart): void {
    this.elements += elements;
    for (const [name, part] of fields) this.#fieldOf(name).merge(part);
    words.forEach((word, at) => this.#addWord(word, counts[at]));
    others.forEach(this.#wants);
  }

  summaries(): Record<string, FieldSummary> {
    this.#checkNamed();
    const names = this.#named?.flatMap((name) => [...this.#fields.keys()].filter((field) => isWithin(field, name)));
    const empty = this.elements === 0 ? this.#named : undefined;
    return Object.fromEntries(
      (empty ?? names ?? [...this.#fields.keys()]).map((name) => [name, this.#fieldOf(name).summary(this.elements)]),
    );
  }

  /** By falling count. */
  words(size = Infinity, minCount = 1): Word[] {
    this.#checkNamed();
    const kept = [...this.#words].filter(([, count]) => count >= minCount);
    return kept
      .sort((a, b) => b[1] - a[1] || compareWords(a[0], b[0]))
      .slice(0, size)
      .map(([word]) => word);
  }

  readonly #wants = (field: string): boolean => {
    if (this.#fields.has(field)) return true;
    const exact = this.args.kind === 'vocabulary';
    if (this.#named?.some((name) => (exact ? field === name : isWithin(field, name))) ?? true) return true;
    if (this.#others.size < 100) this.#others.add(field);
    return false;
  };

  #checkNamed(): void {
    const lacking = this.#named?.find((name) => ![...this.#fields.keys()].some((field) => isWithin(field, name)));
    if (lacking === undefined || this.elements === 0) return;
    const known = [...this.#fields.keys(), ...this.#others].join(', ') || 'none';
    refuse(`${this.args.kind}() found no element with the field "${lacking}". The fields are: ${known}`);
  }

  #fieldOf(name: string): FieldTally {
    const tally = this.#fields.get(name) ?? new FieldTally();
    if (this.#fields.set(name, tally).size > MAX_FIELDS) {
      const fix = "Name those that you want, as in summarize(['price'])";
      throw new FeedError('RESOURCE_EXHAUSTED', `summarize() has met more than ${MAX_FIELDS} fields. ${fix}`);
    }
    return tally;
  }

  #addWord(word: Word, count: number): void {
    if (typeof word === 'object')
      refuse(`vocabulary() counts strings, numbers and booleans, and received ${describe(word)}`);
    const known = this.#words.get(word);
    if (known === undefined && this.#words.size === MAX_WORDS) {
      const fix = 'Count a part of the dataset, or make fewer of them with map()';
      throw new FeedError('RESOURCE_EXHAUSTED', `vocabulary() has met more than ${MAX_WORDS} distinct values. ${fix}`);
    }
    this.#words.set(word, (known ?? 0) + count);
  }
}

const isWithin = (field: string, name: string): boolean => field === name || field.startsWith(`${name}.`);
