import type { Element } from '../element/types';
import type { CapturedFunction } from './capture/format';
import type { Constant } from './constant';
import type { Versions } from './modules/import-graph';

export interface ModuleReference {
  /** An absolute path or a package name. */
  specifier: string;
  exportName: string;
  args: Element[];
  /** Of the file's contents, so that an edited module makes another graph. */
  digest: string;
}

/** What a function found in the process that sent it, and must find again where it runs. It travels beside the function. */
export interface Needs {
  /** The names of environment variables. Their values never travel. */
  variables?: string[];
  /** Whether it reads `process.argv`, which no other process can supply. */
  argv?: true;
  /** What each `fromModule()` module imports, by its specifier. */
  imports?: Record<string, Versions>;
}

export interface MathRandomUse {
  /** False only where it is certain that the function never calls `Math.random()`. */
  possible: boolean;
  /** Says where the function holds a `Math.random` from before tensorfeed was loaded, if it does. */
  bypass?: string;
}

export type Callable = (...args: unknown[]) => unknown;
export type PortableFunction = { inline: CapturedFunction } | { module: ModuleReference };

/** A user's function in a graph. */
export interface UserFunction {
  /** Whether running it imports a module, which then stays in its thread. */
  readonly importsModule: boolean;
  load(): Promise<Callable>;
  /** Once for each `iteration`, has `load()` start the function afresh if a file that it may remember has changed. */
  refresh?(iteration: unknown): void;
  /** The form that travels, with the values that the function captures at this moment. */
  portable(): Constant<PortableFunction>;
  /** Tells functions apart, also those that cannot travel. For one that can, it is the id of `portable()`. */
  identity(): string;
  /**
   * A hash of what its results depend on and `identity()` leaves out, as that is now in this process; empty if there
   * is nothing. It may cover secrets, so it must not be sent. Throws FAILED_PRECONDITION where it cannot be told.
   */
  hiddenInputs(): Promise<string>;
  /** What must travel beside `portable()`, for `storedFunction`. Undefined if there is nothing. */
  needs(): Needs | undefined;
  mathRandomUse(): Promise<MathRandomUse>;
  /** What the user passed, where that happened in this thread. */
  readonly given?: unknown;
}
