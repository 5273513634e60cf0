import { types } from 'node:util';
import type { Analysis } from '../capture/analyze';
import { analyzeFunction } from '../capture/capture-closure';
import { isNative } from '../capture/capture-data';
import { OBSTACLES } from '../capture/context';
import type { AnyFunction } from '../capture/format';

export const isObject = (value: unknown): value is object => Object(value) === value;

export function analysisOf(fn: AnyFunction): Analysis | undefined {
  try {
    return analyzeFunction(fn);
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}

export function usesThis(value: unknown): boolean {
  if (typeof value !== 'function' || isNative(value)) return false;
  return (
    analysisOf(value as AnyFunction)?.obstacles.some((used) => used === OBSTACLES.this || used === OBSTACLES.super) ??
    true
  );
}

export function classesOf(value: object): AnyFunction[] {
  const classes: AnyFunction[] = [];
  for (let at: unknown = Object.getPrototypeOf(value); isObject(at); at = Object.getPrototypeOf(at)) {
    const constructor: unknown = Object.getOwnPropertyDescriptor(at, 'constructor')?.value;
    if (typeof constructor === 'function') classes.push(constructor as AnyFunction);
  }
  return classes;
}

export function readQuietly(holder: object, key: string | symbol): unknown {
  try {
    return Reflect.get(holder, key);
  } catch {
    return undefined;
  }
}

/** What a built-in object holds outside its properties. Undefined for a kind that is not known. */
export function contentsOf(value: object): Iterable<unknown> | undefined {
  if (types.isMap(value)) return flatten(Map.prototype.entries.call(value));
  if (types.isSet(value)) return Set.prototype.values.call(value);
  if (types.isDate(value)) return [value.getTime()];
  if (types.isRegExp(value)) return [value.source, value.flags];
  if (types.isBoxedPrimitive(value)) return [value.valueOf()];
  if (value instanceof WeakRef) return [value.deref() as unknown];
  if ('resolvedOptions' in value) return [JSON.stringify((value as Intl.Collator).resolvedOptions())];
  const hasNone = Array.isArray(value) || types.isNativeError(value) || value instanceof FinalizationRegistry;
  return hasNone || types.isArgumentsObject(value) ? [] : undefined;
}

function* flatten(entries: Iterable<unknown[]>): Generator {
  for (const entry of entries) yield* entry;
}
