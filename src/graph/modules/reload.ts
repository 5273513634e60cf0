// Node keeps a module for ever, so one that has been edited, and those that import it, need URLs of their own.
import { createRequire, register } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { isMainThread } from 'node:worker_threads';
import { FeedError } from '../../errors';
import { environmentOf } from '../inputs/environment';
import { isImported, takeChangedData } from './data-reads';
import type { ImportGraph } from './import-graph';
import { type Reload, VERSION_PARAMETER } from './reload-hooks';
import { resolveImport } from './resolve-import';
import { type SourceFile, TYPESCRIPT_FILE } from './source-file';

const { cache } = createRequire(__filename);

const THREAD_STARTED_AT = performance.timeOrigin + performance.nodeTiming.environment;
const CHANGED = 'changed';

/** The digest of each file, and the version of each package, that this thread has imported. */
const imported = new Map<string, string>();
/** Files that were edited between the thread's start and their first import here. The program may hold older copies. */
const editedUnseen = new Set<string>();
/** By a module's URL, the state in which it was last loaded again. */
const reloaded = new Map<string, { state: string; version: string }>();
let reloads = 0;
/** By a file's path and digest. A module may keep what it read at its top level. */
const environments = new Map<string, string>();

const environmentNow = ({ reads }: SourceFile): string => JSON.stringify(environmentOf(reads ? [reads] : []));

/** What a graph's files found in the environment when they were imported, where they would find something else now. */
export function environmentAtImportOf({ files }: ImportGraph): string[] {
  return [...files.values()].flatMap((file) => {
    const then = environments.get(file.path + file.digest);
    return then === undefined || then === environmentNow(file) ? [] : [then];
  });
}

/** Whether the thread is known to have imported it in another state. */
function noteImport(path: string, version: string): boolean {
  imported.set(path, (imported.get(path) ?? version) === version ? version : CHANGED);
  return imported.get(path) === CHANGED;
}

function cannotReload(what: string): FeedError {
  return new FeedError(
    'FAILED_PRECONDITION',
    `${what} has changed since this process loaded it, and Node cannot load it again. Restart the process`,
  );
}

/** Throws if a module, which has been imported as `graph` found it, is another `now`. */
export function checkUnchanged(graph: ImportGraph, now: ImportGraph): void {
  for (const [path, { digest }] of graph.files) if (now.files.get(path)?.digest !== digest) throw cannotReload(path);
  for (const [folder, { name, version }] of graph.packages)
    if (now.packages.get(folder)?.version !== version) throw cannotReload(`The package ${name}`);
}

/** The files of which Node may hold an older copy, or one that is linked to an older copy. */
function outdatedIn(graph: ImportGraph): string[] {
  for (const { name, version, folder } of graph.packages.values())
    if (noteImport(folder, version)) throw cannotReload(`The package ${name}`);
  const files = [...graph.files.values()];
  for (const { path, changedAt } of files)
    if (!imported.has(path) && changedAt >= THREAD_STARTED_AT) editedUnseen.add(path);
  const data = takeChangedData(graph);
  for (const path of data) if (isImported(path)) throw cannotReload(path);
  if (data.length > 0) {
    reloaded.clear();
    for (const { path } of files) imported.set(path, CHANGED);
  }
  const changed = new Set(files.filter(({ path, digest }) => noteImport(path, digest)));
  for (const file of changed) {
    for (const importer of graph.importers.get(file.path) ?? []) {
      if (file.isModule && !importer.isModule && !TYPESCRIPT_FILE.test(file.path))
        throw cannotReload(`${file.path}, an ES module that CommonJS imports,`);
      changed.add(importer);
    }
  }
  const outdated = new Set([...changed, ...files.filter(({ path }) => editedUnseen.has(path))]);
  for (const { path } of outdated) for (const importer of graph.importers.get(path) ?? []) outdated.add(importer);
  // Loading the program's main file again would start the program again.
  const paths = Array.from(outdated, ({ path }) => path);
  const main = isMainThread && process.argv.length > 1 ? resolveImport(process.argv[1], __filename) : undefined;
  if (main?.some((path) => paths.includes(path))) throw cannotReload(paths[0]);
  return paths;
}

/** The URL under which a module runs as `graph` found it. */
export function currentUrl(url: string, graph: ImportGraph): string {
  const paths = outdatedIn(graph);
  for (const file of graph.files.values())
    if (!environments.has(file.path + file.digest)) environments.set(file.path + file.digest, environmentNow(file));
  if (!url.startsWith('file:')) {
    // A linked package that only `import` finds, and whose name can take no version.
    const changed = paths.find((path) => imported.get(path) === CHANGED);
    if (changed !== undefined) throw cannotReload(changed);
    return url;
  }
  if (paths.length === 0) return url;
  const state = JSON.stringify(graph.versions);
  let last = reloaded.get(url);
  if (last?.state !== state) {
    last = { state, version: String(++reloads) };
    reloaded.set(url, last);
    // tsx keeps a file under its path and a query.
    for (const key of Object.keys(cache)) if (paths.includes(key.split('?')[0])) Reflect.deleteProperty(cache, key);
    const data: Reload = { version: last.version, urls: paths.map((path) => pathToFileURL(path).href) };
    if (paths.length > 1) register(pathToFileURL(join(__dirname, 'reload-hooks.js')), { data });
  }
  return `${url}?${VERSION_PARAMETER}=${last.version}`;
}
