// Hive, Spark and pyarrow keep a column's value in a folder's name, as in year=2024/part-0.parquet.
import { unescape } from 'node:querystring';
import type { ColumnType, TableIndex } from '../../graph/file-args';
import { withoutQuery } from '../../util/urls';
import { scalar } from './column-type';

export type Partition = TableIndex['files'][number]['partition'];

const NO_VALUE = '__HIVE_DEFAULT_PARTITION__';
const INTEGER = /^(0|-?[1-9]\d{0,14})$/;

function textsIn(path: string): Map<string, string | null> {
  const pairs = withoutQuery(path)
    .split('/')
    .slice(0, -1)
    .flatMap((folder) => (/^[^=]+=/.test(folder) ? [folder.split(/=(.*)/s).map((part) => unescape(part))] : []));
  return new Map(pairs.map(([name, value]) => [name, value === NO_VALUE ? null : value]));
}

/** The fields of each file. One whose values are all integers gives numbers, and any other strings. */
export function partitionsOf(paths: readonly string[]): { partitions: Partition[]; types: Map<string, ColumnType> } {
  const [texts, textual, types] = [paths.map(textsIn), new Set<string>(), new Map<string, ColumnType>()];
  for (const [name, value] of texts.flatMap((own) => [...own])) {
    if (value !== null && !INTEGER.test(value)) textual.add(name);
    types.set(name, scalar(textual.has(name) ? 'string' : 'float64'));
  }
  const partitions = texts.map((own) =>
    Object.fromEntries(
      [...own].map(([name, value]) => [name, value === null || textual.has(name) ? value : Number(value)]),
    ),
  );
  return { partitions, types };
}
