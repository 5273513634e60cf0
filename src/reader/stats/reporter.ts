import { hostname } from 'node:os';
import type { Meter } from '../../engine/run/profile';
import type { NumberedGraph } from '../../graph/manifest';
import type { ServiceNode } from '../../graph/node';
import type { ReaderReportSchema } from '../../rpc/generated/tensorfeed/v1/status_pb';
import { addTimes, REPORT_INTERVAL_MS } from '../../rpc/protocol';
import type { Sent } from '../../rpc/stream';
import { onAbort } from '../../util/signals';
import type { JobWatch } from '../job';
import type { JobConnection } from '../job-connection';
import type { Gauge, Sample, Supply } from './gauge';

type Report = Sent<typeof ReaderReportSchema>;

export const MAX_OPERATORS = 128;
const FIRST_REPORT_MS = 250;
/** A report covers this many intervals, so that one late split does not turn the verdict. */
const INTERVALS_PER_REPORT = 5;

/** The pace of each dataset's last epoch stands in until the next has its own, as epochs may be short. */
const lastReports = new WeakMap<ServiceNode, Report>();

/** Feeds an iteration's gauge from one job, and tells the dispatcher what it shows. */
export class Reporter implements JobWatch, Supply {
  progress: JobWatch['progress'];
  readonly #samples: Sample[] = [];
  #meters: Meter[] = [];
  #settledAt: number;
  #lastSent = '';
  #cancel: () => void;

  constructor(
    private readonly gauge: Gauge,
    private readonly node: ServiceNode,
    private readonly connection: JobConnection,
    readonly waitMeter: Meter | undefined,
  ) {
    const { clock } = connection.env;
    this.#settledAt = clock.now();
    gauge.supplies.set(node, this);
    this.#cancel = clock.after(FIRST_REPORT_MS, this.#tick);
    let connections = 0;
    connection.onChange(() => {
      if (connection.connections > connections) this.#send();
      ({ connections } = connection);
    });
    onAbort(connection.scope.signal, () => {
      this.#cancel();
      const last = this.#report();
      if (last.reader?.bottleneck !== 'unknown') lastReports.set(node, last);
    });
  }

  follow(graph: NumberedGraph): void {
    this.#meters = this.gauge.workerMeters(this.node, graph);
  }

  takeTimes(times: number[]): void {
    addTimes(this.#meters, times);
    this.settle();
  }

  workers(): number | undefined {
    const { joined, roster } = this.connection;
    return joined || roster.peers.size > 0 ? roster.peers.size : undefined;
  }

  workersBusy(): boolean {
    return this.connection.workersBusy;
  }

  settle(): void {
    const { env, args, roster, readers, scope } = this.connection;
    if (scope.signal.aborted) return;
    // A task may be unable to use more than one of its worker's threads.
    const threads = args.processingMode === 'distributed_epoch' ? roster.threads : roster.peers.size;
    const now = env.clock.now();
    this.gauge.capacity.ms += ((now - this.#settledAt) * threads) / readers;
    this.#settledAt = now;
  }

  readonly #tick = (): void => {
    this.#send();
    if (this.#samples.push(this.gauge.sample()) > INTERVALS_PER_REPORT) this.#samples.shift();
    this.#cancel = this.connection.env.clock.after(REPORT_INTERVAL_MS, this.#tick);
  };

  #send(): void {
    const report = this.#report();
    // A reader that has stopped reading says so once, and then leaves the service in peace.
    const text = `${this.connection.connections} ${JSON.stringify(report)}`;
    if (text !== this.#lastSent) this.connection.tell({ report });
    this.#lastSent = text;
  }

  #report(): Report {
    const { spanMs, elementsPerSecond, waitShare, bottleneck, operators } = this.gauge.read(this.#samples.at(0));
    const place = {
      process: this.gauge.process ?? `${hostname()}:${process.pid}`,
      elements: this.gauge.elements,
      progress: this.progress?.(),
      ignoredErrors: this.gauge.ignoredErrors,
    };
    const rest = { steps: this.gauge.pipeline(MAX_OPERATORS), notices: this.gauge.notices.latest() };
    const last = bottleneck === 'unknown' && this.#samples.length <= 1 ? lastReports.get(this.node) : undefined;
    if (last) return { reader: { ...last.reader, ...place }, operators: last.operators, ...rest };
    return {
      reader: { ...place, elementsPerSecond, waitShare, bottleneck },
      operators: operators.map(({ ms, ...operator }) => ({ ...operator, busyThreads: ms / spanMs })),
      ...rest,
    };
  }
}
