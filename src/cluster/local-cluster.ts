import { listWorkers } from '../dispatcher/server';
import { messageOf } from '../errors';
import type { ServiceLink } from '../graph/service-link';
import { localCredentials, secured } from '../rpc/endpoint';
import { CREDENTIAL_CHECKS, type CredentialOptions, newToken, targetOf } from '../rpc/security/credentials';
import type { ServerOrder } from '../rpc/threaded-server';
import { aName, aPort, checkOptions, integerIn } from '../util/checks';
import { sleep, systemClock } from '../util/clock';
import { keepingAlive } from '../util/event-loop';
import { notice } from '../util/notice';
import { usableCores } from '../util/system/cpu-quota';
import { RESTRICTION_CHECKS, type Restrictions, WORKER_CHECKS, type WorkerOptions } from '../worker/options';
import { ServerProcess } from './server-process';

/** How often to try to replace a server, with a longer pause each time. */
const REPLACEMENT_TRIES = 8;
const FIRST_PAUSE_MS = 100;

export interface LocalClusterOptions
  extends
    CredentialOptions,
    Restrictions,
    Pick<WorkerOptions, 'functionTimeoutMs' | 'functionMemoryMb' | 'device' | 'gpuMemoryMb'> {
  /** How many worker processes to start. Default: 2. */
  workers?: number;
  /** Threads for each worker. Default: the usable cores, divided among the workers. */
  threads?: number;
  /** The dispatcher's work directory. Default: none. */
  workDir?: string;
  /** Serves the status page on this port, or on any free one for 0, and logs its address. Default: none. */
  dashboardPort?: number;
}

/** A dispatcher and workers on this machine, in processes that end with this one. One that crashes is replaced. */
export class LocalCluster {
  readonly #processes = new Set<ServerProcess>();
  readonly #credentials: CredentialOptions;
  #address = '';
  #stopped = false;

  private constructor(credentials: CredentialOptions) {
    this.#credentials = credentials;
  }

  static async start(options?: LocalClusterOptions): Promise<LocalCluster> {
    const { threads, functionTimeoutMs, functionMemoryMb, device, gpuMemoryMb } = WORKER_CHECKS;
    const checks = {
      workers: integerIn(0, 1024),
      workDir: aName,
      dashboardPort: aPort,
      threads,
      functionTimeoutMs,
      functionMemoryMb,
      device,
      gpuMemoryMb,
      ...CREDENTIAL_CHECKS,
      ...RESTRICTION_CHECKS,
    };
    const {
      workers = 2,
      workDir,
      dashboardPort,
      token,
      tls,
      ...given
    } = checkOptions(options, 'LocalCluster.start()', checks);
    const credentials = secured({ token, tls }, 'local cluster');
    const cluster = new LocalCluster(credentials);
    const launch = async (): Promise<void> => {
      cluster.#address = await cluster.#keepRunning({
        role: 'dispatcher',
        options: { workDir, dashboardPort, ...credentials } as object,
      });
      const worker: WorkerOptions = {
        threads: Math.ceil(usableCores() / Math.max(1, workers)),
        ...given,
        ...credentials,
        dispatcherAddress: cluster.#address,
      };
      await Promise.all(
        Array.from({ length: workers }, () => cluster.#keepRunning({ role: 'worker', options: worker })),
      );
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

  /** The dispatcher's `grpc://host:port` or `grpcs://host:port`, for the `service` option. */
  get target(): string {
    return targetOf(this.#address, this.#credentials);
  }

  async numWorkers(): Promise<number> {
    return (await listWorkers(this.#address, localCredentials(this.#credentials))).length;
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    // Neither role holds anything that a kill could lose.
    await Promise.all([...this.#processes].map((child) => child.kill()));
  }

  /** Starts a server, and gives its address. */
  async #keepRunning(order: ServerOrder): Promise<string> {
    const server = new ServerProcess(order);
    this.#processes.add(server);
    void server.ended.then(() => this.#processes.delete(server));
    const address = await server.ready;
    void server.ended.then((how) => {
      if (this.#stopped) return;
      notice(`The local ${order.role} at ${address} ended (${how}). Starting another`);
      // Workers and readers know the dispatcher by its port.
      const port = order.role === 'dispatcher' ? Number(address.split(':').at(-1)) : undefined;
      void this.#replace({ ...order, options: { ...order.options, port } });
    });
    return address;
  }

  async #replace(order: ServerOrder): Promise<void> {
    for (let tries = 1; !this.#stopped; tries++) {
      try {
        await this.#keepRunning(order);
        return;
      } catch (error) {
        if (tries === REPLACEMENT_TRIES) {
          notice(`No ${order.role} could take its place: ${messageOf(error)}`);
          return;
        }
        await sleep(systemClock, FIRST_PAUSE_MS * 2 ** (tries - 1));
      }
    }
  }
}

let shared: { cluster: Promise<LocalCluster>; hasPage: boolean } | undefined;

/** No one else needs it, so the machine's other users are kept out. */
const localToken = newToken();

/** What is behind `service: 'local'`. Its one worker has all the cores, so each mode gives one epoch. */
export function localService(dashboardPort?: number): ServiceLink {
  return {
    credentials: () => ({ token: localToken }),
    async resolve() {
      const wantsPage = dashboardPort !== undefined;
      shared ??= {
        hasPage: wantsPage,
        cluster: LocalCluster.start({ workers: 1, token: localToken, dashboardPort }).catch((error: unknown) => {
          shared = undefined;
          throw error;
        }),
      };
      if (wantsPage && !shared.hasPage)
        notice(
          'The local service already runs without a status page. Give dashboardPort to the first distribute() that is read',
        );
      shared.hasPage ||= wantsPage;
      return (await shared.cluster).address;
    },
  };
}
