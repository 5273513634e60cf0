import { hostname } from 'node:os';
import { attachmentsOf, type GraphNode, type NodeOf } from '../../graph/node';
import { fingerprintOf, signaturesOf } from '../../graph/signature';
import { isService, nodesOf } from '../../graph/walk';
import { native } from '../../native/addon';
import { type Host, iterationOf } from '../plan/stage';
import { borrowStore, cacheFileOf, isOnNetwork, returnStore } from './disk-store';
import { ReadLog } from './read-log';
import { stampSources } from './source-stamps';
import { freshPartOf, oncePerIteration, spaceOf } from './spaces';
import { memoryStore } from './store';
import { isFreshVersion1 } from './version-1';

/** A fingerprint leaves services out, but where one stands and how it is read can change what comes after it. */
function servicesIn(nodes: readonly GraphNode[]): string {
  return nodes
    .map((node, at) =>
      isService(node) ? [at, node.args.processingMode, node.args.jobName, node.args.consumerIndex, ''].join() : '',
    )
    .join('');
}

/** Finds, once for each iteration, the store that was filled from what a cache's input depends on now. */
export class CacheLocator {
  readonly nodes: readonly GraphNode[];
  /** What lies behind a dataset id is not known here, and a shared job may tell another reader of its files. */
  readonly isUncheckable: boolean;
  // A function may use what it captures as scratch, so it counts as it was before it first ran.
  #fingerprint: string | undefined;
  #hiddenInputs: Promise<string[]> | undefined;

  constructor(private readonly node: NodeOf<'cache'>) {
    this.nodes = nodesOf(node.inputs[0]);
    this.isUncheckable = this.nodes.some(
      (before) => before.op === 'registered' || (isService(before) && before.args.jobName !== undefined),
    );
  }

  /** The name of a space in native memory. */
  inMemory(host: Host): Promise<string> {
    return oncePerIteration(this.node, host, 'memory', async (onStep) => {
      const key = (await stampSources(this.nodes, onStep)) + (this.isUncheckable ? (host.jobId ?? '') : '');
      const isFresh = async (part: string): Promise<boolean> =>
        (await new ReadLog(memoryStore(part, '', 0, new Map())).firstChange(onStep)) === undefined;
      return freshPartOf(spaceOf(this.node, host), key, isFresh);
    });
  }

  /** The path of a file. `variant` stands for the seed and whatever else of the run decides the elements. */
  onDisk(host: Host, directory: string, variant: string): Promise<string> {
    return oncePerIteration(this.node, host, variant, async (onStep) => {
      this.#fingerprint ??= fingerprintOf(signaturesOf(this.node.inputs[0])) + servicesIn(this.nodes);
      const pipeline = native.fingerprint(variant + this.#fingerprint + (isOnNetwork(directory) ? hostname() : ''));
      const hidden = await this.#findHiddenInputs();
      const earlier = cacheFileOf(directory, pipeline, 1);
      if (hidden.join('') === '' && (await isFreshVersion1(earlier, this.nodes))) return earlier;

      // Which files the functions read shows only in a cache. One that is out of date leads to the name of the next.
      for (let name = native.fingerprint([pipeline, hidden, await stampSources(this.nodes, onStep)]); ;) {
        const store = borrowStore(cacheFileOf(directory, name), iterationOf(host));
        const change = await new ReadLog(store)
          .firstChange(onStep)
          .finally(() => returnStore(store, iterationOf(host)));
        if (change === undefined) return store.path;
        name = native.fingerprint([name, change]);
      }
    });
  }

  #findHiddenInputs(): Promise<string[]> {
    const functions = this.nodes.flatMap((node) => attachmentsOf(node).fn ?? []);
    return (this.#hiddenInputs ??= Promise.all(functions.map((fn) => fn.hiddenInputs())).catch((error: unknown) => {
      this.#hiddenInputs = undefined;
      throw error;
    }));
  }
}
