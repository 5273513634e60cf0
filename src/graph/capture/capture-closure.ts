import { promisify } from 'node:util';
import { messageOf } from '../../errors';
import { type Analysis, analyze, type FreeVariable } from './analyze';
import { captureProperties, type Encoder, isNative, readProperty } from './capture-data';
import { type Obstacle, OBSTACLES } from './context';
import type { AnyFunction, FunctionRecord, Ref, Slot, ValueRecord } from './format';
import { isStandardGlobal } from './globals';
import { travelsByName } from './modules';
import type { Place } from './place';
import type { Scope, ScopeReader } from './scopes';
import { dynamicImportRecord, isViteDynamicImport, withoutViteProxy } from './vite';

export interface ClosureEncoder extends Encoder {
  readonly scopes: ScopeReader;
  /** Whether it makes a sketch, on whose exact form saved states depend. */
  readonly lenient: boolean;
  add(record: ValueRecord): Ref;
}

/** A function that has no name on the worker: its source, and the values of its free variables. */
export function captureClosure(fn: AnyFunction, place: Place, encoder: ClosureEncoder): ValueRecord {
  const original = promisifiedOriginal(fn, encoder.scopes);
  if (original) return { kind: 'promisified', original: encoder.slot(original, () => place) };

  const { source, strict, variables: free } = analyzeOrRefuse(fn, place);
  const scopes = free.length > 0 ? encoder.scopes.scopesOf(fn) : [];
  const variables = free.flatMap((variable) => captureVariable(variable, scopes, place, encoder));
  const name = typeof fn.name === 'string' ? fn.name : '';
  return { kind: 'function', name, source, strict, variables, properties: captureProperties(fn, place, encoder) };
}

function hintFor(obstacle: Obstacle, isArrow: boolean): string {
  if (obstacle === OBSTACLES.computedImport) return 'Write the name of the module in the call';
  if (obstacle === OBSTACLES.eval || obstacle === OBSTACLES.with) return 'Write the code without it';
  if (isArrow || obstacle === OBSTACLES.importMeta) return 'Read what it needs into a constant outside the function';
  return 'Make it a function that takes its data as arguments, not from `this`';
}

export function analyzeFunction(fn: AnyFunction): Analysis {
  // Only a sloppy `function` betrays its mode, by owning `caller`. The rest are taken to be strict, as modules are.
  return analyze(Function.prototype.toString.call(fn), !Object.hasOwn(fn, 'caller'));
}

function analyzeOrRefuse(fn: AnyFunction, place: Place): Analysis {
  if (isNative(fn)) {
    throw fn.name.startsWith('bound ')
      ? place.refuse(
          'is a bound function',
          'In its place, write an arrow function that calls a plain one, and passes it plain data instead of `this`',
        )
      : place.refuse('is a native function');
  }
  let analysis: Analysis;
  try {
    analysis = analyzeFunction(fn);
  } catch (cause) {
    if (!(cause instanceof SyntaxError)) throw cause;
    throw place.refuse(`cannot be parsed on its own (${messageOf(cause)})`, undefined, cause);
  }
  const { isClass, isArrow, obstacles, assigned, imports } = analysis;
  if (isClass) throw place.refuse('is a class', 'Declare it inside the function');
  if (obstacles.length > 0) throw place.refuse(`uses ${obstacles[0]}`, hintFor(obstacles[0], isArrow));
  if (assigned) {
    const problem = `assigns to the outer variable \`${assigned}\`, and each worker would change only its own copy`;
    throw place.refuse(problem, "Declare the variable inside the function, use the `index` of the function's context");
  }
  checkSpecifiers(imports, 'import', place);
  return analysis;
}

function checkSpecifiers(specifiers: string[], loader: string, place: Place): void {
  const local = specifiers.find((specifier) => !travelsByName(specifier));
  if (local === undefined) return;
  throw place.refuse(`calls \`${loader}('${local}')\`, and only Node's built-ins, tfjs and tensorfeed travel by name`);
}

/** Gives nothing for a variable that the worker's own globals should answer. */
function captureVariable(
  { name, usage, optional, literalCalls }: FreeVariable,
  scopes: Scope[],
  owner: Place,
  encoder: ClosureEncoder,
): FunctionRecord['variables'] {
  const place = owner.variable(name);
  const bind = (slot: Slot): FunctionRecord['variables'] => [[name, slot]];
  const scope = scopes.find(({ variables }) => Object.hasOwn(variables, name));
  if ((!scope || scope.isGlobal) && isStandardGlobal(name)) return [];
  if (!scope) {
    if (optional) return [];
    // V8 leaves the own name of a function expression out of the scopes of the closures inside it.
    throw place.refuse('is not defined, or is only the name of a function expression', 'Declare it as a variable');
  }
  const value = readProperty(scope.variables, name, () => place);
  if (isRequire(value) && literalCalls) {
    checkSpecifiers(literalCalls, name, owner);
    return bind(encoder.add({ kind: 'require' }));
  }
  // tsc's helper for `import()` in CommonJS assigns to a variable of its own, so it cannot travel as source.
  if (name === '__importStar' && typeof value === 'function') return bind(encoder.add({ kind: 'importStar' }));
  if (encoder.lenient) return bind(encoder.slot(value, () => place, usage));
  if (isViteDynamicImport(name)) {
    if (!literalCalls) throw owner.refuse(`uses ${OBSTACLES.computedImport}`, hintFor(OBSTACLES.computedImport, true));
    checkSpecifiers(literalCalls, 'import', owner);
    return bind(
      encoder.add(dynamicImportRecord(encoder.add({ kind: 'require' }), encoder.add({ kind: 'importStar' }))),
    );
  }
  return bind(encoder.slot(withoutViteProxy(name, value, usage), () => place, usage));
}

export function isRequire(value: unknown): boolean {
  return typeof value === 'function' && Object.hasOwn(value, 'resolve') && Object.hasOwn(value, 'cache');
}

/** What `util.promisify` was given. Its wrapper is made of Node's internals, so it is made anew on the worker. */
function promisifiedOriginal(fn: AnyFunction, reader: ScopeReader): unknown {
  if (Object.getOwnPropertyDescriptor(fn, promisify.custom)?.value !== fn) return undefined;
  const wrapper = promisify(() => undefined);
  if (Function.prototype.toString.call(fn) !== wrapper.toString()) return undefined;
  return reader.scopesOf(fn).at(0)?.variables.original;
}
