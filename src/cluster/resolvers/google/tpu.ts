import { isIP } from 'node:net';
import { FeedError, hasCode, messageOf } from '../../../errors';
import { anAddress, joinAddress, splitAddress } from '../../../rpc/address';
import { mayBeExposed } from '../../../rpc/endpoint';
import { credentialsOf } from '../../../rpc/security/credentials';
import { aBoolean, aDuration, aName, aSignal, checkOptions, integerIn, oneOf } from '../../../util/checks';
import { sleep, systemClock } from '../../../util/clock';
import { keepingAlive } from '../../../util/event-loop';
import { ClusterSpec } from '../../spec/cluster-spec';
import { nameOfTask, tasksIn, WORKER_JOB } from '../../spec/roles';
import { BackgroundTask } from '../../task/background';
import { aWrittenCount } from '../environment';
import {
  ClusterResolver,
  type ListedDevice,
  type LookupOptions,
  masterUrl,
  namedTask,
  parseDevice,
  RESOLVER_CHECKS,
  type ResolverOptions,
  type Survey,
  type TaskProperties,
} from '../resolver';
import { anObject, GOOGLE_CHECKS, readMetadata } from './client';
import { aTpu, chooseTpu, type TpuChoice } from './tpu-name';
import { isRecoverable, type TPUApiOptions, type TPUNode, TpuNodeClient } from './tpu-node';
import { parseTopology, type TPUHardwareFeature, type TPUTopology } from './tpu-topology';

export interface TPUResolverOptions extends ResolverOptions, TPUApiOptions {
  /** A node's name, `grpc://` addresses with commas between, or 'local'. Default: from the environment. */
  tpu?: string | readonly string[];
  /** The name of the workers' job. Default: 'worker'. */
  jobName?: string;
  /** Replaces the workers' ports, at which the TPU's own runtime may listen. */
  port?: number;
  /** Adds a job of this name, with one task. */
  coordinatorName?: string;
  /** Default: a server that this resolver starts, at the address that the metadata server gives for this machine. */
  coordinatorAddress?: string;
  /** Lets that server listen on every interface with no token or mutual TLS. Whoever reaches it can run code here. */
  insecure?: boolean;
}

const CHECKS = {
  tpu: aTpu,
  zone: aName,
  project: aName,
  jobName: aName,
  port: integerIn(1, 65535),
  coordinatorName: aName,
  coordinatorAddress: anAddress,
  insecure: aBoolean,
  service: anObject,
  apiVersion: oneOf(['v1', 'v2']),
  discoveryUrl: aName,
  ...GOOGLE_CHECKS,
  ...RESOLVER_CHECKS,
};

const LISTING_RETRIES = 120;

/** Finds the workers of a Cloud TPU. */
export class TPUClusterResolver extends ClusterResolver {
  readonly #options: TPUResolverOptions;
  readonly #jobName: string;
  readonly #tpu: TpuChoice;
  readonly #node: TpuNodeClient | undefined;
  #coordinator: { ip: string; task: BackgroundTask } | undefined;
  #topology: TPUTopology | null = null;

  constructor(options?: TPUResolverOptions) {
    const checked = checkOptions(options, 'TPUClusterResolver', CHECKS) as TPUResolverOptions & { tpu?: string };
    super(checked);
    this.#options = checked;
    this.#jobName = checked.jobName ?? WORKER_JOB;
    if (checked.coordinatorName === this.#jobName)
      throw new FeedError(
        'INVALID_ARGUMENT',
        `The coordinator needs a name other than the workers' "${this.#jobName}"`,
      );
    const usesApi = (checked.project ?? checked.zone ?? checked.service) !== undefined;
    const tpu = (this.#tpu = chooseTpu(checked.tpu, usesApi));
    if (tpu.kind === 'node')
      this.#node = new TpuNodeClient(tpu.name, { project: tpu.project, zone: tpu.zone, ...checked });
  }

  /** Null until `setTpuTopology()`, as is the next. */
  get tpuTopology(): TPUTopology | null {
    return this.#topology;
  }

  get tpuHardwareFeature(): TPUHardwareFeature | null {
    return this.#topology?.tpuHardwareFeature ?? null;
  }

  /** Takes a serialized TopologyProto. */
  setTpuTopology(bytes: Uint8Array): void {
    this.#topology = parseTopology(bytes);
  }

  /** Whether the TPU is looked up through the Cloud TPU API. */
  apiAvailable(): boolean {
    return this.#node !== undefined;
  }

  getJobName(): string {
    return this.#jobName;
  }

  getCoordinationServiceLeader(): string {
    return `/job:${this.#jobName}/task:0`;
  }

  async clusterSpec(options?: LookupOptions): Promise<ClusterSpec> {
    if (this.#tpu.kind === 'local') return new ClusterSpec({});
    const { coordinatorName, coordinatorAddress } = this.#options;
    const jobs = { [this.#jobName]: await this.#workers(options) };
    if (coordinatorName !== undefined)
      jobs[coordinatorName] = [coordinatorAddress ?? (await this.#serveCoordinator(coordinatorName, options))];
    return new ClusterSpec(jobs);
  }

  /** The task that both arguments name, or else the properties. The scheme is always grpc://. */
  override async master(taskType?: string | null, taskId?: number | null): Promise<string> {
    const { job, index } = namedTask(taskType, taskId) ?? {
      job: this.taskType ?? this.#jobName,
      index: this.taskId ?? 0,
    };
    if (this.#tpu.kind === 'local') return '';
    return masterUrl((await this.clusterSpec()).taskAddress(job, index), 'grpc');
  }

  getMaster(): Promise<string> {
    return this.master();
  }

  /** The TPU devices of each worker. */
  override async numAccelerators(): Promise<Record<string, number>> {
    const spec = await this.clusterSpec();
    const byTask = new Map<number | undefined, number>();
    for (const { task, type } of (await this.#listPatiently(spec)).map(parseDevice)) {
      if (type === 'TPU') byTask.set(task, (byTask.get(task) ?? 0) + 1);
    }
    // A host without a TPU counts too, unless the names do not say whose the devices are.
    if (!byTask.has(undefined))
      for (const { index } of tasksIn(spec, [this.#jobName])) byTask.set(index, byTask.get(index) ?? 0);
    const counts = new Set(byTask.values());
    if (counts.size <= 1) return { TPU: [...counts].at(0) ?? 0 };
    const found = [...byTask].map(([task, count]) => `${count} on task ${task ?? '?'}`).join(', ');
    throw new FeedError(
      'FAILED_PRECONDITION',
      `TPU cores on each host are not the same in ${this.#describe()}: ${found}`,
    );
  }

  /** The node as the API shows it now: its state, health, symptoms, type and version. Null without the API. */
  async node(options?: LookupOptions): Promise<TPUNode | null> {
    return this.#node ? this.#ask(this.#node, 'get', options) : null;
  }

  /** False for a node that was preempted or terminated, or has just run out of memory. */
  async recoverable(options?: LookupOptions): Promise<boolean> {
    return isRecoverable((await this.node(options)) ?? {});
  }

  /** Waits up to `timeoutMs` (default: 1,200,000), and asks every `intervalMs` (default: 30,000). */
  async waitForHealthy(options?: LookupOptions & { timeoutMs?: number; intervalMs?: number }): Promise<void> {
    const checks = { timeoutMs: aDuration, intervalMs: aDuration, signal: aSignal };
    const { timeoutMs = 1_200_000, intervalMs = 30_000, signal } = checkOptions(options, 'waitForHealthy()', checks);
    for (const deadline = systemClock.now() + timeoutMs; ;) {
      const node = await this.node({ signal });
      if (!node)
        throw new FeedError(
          'FAILED_PRECONDITION',
          `Only the API knows a TPU's health, and ${this.#describe()} names no node`,
        );
      if (node.health === 'HEALTHY') return;
      const waiting = `${this.#describe()} to become healthy (state: ${node.state ?? 'none'}, health: ${node.health ?? 'none'})`;
      const leftMs = deadline - systemClock.now();
      if (leftMs <= 0)
        throw new FeedError('DEADLINE_EXCEEDED', `Timed out after ${timeoutMs} ms of waiting for ${waiting}`);
      this.onNotice(`Waiting for ${waiting}`);
      await keepingAlive(sleep(systemClock, Math.min(intervalMs, leftMs), signal));
    }
  }

  /** Stops the coordinator's server, if this resolver started one. It also ends with the process. */
  async close(): Promise<void> {
    await this.#coordinator?.task.stop();
  }

  /** @internal The default `taskId` is the same on every worker, so it does not say which this is. */
  override async survey({ signal }: LookupOptions): Promise<Survey> {
    const job = this.#jobName;
    const spec = new ClusterSpec(this.#tpu.kind === 'local' ? {} : { [job]: await this.#workers({ signal }) });
    const id = this.hasTaskId ? this.taskId : process.env.TPU_WORKER_ID;
    const ownTask = id === undefined ? undefined : { job, index: aWrittenCount(id, 'the variable TPU_WORKER_ID') };
    return {
      spec,
      source: this.#describe(),
      workerJob: job,
      ownTask,
      whyNoOwnTask: 'TPU_WORKER_ID is not set',
      pending: {},
    };
  }

  /** @internal */
  protected override defaults(): TaskProperties {
    return { taskType: this.#jobName, taskId: 0, rpcLayer: 'grpc' };
  }

  #describe(): string {
    return this.#node ? `the TPU ${this.#node.fullName}` : `the TPU of ${this.#tpu.source}`;
  }

  #ask<M extends 'get' | 'addresses'>(
    node: TpuNodeClient,
    method: M,
    options?: LookupOptions,
  ): ReturnType<TpuNodeClient[M]> {
    const what = `TPU metadata from name "${node.fullName}"`;
    return this.lookUp<unknown>(what, options, (signal) => node[method](signal)) as ReturnType<TpuNodeClient[M]>;
  }

  async #workers(options?: LookupOptions): Promise<string[]> {
    const given = this.#tpu.kind === 'addresses' ? this.#tpu.addresses : [];
    const addresses = this.#node ? await this.#ask(this.#node, 'addresses', options) : given;
    const { port } = this.#options;
    return port === undefined ? addresses : addresses.map((address) => address.replace(/\d+$/, String(port)));
  }

  async #serveCoordinator(job: string, options?: LookupOptions): Promise<string> {
    const needed = 'the address of the coordinator, which the option "coordinatorAddress" can give,';
    const ip =
      this.#coordinator?.ip ??
      (await this.lookUp(`${needed} at the metadata server`, options, (signal) =>
        readMetadata('instance/network-interfaces/0/ip', needed, signal),
      ));
    const gate = { ...credentialsOf(this.credentials()), insecure: this.#options.insecure };
    const host = mayBeExposed(gate) ? (isIP(ip) === 6 ? '::' : '0.0.0.0') : undefined;
    this.#coordinator ??= { ip, task: new BackgroundTask({ name: nameOfTask({ job, index: 0 }), host, ...gate }) };
    return joinAddress(ip, splitAddress(await this.#coordinator.task.address(), 'the coordinator').port);
  }

  /** A TPU's runtime may take minutes to answer after the node is ready. */
  async #listPatiently(spec: ClusterSpec): Promise<readonly ListedDevice[]> {
    const master = spec.isEmpty ? '' : masterUrl(spec.taskAddress(this.#jobName, 0), 'grpc');
    for (let retries = 0; ; retries++) {
      try {
        return await this.listDevices({ job: this.#jobName }, { spec, master });
      } catch (cause) {
        if (!hasCode(cause, 'DEADLINE_EXCEEDED')) throw cause;
        const failure = `Failed to connect to master of ${this.#describe()} in ${retries + 1} tries: ${messageOf(cause)}`;
        if (retries === LISTING_RETRIES) throw new FeedError('DEADLINE_EXCEEDED', failure, { cause });
        this.onNotice(`${failure}. Trying again`);
      }
    }
  }
}
