import { existsSync, statSync } from 'node:fs';
import { stepsOf } from '../../graph/builtin';
import type { UserFunction } from '../../graph/function-types';
import { mayReadFiles } from '../../graph/modules/data-reads';
import { attachmentsOf, type GraphNode } from '../../graph/node';
import { isWhollyDigested } from '../../sources/frozen';
import { isAllowed } from '../../util/confinement';

// A cache of version 1 is known by its pipeline's fingerprint alone, and has no record of the files behind it.

async function isSelfContained(fn: UserFunction): Promise<boolean> {
  try {
    const portable = await fn.portable().load();
    return 'inline' in portable && !mayReadFiles(portable.inline) && (await fn.hiddenInputs()) === '';
  } catch {
    // It cannot be captured, so what it uses is not known.
    return false;
  }
}

/** Files of this size are looked through when a dataset is built, which finds what was once misread in silence. */
const SAMPLED_BYTES = 64 << 10;

/** Whether the release that wrote version 1 may have read or decoded other elements than this one does. */
function mayDiffer(node: GraphNode, dropsErrors: boolean): boolean {
  if (node.op === 'builtin') return stepsOf(node.args.tree).some(({ name }) => name === 'decodeImage');
  if (node.op !== 'records' || !['csv', 'webDataset'].includes(node.args.format)) return false;
  const bytes = node.files.reduce((sum, file) => sum + file.bytes, 0);
  return dropsErrors || (node.args.count === undefined && bytes > SAMPLED_BYTES);
}

/** Whether there is such a cache at `path`, and it can be shown to hold what these nodes give now. */
export async function isFreshVersion1(path: string, nodes: readonly GraphNode[]): Promise<boolean> {
  if (!existsSync(path)) return false;
  const madeMs = statSync(path).birthtimeMs;
  // A file that changed later may have been overwritten while the cache was filled, and then restored.
  const isOlder = (file: string): boolean =>
    isAllowed(file) && (statSync(file, { throwIfNoEntry: false })?.ctimeMs ?? Infinity) <= madeMs;
  const dropsErrors = nodes.some(({ op }) => op === 'ignoreErrors');
  for (const node of nodes) {
    if (mayDiffer(node, dropsErrors)) return false;
    const { fn, files = [] } = attachmentsOf(node);
    if (!files.every((file) => isWhollyDigested(file) && isOlder(file.path))) return false;
    if (fn && !(await isSelfContained(fn))) return false;
  }
  return true;
}
