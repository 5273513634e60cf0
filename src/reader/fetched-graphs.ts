import { plan } from '../engine/plan';
import { whyUnrepeatable } from '../engine/repeatable';
import { FeedError } from '../errors';
import type { GraphNode } from '../graph/node';
import { fingerprintOf, shortHash, signaturesOf } from '../graph/signature';

/** What an iteration's dataset ids stand for. An id can be registered anew, so a saved state needs more than the id. */
export class FetchedGraphs {
  whyUnrepeatable: string | undefined;
  /** A hash of the id, and then one of the pipeline. */
  readonly #entries: Set<string>;
  readonly #saved: readonly string[];

  constructor(saved: readonly string[] = []) {
    this.#saved = saved;
    this.#entries = new Set(saved);
  }

  list(): string[] | undefined {
    return this.#entries.size > 0 ? [...this.#entries] : undefined;
  }

  /** Throws if the state that is being resumed knew another pipeline by this id. */
  add(datasetId: string, root: GraphNode, deterministic: boolean | undefined): void {
    const key = shortHash(datasetId);
    const entry = key + shortHash(fingerprintOf(signaturesOf(root)));
    if (this.#saved.some((saved) => saved.startsWith(key) && saved !== entry)) {
      throw new FeedError(
        'FAILED_PRECONDITION',
        `The state belongs to another pipeline: the dataset id "${datasetId}" has since been registered with other ` +
          'operators, functions, data or files. Register the one that saved it, or start the epoch over',
      );
    }
    this.#entries.add(entry);
    this.whyUnrepeatable ??= whyUnrepeatable(root, plan, deterministic, true);
  }
}
