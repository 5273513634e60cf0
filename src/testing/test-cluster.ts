import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { checkDispatcherOptions, DISPATCHER_CHECKS, type DispatcherOptions } from '../dispatcher/options';
import { listWorkers } from '../dispatcher/server';
import { FeedError, invalid } from '../errors';
import { localCredentials } from '../rpc/endpoint';
import { CREDENTIAL_CHECKS, type CredentialOptions, type Credentials } from '../rpc/security/credentials';
import { aBoolean, aCount, anything, checkOptions } from '../util/checks';
import { sleep, systemClock } from '../util/clock';
import { keepingAlive } from '../util/event-loop';
import { WORKER_CHECKS, type WorkerOptions } from '../worker/options';
import { type RestartOptions, TestServer } from './test-server';

export type TestWorkerOptions = Omit<WorkerOptions, 'dispatcherAddress'>;

/** The credentials are for every server that has none of its own. */
export interface TestClusterOptions extends CredentialOptions {
  /** How many workers to start. Default: 1. */
  workers?: number;
  /** Gives the dispatcher a temporary work directory, unless it has one. Default: false. */
  faultTolerantMode?: boolean;
  dispatcher?: DispatcherOptions;
  /** For every worker. `threads` is 1 unless set here. */
  worker?: TestWorkerOptions;
}

const POLL_MS = 10;
const SETTLE_TIMEOUT_MS = 30_000;

/** @internal Resolves when a dispatcher has counted as many workers as `expected` says. */
export async function untilJoined(dispatcher: string, credentials: Credentials, expected: () => number): Promise<void> {
  for (
    const deadline = systemClock.now() + SETTLE_TIMEOUT_MS;
    (await listWorkers(dispatcher, credentials)).length < expected();
  ) {
    if (systemClock.now() > deadline)
      throw new FeedError('DEADLINE_EXCEEDED', `Not every worker joined the dispatcher at ${dispatcher}`);
    await keepingAlive(sleep(systemClock, POLL_MS));
  }
}

/** Real servers in child processes, to stop, kill, freeze and restart in a test. They end with this process. */
export class TestCluster {
  readonly dispatcher: TestServer;
  /** In the order in which they were added, with those that have ended. */
  readonly workers: TestServer[] = [];
  readonly #credentials: Credentials;
  readonly #workerOptions: TestWorkerOptions;
  #stopped = false;

  private constructor(
    dispatcherOptions: DispatcherOptions,
    workerOptions: TestWorkerOptions,
    private readonly temporaryDir: string | undefined,
  ) {
    this.#credentials = localCredentials(dispatcherOptions);
    this.#workerOptions = workerOptions;
    this.dispatcher = new TestServer(
      'dispatcher',
      () => dispatcherOptions,
      () => !this.#stopped,
    );
  }

  static async start(options?: TestClusterOptions): Promise<TestCluster> {
    const checks = {
      workers: aCount,
      faultTolerantMode: aBoolean,
      dispatcher: anything,
      worker: anything,
      ...CREDENTIAL_CHECKS,
    };
    const {
      workers = 1,
      faultTolerantMode,
      token,
      tls,
      ...roles
    } = checkOptions(options, 'TestCluster.start()', checks);
    const owner = "TestCluster's dispatcher";
    const dispatcher = checkDispatcherOptions(
      { token, tls, ...checkOptions(roles.dispatcher, owner, DISPATCHER_CHECKS) },
      owner,
    );
    const worker = { token, tls, ...checkOptions(roles.worker, "TestCluster's workers", WORKER_CHECKS) };
    const temporaryDir =
      faultTolerantMode && dispatcher.workDir === undefined ? mkdtempSync(join(tmpdir(), 'tensorfeed-')) : undefined;
    const cluster = new TestCluster({ workDir: temporaryDir, ...dispatcher }, { threads: 1, ...worker }, temporaryDir);
    try {
      await cluster.dispatcher.restart();
      await Promise.all(Array.from({ length: workers }, () => cluster.addWorker()));
    } catch (error) {
      await cluster.stop();
      throw error;
    }
    return cluster;
  }

  /** The dispatcher's `grpc://host:port`, for the `service` option. */
  get target(): string {
    return this.dispatcher.target;
  }

  async numWorkers(): Promise<number> {
    return (await listWorkers(this.dispatcher.address, this.#credentials)).length;
  }

  /** Resolves once the dispatcher has counted it. */
  async addWorker(options?: TestWorkerOptions): Promise<TestServer> {
    const own = checkOptions(options, 'addWorker()', WORKER_CHECKS);
    const current = (): WorkerOptions => ({
      ...this.#workerOptions,
      ...own,
      dispatcherAddress: this.dispatcher.address,
    });
    const worker = new TestServer('worker', current, () => !this.#stopped);
    this.workers.push(worker);
    await worker.restart();
    return worker;
  }

  async stopWorker(index = 0): Promise<void> {
    await this.#worker(index).stop();
  }

  async killWorker(index = 0): Promise<void> {
    await this.#worker(index).kill();
  }

  async restartWorker(index = 0, options?: RestartOptions): Promise<void> {
    await this.#worker(index).restart(options);
  }

  stopDispatcher(): Promise<void> {
    return this.dispatcher.stop();
  }

  killDispatcher(): Promise<void> {
    return this.dispatcher.kill();
  }

  /**
   * Resolves when the running workers have joined the new dispatcher, so none may be frozen. On a new port `target`
   * changes, and they are restarted to learn it.
   */
  async restartDispatcher(options?: RestartOptions): Promise<void> {
    const before = this.dispatcher.address;
    await this.dispatcher.restart(options);
    const running = (): TestServer[] => this.workers.filter((worker) => worker.running);
    if (this.dispatcher.address !== before) await Promise.all(running().map((worker) => worker.restart()));
    await untilJoined(this.dispatcher.address, this.#credentials, () => running().length);
  }

  /** Kills every server, and removes the temporary work directory. */
  async stop(): Promise<void> {
    this.#stopped = true;
    await Promise.all([...this.workers, this.dispatcher].map((server) => server.kill()));
    if (this.temporaryDir) rmSync(this.temporaryDir, { recursive: true, force: true });
  }

  #worker(index: number): TestServer {
    if (index in this.workers) return this.workers[index];
    throw invalid(`an integer below ${this.workers.length}`, "the worker's index", index);
  }
}
