// A graph may hold any operator, and each declares itself as Dataset loads it.
import '../../dataset/dataset';
import { datasetOf } from '../../dispatcher/jobs/datasets';
import type { GraphRecord } from '../../dispatcher/state/records';
import type { State } from '../../dispatcher/state/state';
import type { ElementSpec } from '../../element/spec';
import { plan } from '../../engine/plan/plan';
import { FeedError, hasCode, messageOf } from '../../errors';
import { deserializeGraph } from '../../graph/manifest';
import { nodesOf, optionOf, pinsItsSeed } from '../../graph/walk';
import { isTransient, openStream } from '../../rpc/calls';
import type { Environment } from '../../rpc/network';
import { type WorkerFrame, type WorkerInfo, workerMethods } from '../../rpc/protocol';
import { fromErrorData } from '../../util/error-data';
import { asFatal } from '../protocol';

/** The client asks again for ever, so first elements that crash so many workers in this time must fail it. */
const MAX_LOSSES = 3;
const LOSS_MEMORY_MS = 600_000;

export const noWorkers = (): FeedError =>
  new FeedError('UNAVAILABLE', 'This tensorfeed dispatcher has no workers. Start one with: tensorfeed worker');

export interface Description {
  graphId: string;
  cardinality: number | null;
  ordered: boolean;
  /** Whether a shuffle must keep one order, and has no seed to say which. */
  pinsSeed: boolean;
  snappy: boolean;
  /** JSON, as registered. */
  elementSpec: string;
  /** JSON, as `specOf` gave it in place of that. Empty if it has given none. */
  inferredSpec: string;
}

/** What a tensorfeed reader finds out by planning a graph, and TensorFlow's client must be told. */
export class Descriptions {
  readonly #inferred = new WeakMap<GraphRecord, Promise<ElementSpec | undefined>>();
  /** Workers whose call broke while they made a graph's first elements. */
  readonly #losses = new WeakMap<GraphRecord, { worker: WorkerInfo; at: number }[]>();
  readonly #told = new WeakMap<GraphRecord, string>();

  constructor(
    private readonly env: Environment,
    private readonly state: State,
    private readonly onNotice: (message: string) => void,
  ) {}

  of(datasetId: string): Description {
    const { graphId, compression, elementSpec } = datasetOf(this.state, datasetId);
    const { root } = deserializeGraph(this.#graph(graphId).manifest, () => undefined);
    return {
      graphId,
      cardinality: plan(root).cardinality,
      ordered: optionOf(root, 'deterministic') ?? true,
      pinsSeed: nodesOf(root).some(pinsItsSeed),
      snappy: !['', 'auto', 'none'].includes(compression),
      elementSpec,
      inferredSpec: this.#told.get(this.#graph(graphId)) ?? '',
    };
  }

  /** The spec that was registered, or else the one that a worker sees in the first elements. */
  async specOf(datasetId: string): Promise<ElementSpec | undefined> {
    const { graphId, elementSpec } = datasetOf(this.state, datasetId);
    if (elementSpec !== '') return JSON.parse(elementSpec) as ElementSpec;
    const graph = this.#graph(graphId);
    const inferred = this.#inferred.get(graph) ?? this.#infer(datasetId, graphId);
    this.#inferred.set(graph, inferred);
    const spec = await inferred.catch((error: unknown) => {
      this.#inferred.delete(graph);
      throw error;
    });
    if (spec !== undefined) this.#told.set(graph, JSON.stringify(spec));
    return spec;
  }

  #graph(graphId: string): GraphRecord {
    return this.state.graphs.get(graphId) as GraphRecord;
  }

  async #infer(datasetId: string, graphId: string): Promise<ElementSpec | undefined> {
    const graph = this.#graph(graphId);
    const losses = (this.#losses.get(graph) ?? []).filter(({ at }) => this.env.clock.now() - at < LOSS_MEMORY_MS);
    const crashed = losses.map(({ worker }) => worker).filter(({ id }) => !this.state.workers.has(id));
    if (crashed.length >= MAX_LOSSES) {
      throw new FeedError(
        'FAILED_PRECONDITION',
        `Making the first elements of dataset id "${datasetId}" crashed ${crashed.length} workers ` +
          `(${crashed.map(({ address }) => address).join(', ')}). Read it from TypeScript, which names the element`,
      );
    }
    const worker = this.state.availableWorkers().at(0);
    if (!worker) throw noWorkers();
    const stream = openStream(this.env.network, worker.address, workerMethods.readSpec);
    try {
      stream.send({ work: { workerId: worker.id, jobId: this.env.newId(), graphId, compression: 'none' } });
      stream.call.finish();
      let frame: WorkerFrame | null;
      try {
        do frame = await stream.read();
        while (frame?.started);
      } catch (error) {
        const others = losses.filter((loss) => loss.worker.id !== worker.id);
        if (isTransient(error)) this.#losses.set(graph, [...others, { worker, at: this.env.clock.now() }]);
        throw error;
      }
      if (frame?.elementSpec !== undefined) return JSON.parse(frame.elementSpec) as ElementSpec;
      if (!frame?.error) throw new FeedError('UNAVAILABLE', `The worker at ${worker.address} cannot serve now`);
      const error = fromErrorData(frame.error, `on worker ${worker.address}`);
      if (!hasCode(error, 'FAILED_PRECONDITION')) throw asFatal(error);
      // A reader that brings its own spec can do without.
      this.onNotice(`Python readers of dataset id "${datasetId}" must give an element_spec: ${messageOf(error)}`);
      return undefined;
    } finally {
      stream.close();
    }
  }
}
