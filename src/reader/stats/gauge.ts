import { originalOf } from '../../engine/plan/late-widening';
import { type Meter, Profile } from '../../engine/run/profile';
import type { NumberedGraph } from '../../graph/manifest';
import { type GraphNode, nameOf } from '../../graph/node';
import { isService, nodesOf } from '../../graph/walk';
import type { Clock } from '../../util/clock';
import { NoticeLog } from './notices';
import { type Bottleneck, bottleneckOf, verdictOf } from './verdict';

export interface OperatorTime {
  /** The method that made it, or `send` for the workers' encoding and compressing. */
  name: string;
  /** Its place in the pipeline, from 1. */
  step: number;
  runsOn: 'workers' | 'reader';
  /** Without the time of its inputs, and summed over all threads. */
  ms: number;
}

export interface Reading {
  spanMs: number;
  elementsPerSecond: number;
  waitShare: number;
  operators: OperatorTime[];
  bottleneck: Bottleneck;
  verdict: string;
}

/** The totals at one moment. */
export interface Sample {
  at: number;
  elements: number;
  waitedMs: number;
  meters: Map<Meter, number>;
}

interface Step {
  name: string;
  reader: Meter;
  workers: Meter;
  /** In the reader, its time is spent waiting for workers. */
  remote: boolean;
  inputs: Step[];
}

/** A job that is being read. */
export interface Supply {
  workers(): number | undefined;
  workersBusy?(): boolean;
  /** Brings `capacity` up to date. */
  settle(): void;
}

/** Where one iteration's time goes. It costs a clock reading for each block, and nothing for an element. */
export class Gauge {
  readonly profile: Profile;
  /** The thread time that the workers have had for this reader, used or not. */
  readonly capacity: Meter = { ms: 0 };
  /** The job that each distributed dataset is reading, or last read. */
  readonly supplies = new Map<GraphNode, Supply>();
  readonly notices: NoticeLog;
  elements = 0;
  ignoredErrors = 0;
  /** The trainer's `host:pid`, if it is not this process. */
  process: string | undefined;
  readonly #steps: Step[] = [];
  readonly #stepsByNode = new WeakMap<GraphNode, Step>();
  readonly #stepsByGraph = new Map<string, Step[]>();
  readonly #sends = new Map<GraphNode, Meter>();
  #waitedMs = 0;
  #waitedElsewhereMs = 0;
  #waitingSince: number | undefined;
  #startedAt: number | undefined;
  #endedAt: number | undefined;
  /** At the first element. What comes before it says nothing of the pace. */
  #first: Sample | undefined;

  constructor(
    private readonly clock: Clock,
    root: GraphNode,
  ) {
    this.notices = NoticeLog.of(root);
    this.profile = new Profile(clock);
    for (const node of nodesOf(root)) {
      const step = this.#adopt(node, this.#newStep(node));
      this.#steps.push(step);
      if (step.remote) this.#sends.set(node, { ms: 0 });
    }
  }

  get elapsedMs(): number {
    return this.#startedAt === undefined ? 0 : this.#now() - this.#startedAt;
  }

  get waitedMs(): number {
    return this.#waitedMs + (this.#waitingSince === undefined ? 0 : this.#now() - this.#waitingSince);
  }

  get workers(): number | undefined {
    const counts = [...this.supplies.values()].flatMap((supply) => supply.workers() ?? []);
    return counts.length > 0 ? Math.max(...counts) : undefined;
  }

  beginWait(): void {
    // The trainer has had the thread since the last reading.
    this.profile.charge();
    this.#waitingSince = this.#now();
    this.#startedAt ??= this.#waitingSince;
  }

  endWait(): void {
    [this.#waitedMs, this.#waitingSince] = [this.waitedMs, undefined];
    this.#first ??= this.sample();
  }

  /** A proxy waits whenever the trainer is not far behind it. So its own waits count only until the trainer tells of its. */
  correctWait(trainerMs: number): void {
    this.#waitedMs = this.#waitedElsewhereMs += trainerMs;
    this.#waitingSince &&= this.#now();
    if (this.#waitedElsewhereMs === trainerMs && this.#first) this.#first.waitedMs = trainerMs;
  }

  end(): void {
    this.#endedAt ??= this.clock.now();
  }

  /** Goes on with another pipeline of the same shape. */
  replace(root: GraphNode, next: GraphNode): void {
    const nodes = nodesOf(root);
    nodesOf(next).forEach((node, at) => {
      const sends = this.#sends.get(nodes[at]);
      this.#adopt(node, this.#stepsByNode.get(nodes[at]) as Step);
      if (sends && this.#sends.delete(nodes[at])) this.#sends.set(node, sends);
    });
  }

  /** Takes in the operators that a service runs. Gives their meters by place, and then the one for sending. */
  workerMeters(service: GraphNode, graph: NumberedGraph): Meter[] {
    // A registered graph is fetched anew for each pass, and its nodes are then other objects.
    const steps = this.#stepsByGraph.get(graph.id) ?? [];
    this.#stepsByGraph.set(graph.id, steps);
    for (const [node, place] of graph.placeOf) {
      const known = this.#stepsByNode.get(originalOf(node)) ?? steps.at(place);
      const step = this.#adopt(node, known ?? this.#newStep(node));
      if (!known) this.#steps.splice(this.#steps.indexOf(this.#stepsByNode.get(service) as Step), 0, step);
      steps[place] ??= step;
    }
    const { inputs } = this.#stepsByNode.get(service) as Step;
    if (inputs.length === 0) inputs.push(this.#stepsByNode.get(graph.root) as Step);
    return [...steps.map(({ workers }) => workers), this.#sends.get(service) ?? { ms: 0 }];
  }

  sample(): Sample {
    if (this.#endedAt === undefined) for (const supply of this.supplies.values()) supply.settle();
    const meters = [this.capacity, ...this.#sends.values(), ...this.#steps.flatMap((at) => [at.reader, at.workers])];
    const { elements, waitedMs } = this;
    return { at: this.#now(), elements, waitedMs, meters: new Map(meters.map((meter) => [meter, meter.ms])) };
  }

  /** The first operators, each with the steps that it reads. */
  pipeline(most: number): { name: string; inputs: number[] }[] {
    const steps = this.#steps.slice(0, most);
    return steps.map(({ name, inputs }) => ({ name, inputs: inputs.map((input) => steps.indexOf(input) + 1) }));
  }

  /** The time of each operator that has run since `from`, in the pipeline's order. */
  operators(from?: Sample): OperatorTime[] {
    const sends = new Map([...this.#sends].map(([node, meter]) => [this.#stepsByNode.get(node), meter]));
    return this.#steps.flatMap((step, at) => {
      const timeOf = (name: string, runsOn: OperatorTime['runsOn'], meter?: Meter): OperatorTime[] =>
        meter && since(from, meter) > 0 ? [{ name, step: at + 1, runsOn, ms: since(from, meter) }] : [];
      return [
        ...timeOf(step.name, 'workers', step.workers),
        ...(step.remote ? timeOf('send', 'workers', sends.get(step)) : timeOf(step.name, 'reader', step.reader)),
      ];
    });
  }

  /** What has happened since `earlier`, or since the first element if that came later. */
  read(earlier?: Sample): Reading {
    const now = this.sample();
    const first = this.#first ?? now;
    const from = earlier && earlier.at > first.at ? earlier : first;
    const [spanMs, waitedMs] = [now.at - from.at, Math.max(0, now.waitedMs - from.waitedMs)];
    const operators = this.operators(from);
    const msOn = (place: string): number => sum(operators.filter(({ runsOn }) => runsOn === place).map(({ ms }) => ms));
    const { workers } = this;
    const bottleneck = bottleneckOf({
      spanMs,
      waitedMs,
      readerMs: msOn('reader'),
      remoteMs: sum(this.#steps.filter(({ remote }) => remote).map(({ reader }) => since(from, reader))),
      workerMs: msOn('workers'),
      capacityMs: since(from, this.capacity),
      workersBusy: [...this.supplies.values()].some((supply) => supply.workersBusy?.()),
      workers,
    });
    const waitShare = spanMs > 0 ? Math.min(1, waitedMs / spanMs) : Number(this.#waitingSince !== undefined);
    const amounts = operators.map((operator) => ({ ...operator, amount: operator.ms }));
    return {
      spanMs,
      elementsPerSecond: spanMs > 0 ? (1000 * (now.elements - from.elements)) / spanMs : 0,
      waitShare,
      operators,
      bottleneck,
      verdict: verdictOf({ bottleneck, waitShare, workers, operators: amounts }),
    };
  }

  #newStep(node: GraphNode): Step {
    const inputs = node.inputs.flatMap((input) => this.#stepsByNode.get(input) ?? []);
    return { name: nameOf(node), reader: { ms: 0 }, workers: { ms: 0 }, remote: isService(node), inputs };
  }

  #adopt(node: GraphNode, step: Step): Step {
    this.#stepsByNode.set(node, step);
    this.profile.meters.set(node, step.reader);
    return step;
  }

  #now(): number {
    return this.#endedAt ?? this.clock.now();
  }
}

const since = (from: Sample | undefined, meter: Meter): number => meter.ms - (from?.meters.get(meter) ?? 0);
const sum = (numbers: number[]): number => numbers.reduce((total, number) => total + number, 0);
