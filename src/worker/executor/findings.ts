import type { Blocks } from '../../engine/blocks/block';
import { tracedBy } from '../../engine/blocks/streams';
import { sourcePartsOf } from '../../engine/cache/open';
import type { Host } from '../../engine/plan/stage';
import type { NumberedGraph } from '../../graph/manifest';
import type { GraphNode } from '../../graph/node';
import type { WorkerFrame } from '../../rpc/protocol';
import { type ErrorData, toErrorData } from '../../util/error-data';
import { FileTrace } from '../../util/files/trace';
import { onAbort } from '../../util/signals';

const partsByGraph = new WeakMap<NumberedGraph, Set<object>>();

/** What a run finds out beside its elements. Its reader hears of each thing no later than of the element concerned. */
export class Findings implements Pick<Host, 'onIgnored' | 'onRandomFilter'> {
  readonly ignored: ErrorData[] = [];
  readonly #randomFilters = new Set<GraphNode>();
  #filtersSent = 0;
  #trace: FileTrace | undefined;

  constructor(private readonly graph: NumberedGraph) {}

  readonly onIgnored = (error: Error): void => void this.ignored.push(toErrorData(error));
  readonly onRandomFilter = (node: GraphNode): void => void this.#randomFilters.add(node);

  /** For a reader that fills a cache. It checks the sources' own files for itself. */
  traceFiles(until: AbortSignal): void {
    const parts = partsByGraph.get(this.graph) ?? sourcePartsOf([...this.graph.placeOf.keys()]);
    partsByGraph.set(this.graph, parts);
    const trace = (this.#trace = new FileTrace(parts));
    onAbort(until, () => trace.close());
  }

  /** The run's blocks must pass through this. */
  watch(blocks: Blocks): Blocks {
    return this.#trace ? tracedBy(this.#trace, blocks) : blocks;
  }

  /** Moves what is new into a frame. */
  drainInto(frame: WorkerFrame): void {
    if (this.ignored.length > 0) frame.ignored = this.ignored.splice(0);
    const reads = this.#trace?.take() ?? [];
    if (reads.length > 0) frame.reads = JSON.stringify(reads);
    if (this.#randomFilters.size === this.#filtersSent) return;
    this.#filtersSent = this.#randomFilters.size;
    frame.randomFilters = [...this.#randomFilters].flatMap((node) => this.graph.placeOf.get(node) ?? []);
  }
}
