import { FeedError } from '../../errors';
import type { GraphNode } from '../../graph/node';
import { freezeByFooters } from '../../sources/frozen';
import { MANIFEST_NAME, PLAN_NAME, readManifest } from '../../sources/saved/manifest';
import { damaged } from '../../sources/storage';
import { describeTable } from '../../sources/tables/describe';
import { lookUp } from '../../storage/listing';
import { isUrl } from '../../util/urls';
import { rangeNode } from '../nodes/source-nodes';
import { folderOf } from './save';

export function loadNode(path: unknown): GraphNode {
  const folder = folderOf(path, 'load()');
  if (!folder.has(MANIFEST_NAME)) {
    throw folder.has(PLAN_NAME)
      ? new FeedError(
          'FAILED_PRECONDITION',
          `The save in ${folder.path} has not finished. Run the same save() again, which keeps what is done`,
        )
      : new FeedError('NOT_FOUND', `load() found no save in ${folder.path}. Name the folder that save() was given`);
  }
  const { format, parts, bytesPerRow } = readManifest(folder);
  if (parts.length === 0) return rangeNode(0, undefined, 1);
  const [paths, counts] = [parts.map(([name]) => folder.pathOf(name)), parts.map(([, count]) => count)];
  if (format === 'parquet') {
    const { node } = describeTable(paths, 'parquet', {});
    const count = counts.reduce((sum, own) => sum + own);
    if (node.args.count !== count)
      throw damaged(folder.path, `it has ${node.args.count} rows, and its manifest says ${count}`);
    return node;
  }
  lookUp(paths.filter(isUrl));
  return { op: 'saved', inputs: [], args: { counts, bytesPerRow }, files: freezeByFooters(paths).files };
}
