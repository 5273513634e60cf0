import { FeedError, messageOf } from '../../errors';
import type { GraphNode } from '../../graph/node';
import { isService, nodesOf } from '../../graph/walk';
import type { Blocks } from '../blocks/block';
import { plan } from '../plan/plan';
import { hearingIgnored, type Run } from '../plan/stage';
import { BARREN_REPEAT } from './merged-splits';

/** A reader of a shared job may by chance get only a few elements, and those bad. */
const MIN_SHARED_ERRORS = 100;

/** How many errors, with no element between them, show that every element fails. */
function proofOfFailure(root: GraphNode): number {
  const nodes = nodesOf(root);
  if (!nodes.some((node) => isService(node) && node.args.jobName !== undefined)) return 1;
  const sizes = nodes.flatMap((node) => (node.op === 'ignoreErrors' ? (plan(node.inputs[0]).cardinality ?? []) : []));
  return Math.max(1, Math.min(MIN_SHARED_ERRORS, ...sizes));
}

const isRound = (count: number): boolean => Number.isInteger(Math.log10(count));

/** The errors that `ignoreErrors()` drops in one epoch. */
export class IgnoredErrors {
  count = 0;
  #first: FeedError | undefined;

  constructor(private readonly onNotice?: (message: string) => void) {}

  add(error: FeedError): void {
    this.#first ??= error;
    if (!isRound(++this.count)) return;
    const dropped = this.count === 1 ? 'an element' : `${this.count} elements so far; the latest`;
    this.onNotice?.(`ignoreErrors() dropped ${dropped}: ${error.message}`);
  }

  reportTotal(): void {
    if (this.count > 1 && !isRound(this.count)) this.onNotice?.(`ignoreErrors() dropped ${this.count} elements in all`);
  }

  /** A whole epoch of `root`. If it has errors and no element, the fault is the pipeline's and not the data's. */
  async *unlessAllDropped(root: GraphNode, blocks: Blocks): Blocks {
    let empty = true;
    try {
      for await (const block of blocks) {
        empty = false;
        yield block;
      }
    } catch (error) {
      if (empty && messageOf(error).includes(BARREN_REPEAT)) this.#failIfProven(root);
      throw error;
    }
    if (empty) this.#failIfProven(root);
  }

  #failIfProven(root: GraphNode): void {
    if (!this.#first || this.count < proofOfFailure(root)) return;
    throw new FeedError(
      'FAILED_PRECONDITION',
      `The epoch has no element, and ignoreErrors() dropped ${this.count}. The first error: ${this.#first.message}`,
      { cause: this.#first },
    );
  }
}

/** Reads a whole epoch of `root`, for a host that does not count the errors itself. */
export function failingIfAllDropped(root: GraphNode, run: Run, read: (run: Run) => Blocks): Blocks {
  const ignored = new IgnoredErrors();
  return ignored.unlessAllDropped(root, read(hearingIgnored(run, (error) => ignored.add(error))));
}
