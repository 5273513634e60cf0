import { AsyncLocalStorage } from 'node:async_hooks';

/** What answers `Math.random()` for some piece of work. Where it gives undefined, the usual generator does. */
export interface RandomSource {
  /** False where the work is known to reach no `Math.random()`, so that its promises need not be followed. */
  readonly follows: boolean;
  draw(): number | undefined;
}

let current: RandomSource | undefined;
const later = new AsyncLocalStorage<RandomSource>();
let followers = 0;

const replaced = new WeakSet<object>();
const replacements = new WeakSet<object>();

/** Puts a `Math.random` in place that asks the current source first. It does so again if another has taken its place. */
export function redirectMathRandom(): void {
  const usual = Math.random;
  if (replacements.has(usual)) return;
  const random = (): number => (current ?? later.getStore())?.draw() ?? usual();
  if (!Reflect.set(Math, 'random', random)) return;
  replaced.add(usual);
  replacements.add(random);
}

// At once, as libraries keep the `Math.random` that they find when they load.
redirectMathRandom();

export const isMathRandom = (value: object): boolean => replacements.has(value) || replaced.has(value);

/** Whether this is a `Math.random` from before the redirection, which no source can answer. */
export const bypassesSources = (value: object): boolean => replaced.has(value);

/** Whether the code that is running is known to reach no `Math.random()`. */
export const cannotDraw = (): boolean => current?.follows === false;

/** Makes `source` the current one, until it is called again with what it returns. */
export function swapSource(source: RandomSource | undefined): RandomSource | undefined {
  const outer = current;
  current = source;
  return outer;
}

/** Lets sources follow work past its awaits, until `stopFollowing`. Every promise in the thread pays for that. */
export function startFollowing(): void {
  followers++;
}

export function stopFollowing(): void {
  if (--followers === 0) later.disable();
}

/** Calls `work`, whose promises and callbacks draw from `source`. */
export function follow<A, B>(source: RandomSource, work: (a: A, b: B) => unknown, a: A, b: B): unknown {
  return later.run(source, work, a, b);
}
