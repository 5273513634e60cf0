import { join } from 'node:path';
import { MessageChannel, Worker } from 'node:worker_threads';
import { messageOf } from '../../errors';
import { loaderFlags } from '../../util/system/exec-args';
import type { GpuLink, GpuSetup } from './messages';

const ENTRY = join(__dirname, '../../entry/gpu-thread.js');
const STOP_TIMEOUT_MS = 10_000;

/**
 * The one thread of a worker that holds the GPU, as the server sees it. A WebGPU device cannot cross threads, and Dawn
 * aborts the process if a thread is terminated while it waits for one, as a thread that runs functions may be.
 */
export class GpuThread {
  /** Resolves to the reason if the device is lost. No request is answered after that. */
  readonly lost: Promise<string>;
  #lose!: (reason: string) => void;
  #worker: Worker | undefined;
  #ended = Promise.resolve();
  #stopped = false;

  constructor(private readonly setup: GpuSetup) {
    this.lost = new Promise((resolve) => (this.#lose = resolve));
  }

  /** For another thread. The device is opened only when one sends a first, empty message. */
  lazyLink(): GpuLink {
    const [{ port1, port2 }, bell] = [new MessageChannel(), new Int32Array(new SharedArrayBuffer(4))];
    port2.once('message', () => this.#serve({ port: port2, bell })).unref();
    return { port: port1, bell };
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    this.#worker?.postMessage('stop');
    let timer: NodeJS.Timeout | undefined;
    await Promise.race([this.#ended, new Promise((resolve) => (timer = setTimeout(resolve, STOP_TIMEOUT_MS)))]);
    clearTimeout(timer);
  }

  #serve(link: GpuLink): void {
    if (!this.#stopped) (this.#worker ??= this.#start()).postMessage(link, [link.port]);
  }

  #start(): Worker {
    const lose = (reason: unknown): void => {
      if (!this.#stopped) this.#lose(messageOf(reason));
    };
    const worker = new Worker(ENTRY, { workerData: this.setup, execArgv: loaderFlags() });
    worker.on('message', lose).on('error', lose);
    this.#ended = new Promise((resolve) => worker.on('exit', () => resolve()));
    void this.#ended.then(() => lose('its thread has ended'));
    return worker;
  }
}
