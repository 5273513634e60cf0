import type { Metric } from '../rpc/monitor';
import { REPORT_INTERVAL_MS } from '../rpc/protocol';
import type { Clock } from '../util/clock';

/** What a worker's threads have done since it started. */
export interface Totals {
  elements: number;
  bytes: number;
  busyMs: number;
}

export interface Load {
  busyThreads: number;
  elementsPerSecond: number;
  bytesPerSecond: number;
  memoryBytes?: number;
}

export interface LoadSource {
  totals(): Totals;
  /** How many threads there are, busy or not. */
  readonly size: number;
}

const IDLE: Load = { busyThreads: 0, elementsPerSecond: 0, bytesPerSecond: 0 };
const INTERVALS_PER_REPORT = 3;

/** Turns a worker's totals into rates. Its timer runs only while there is work, or was a moment ago. */
export class LoadMeter {
  #load = IDLE;
  #samples: (Totals & { at: number })[] = [];
  #requests = 0;
  #open = 0;
  #cancel: (() => void) | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly source: LoadSource,
    private readonly threads: number,
    private readonly onLoad: (load: Load) => void,
  ) {}

  async during<T>(request: () => Promise<T>): Promise<T> {
    this.#requests++;
    this.#open++;
    if (!this.#cancel) {
      this.#samples = [];
      this.#sampleAndWait();
    }
    try {
      return await request();
    } finally {
      this.#open--;
    }
  }

  current(): Load {
    try {
      return { ...this.#load, memoryBytes: process.memoryUsage.rss() };
    } catch {
      // Asking takes a file descriptor, of which there may be none.
      return this.#load;
    }
  }

  stop(): void {
    this.#cancel?.();
  }

  metrics(): Metric[] {
    const { elements, bytes, busyMs } = this.source.totals();
    const utilization = Math.min(1, this.#load.busyThreads / this.threads);
    const metric = (name: string, help: string, value: number): Metric => ({
      name: `tensorfeed_worker_${name}`,
      help,
      value,
    });
    return [
      metric('utilization', 'The share of its threads that was busy in the last few seconds', utilization),
      metric('busy_seconds_total', 'Thread time spent in operators and in sending', busyMs / 1000),
      metric('elements_total', 'Elements made', elements),
      metric('bytes_total', 'Bytes of elements made, before compression', bytes),
      metric('requests_total', 'Requests for elements', this.#requests),
      metric('open_requests', 'Requests that are being answered', this.#open),
      metric('threads', 'Threads that one job may use', this.threads),
      metric('live_threads', 'Threads that exist, for all jobs', this.source.size),
    ];
  }

  #sampleAndWait(): void {
    if (this.#samples.push({ ...this.source.totals(), at: this.clock.now() }) > INTERVALS_PER_REPORT)
      this.#samples.shift();
    this.#cancel = this.clock.after(REPORT_INTERVAL_MS, () => this.#measure());
  }

  #measure(): void {
    const [from] = this.#samples;
    const { elements, bytes, busyMs } = this.source.totals();
    const spanMs = this.clock.now() - from.at;
    const before = this.#load;
    const idle = elements === from.elements && busyMs - from.busyMs < 1;
    this.#load = idle
      ? IDLE
      : {
          busyThreads: (busyMs - from.busyMs) / spanMs,
          elementsPerSecond: (1000 * (elements - from.elements)) / spanMs,
          bytesPerSecond: (1000 * (bytes - from.bytes)) / spanMs,
        };
    if (this.#load !== before) this.onLoad(this.current());
    if (idle && this.#open === 0) this.#cancel = undefined;
    else this.#sampleAndWait();
  }
}
