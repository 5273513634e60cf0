import { realpathSync, statSync } from 'node:fs';
import { createRequire, isBuiltin } from 'node:module';
import { dirname, isAbsolute, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import type * as Tinyglobby from 'tinyglobby';
import { ANY } from '../inputs/evaluate';
import { findPackage, manifestIn, packageAt } from './packages';
import { CODE_FILE, TYPESCRIPT_FILE } from './source-file';

const load = createRequire(__filename);

const isPath = (specifier: string): boolean => /^\.\.?(\/|$)/.test(specifier) || isAbsolute(specifier);

function attempt(find: () => string): string[] {
  try {
    const path = find();
    return statSync(path).isFile() ? [realpathSync(path)] : [];
  } catch {
    return [];
  }
}

/** Every path in a package's `exports`, whatever its conditions. */
function targetsOf(entry: unknown): string[] {
  return typeof entry === 'object' && entry !== null
    ? Object.values(entry).flatMap(targetsOf)
    : typeof entry === 'string'
      ? [entry]
      : [];
}

function resolvePath(specifier: string, from: string): string[] {
  const path = resolve(dirname(from), specifier);
  // TypeScript has its users write ./name.js or ./name for ./name.ts.
  const sources = [path.replace(/(?<=\.[cm]?)js(x?)$/, 'ts$1'), `${path}.ts`, `${path}.tsx`, join(path, 'index.ts')];
  const [plain, source] = [
    attempt(() => load.resolve(path)),
    sources.flatMap((name) => attempt(() => name)).slice(0, 1),
  ];
  if (TYPESCRIPT_FILE.test(from)) return [...source, ...plain];
  return plain.length > 0 ? plain : source;
}

function resolveName(specifier: string, from: string): string[] {
  const [name] = /^(@[^/]+\/)?[^/]*/.exec(specifier) as string[];
  // Upgrading tensorfeed does not make a pipeline another.
  if (name === 'tensorfeed') return [];
  const folder = findPackage(name, from);
  if (folder !== undefined && packageAt(folder)) return [join(folder, 'package.json')];

  const require = createRequire(from);
  const found = attempt(() => require.resolve(specifier));
  if (folder !== undefined) {
    // A linked package may give `import` another file than `require`.
    const { exports } = manifestIn(folder);
    const subpath = `.${specifier.slice(name.length)}`;
    const entry =
      (exports as Record<string, unknown> | undefined)?.[subpath] ?? (subpath === '.' ? exports : undefined);
    const targets = targetsOf(entry).filter((target) => !/\.d\.[cm]?ts$/.test(target));
    found.push(...targets.flatMap((target) => attempt(() => join(folder, target))));
  }
  if (found.length > 0 || !TYPESCRIPT_FILE.test(from)) return found;
  // The `paths` of a tsconfig.json.
  type Tsx = { require: { resolve(specifier: string, from: string): string } };
  return attempt(() => (require('tsx/cjs/api') as Tsx).require.resolve(specifier, from).split('?')[0]);
}

/**
 * The real paths of the files that an import in the file `from` may load; for an installed package, one of its files.
 * Undefined where the specifier is computed, and not even its folder is known.
 */
export function resolveImport(pattern: string, from: string): string[] | undefined {
  if (isBuiltin(pattern) || pattern.startsWith('data:')) return [];
  if (!pattern.includes(ANY)) {
    if (pattern.startsWith('file:')) return attempt(() => fileURLToPath(pattern));
    return isPath(pattern) ? resolvePath(pattern.replace(/\?.*/, ''), from) : resolveName(pattern, from);
  }
  const fixed = pattern.slice(0, pattern.indexOf(ANY));
  if (!isPath(fixed)) return /^(@[^/]+\/)?[^@/]+\//.test(fixed) ? resolveName(fixed, from) : undefined;
  // As bundlers do, it takes every file that could be meant.
  const { globSync, escapePath } = load('tinyglobby') as typeof Tinyglobby;
  const start = fixed.lastIndexOf('/') + 1;
  const glob = pattern.slice(start).split(/\*+/).map(escapePath).join(ANY);
  const matches = globSync(glob, {
    cwd: resolve(dirname(from), pattern.slice(0, start)),
    absolute: true,
    expandDirectories: false,
  });
  return matches
    .filter((path) => CODE_FILE.test(path) || pattern.endsWith('.json'))
    .sort()
    .flatMap((path) => attempt(() => path));
}
