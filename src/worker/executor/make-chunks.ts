import { NDArray } from '../../element/ndarray';
import { Block, type Blocks, START } from '../../engine/blocks/block';
import { toGapData } from '../../engine/blocks/block-wire';
import { isHole } from '../../engine/blocks/gap';
import { changeBlocks, skipRows, streamOf, withoutSilentHoles } from '../../engine/blocks/streams';
import { type Labeller, operatorOf } from '../../engine/plan/operator';
import { plan } from '../../engine/plan/plan';
import type { Run, SplitStage, Stage } from '../../engine/plan/stage';
import { stageAfter } from '../../engine/plan/steps';
import { toTable } from '../../engine/references/table';
import { Pump } from '../../engine/run/pump';
import { readSplit } from '../../engine/run/read';
import { invalid } from '../../errors';
import { native } from '../../native/addon';
import { readTickets } from '../../reader/tickets/read-tickets';
import type { Environment } from '../../rpc/network';
import { type ChunkSummary, plainWorker, type WorkerFrame } from '../../rpc/protocol';
import { toErrorData } from '../../util/error-data';
import { onAbort, throwIfCancelled, Wakeup } from '../../util/signals';
import { type ChunkMaker, chunkSpace, CONTENT_KEY, type HoldOrder } from '../orders';
import { jobOnWorkers } from '../tasks/own-threads';
import type { Findings } from './findings';
import { blocksOfRecipe, MissingChunks } from './ingredients';
import type { LoadedGraph } from './runs';
import { checkedSplit } from './send-split';

const CHUNK_ROWS = 1 << 14;

/** `onRows` hears of all rows, the skipped ones too. */
function rowsOf(
  order: HoldOrder,
  graph: LoadedGraph,
  stage: Stage,
  env: Environment,
  run: Run,
  onRows: (count: number) => void,
): Blocks {
  const { recipe, whole, steps, workers } = order.request;
  const split = checkedSplit(order.request.split, recipe || stage.kind === 'gathered' ? Infinity : stage.units);
  if (split.start === split.end) return streamOf();
  const counted = (block: Block | undefined): Block | undefined => (onRows(block?.length ?? 0), block);
  if (recipe) {
    const made = blocksOfRecipe(recipe.data, graph.nodes, env, order, run);
    return skipRows(
      changeBlocks(made, (block) => counted(withoutSilentHoles(block))),
      split.skip,
    );
  }
  if (whole !== (stage.kind === 'gathered'))
    throw invalid('a stage of its kind', 'the node of a hold', order.request.node);
  if (stage.kind === 'gathered') {
    const job = jobOnWorkers(env, order, graph, graph.meter, workers.map(plainWorker), run.signal);
    const openRemotely: Run['openRemotely'] = (input, inner) =>
      readTickets(job, graph, input, { ...inner, openRemotely: undefined }, START);
    onRows(split.skip);
    return changeBlocks(stage.open({ ...run, deterministic: true, openRemotely }, [null, split.skip]), counted);
  }
  const late = stage.late();
  return readSplit(steps >= late.steps.length ? stage : (stageAfter(late, steps) as SplitStage), split, run, onRows);
}

/** Runs a hold on this thread. Between chunks it does nothing, and keeps its place. */
export class LiveChunkMaker implements ChunkMaker {
  readonly #changed = new Wakeup();
  readonly #pump: Pump;
  readonly #label: Labeller | undefined;
  #row: number;
  /** A part of a split may have fewer than are to be skipped. */
  #rows = 0;
  #busyMs = 0;

  constructor(
    private readonly order: HoldOrder,
    private readonly graph: LoadedGraph,
    env: Environment,
    private readonly run: Run,
    private readonly findings: Findings,
  ) {
    const { node: place, labelled, split } = order.request;
    const node = graph.nodes.at(place);
    if (!node) throw invalid('a node of the graph', 'the node of a hold', place);
    this.#label = labelled ? operatorOf(node).labeller?.(node) : undefined;
    this.#row = split?.skip ?? 0;
    this.#pump = new Pump(
      findings.watch(rowsOf(order, graph, plan(node), env, run, (count) => (this.#rows += count))),
      this.#changed.wake,
      () => false,
    );
    onAbort(run.signal, () => {
      this.#changed.wake();
      void this.#pump.close();
    });
  }

  async next(key: string, bytes: number): Promise<WorkerFrame> {
    const { clock } = this.run.host;
    const startedAt = clock.now();
    const [frame, blocks]: [WorkerFrame, Block[]] = [{}, []];
    let ended = false;
    try {
      try {
        ended = await this.#collect(blocks, bytes);
      } finally {
        if (blocks.length > 0) frame.held = await this.#hold(key, blocks);
      }
    } catch (error) {
      if (error instanceof MissingChunks) frame.missing = error.missing;
      else frame.error = toErrorData(error);
    }
    this.#busyMs += clock.now() - startedAt;
    if (ended && !frame.error) frame.end = { rows: this.#rows, busyMs: this.#busyMs };
    frame.times = this.graph.meter.drain();
    this.findings.drainInto(frame);
    return frame;
  }

  /** Gives whether the rows have ended. */
  async #collect(blocks: Block[], mostBytes: number): Promise<boolean> {
    const { host, signal } = this.run;
    const { lingerMs } = this.order.request;
    const due = host.clock.now() + lingerMs;
    const cancel = host.clock.after(lingerMs, this.#changed.wake);
    try {
      for (let [bytes, rows] = [0, 0]; bytes < mostBytes && rows < CHUNK_ROWS;) {
        throwIfCancelled(signal);
        if (rows > 0 && this.#pump.queue.length === 0 && host.clock.now() >= due) break;
        const block = this.#pump.takeOnly(Infinity);
        if (block === null) return true;
        if (!block) {
          await this.#changed.wait();
          continue;
        }
        blocks.push(block);
        [bytes, rows] = [bytes + block.bytes, rows + block.length];
      }
      return false;
    } finally {
      cancel();
    }
  }

  async #hold(key: string, blocks: Block[]): Promise<ChunkSummary> {
    const joined = Block.concat(blocks);
    const { block = joined, labels } = (await this.#label?.(joined, this.run)) ?? {};
    const { length, bytes } = block;
    native.share(chunkSpace(this.order.self.id, key), CONTENT_KEY, toTable(block));
    const holes = toGapData(block.gaps?.map((gap) => (isHole(gap) ? gap : undefined))) as ChunkSummary['holes'];
    // The core has its own hold on the memory.
    for (const part of new Set([joined, ...blocks])) part.recycle();
    this.#row += length;
    const first = this.#row - length;
    return { key, first, length, bytes, holes, labels: labels && new NDArray('uint32', [length], labels) };
  }
}
