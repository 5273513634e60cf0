import { FeedError, invalid } from '../errors';

/** Checks one argument or option, which `subject` names, and gives it back typed. */
export type Check<T> = (value: unknown, subject: string) => T;

export function satisfying<T>(expected: string, test: (value: unknown) => value is T): Check<T> {
  return (value, subject) => {
    if (!test(value)) throw invalid(expected, subject, value);
    return value;
  };
}

export function integerIn(least: number, most = Number.MAX_SAFE_INTEGER): Check<number> {
  const expected =
    most === Number.MAX_SAFE_INTEGER ? `an integer of ${least} or more` : `an integer from ${least} to ${most}`;
  return satisfying(expected, (value): value is number => isInteger(value) && value >= least && value <= most);
}

const isInteger = (value: unknown): value is number => Number.isSafeInteger(value);

export const anInteger = satisfying('an integer', isInteger);
export const aCount = integerIn(0);
export const aSize = integerIn(1);
export const aPort = integerIn(0, 65535);
export const aFiniteNumber = satisfying('a finite number', (value): value is number => Number.isFinite(value));
export const aBoolean = satisfying('true or false', (value) => typeof value === 'boolean');
export const aName = satisfying(
  'a non-empty string',
  (value): value is string => typeof value === 'string' && value !== '',
);
export const aSignal = satisfying('an AbortSignal', (value) => value instanceof AbortSignal);
export const aFunction = satisfying(
  'a function',
  (value): value is (...args: unknown[]) => unknown => typeof value === 'function',
);
export const aDuration = satisfying(
  'a positive number of milliseconds',
  (value): value is number => typeof value === 'number' && value > 0,
);
export const anything: Check<unknown> = (value) => value;

export function oneOf<const T extends string>(choices: readonly T[]): Check<T> {
  const expected = `one of ${choices.map((choice) => `'${choice}'`).join(', ')}`;
  return satisfying(expected, (value): value is T => choices.includes(value as T));
}

export function listOf<T>(item: Check<T>): Check<T[]> {
  return (value, subject) => {
    if (!Array.isArray(value) || value.length === 0) throw invalid('a non-empty array', subject, value);
    return value.map((entry, at) => item(entry, `item ${at} of ${subject}`));
  };
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  // The last test admits objects of another realm, as test runners make them.
  return prototype === Object.prototype || prototype === null || Object.getPrototypeOf(prototype) === null;
}

type Checked<C> = { [K in keyof C]: C[K] extends Check<infer T> ? T : never };

/** Checks an options object. A misspelt option is an error, not a default. */
export function checkOptions<C extends Record<string, Check<unknown>>, R extends keyof C & string = never>(
  options: unknown,
  owner: string,
  checks: C,
  required: readonly R[] = [],
): Partial<Checked<C>> & Pick<Checked<C>, R> {
  const given = options ?? {};
  if (!isPlainObject(given)) throw invalid('an object', `the options of ${owner}`, options);
  const unknown = Object.keys(given).find((name) => !Object.hasOwn(checks, name));
  if (unknown !== undefined) {
    const known = Object.keys(checks).join(', ');
    throw new FeedError('INVALID_ARGUMENT', `Unknown option "${unknown}" for ${owner}. Expected one of: ${known}`);
  }
  const checked: Record<string, unknown> = {};
  for (const [name, check] of Object.entries(checks)) {
    if (given[name] !== undefined || required.includes(name as R)) {
      checked[name] = check(given[name], `option "${name}" of ${owner}`);
    }
  }
  return checked as Checked<C>;
}

/** Refuses an argument that would be dropped. A number may be the index that an array's `map` passes. */
export function noSecondArgument(second: unknown, owner: string, fix: string): void {
  if (second !== undefined && typeof second !== 'number')
    throw new FeedError('INVALID_ARGUMENT', `Expected one argument for ${owner}, received more. ${fix}`);
}
