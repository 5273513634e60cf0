import type { Block } from '../../engine/blocks/block';
import { cycleOf, isDense, remoteStartsOf, type Run, type SplitStage } from '../../engine/plan/stage';
import { Widening } from '../../engine/plan/widening';
import { sourcePositions } from '../../engine/run/read';
import type { NumberedGraph } from '../../graph/manifest';
import type { GraphNode } from '../../graph/node';
import { hasFunctions } from '../../graph/walk';
import { openStream } from '../../rpc/calls';
import { type Split, workerMethods } from '../../rpc/protocol';
import { partsOfRecipe } from '../../rpc/recipe-parts';
import type { Sent } from '../../rpc/stream';
import { currentTrace } from '../../util/files/trace';
import type { Addressing } from '../forwarding';
import type { Job } from '../job';
import type { Peer } from '../roster';
import { MAX_TRACEABLE_UNITS } from './crash-bisection';
import type { Pace } from './pace';
import type { CallOptions, SplitCall, Workload } from './workload';

export const maxUnitsOf = (node: GraphNode): number => (hasFunctions(node) ? MAX_TRACEABLE_UNITS : Infinity);

export function describeUnits(noun: string, start: number, end: number): string {
  return end - start === 1 ? `${noun} ${start}` : `${noun}s ${start} to ${end - 1}`;
}

/** Asks a worker for elements. `recipe` is a frame. */
export function callForElements(
  job: Job,
  peer: Peer,
  request: Omit<Sent<typeof workerMethods.readSplit.input>, '$typeName'>,
  options: CallOptions,
  recipe?: Uint8Array,
): SplitCall {
  const { handshake, windowBytes, lingerMs } = options;
  const stream = openStream(job.env.network, peer.address, workerMethods.readSplit, windowBytes);
  const ask = (to?: Addressing): void => {
    const [first, ...more] = recipe ? partsOfRecipe(recipe) : [];
    stream.send({ ...request, ...to, handshake, lingerMs, recipe: first });
    for (const part of more) stream.send({ recipe: part });
  };
  if (job.forwarding) return job.forwarding.call(stream, peer.address, job.placeOf(peer), options, ask);
  ask();
  const goAhead = (): void => stream.call.finish();
  if (!handshake) goAhead();
  return { stream, goAhead, close: () => stream.close() };
}

/** The splits of a stage, whose elements come to the reader. */
export class StageSplits implements Workload {
  readonly pace: Pace;
  readonly dense: boolean;
  readonly units: number;
  readonly remote: number | undefined;
  readonly maxUnits: number;
  readonly repeating: GraphNode | undefined;
  readonly widen: ((block: Block) => Block) | undefined;
  readonly #traceFiles = currentTrace() !== undefined;

  constructor(
    private readonly job: Job,
    private readonly graph: NumberedGraph,
    private readonly stage: SplitStage,
    private readonly run: Run,
  ) {
    [this.dense, this.units] = [isDense(stage), stage.units];
    this.pace = job.paces.begin(graph.id, graph.placeOf.get(stage.node) ?? 0, 'elements');
    this.remote = remoteStartsOf(stage);
    this.maxUnits = cycleOf(stage) ? 1 : maxUnitsOf(stage.node);
    // A task has one worker, and the other readers of a shared job run ahead anyway.
    const spreads = hasFunctions(stage.node) && !job.work.forTask && job.args.jobName === undefined;
    this.repeating = spreads ? stage.node : undefined;
    // A task's thread must stay free to answer its readers, and a proxy never sees the elements.
    const widening = job.work.forTask || job.forwarding ? undefined : Widening.of(stage);
    this.widen = widening && ((block) => widening.apply(block, run));
  }

  call(peer: Peer, split: Split, _whole: Split, options: CallOptions): SplitCall {
    const work = { ...this.job.work, workerId: peer.id, keys: this.run.keys, traceFiles: this.#traceFiles };
    const node = this.graph.placeOf.get(this.stage.node) ?? 0;
    return callForElements(this.job, peer, { work, node, split, widens: this.widen !== undefined }, options);
  }

  describe(start: number, end: number): string {
    return describeUnits(this.dense ? 'element' : 'input', start, end);
  }

  positionsOf(start: number, end: number): Promise<number[]> {
    return sourcePositions(this.stage, start, end, this.run);
  }
}
