// Hive, Spark and pyarrow keep a column's value in a folder's name, as in year=2024/part-0.parquet.
import { unescape } from 'node:querystring';
import type { ColumnType, TableIndex } from '../../graph/file-args';
import { withoutQuery } from '../../util/urls';
import { scalar } from './column-type';

export type Partition = TableIndex['files'][number]['partition'];

const NO_VALUE = '__HIVE_DEFAULT_PARTITION__';
const INTEGER = /^(0|-?[1-9]\d{0,14})$/;

const foldersOf = (path: string): string[] => withoutQuery(path).split('/').slice(0, -1);

function textsIn(folders: string[]): Map<string, string | null> {
  const pairs = folders.flatMap((folder) =>
    /^[^=]+=/.test(folder) ? [folder.split(/=(.*)/s).map((part) => unescape(part))] : [],
  );
  return new Map(pairs.map(([name, value]) => [name, value === NO_VALUE ? null : value]));
}

/**
 * The keys that are columns without being asked for. A folder above those that the user named is where the table lies, as
 * in runs/lr=0.1/table. Of paths that were named one by one, all must have the key.
 */
function usualKeys(patterns: string[], files: string[][]): string[] {
  const all = [...patterns.map((pattern) => withoutQuery(pattern).split('/')), ...files];
  let base = 0;
  while (base < all[0].length && all.every((folders) => folders[base] === all[0][base])) base++;
  const below = files.map((folders) => textsIn(folders.slice(base)));
  const keys = [...new Set(below.flatMap((own) => [...own.keys()]))];
  return patterns.length === 1 ? keys : keys.filter((key) => below.every((own) => own.has(key)));
}

export interface Partitions {
  byPath: Map<string, Partition>;
  /** A key whose values are all integers gives numbers, and any other strings. */
  types: Map<string, ColumnType>;
  usual: Set<string>;
}

/** `paths` are the files that the absolute `patterns` match. A file gets null for a key that its folders lack. */
export function partitionsOf(patterns: string[], paths: readonly string[]): Partitions {
  const files = paths.map(foldersOf);
  const [texts, textual, types] = [files.map(textsIn), new Set<string>(), new Map<string, ColumnType>()];
  for (const [name, value] of texts.flatMap((own) => [...own])) {
    if (value !== null && !INTEGER.test(value)) textual.add(name);
    types.set(name, scalar(textual.has(name) ? 'string' : 'float64'));
  }
  const partitionOf = (own: Map<string, string | null>): Partition =>
    Object.fromEntries(
      Array.from(types.keys(), (name) => {
        const value = own.get(name) ?? null;
        return [name, value === null || textual.has(name) ? value : Number(value)];
      }),
    );
  const byPath = new Map(paths.map((path, at) => [path, partitionOf(texts[at])]));
  return { byPath, types, usual: new Set(usualKeys(patterns, files)) };
}
