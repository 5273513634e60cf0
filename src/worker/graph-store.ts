import { recycleElement } from '../element/nest';
import type { Element } from '../element/types';
import { FeedError, hasCode, messageOf } from '../errors';
import { checkCodeOf, digestsOf, familyOf } from '../graph/manifest';
import { native } from '../native/addon';
import { isTransient, request } from '../rpc/calls';
import type { DispatcherLocator } from '../rpc/dispatcher-locator';
import type { Network } from '../rpc/network';
import { dispatcherMethods } from '../rpc/protocol';
import { briefly } from '../rpc/wait-monitor';
import type { ConfinementOptions } from '../util/confinement';
import { blobSpace, CONTENT_KEY, graphSpace } from './orders';

/** What the server's thread knows of a graph. */
export interface GraphFacts {
  /** Those that it imports. */
  modules: string;
  family: string;
  /** Of the graph up to a node. */
  digestAt(place: number): string | undefined;
}

/** Fetches each graph and blob once, into native memory that all of a worker's threads read. */
export class GraphStore {
  readonly #graphs = new Map<string, Promise<GraphFacts>>();
  readonly #blobs = new Map<string, { fetched: Promise<void>; graphIds: Set<string> }>();

  constructor(
    private readonly network: Network,
    private readonly dispatcher: DispatcherLocator,
    private readonly workerId: string,
    private readonly signal: AbortSignal,
    private readonly allowCode: ConfinementOptions['allowCode'],
  ) {}

  /** Resolves when a graph can run. UNAVAILABLE means "not yet". */
  load(graphId: string): Promise<GraphFacts> {
    let loading = this.#graphs.get(graphId);
    if (!loading) {
      loading = this.#fetchGraph(graphId).catch((cause: unknown) => {
        this.#graphs.delete(graphId);
        // A reader registers its graph again when it finds that a restarted dispatcher has lost it.
        if (!isTransient(cause) && !hasCode(cause, 'NOT_FOUND')) throw cause;
        const reason = hasCode(cause, 'NOT_FOUND') ? messageOf(cause) : briefly(cause);
        throw new FeedError(
          'UNAVAILABLE',
          `it cannot get the graph from the dispatcher at ${this.dispatcher.address}: ${reason}`,
          { cause },
        );
      });
      this.#graphs.set(graphId, loading);
    }
    return loading;
  }

  drop(graphId: string): void {
    this.#graphs.delete(graphId);
    native.dropShared(graphSpace(this.workerId, graphId));
    for (const [blobId, { graphIds }] of this.#blobs) {
      if (!graphIds.delete(graphId) || graphIds.size > 0) continue;
      this.#blobs.delete(blobId);
      native.dropShared(blobSpace(this.workerId, blobId));
    }
  }

  dropAll(): void {
    native.dropShared(`${this.workerId}/`);
  }

  async #fetchGraph(graphId: string): Promise<GraphFacts> {
    const { manifest, blobIds } = await request(
      this.network,
      this.dispatcher.address,
      dispatcherMethods.getGraph,
      { graphId },
      this.signal,
    );
    const modules = checkCodeOf(manifest, this.allowCode);
    for (const blobId of blobIds) {
      const blob = this.#blobs.get(blobId) ?? { fetched: this.#fetchBlob(blobId), graphIds: new Set() };
      this.#blobs.set(blobId, blob);
      blob.graphIds.add(graphId);
      await blob.fetched;
    }
    native.share(graphSpace(this.workerId, graphId), CONTENT_KEY, manifest);
    let digests: string[] | undefined;
    return { modules, family: familyOf(manifest), digestAt: (place) => (digests ??= digestsOf(manifest)).at(place) };
  }

  async #fetchBlob(blobId: string): Promise<void> {
    try {
      const value = await request(
        this.network,
        this.dispatcher.address,
        dispatcherMethods.getBlob,
        { blobId },
        this.signal,
      );
      native.share(blobSpace(this.workerId, blobId), CONTENT_KEY, value);
      // The shared copy alone then holds the memory, and dropping it does not wait for this thread's collector.
      recycleElement(value as Element);
    } catch (error) {
      this.#blobs.delete(blobId);
      throw error;
    }
  }
}
