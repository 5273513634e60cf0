// A module may read a vocabulary or a table as it loads, and is then as old as that file.
import { existsSync, realpathSync } from 'node:fs';
import { createRequire } from 'node:module';
import { type FileRead, firstChange, withReads } from '../../util/file-trace';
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
  const changed = dataReadBy(graph).flatMap((read) => (firstChange([read]) === undefined ? [] : [read[0]]));
  // Code that was imported by a computed name cannot be loaded again, so it stays changed.
  if (changed.length > 0 && !changed.some(isImported))
    for (const path of graph.files.keys()) readsByModule.delete(path);
  return changed;
}

export async function noticingData<T>(graph: ImportGraph, load: () => Promise<T>): Promise<T> {
  // Tracing slows the thread's promises, and files that import only each other can read nothing.
  if (graph.codes.every(({ imports }) => imports.every(({ pattern }) => pattern.startsWith('.')))) return load();
  const reads: FileRead[] = [];
  const loaded = await withReads(reads, load);
  const isCode = (path: string): boolean => existsSync(path) && graph.files.has(realpathSync(path));
  const data = reads.filter(([path]) => !isCode(path) && !TSX_CACHE.test(path));
  for (const path of graph.files.keys()) readsByModule.set(path, [...(readsByModule.get(path) ?? []), ...data]);
  return loaded;
}
