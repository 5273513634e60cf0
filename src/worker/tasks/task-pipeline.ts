import type { Blocks, Checkpoint } from '../../engine/blocks/block';
import { plan } from '../../engine/plan/plan';
import type { Run } from '../../engine/plan/stage';
import { hashText, mix, withDefaultSeed } from '../../engine/random/keys';
import { openStage } from '../../engine/run/open';
import type { NumberedGraph } from '../../graph/manifest';
import type { GraphNode } from '../../graph/node';
import { nodesOf, optionOf } from '../../graph/walk';
import type { SplitFeed } from '../../reader/splits/split-feed';
import type { Environment } from '../../rpc/network';
import { unlessCancelled, Wakeup } from '../../util/signals';
import type { WorkMeter } from '../executor/work-meter';
import type { Order } from '../orders';
import { feedsOnOwnThreads } from './own-threads';

/** How a task runs on one worker. Unless the user has set a seed, each worker draws its own order. */
export function taskRun(root: GraphNode, base: Run, workerId: string, roundSize: number | undefined): Run {
  const keys = withDefaultSeed(base.keys, root);
  const branch = keys.seeded ? keys.branch : mix(keys.branch, hashText(workerId));
  return { ...base, keys: { ...keys, branch }, roundSize };
}

/** The one pass over a pipeline that a task makes. It can be paused, and knows from where a replay would repeat it. */
export class TaskPipeline {
  readonly #feeds = new Set<SplitFeed>();
  readonly #resumed = new Wakeup();
  #paused: boolean;
  #reached: Checkpoint | undefined;

  constructor(
    private readonly env: Environment,
    private readonly order: Order,
    private readonly graph: NumberedGraph,
    private readonly meter: WorkMeter,
  ) {
    this.#paused = order.paused;
  }

  /** JSON: the place before the last block that it has made. Empty until there is one. */
  get checkpoint(): string {
    return this.#reached ? JSON.stringify(this.#reached) : '';
  }

  /** What other threads have made ahead. */
  get heldBytes(): number {
    return [...this.#feeds].reduce((sum, feed) => sum + feed.heldBytes, 0);
  }

  setPaused(paused: boolean): void {
    this.#paused = paused;
    this.#resumed.wake();
  }

  async *open(run: Run): Blocks {
    const { env, order, graph, meter } = this;
    const openFeed = feedsOnOwnThreads(env, order, graph, meter, this.#feeds);
    // Splits that are taken as they come have no checkpoints, so a replay must count from the start.
    const ordered = run.deterministic ?? nodesOf(graph.root).every((node) => optionOf(node, 'deterministic') ?? true);
    let rows = 0;
    await this.#whilePaused(run);
    for await (const block of openStage(plan(graph.root), { ...run, openFeed })) {
      this.#reached = ordered || !openFeed ? block.checkpoint : [null, rows];
      rows += block.length;
      yield meter.made(block);
      if (this.#paused) await this.#whilePaused(run);
    }
  }

  async #whilePaused({ signal }: Run): Promise<void> {
    while (this.#paused) await unlessCancelled(this.#resumed.wait(), signal);
  }
}
