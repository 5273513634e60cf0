import { dirname, isAbsolute, join, relative } from 'node:path';
import { FeedError, messageOf } from '../../errors';
import type { CodeReads } from '../inputs/code-reads';
import { type Package, packageAt } from './packages';
import { resolveImport } from './resolve-import';
import { readSourceFile, type SourceFile } from './source-file';

/** What tells one state of some imports from another: a digest by each file's relative path, and a version by each package's name. */
export type Versions = Record<string, string>;

/** A module with all that it imports, as it is on this machine at one moment. */
export class ImportGraph {
  /** By real path, the module's own first. */
  readonly files = new Map<string, SourceFile>();
  readonly importers = new Map<string, Set<SourceFile>>();
  /** By folder. */
  readonly packages = new Map<string, Package>();
  /** Why some of its imports are not known. */
  readonly gaps: string[] = [];

  /** Empty if the module is not here. A package is found from `from`. */
  constructor(specifier: string, from = join(process.cwd(), 'index.js')) {
    this.#add(specifier, from, 'it imports a computed specifier');
    for (const file of this.files.values()) {
      if (file.fault) this.gaps.push(`${file.path} cannot be parsed (${file.fault})`);
      for (const { pattern, line } of file.reads?.imports ?? [])
        this.#add(pattern, file.path, `${file.path}:${line} imports a computed specifier`, file);
    }
  }

  get codes(): CodeReads[] {
    return [...this.files.values()].flatMap(({ reads }) => reads ?? []);
  }

  /** Paths start from the module's folder, which a link may put elsewhere on another machine. */
  get versions(): Versions {
    const versions: Versions = {};
    for (const { path, digest } of this.files.values()) versions[`./${relative(this.folder, path)}`] = digest;
    for (const { name, version } of this.packages.values())
      versions[name] = name in versions ? `${versions[name]} ${version}` : version;
    return versions;
  }

  get folder(): string {
    const [first = ''] = this.files.keys();
    return dirname(first);
  }

  #add(pattern: string, from: string, gap: string, importer?: SourceFile): void {
    const paths = resolveImport(pattern, from);
    if (!paths) this.gaps.push(gap);
    for (const path of paths ?? []) {
      const installed = !importer && isAbsolute(pattern) ? undefined : packageAt(path);
      if (installed) this.packages.set(installed.folder, installed);
      else if (!this.files.has(path)) this.#read(path);
      if (importer) this.importers.set(path, (this.importers.get(path) ?? new Set()).add(importer));
    }
  }

  #read(path: string): void {
    try {
      this.files.set(path, readSourceFile(path));
    } catch (error) {
      this.gaps.push(`${path} cannot be read (${messageOf(error)})`);
    }
  }
}

/** Throws unless a graph has what was found earlier or elsewhere. */
export function checkVersions(expected: Versions, graph: ImportGraph): void {
  // Importing a module that is not here gives the better account.
  if (graph.files.size + graph.packages.size === 0) return;
  const found = new Map(Object.entries(graph.versions));
  for (const [name, version] of Object.entries(expected)) {
    if (found.get(name) === version) continue;
    if (name.startsWith('./')) throw changedFile(join(graph.folder, name));
    // A package that is absent may serve only the types, or code that never runs here.
    if (!found.has(name)) continue;
    throw new FeedError(
      'FAILED_PRECONDITION',
      `The package ${name} has version ${String(found.get(name))} here, and had ${version} when fromModule() was called. Install one version everywhere`,
    );
  }
}

export function changedFile(path: string): FeedError {
  return new FeedError(
    'FAILED_PRECONDITION',
    `${path} has changed since fromModule() was called, or differs between machines. Give every worker the same file, and build the dataset again`,
  );
}
