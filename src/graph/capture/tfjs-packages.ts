import { createRequire } from 'node:module';
import { join } from 'node:path';

const load = createRequire(__filename);

export const TFJS_CORE = '@tensorflow/tfjs-core';

/** Each comes after those that it re-exports, so a value's name does not depend on which of them are loaded. */
const PACKAGES = ['-core', '-layers', '-converter', '-data', '', '-node', '-node-gpu'].map(
  (suffix) => `@tensorflow/tfjs${suffix}`,
);

const ENTRY_POINT = /@tensorflow[\\/](tfjs[\w-]*)[\\/]dist[\\/](?:index|tf[\w-]*\.node)\.js$/;

export function isTfjsPackage(name: string): boolean {
  return PACKAGES.includes(name);
}

/** The tfjs packages that the program has loaded, wherever they are installed. Loads nothing. */
export function loadedTfjsPackages(): [name: string, exports: unknown][] {
  const found: [string, unknown][] = [];
  for (const path of Object.keys(load.cache)) {
    const name = `@tensorflow/${ENTRY_POINT.exec(path)?.[1] ?? ''}`;
    if (isTfjsPackage(name) && load.cache[path]?.loaded) found.push([name, load.cache[path].exports]);
  }
  return found.sort(([a], [b]) => PACKAGES.indexOf(a) - PACKAGES.indexOf(b));
}

/** Loads a package together with a backend, without which none of its operations run. */
export function loadTfjsPackage(name: string, loadModule: (name: string) => unknown): unknown {
  // By way of the core, so that a loader provided for it chooses the backend for all the packages.
  if (name !== TFJS_CORE) {
    loadModule(TFJS_CORE);
    return load(resolve(name));
  }
  const core = load(resolve(name)) as { findBackendFactory(name: string): unknown };
  if (!core.findBackendFactory('cpu')) {
    load(tryResolve('@tensorflow/tfjs') ?? resolve('@tensorflow/tfjs-backend-cpu'));
  }
  return core;
}

function resolve(name: string): string {
  const path = tryResolve(name);
  if (path === undefined) throw new Error(`${name} is not installed`);
  return path;
}

/** Looks beside tensorfeed, in the working directory, then inside the packages that depend on it, as pnpm needs. */
function tryResolve(name: string): string | undefined {
  const from = (base: string, request: string): string[] => {
    try {
      return [createRequire(base).resolve(request)];
    } catch {
      return [];
    }
  };
  const bases = [__filename, join(process.cwd(), 'index.js')];
  for (const dependent of ['@tensorflow/tfjs-node', '@tensorflow/tfjs']) {
    bases.push(...bases.flatMap((base) => from(base, dependent)));
  }
  return bases.flatMap((base) => from(base, name)).at(0);
}
