import { checkAgainstSpec, type ElementSpec } from '../element/spec';
import type { Blocks, Checkpoint } from '../engine/blocks/block';
import { sentBy } from '../engine/plan/late-widening';
import { plan } from '../engine/plan/plan';
import type { Run } from '../engine/plan/stage';
import { checkDistributable } from '../engine/plan/validate';
import { withDefaultSeed } from '../engine/random/keys';
import { type NumberedGraph, serializeGraph } from '../graph/manifest';
import type { GraphNode, ServiceNode } from '../graph/node';
import { readFromTensorFlow, specFromTensorFlow } from '../interop/reader';
import type { EnvironmentFor } from '../rpc/network';
import { plainKeys, plainWorker, type WorkerInfo } from '../rpc/protocol';
import { notice } from '../util/notice';
import { onAbort, throwIfCancelled } from '../util/signals';
import { type FetchedGraphs, fetchGraph } from './fetched-graphs';
import type { Forwarding } from './forwarding';
import { JobConnection } from './job-connection';
import { readRounds } from './rounds/read-rounds';
import { Paces } from './splits/pace';
import { readSplits } from './splits/read-splits';
import type { Gauge } from './stats/gauge';
import { Reporter } from './stats/reporter';
import { readTasks } from './tasks/read-tasks';

/** What a distributed dataset keeps from one iteration to the next. */
interface Memory {
  /** Readers of a shared job meet by how often each has read it, whatever operators they have put after it. */
  nextEpoch: number;
  graphId?: string;
  workers: WorkerInfo[];
  paces: Paces;
}

const memories = new WeakMap<ServiceNode, Memory>();

function memoryOf(node: ServiceNode): Memory {
  const memory = memories.get(node) ?? { nextEpoch: 0, workers: [], paces: new Paces() };
  memories.set(node, memory);
  return memory;
}

/** A program that is run again with the same job name would otherwise train on nothing, in silence. */
function explainEmptiness({ args: { jobName }, isFirstRead, onNotice }: JobConnection): void {
  if (jobName !== undefined && isFirstRead)
    onNotice(`Nothing is left of the first epoch of the job "${jobName}". For a new run, use a new jobName`);
}

function explainPartRead({ args: { jobName = '' }, onNotice }: JobConnection): void {
  onNotice(
    `This reader gets only the rest of an epoch of the job "${jobName}", which earlier readers began and left. For a new run, use a new jobName`,
  );
}

/** Reads the distributed datasets of one iteration. */
export class ServiceReader {
  /** Set for a trainer in another language, before anything is read. */
  proxy: { forwarding?: Forwarding } | undefined;
  readonly #readings = new Map<ServiceNode, { jobEpoch: number; repetitions: number }>();
  readonly #leaving = new Set<Promise<void>>();

  /** `epoch` is the one that the user named, if any. */
  constructor(
    private readonly environmentFor: EnvironmentFor,
    private readonly epoch?: number,
    private readonly fetched?: FetchedGraphs,
    private readonly gauge?: Gauge,
  ) {}

  /** Resolves when the jobs that this reader has left know it, or have had their chance. */
  async settled(): Promise<void> {
    await Promise.all(this.#leaving);
  }

  async *read(node: ServiceNode, outer: Run, checkpoint: Checkpoint): Blocks {
    const { connection, graph: own } = await this.#open(node, outer);
    const { signal } = connection.scope;
    const { host, deterministic, meter } = outer;
    const reporter = this.gauge && new Reporter(this.gauge, node, connection, meter);
    connection.watch = reporter ?? { waitMeter: meter, takeTimes: () => undefined };
    try {
      const joined = connection.roster.peers.size > 0 ? connection.joined : await connection.ready();
      if (joined?.finished) {
        explainEmptiness(connection);
        return;
      }
      const graph = own ?? (await fetchGraph(connection));
      let keys = node.args.jobName === undefined ? outer.keys : plainKeys(joined?.keys);
      connection.graph = graph;
      connection.share = outer.share;
      connection.forwarding = this.proxy?.forwarding;
      connection.isProxy = this.proxy !== undefined;
      reporter?.follow(graph);
      if (node.op === 'registered') {
        const drawn = this.fetched?.add(node.args.datasetId, graph.root, deterministic).keepsDrawnSeed;
        if (!drawn) keys = withDefaultSeed(keys, graph.root);
        checkDistributable(graph.root, node.args);
      }
      const run: Run = { host, deterministic, meter, keys, signal };
      const spec = node.op === 'registered' ? node.args.elementSpec : undefined;
      let empty = true;
      for await (const block of this.#blocksOf(connection, graph, run, checkpoint)) {
        if (spec !== undefined) {
          for (const [at, row] of (block.columns ? block.slice(0, 1) : block).views().entries())
            if (!block.gaps?.[at]) checkAgainstSpec(row, spec);
        }
        if (empty && joined?.partRead) explainPartRead(connection);
        empty = false;
        yield block;
        throwIfCancelled(signal);
      }
      if (empty && plan(graph.root).cardinality !== 0) explainEmptiness(connection);
    } catch (refusal) {
      yield* readFromTensorFlow({ node, connection, refusal }, outer, checkpoint, {
        epoch: this.epoch === undefined ? undefined : this.epoch + (this.#readings.get(node)?.repetitions ?? 1),
        onUnrepeatable: (reason) => this.fetched && (this.fetched.whyUnrepeatable = reason),
        onLeaving: (sent) => this.#awaitLeaving(sent),
      });
    } finally {
      connection.scope.close();
    }
  }

  /** The spec that a dataset was registered with, if any. */
  async registeredSpec(node: ServiceNode, run: Run): Promise<ElementSpec | undefined> {
    const { connection } = await this.#open(node, run);
    try {
      const { elementSpec } = await connection.ready();
      return elementSpec === '' ? undefined : (JSON.parse(elementSpec) as ElementSpec);
    } catch (refusal) {
      return await specFromTensorFlow({ node, connection, refusal }, run.signal);
    } finally {
      connection.scope.close();
    }
  }

  /** The pipeline that an id stands for, with its constants. */
  async registeredGraph(node: ServiceNode, signal: AbortSignal): Promise<GraphNode> {
    const { connection } = await this.#open(node, { keys: plainKeys(undefined), signal });
    try {
      await connection.ready();
      const { root } = await fetchGraph(connection);
      const { blobs } = await serializeGraph(root);
      for (const blob of blobs.values()) await blob.load();
      return root;
    } finally {
      connection.scope.close();
    }
  }

  #awaitLeaving(sent: Promise<void>): void {
    this.#leaving.add(sent);
    void sent.then(() => this.#leaving.delete(sent));
  }

  #blocksOf(connection: JobConnection, graph: NumberedGraph, run: Run, checkpoint: Checkpoint): Blocks {
    const { numConsumers, processingMode } = connection.args;
    if (numConsumers !== undefined) return readRounds(connection, run);
    if (processingMode === 'distributed_epoch') return readSplits(connection, graph, run, checkpoint);
    return readTasks(connection, run, plan(graph.root).cardinality);
  }

  async #open(
    node: ServiceNode,
    { keys, signal }: Pick<Run, 'keys' | 'signal'>,
  ): Promise<{ connection: JobConnection; graph?: NumberedGraph }> {
    const { args, link } = node;
    if (link.signal) throwIfCancelled(link.signal);
    if (node.op === 'distribute') checkDistributable(node.inputs[0], args);
    const dataset = node.op === 'distribute' ? await serializeGraph(sentBy(node)) : node.args.datasetId;
    const graph = typeof dataset === 'string' ? undefined : dataset;
    const address = await link.resolve(signal);

    const memory = memoryOf(node);
    const reading = this.#readings.get(node) ?? { jobEpoch: this.epoch ?? memory.nextEpoch, repetitions: 0 };
    if (reading.repetitions === 0) memory.nextEpoch = reading.jobEpoch + 1;
    this.#readings.set(node, reading);
    const connection = new JobConnection({
      env: this.environmentFor(args.livenessTimeoutMs, link.credentials?.()),
      address,
      link,
      args,
      dataset,
      keys,
      jobEpoch: reading.jobEpoch,
      repetition: reading.repetitions++,
      paces: memory.paces,
      signals: [signal, link.signal],
      onNotice: (text) => {
        this.gauge?.notices.add(text);
        (link.onNotice ?? notice)(text);
      },
      onLeaving: (sent) => this.#awaitLeaving(sent),
    });

    // A lone reader begins an epoch on the workers of its last, so it needs no dispatcher for that either.
    if (graph && args.processingMode === 'distributed_epoch' && args.jobName === undefined) {
      if (memory.graphId === graph.id) for (const worker of memory.workers) connection.roster.add(worker, false);
      onAbort(connection.scope.signal, () => {
        const peers = [...connection.roster.peers.values()];
        memory.graphId = graph.id;
        memory.workers = peers.filter((peer) => peer.failures === 0 && !peer.draining).map(plainWorker);
      });
    }
    return { connection, graph };
  }
}
