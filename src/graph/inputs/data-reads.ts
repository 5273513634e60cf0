// A module may read a vocabulary or a table as it loads, and is then as old as that file.
import { existsSync, realpathSync } from 'node:fs';
import { type FileRead, firstChange, withReads } from '../../util/file-trace';
import type { ImportGraph } from './import-graph';

const TSX_CACHE = /[\\/]tsx-[^\\/]+([\\/][^\\/]+)?$/;

/** By the path of each file that was being loaded. Which of them did the reading is not known. */
const readsByModule = new Map<string, FileRead[]>();

/** The data that a graph's files read when this thread loaded them. */
export function dataReadBy({ files }: ImportGraph): FileRead[] {
  return [...new Set([...files.keys()].flatMap((path) => readsByModule.get(path) ?? []))];
}

/** Whether that data has changed, in which case it is forgotten, as the files must be loaded again. */
export function dropChangedData(graph: ImportGraph): boolean {
  if (firstChange(dataReadBy(graph)) === undefined) return false;
  for (const path of graph.files.keys()) readsByModule.delete(path);
  return true;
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
