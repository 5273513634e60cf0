import { existsSync, readFileSync, realpathSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';

export interface PackageManifest {
  version?: string;
  dependencies?: Record<string, string>;
  exports?: unknown;
}

/** An installed package. Its version stands for its files. */
export interface Package {
  name: string;
  version: string;
  folder: string;
}

const INSTALLED = /^.*[\\/]node_modules[\\/]((?:@[^\\/]+[\\/])?[^\\/]+)/;

export function manifestIn(folder: string): PackageManifest {
  try {
    return JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')) as PackageManifest;
  } catch {
    return {};
  }
}

/** The installed package that a real path lies in. Undefined for the user's own files, linked packages included. */
export function packageAt(path: string): Package | undefined {
  const [folder, name] = INSTALLED.exec(path) ?? [];
  const version = folder && manifestIn(folder).version;
  return folder && name && version ? { name, version, folder } : undefined;
}

/** The real folder of the package that a file finds by this name. */
export function findPackage(name: string, from: string): string | undefined {
  const folders = (createRequire(from).resolve.paths(name) ?? []).map((folder) => join(folder, name));
  const found = folders.find((folder) => existsSync(join(folder, 'package.json')));
  return found && realpathSync(found);
}

/** `name@version` of some packages and of all that they depend on. */
export function versionsWithDependencies(packages: Iterable<Package>): string[] {
  const byFolder = new Map(Array.from(packages, (found) => [found.folder, found]));
  for (const { folder } of byFolder.values()) {
    for (const name of Object.keys(manifestIn(folder).dependencies ?? {})) {
      const path = name === 'tensorfeed' ? undefined : findPackage(name, join(folder, 'package.json'));
      const dependency = path === undefined || byFolder.has(path) ? undefined : packageAt(path);
      if (dependency) byFolder.set(dependency.folder, dependency);
    }
  }
  return [...new Set(Array.from(byFolder.values(), ({ name, version }) => `${name}@${version}`))].sort();
}
