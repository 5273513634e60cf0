import { isMathRandom } from '../../util/math-random';
import type { ValueName } from './format';
import { CORE_GLOBALS, isStandardGlobal } from './globals';
import { type LoadedModule, loadedModules } from './modules';

type Index = WeakMap<object, ValueName>;

/**
 * The only objects inside built-ins that travel by name. Others, such as `workerData` and `process.argv`, are the
 * program's own data, and would be something else on a worker.
 */
const BUILTIN_NAMESPACES = new Set(['prototype', 'env', 'subtle']);

let globalIndex: Index | undefined;
let moduleIndex: { modules: LoadedModule[]; names: Index } | undefined;

/** Recognises, by identity, the values that a worker already has. */
export class NameTable {
  private readonly globals = (globalIndex ??= indexGlobals());
  private readonly modules = currentModuleIndex();

  nameOf(value: object): ValueName | undefined {
    if (isMathRandom(value)) return { module: null, path: ['Math', 'random'] };
    return this.globals.get(value) ?? lazyGlobalName(value) ?? this.modules.get(value);
  }

  /** The module that a value mirrors, if it is an `import * as` namespace or a compiler's imitation of one. */
  mirroredModule(value: object): string | undefined {
    const exports: unknown = Object.getOwnPropertyDescriptor(value, 'default')?.value;
    if (!isObject(exports)) return undefined;
    const name = this.nameOf(exports);
    const module = exports === process ? 'node:process' : name?.path.length === 0 ? name.module : null;
    const keysOf = (object: object): string[] =>
      Object.keys(object).filter((key) => /^(?!default$)[a-z]\w*$/i.test(key));
    const keys = keysOf(value);
    const mirrors = keys.every((key) => key in exports) && keysOf(exports).every((key) => key in value);
    return module !== null && keys.length > 0 && mirrors ? module : undefined;
  }
}

function isObject(value: unknown): value is object {
  return typeof value === 'function' || (typeof value === 'object' && value !== null);
}

function lazyGlobalName(value: object): ValueName | undefined {
  const name: unknown = typeof value === 'function' && Object.getOwnPropertyDescriptor(value, 'name')?.value;
  const matches = typeof name === 'string' && isStandardGlobal(name) && Reflect.get(globalThis, name) === value;
  return matches ? { module: null, path: [name] } : undefined;
}

function indexGlobals(): Index {
  const roots = CORE_GLOBALS.map((name): Found => [Reflect.get(globalThis, name), { module: null, path: [name] }]);
  return buildIndex([[globalThis, { module: null, path: [] }], ...roots]);
}

function currentModuleIndex(): Index {
  const modules = loadedModules();
  const known = moduleIndex?.modules;
  if (!moduleIndex || known?.length !== modules.length || modules.some(([, exports], i) => known[i][1] !== exports)) {
    moduleIndex = { modules, names: buildIndex(modules.map(([module, exports]) => [exports, { module, path: [] }])) };
  }
  return moduleIndex.names;
}

type Found = [value: unknown, name: ValueName];

/** Names the roots and two levels of members. Breadth first, so that the shortest name wins. */
function buildIndex(roots: Found[]): Index {
  const index: Index = new WeakMap();
  let level = roots;
  for (let depth = 0; depth <= 2; depth++) {
    const next: Found[] = [];
    for (const [value, name] of level) {
      if (!isObject(value) || index.has(value)) continue;
      index.set(value, name);
      if (depth < 2 && value !== globalThis) next.push(...membersOf(value, name, depth));
    }
    level = next;
  }
  return index;
}

function membersOf(holder: object, { module, path }: ValueName, depth: number): Found[] {
  const builtIn = module === null || module.startsWith('node:');
  // Node itself reads a built-in's enumerable exports on import. Other getters of its own may warn or open a stream.
  const readsGetters = module !== null && (depth === 0 || !builtIn);
  const members: Found[] = [];
  for (const key of Object.getOwnPropertyNames(holder)) {
    const descriptor = Object.getOwnPropertyDescriptor(holder, key);
    if (key === 'constructor' || (builtIn && key.startsWith('_'))) continue;
    const value: unknown = descriptor?.enumerable && readsGetters ? readQuietly(holder, key) : descriptor?.value;
    const isNamespace = builtIn ? BUILTIN_NAMESPACES.has(key) : depth === 0;
    if (typeof value === 'function' || isNamespace) members.push([value, { module, path: [...path, key] }]);
  }
  return members;
}

function readQuietly(holder: object, key: string): unknown {
  try {
    return Reflect.get(holder, key);
  } catch {
    return undefined;
  }
}
