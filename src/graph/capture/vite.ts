// Vitest runs each file through Vite, which turns its imports into variables.
import { types } from 'node:util';
import type { Usage } from './analyze';
import type { FunctionRecord, Ref } from './format';

const IMPORT = /^__(vite_ssr|vi)_import_\d+__$/;

export const isViteDynamicImport = (name: string): boolean => name === '__vite_ssr_dynamic_import__';

/** Vitest puts a Proxy around a CommonJS or built-in module. This gives a plain object with the same exports. */
export function withoutViteProxy(name: string, value: unknown, usage: Usage): unknown {
  if (!IMPORT.test(name) || !types.isProxy(value)) return value;
  const module = value as Record<string, unknown>;
  const plain = { default: module.default };
  // The Proxy also answers for members of the default export, which it does not list.
  for (const key of new Set([...Object.keys(module), ...usage.members.keys()])) {
    if (key !== 'default') Object.defineProperty(plain, key, { get: () => module[key], enumerable: true });
  }
  return plain;
}

/** What stands on a worker for Vite's `import()`. */
export function dynamicImportRecord(load: Ref, namespaceOf: Ref): FunctionRecord {
  return {
    kind: 'function',
    name: 'import',
    source: 'async (name) => namespaceOf(load(name))',
    strict: true,
    variables: Object.entries({ load, namespaceOf }),
    properties: [],
  };
}
