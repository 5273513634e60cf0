// A graph may hold any operator, and each declares itself as Dataset loads it.
import '../../dataset/dataset';
import type { Host, Run } from '../../engine/plan/stage';
import { deserializeGraph } from '../../graph/manifest';
import { native } from '../../native/addon';
import { ServiceReader } from '../../reader/service-reader';
import type { EnvironmentFor } from '../../rpc/network';
import { plainKeys } from '../../rpc/protocol';
import { blobSpace, CONTENT_KEY, graphSpace, type OrderBasis } from '../orders';
import { Findings } from './findings';
import { WorkMeter } from './work-meter';

export type LoadedGraph = ReturnType<typeof deserializeGraph> & { meter: WorkMeter };

/** Keeps the graphs that this thread has loaded, and makes the engine's `Run` for an order. */
export class RunFactory {
  readonly #graphs = new Map<string, LoadedGraph>();

  constructor(
    readonly environmentFor: EnvironmentFor,
    private readonly activity?: Float64Array,
  ) {}

  forgetGraph(graphId: string): void {
    this.#graphs.delete(graphId);
  }

  graphOf({ self, work: { graphId } }: OrderBasis): LoadedGraph {
    let graph = this.#graphs.get(graphId);
    if (!graph) {
      const manifest = native.findShared(graphSpace(self.id, graphId), CONTENT_KEY) as string;
      const loaded = deserializeGraph(
        manifest,
        (blobId) => native.findShared(blobSpace(self.id, blobId), CONTENT_KEY),
        this.environmentFor().credentials,
      );
      graph = { ...loaded, meter: new WorkMeter(this.environmentFor().clock, loaded.nodes, this.activity) };
      this.#graphs.set(graphId, graph);
    }
    return graph;
  }

  findingsFor(order: OrderBasis, signal: AbortSignal): Findings {
    const findings = new Findings(this.graphOf(order));
    if (order.work.traceFiles) findings.traceFiles(signal);
    return findings;
  }

  runOf(order: OrderBasis, signal: AbortSignal, findings?: Findings): Run {
    const { self, work } = order;
    const graph = this.graphOf(order);
    const keys = plainKeys(work.keys);
    const services = new ServiceReader(this.environmentFor, keys.epoch);
    const host: Host = {
      clock: this.environmentFor().clock,
      activity: this.activity,
      profile: graph.meter.profile,
      jobId: work.jobId,
      byId: work.byId,
      readService: (node, run, checkpoint) => services.read(node, run, checkpoint),
      spaceFor: (node) =>
        graph.placeOf.has(node) ? `${graphSpace(self.id, graph.id)}${graph.placeOf.get(node) ?? 0}/` : undefined,
      onIgnored: (error) => findings?.onIgnored(error),
      onRandomFilter: findings?.onRandomFilter,
    };
    return { host, keys, signal, deterministic: work.deterministic };
  }
}
