import { FeedError } from '../../errors';
import { type Condition, familyOf, type Literal, mismatch, pathOf, testOf } from '../../graph/condition';
import type { ColumnType } from '../../graph/file-args';
import { listed } from '../storage';
import { nameOfType, primitiveOf, type ScalarType } from './column-type';
import type { Bounds } from './format';

const MS_IN_A_DAY = 86_400_000;

/** A Date may lie between two days or seconds, so those are fractions. */
function inUnit(date: Date, unit: NonNullable<ScalarType['unit']>): Literal {
  const ms = date.getTime();
  return { day: ms / MS_IN_A_DAY, s: ms / 1000, ms, us: BigInt(ms) * 1000n, ns: BigInt(ms) * 1_000_000n }[unit];
}

/** Checks a condition against the columns' types, and gives it with the keys that lead to its field. */
export function settle(
  condition: Condition<Literal | Date>,
  types: ReadonlyMap<string, ColumnType>,
): Condition & { path: string[] } {
  const path = pathOf(condition.column, (name) => types.has(name));
  const type = path
    .slice(1)
    .reduce(
      (outer, name) => (outer?.kind === 'struct' ? new Map(outer.fields).get(name) : undefined),
      types.get(path[0]),
    );
  if (!type) {
    const known = listed([...types.keys()]);
    throw new FeedError(
      'INVALID_ARGUMENT',
      `The option "where" names "${condition.column}", but the columns are ${known}`,
    );
  }
  const values = condition.values.map((given) => {
    const value = given instanceof Date && type.kind === 'scalar' && type.unit ? inUnit(given, type.unit) : given;
    const fits =
      type.kind === 'null' || (type.kind === 'scalar' && familyOf(primitiveOf(type)) === familyOf(typeof value));
    if (value instanceof Date || (value !== null && !fits)) throw mismatch(condition, nameOfType(type), given);
    return value;
  });
  return { ...condition, values, path };
}

/** Parquet orders text by its bytes, and JavaScript by UTF-16. They agree below the surrogates. */
const ordersAlike = (value: unknown): boolean => typeof value !== 'string' || !/[\ud800-\uffff]/.test(value);

/** False only if no row of a group with these statistics can pass. */
export function mayPass(condition: Condition, bounds: Bounds | undefined, rows: number): boolean {
  const { operator, values } = condition;
  const { min, max, nulls } = bounds ?? {};
  if (nulls === rows) return testOf(condition)(null);
  const present = values.filter((value) => value !== null);
  const isUsable = (bound: unknown): boolean =>
    present.every((value) => familyOf(typeof bound) === familyOf(typeof value)) && !Number.isNaN(bound);
  if (present.length === 0 || !isUsable(min) || !isUsable(max) || ![min, max, ...present].every(ordersAlike))
    return true;
  const [least, most, test] = [min as number, max as number, testOf(condition)];
  if (operator.startsWith('<')) return test(least);
  if (operator.startsWith('>')) return test(most);
  if (operator === '!=' || operator === 'not in') return least !== most || test(least);
  return (
    present.length < values.length || present.some((value) => (value as number) >= least && (value as number) <= most)
  );
}
