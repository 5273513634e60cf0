import { builtinModules, createRequire, isBuiltin } from 'node:module';
import { FeedError, messageOf } from '../../errors';
import { isTfjsPackage, loadedTfjsPackages, loadTfjsPackage } from './tfjs-packages';

const load = createRequire(__filename);

export type LoadedModule = [name: string, exports: unknown];

const provided = new Map<string, () => unknown>();

/**
 * Lets a module and its exports travel by name. Call it in every thread that captures or revives. For a tfjs package,
 * `load` only replaces the way it is loaded on revival: capturing never calls it.
 */
export function provideModule(name: string, load: () => unknown): void {
  let exports: unknown;
  provided.set(name, () => (exports ??= load()));
}

export function travelsByName(specifier: string): boolean {
  return isBuiltin(specifier) || provided.has(specifier) || isTfjsPackage(specifier);
}

export function loadModule(name: string): unknown {
  try {
    const loadProvided = provided.get(name);
    if (loadProvided) return loadProvided();
    if (isBuiltin(name)) return load(name);
    if (isTfjsPackage(name)) return loadTfjsPackage(name, loadModule);
    throw new Error('it is neither built in nor provided');
  } catch (cause) {
    if (cause instanceof FeedError) throw cause;
    throw new FeedError(
      'FAILED_PRECONDITION',
      `A function uses the module '${name}', which cannot be loaded here: ${messageOf(cause).split('\n')[0]}`,
      { cause },
    );
  }
}

/** What `import * as name` gives for a CommonJS module. */
export function namespaceOf(exports: unknown): object {
  const namespace = { default: exports };
  for (const key of Object.keys(exports as object)) {
    // Getters, because reading some exports loads more code or opens a stream.
    const get = (): unknown => (exports as Record<string, unknown>)[key];
    if (key !== 'default') Object.defineProperty(namespace, key, { get, enumerable: true });
  }
  return namespace;
}

/** The modules that a captured value may have come from, in an order that is the same in every process. */
export function loadedModules(): LoadedModule[] {
  const providedNames = [...provided.keys()].filter((name) => !isTfjsPackage(name)).sort();
  const names = [...loadedBuiltins(), ...providedNames];
  return [...names.map((name): LoadedModule => [name, loadModule(name)]), ...loadedTfjsPackages()];
}

/** Aliases of other modules, and what is indexed as a global. */
const SKIPPED_BUILTINS = /^(_|(sys|constants|process|console)$)/;
const PUBLIC_BUILTINS = builtinModules.filter((id) => !SKIPPED_BUILTINS.test(id)).sort();

/** Loading every built-in would be slow and print warnings, and a value cannot come from one that is not loaded. */
function loadedBuiltins(): string[] {
  const familyOf = (id: string): string => id.replace(/^(node:|NativeModule )/, '').split('/')[0];
  const { moduleLoadList } = process as unknown as { moduleLoadList?: string[] };
  const families = new Set(moduleLoadList?.map(familyOf));
  // Whole families, so that `fs.promises` has one name whether or not the program has loaded 'fs/promises'.
  return PUBLIC_BUILTINS.filter((id) => families.has(familyOf(id))).map((id) => id.replace(/^(node:)?/, 'node:'));
}
