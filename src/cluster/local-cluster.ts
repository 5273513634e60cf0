import { listWorkers } from '../dispatcher/server';
import { messageOf } from '../errors';
import { aName, checkOptions, integerIn } from '../util/checks';
import { usableCores } from '../util/cpu-quota';
import { keepingAlive } from '../util/event-loop';
import { notice } from '../util/notice';
import { WORKER_CHECKS, type WorkerOptions } from '../worker/options';
import { ServerProcess } from './server-process';

export interface LocalClusterOptions extends Pick<WorkerOptions, 'functionTimeoutMs' | 'functionMemoryMb'> {
  /** How many worker processes to start. Default: 2. */
  workers?: number;
  /** Threads for each worker. Default: the usable cores, divided among the workers. */
  threads?: number;
  /** The dispatcher's work directory. Default: none. */
  workDir?: string;
}

/** A dispatcher and workers on this machine, in processes that end with this one. A worker that crashes is replaced. */
export class LocalCluster {
  readonly #processes = new Set<ServerProcess>();
  #address = '';
  #stopped = false;

  private constructor() {
    // Only start() makes one.
  }

  static async start(options?: LocalClusterOptions): Promise<LocalCluster> {
    const { threads, functionTimeoutMs, functionMemoryMb } = WORKER_CHECKS;
    const checks = { workers: integerIn(0, 1024), workDir: aName, threads, functionTimeoutMs, functionMemoryMb };
    const { workers = 2, workDir, ...given } = checkOptions(options, 'LocalCluster.start()', checks);
    const cluster = new LocalCluster();
    const launch = async (): Promise<void> => {
      const dispatcher = new ServerProcess({ role: 'dispatcher', options: { workDir } as object });
      cluster.#processes.add(dispatcher);
      cluster.#address = await dispatcher.ready;
      const worker = {
        threads: Math.ceil(usableCores() / Math.max(1, workers)),
        ...given,
        dispatcherAddress: cluster.#address,
      };
      await Promise.all(Array.from({ length: workers }, () => cluster.#startWorker(worker)));
    };
    try {
      await keepingAlive(launch());
    } catch (error) {
      await cluster.stop();
      throw error;
    }
    return cluster;
  }

  /** The dispatcher's `host:port`. */
  get address(): string {
    return this.#address;
  }

  /** The dispatcher's `grpc://host:port`, for the `service` option. */
  get target(): string {
    return `grpc://${this.#address}`;
  }

  async numWorkers(): Promise<number> {
    return (await listWorkers(this.#address)).length;
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    // Neither role holds anything that a kill could lose.
    await Promise.all([...this.#processes].map((child) => child.kill()));
  }

  async #startWorker(options: WorkerOptions): Promise<void> {
    const worker = new ServerProcess({ role: 'worker', options });
    this.#processes.add(worker);
    const address = await worker.ready;
    void worker.ended.then(async (how) => {
      this.#processes.delete(worker);
      if (this.#stopped) return;
      notice(`The local worker at ${address} ended (${how}). Starting another`);
      await this.#startWorker(options).catch(
        (error: unknown) => this.#stopped || notice(`No worker could take its place: ${messageOf(error)}`),
      );
    });
  }
}

let shared: Promise<LocalCluster> | undefined;

/** The address behind `service: 'local'`. Its one worker has all the cores, so each mode gives one epoch. */
export async function localService(): Promise<string> {
  shared ??= LocalCluster.start({ workers: 1 }).catch((error: unknown) => {
    shared = undefined;
    throw error;
  });
  return (await shared).address;
}
