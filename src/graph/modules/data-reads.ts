// A function may read a vocabulary or a table once, as its module loads or in an early call, and is then as old as that file.
import { existsSync, realpathSync } from 'node:fs';
import { createRequire } from 'node:module';
import { ChangeFinder, type FileRead, FileTrace, Rewrites, withReads } from '../../util/files/trace';
import type { CapturedFunction } from '../capture/format';
import type { Callable } from '../function-types';
import type { ImportGraph } from './import-graph';
import { CODE_FILE } from './source-file';

const TSX_CACHE = /[\\/]tsx-[^\\/]+([\\/][^\\/]+)?$/;

export const isImported = (path: string): boolean => CODE_FILE.test(path) || path in createRequire(__filename).cache;

/** By the path of each file that was being loaded. Which of them did the reading is not known. */
const readsByModule = new Map<string, FileRead[]>();

/** The data that a graph's files read when this thread loaded them. */
export function dataReadBy({ files }: ImportGraph): FileRead[] {
  return [...new Set([...files.keys()].flatMap((path) => readsByModule.get(path) ?? []))];
}

/** Those of the files that have changed. If there are any, all are forgotten, as the graph must be loaded again. */
export function takeChangedData(graph: ImportGraph): string[] {
  const changed = new ChangeFinder().check(dataReadBy(graph)).paths;
  // Code that was imported by a computed name cannot be loaded again, so it stays changed.
  if (changed.length > 0 && !changed.some(isImported))
    for (const path of graph.files.keys()) readsByModule.delete(path);
  return changed;
}

/** Names that a function may use and still read no file. */
const FILE_FREE = /^(node:(assert|buffer|crypto|path|string_decoder|url|util|zlib)\b|tensorfeed (NDArray|ndarray|ops))/;

export function mayReadFiles({ records }: CapturedFunction): boolean {
  return records.some((record) => {
    if (record.kind === 'function') return /\b(loadModel|import|getBuiltinModule)\b/.test(record.source);
    if (record.kind === 'named')
      return record.module !== null && !FILE_FREE.test([record.module, ...record.path].join(' '));
    return record.kind === 'require' || (record.kind === 'namespace' && !FILE_FREE.test(record.module));
  });
}

/** Files that import only each other can read nothing. */
export const modulesMayReadFiles = ({ codes, gaps }: ImportGraph): boolean =>
  gaps.length > 0 || codes.some(({ imports }) => imports.some(({ pattern }) => !pattern.startsWith('.')));

export function addDataReadBy(graph: ImportGraph, reads: FileRead[]): void {
  const isCode = (path: string): boolean => existsSync(path) && graph.files.has(realpathSync(path));
  const data = reads.filter(([path]) => !isCode(path) && !TSX_CACHE.test(path));
  for (const path of graph.files.keys()) readsByModule.set(path, [...(readsByModule.get(path) ?? []), ...data]);
}

export async function noticingData<T>(graph: ImportGraph, load: () => Promise<T>): Promise<T> {
  // Tracing slows the thread's promises.
  if (!modulesMayReadFiles(graph)) return load();
  const reads: FileRead[] = [];
  const loaded = await withReads(reads, load);
  addDataReadBy(graph, reads);
  return loaded;
}

/** A function that keeps what it reads does so early. One that goes on reading has a file for each element. */
const TRACED_CALLS = 1024;
const TRACED_FILES = 256;

/** Tells `onReads` of the files that the first calls read, as the function may remember them for all later ones. */
export function noticingMemos(call: Callable, onReads: (reads: FileRead[]) => void): Callable {
  const [known, rewrites] = [new Set<string>(), new Rewrites()];
  let calls = 0;
  const finish = (trace: FileTrace): void => {
    const reads = trace
      .take()
      .map((read) => rewrites.label(read))
      .filter((read) => !known.has(read.join()) && known.add(read.join()));
    trace.close();
    if (reads.length > 0) onReads(reads);
  };
  return (...args) => {
    if (calls === TRACED_CALLS || known.size >= TRACED_FILES) return call(...args);
    calls++;
    const trace = new FileTrace();
    let result: unknown;
    try {
      result = trace.run(() => call(...args));
      return result instanceof Promise ? result.finally(() => finish(trace)) : result;
    } finally {
      if (!(result instanceof Promise)) finish(trace);
    }
  };
}
