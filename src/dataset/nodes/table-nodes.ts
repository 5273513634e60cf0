import { whereNode } from '../../engine/operators/where';
import { someConditions, type Where } from '../../graph/condition';
import type { TableArgs } from '../../graph/file-args';
import type { GraphNode } from '../../graph/node';
import type { Paths } from '../../sources/paths';
import { describeTable } from '../../sources/tables/describe';
import { aName, listOf } from '../../util/checks';
import { optionsOf } from './file-nodes';

export interface TableOptions {
  /** The columns to read. Default: all. */
  columns?: readonly string[];
  /** Keeps the rows that meet all of these. Row groups and folders that cannot are never read. */
  where?: readonly Where[];
}

export function tableNode(format: TableArgs['format'], paths: Paths, given: unknown): GraphNode {
  const options = optionsOf(given, `${format}()`, { columns: listOf(aName), where: someConditions });
  const { node, conditions, kept } = describeTable(paths, format, options);
  return whereNode(node, conditions, kept);
}
