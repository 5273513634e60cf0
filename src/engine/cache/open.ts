import { attachmentsOf, type GraphNode, type NodeOf } from '../../graph/node';
import { nodesOf, optionOf, pinsItsSeed } from '../../graph/walk';
import { currentTrace, FileTrace, noteReads, untraced } from '../../util/files/trace';
import { notice } from '../../util/notice';
import type { Keys } from '../../rpc/protocol';
import type { Blocks } from '../blocks/block';
import { tracedBy } from '../blocks/streams';
import { iterationOf, type Run } from '../plan/stage';
import { withSeed } from '../random/keys';
import { borrowStore, DiskStore, returnStore } from './disk-store';
import { CacheLocator } from './locate';
import { ReadLog } from './read-log';
import { type CacheStore, memoryStore, type Values } from './store';

export interface OpenCache {
  store: CacheStore;
  /** How to run the input. */
  inner: Run;
  inMemory: boolean;
  /** What the input gives must pass through this before it is stored. */
  traced: (blocks: Blocks) => Blocks;
}

interface Stores {
  entries: CacheStore;
  log: Values;
  inMemory: boolean;
  release?: () => void;
}

/** The parts of a graph by which its sources' files are known when they are opened. */
export const sourcePartsOf = (nodes: readonly GraphNode[]): Set<object> =>
  new Set(
    nodes.flatMap((node): object[] => (node.op === 'imageFolder' ? [node.data] : (attachmentsOf(node).files ?? []))),
  );

/** Stores nothing before the files that it came from are in the log. */
function loggingFirst(store: CacheStore, logReads: () => boolean): CacheStore {
  const guard = (values: Values): Values => ({
    get: (key) => values.get(key),
    put: (entries, frozen) => entries.length === 0 || (logReads() && values.put(entries, frozen)),
  });
  return {
    ...guard(store),
    draft(name) {
      const draft = store.draft(name);
      return { ...guard(draft), discard: () => draft.discard() };
    },
  };
}

function storeOpener(node: NodeOf<'cache'>, locator: CacheLocator): (run: Run, variant: string) => Promise<Stores> {
  const { directory, maxBytes } = node.args;
  const unnamed = new Map<string, DiskStore>();
  let memory: { space: string; views: Map<string, unknown> } | undefined;

  return async ({ host }, variant) => {
    // A worker's graph outlives the program that sent it.
    if (directory === undefined || (locator.isUncheckable && host.jobId !== undefined)) {
      const space = await locator.inMemory(host);
      if (memory?.space !== space) memory = { space, views: new Map() };
      const storeOf = (prefix: string, views: Map<string, unknown>) => memoryStore(space, prefix, maxBytes, views);
      return { entries: storeOf(variant, memory.views), log: storeOf('', new Map()), inMemory: true };
    }
    if (locator.isUncheckable) {
      if (unnamed.size === 0) notice(KEPT_FOR_THIS_RUN);
      const store = unnamed.get(variant) ?? DiskStore.unnamed(directory);
      unnamed.set(variant, store);
      return { entries: store, log: store, inMemory: false };
    }
    const store = borrowStore(await locator.onDisk(host, directory, variant), iterationOf(host));
    return { entries: store, log: store, inMemory: false, release: () => returnStore(store, iterationOf(host)) };
  };
}

const KEPT_FOR_THIS_RUN =
  'cache(directory) after fromDatasetId() or a shared job serves this run only, as it cannot check what the workers ' +
  'read. To keep the elements between runs, put it in the pipeline that the workers run';

/** Gives the keys under which a cache's input runs. */
export function cachedKeysOf(node: NodeOf<'cache'>): (keys: Keys) => Keys {
  let pinned: boolean | undefined;
  return (keys) => {
    const { seed, seeded, branch } = withSeed(keys, optionOf(node, 'seed'));
    pinned ??= nodesOf(node).some(pinsItsSeed);
    // A drawn seed would make every process miss what the others stored.
    return { seed: seeded || pinned ? seed : 0, seeded, branch: seeded ? branch : 0, epoch: 0, pass: 0 };
  };
}

/** Gives a function that runs `read` on the node's cache, which holds nothing that is out of date. */
export function cacheReader(node: NodeOf<'cache'>): (run: Run, read: (cache: OpenCache) => Blocks) => Blocks {
  const keysOf = cachedKeysOf(node);
  let parts: ReturnType<typeof prepare> | undefined;
  // Not while planning, which a long chain of caches would make quadratic.
  const prepare = () => {
    const locator = new CacheLocator(node);
    const { nodes } = locator;
    const covered = nodes.some((before) => attachmentsOf(before).fn) ? sourcePartsOf(nodes) : undefined;
    return { openStores: storeOpener(node, locator), covered };
  };

  return async function* (run, read) {
    const { openStores, covered } = (parts ??= prepare());
    const keys = keysOf(run.keys);
    const { entries, log, inMemory, release } = await untraced(() =>
      openStores(run, `${keys.seed}:${keys.branch}:${run.roundSize ?? 1}:`),
    );

    const [writer, reader] = [new ReadLog(log), new ReadLog(log)];
    let trace: FileTrace | undefined;
    let logIsWhole = true;
    const blocks = read({
      store: loggingFirst(entries, () => (logIsWhole &&= writer.append(trace?.take() ?? []))),
      inner: { ...run, keys },
      inMemory,
      traced: (made) => (covered ? tracedBy((trace ??= new FileTrace(covered)), made) : made),
    });
    try {
      for await (const block of blocks) {
        // A later cache depends on the files behind this one, though they are not read again.
        if (currentTrace()) for (const reads of reader.unread()) noteReads(reads);
        yield block;
      }
    } finally {
      trace?.close();
      release?.();
    }
  };
}
