import { plan } from '../engine/plan/plan';
import { whyUnrepeatable } from '../engine/plan/repeatable';
import { FeedError } from '../errors';
import { deserializeGraph, type NumberedGraph } from '../graph/manifest';
import type { GraphNode } from '../graph/node';
import { fingerprintOf, shortHash, signaturesOf } from '../graph/signature';
import { defaultsToSeedZero } from '../graph/walk';
import { request } from '../rpc/calls';
import { dispatcherMethods } from '../rpc/protocol';
import { withRetries } from '../rpc/wait-monitor';
import type { JobConnection } from './job-connection';

export async function fetchGraph({ env, dispatcher, waitOptions, work }: JobConnection): Promise<NumberedGraph> {
  const { graphId } = work;
  const { manifest } = await withRetries(waitOptions, dispatcher, (signal) =>
    request(env.network, dispatcher.address, dispatcherMethods.getGraph, { graphId }, signal),
  );
  return deserializeGraph(
    manifest,
    (blobId) =>
      withRetries(waitOptions, dispatcher, (signal) =>
        request(env.network, dispatcher.address, dispatcherMethods.getBlob, { blobId }, signal),
      ),
    env.credentials,
  );
}

/** What an iteration's dataset ids stand for. An id can be registered anew, so a saved state needs more than the id. */
export class FetchedGraphs {
  whyUnrepeatable: string | undefined;
  /** A hash of the id, one of the pipeline, and a 0 if that uses seed 0 in place of the reader's. */
  readonly #entries: Set<string>;
  readonly #saved: readonly string[];

  constructor(saved: readonly string[] = []) {
    this.#saved = saved;
    this.#entries = new Set(saved);
  }

  list(): string[] | undefined {
    return this.#entries.size > 0 ? [...this.#entries] : undefined;
  }

  /** Throws if the state that is being resumed knew another pipeline by this id. An older one ran it on its own seed. */
  add(datasetId: string, root: GraphNode, deterministic: boolean | undefined): { keepsDrawnSeed: boolean } {
    const key = shortHash(datasetId);
    const entry = key + shortHash(fingerprintOf(signaturesOf(root)));
    if (this.#saved.some((saved) => saved.startsWith(key) && !saved.startsWith(entry))) {
      throw new FeedError(
        'FAILED_PRECONDITION',
        `The state belongs to another pipeline: the dataset id "${datasetId}" has since been registered with other ` +
          'operators, functions, data or files. Register the one that saved it, or start the epoch over',
      );
    }
    const keepsDrawnSeed = this.#saved.includes(entry);
    this.#entries.add(keepsDrawnSeed || !defaultsToSeedZero(root) ? entry : `${entry}0`);
    this.whyUnrepeatable ??= whyUnrepeatable(root, plan, deterministic, true);
    return { keepsDrawnSeed };
  }
}
