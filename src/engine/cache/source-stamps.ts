import { createHash } from 'node:crypto';
import type { ImageList } from '../../graph/file-args';
import { attachmentsOf, type GraphNode, listedPaths } from '../../graph/node';
import { isWhollyDigested } from '../../sources/frozen';
import { pathAt } from '../../sources/image-folder';
import { isAllowed } from '../../util/confinement';
import { nextTurn, turnIsOver } from '../../util/event-loop';
import { Stamper } from '../../util/files/stamps';
import { untraced } from '../../util/files/trace';
import { isUrl } from '../../util/urls';

function* imagePaths(images: ImageList): Generator<string> {
  for (let at = 0; at < images.sizes.data.length; at++) yield pathAt(images, at);
}

/** The files of a source that its graph does not pin down, as they are not checked against a digest when read. */
async function unpinnedFiles(node: GraphNode): Promise<Iterable<string>> {
  if (node.op === 'imageFolder') return imagePaths(await node.data.load());
  if (node.op === 'slices') return node.files ? listedPaths(await node.data.load()) : [];
  return (attachmentsOf(node).files ?? []).filter((file) => !isWhollyDigested(file)).map(({ path }) => path);
}

/** A hash that changes with any file of these nodes' sources, as it is now on this machine. It reads none of them. */
export async function stampSources(nodes: readonly GraphNode[], onStep: () => void): Promise<string> {
  const [hash, stamper] = [createHash('sha256'), new Stamper()];
  for (const node of nodes) {
    // The graph pins each object to a version.
    for (const file of attachmentsOf(node).files ?? []) if (!isWhollyDigested(file)) hash.update(file.version ?? '');
    for (const path of await unpinnedFiles(node)) {
      if (isUrl(path)) continue;
      hash.update(`${isAllowed(path) ? untraced(() => stamper.stamp(path).stamp) : ''}\0`);
      if (turnIsOver()) await nextTurn().then(onStep);
    }
  }
  return hash.digest('hex');
}
