import { FeedError } from '../../errors';
import { type Condition, familyOf, type Literal, mismatch, pathOf, testOf } from '../../graph/condition';
import type { ColumnType } from '../../graph/file-args';
import { firstWhere } from '../../util/search';
import { listed } from '../storage';
import { nameOfType, primitiveOf, type ScalarType } from './column-type';
import type { Piece } from './format';

const MS_IN_A_DAY = 86_400_000;

/** A Date may lie between two days or seconds, so those are fractions. */
function inUnit(date: Date, unit: NonNullable<ScalarType['unit']>): Literal {
  const ms = date.getTime();
  return { day: ms / MS_IN_A_DAY, s: ms / 1000, ms, us: BigInt(ms) * 1000n, ns: BigInt(ms) * 1_000_000n }[unit];
}

type Types = ReadonlyMap<string, ColumnType>;

/** The keys that lead to a condition's field, and its type. */
function fieldOf(condition: Condition<unknown>, types: Types): { path: string[]; type: ColumnType } {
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
  return { path, type };
}

/** Checks a condition against the columns' types, and gives it with the keys that lead to its field. */
export function settle(condition: Condition<Literal | Date>, types: Types): Condition & { path: string[] } {
  const { path, type } = fieldOf(condition, types);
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

/** False only if no row of a piece can pass, by its statistics. */
type Pruner = (piece: Piece) => boolean;

function prunerOf(condition: Condition & { path: string[] }): Pruner {
  const [{ operator, values, path }, test] = [condition, testOf(condition)];
  const present = (values.filter((value) => value !== null) as number[]).sort((a, b) => (a < b ? -1 : Number(a > b)));
  const family = present.length > 0 && present.every(ordersAlike) ? familyOf(typeof present[0]) : undefined;
  const isUsable = (bound: unknown): bound is number =>
    familyOf(typeof bound) === family && !Number.isNaN(bound) && ordersAlike(bound);
  return (piece) => {
    const { min, max, nulls } = piece.boundsOf?.(path) ?? {};
    if (nulls === piece.rows) return test(null);
    if (!isUsable(min) || !isUsable(max)) return true;
    if (operator.startsWith('<')) return test(min);
    if (operator.startsWith('>')) return test(max);
    if (operator === '!=' || operator === 'not in') return min !== max || test(min);
    const next = firstWhere(present.length, (at) => present[at] >= min);
    return present.length < values.length || (next < present.length && present[next] <= max);
  };
}

/** Gives the pruner for a file's types. Files of one kind share it, as a list of values may be long. */
export function prunersOf(condition: Condition<Literal | Date>): (types: Types) => Pruner & { column: string } {
  const known = new Map<string, Pruner & { column: string }>();
  return (types) => {
    const field = fieldOf(condition, types);
    const key = JSON.stringify(field);
    const pruner = known.get(key) ?? Object.assign(prunerOf(settle(condition, types)), { column: field.path[0] });
    known.set(key, pruner);
    return pruner;
  };
}
