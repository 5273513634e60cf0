import { copyElement } from '../element/nest';
import type { Element } from '../element/types';
import { invalid } from '../errors';
import { native } from '../native/addon';
import { checkCode } from '../util/confinement';
import { type CapturedFunction, captureFunction, reviveFunction, type Sketch, sketchFunction } from './capture';
import { Constant } from './constant';
import { importExport, isModuleExport, type ModuleReference } from './module-export';

export type Callable = (...args: unknown[]) => unknown;
export type PortableFunction = { inline: CapturedFunction } | { module: ModuleReference };

/** A user's function in a graph. */
export interface UserFunction {
  /** Whether running it imports a module, which then stays in its thread. */
  readonly importsModule: boolean;
  load(): Promise<Callable>;
  /** The form that travels, with the values that the function captures at this moment. */
  portable(): Constant<PortableFunction>;
  /** Tells functions apart, also those that cannot travel. For one that can, it is the id of `portable()`. */
  identity(): string;
  /**
   * A hash of what its results depend on and `identity()` leaves out, as that is now in this process; empty if there
   * is nothing. It may cover secrets, so it must not be sent. Throws FAILED_PRECONDITION where it cannot be told.
   */
  hiddenInputs(): Promise<string>;
}

// Threads share a constant's memory, and a function may write to what it captures, so each takes a copy.
const copyOf = <T>(value: T): T => copyElement(value as Element) as T;

async function instantiate(portable: PortableFunction): Promise<Callable> {
  checkCode('inline' in portable ? 'inline' : 'modules');
  if ('inline' in portable) return reviveFunction(copyOf(portable.inline)) as Callable;
  const exported = await importExport(portable.module);
  const args = copyOf(portable.module.args);
  return (...given) => exported(...given, ...args);
}

export function storedFunction(constant: Constant<PortableFunction>, importsModule: boolean): UserFunction {
  let loaded: Callable | undefined;
  return {
    importsModule,
    load: async () => (loaded ??= await instantiate(await constant.load())),
    portable: () => constant,
    identity: () => constant.id,
    hiddenInputs: () => Promise.resolve(''),
  };
}

/** What has been found out about one function. */
interface Findings {
  sketch?: Sketch;
  identity?: string;
  portable?: Constant<PortableFunction>;
}

let findingsByFunction: Map<Callable, Findings> | undefined;

/** Captures each function at most once until `body` returns. It must run no user's code, so that no variable changes. */
export function capturingOnce<T>(body: () => T): T {
  const outer = findingsByFunction;
  findingsByFunction ??= new Map();
  try {
    return body();
  } finally {
    findingsByFunction = outer;
  }
}

function findingsOf(callable: Callable): Findings {
  const findings = findingsByFunction?.get(callable) ?? {};
  findingsByFunction?.set(callable, findings);
  return findings;
}

/** `subject` names the argument, as in "the function of map()". */
export function userFunction(fn: unknown, subject: string): UserFunction {
  if (isModuleExport(fn)) return storedFunction(Constant.of({ module: fn.tensorfeedModule }), true);
  if (typeof fn !== 'function') throw invalid('a function or fromModule(...)', subject, fn);
  const callable = fn as Callable;
  return {
    importsModule: false,
    load: () => Promise.resolve(callable),
    hiddenInputs: () => Promise.resolve(''),
    portable() {
      const found = findingsOf(callable);
      const { sketch } = found;
      return (found.portable ??= Constant.of({
        inline: copyOf(sketch?.whole ? sketch.captured : captureFunction(callable, subject)),
      }));
    },
    identity() {
      const found = findingsOf(callable);
      found.sketch ??= sketchFunction(callable);
      return (found.identity ??= native.fingerprint({ inline: found.sketch.captured }));
    },
  };
}
