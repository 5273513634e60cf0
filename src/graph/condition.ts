// The option `where`: conditions on fields, as plain data.
import { FeedError, invalid } from '../errors';
import { aName, type Check, oneOf } from '../util/checks';

const OPERATORS = ['==', '!=', '<', '<=', '>', '>=', 'in', 'not in'] as const;
type Operator = (typeof OPERATORS)[number];

export type Literal = number | bigint | boolean | string | null;

/** A column, an operator and a value, such as `['region', '!=', 'west']`. A Date suits a timestamp or a date. */
export type Where =
  | readonly [column: string, operator: Exclude<Operator, 'in' | 'not in'> | '=', value: Literal | Date]
  | readonly [column: string, operator: 'in' | 'not in', values: readonly (Literal | Date)[]];

export interface Condition<Value = Literal> {
  column: string;
  operator: Operator;
  values: Value[];
}

/** JSON has no bigint and no infinity, so a value is the first letters of its type and then its text. */
export type StoredCondition = Condition<string>;

function aValue(value: unknown, subject: string): Literal | Date {
  const isPlain = value === null || ['number', 'bigint', 'boolean', 'string'].includes(typeof value);
  if (isPlain || (value instanceof Date && !Number.isNaN(value.getTime())))
    return Number.isNaN(value) ? null : (value as Literal | Date);
  throw invalid('a number, a bigint, a boolean, a string, a Date or null', subject, value);
}

export const someConditions: Check<Condition<Literal | Date>[]> = (given, subject) => {
  if (!Array.isArray(given) || !given.every((item) => Array.isArray(item) && item.length === 3))
    throw invalid("a list of conditions, as in [['price', '>', 5]],", subject, given);
  return (given as unknown[][]).map(([name, sign, value]) => {
    const column = aName(name, `a column in ${subject}`);
    const operator = oneOf(OPERATORS)(sign === '=' ? '==' : sign, `the operator for "${column}" in ${subject}`);
    const valueSubject = `the value for "${column}" in ${subject}`;
    if (operator.endsWith('in') && !Array.isArray(value)) throw invalid('a list', valueSubject, value);
    const values = (operator.endsWith('in') ? (value as unknown[]) : [value]).map((item) => aValue(item, valueSubject));
    if (/[<>]/.test(operator) && values[0] === null) throw invalid('something other than null', valueSubject, value);
    return { column, operator, values };
  });
};

export function toStored({ values, ...rest }: Condition): StoredCondition {
  return { ...rest, values: values.map((value) => `${(typeof value).slice(0, 2)}${String(value)}`) };
}

export function fromStored({ values, ...rest }: StoredCondition): Condition {
  const parsers: Record<string, (text: string) => Literal> = {
    nu: Number,
    bi: BigInt,
    bo: (text) => text === 'true',
    st: String,
    ob: () => null,
  };
  return { ...rest, values: values.map((value) => parsers[value.slice(0, 2)](value.slice(2))) };
}

/** Numbers and bigints compare with each other. */
export const familyOf = (type: string): string => (type === 'bigint' ? 'number' : type);

export function mismatch({ column }: Condition<unknown>, holds: string, value: unknown): FeedError {
  return invalid(`a value to compare with ${holds}`, `"${column}" in the option "where"`, value);
}

/** 5 and 5n are one key. */
export const keyOf = (value: unknown): unknown =>
  typeof value === 'number' && Number.isInteger(value) && !Number.isSafeInteger(value)
    ? BigInt(value)
    : typeof value === 'bigint' && Number.isSafeInteger(Number(value))
      ? Number(value)
      : value;

export const isMissing = (value: unknown): boolean => value === null || value === undefined || Number.isNaN(value);

/** A missing value, which is null or NaN, equals null and passes no other test. */
export function testOf({ operator, values }: Condition): (value: unknown) => boolean {
  const [bound, keys] = [values[0] as number, new Set(values.map(keyOf))];
  // Comparing with one string takes a fraction of the time of a search.
  const isWord = values.length === 1 && typeof values[0] === 'string';
  if (isWord && operator === '==') return (value) => value === bound;
  if (isWord && operator === '!=') return (value) => value !== bound && !isMissing(value);
  switch (operator) {
    case '<':
      return (value) => value !== null && (value as number) < bound;
    case '<=':
      return (value) => value !== null && (value as number) <= bound;
    case '>':
      return (value) => value !== null && (value as number) > bound;
    case '>=':
      return (value) => value !== null && (value as number) >= bound;
    case '==':
    case 'in':
      return (value) => keys.has(isMissing(value) ? null : keyOf(value));
    default:
      return (value) => !isMissing(value) && !keys.has(keyOf(value));
  }
}

/** The keys that lead to a field: its whole name if `has` knows that, and otherwise the parts between its dots. */
export const pathOf = (column: string, has: (name: string) => boolean): string[] =>
  has(column) ? [column] : column.split('.');
