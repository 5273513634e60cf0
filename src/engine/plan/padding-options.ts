import type { PadShape, PadValue } from '../../element/pad';
import { invalid } from '../../errors';
import { type Check, isPlainObject, satisfying } from '../../util/checks';

// The checks of the options that the operators which pad have in common.

function wholeOrByField<T>(check: Check<T>): Check<T | Record<string, T>> {
  return (value, subject) => {
    if (!isPlainObject(value)) return check(value, subject);
    return Object.fromEntries(
      Object.entries(value).map(([path, item]) => [path, check(item, `field "${path}" of ${subject}`)]),
    );
  };
}

// A graph is JSON, which has no NaN or infinity. The engine reads these back as numbers for a numeric field.
const aPadValue: Check<PadValue> = (value, subject) => {
  if (typeof value === 'bigint' && Number.isSafeInteger(Number(value))) return Number(value);
  if (typeof value === 'number') return Number.isFinite(value) ? value : String(value);
  if (typeof value === 'boolean' || typeof value === 'string') return value;
  throw invalid('a number, a boolean or a string', subject, value);
};

const aPadShape: Check<PadShape> = (value, subject) => {
  const isAxis = (length: unknown): boolean => length === null || (Number.isSafeInteger(length) && Number(length) >= 0);
  return satisfying(
    'a shape, with null for the longest in the batch,',
    (shape): shape is PadShape => Array.isArray(shape) && shape.every(isAxis),
  )(value, subject).slice();
};

export const padValues = wholeOrByField(aPadValue);
export const padShapes = wholeOrByField(aPadShape);
