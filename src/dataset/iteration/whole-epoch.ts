import { optionsNode } from '../../engine/operators/options';
import type { GraphNode } from '../../graph/node';
import { DrawnSeed } from './drawn-seed';
import { DatasetIterator } from './iterator';

/** A pipeline's first epoch, for work that ends where the pipeline runs: on the service that runs all of it, if one does. */
export class WholeEpoch {
  /** The pipeline without that service. */
  readonly input: GraphNode;
  readonly #place: (node: GraphNode) => GraphNode = (node) => node;

  constructor(root: GraphNode) {
    let last = root;
    while (last.op === 'prefetch') [last] = last.inputs;
    if (last.op === 'distribute') {
      // Whatever its readers share, this is one whole epoch.
      const args = {
        ...last.args,
        processingMode: 'distributed_epoch',
        jobName: undefined,
        consumerIndex: undefined,
        numConsumers: undefined,
      } as const;
      const service = last;
      this.#place = (node) => ({ ...service, args, inputs: [node] });
      [last] = last.inputs;
    }
    this.input = last;
  }

  /** What `end` makes of the elements, in order. */
  run<T>(end: (input: GraphNode) => GraphNode, seed: number): DatasetIterator<T> {
    const root = this.#place(optionsNode(end(this.input), { deterministic: true }));
    return new DatasetIterator<T>(root, { nextEpoch: 0, drawn: new DrawnSeed(seed) }, {});
  }
}
