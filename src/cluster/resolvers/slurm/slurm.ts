import { FeedError, invalid } from '../../../errors';
import { joinAddress } from '../../../rpc/address';
import { aBoolean, aCount, aSize, checkOptions, integerIn, isPlainObject } from '../../../util/checks';
import { aString, byCodePoint, ClusterSpec } from '../../spec/cluster-spec';
import type { TaskId } from '../../spec/roles';
import { installedGpus } from '../../task/devices';
import { aWrittenCount } from '../environment';
import { ClusterResolver, type LookupOptions, type Survey } from '../resolver';
import { grantedGpus, isBoundToTask, narrowGpus } from './gpus';
import { slurmVariable } from './lists';
import { hostsByRank } from './ranks';

export interface SlurmResolverOptions {
  /** How many tasks each job has. Jobs take the ranks in the order of their names. Default: all are workers. */
  jobs?: Record<string, number>;
  /** The port of each node's first task. Default: 8888. */
  portBase?: number;
  /** Default: the entries of CUDA_VISIBLE_DEVICES, or else what nvidia-smi lists. */
  gpusPerNode?: number;
  /** Default: `gpusPerNode`, divided by the most tasks on any node. */
  gpusPerTask?: number;
  /** For every node, or by host name. Default: SLURM_STEP_TASKS_PER_NODE. */
  tasksPerNode?: number | Record<string, number>;
  /** Whether `clusterSpec()` sets CUDA_VISIBLE_DEVICES to this task's GPUs. Default: true. */
  autoSetGpu?: boolean;
  /** Default: 'grpc'. */
  rpcLayer?: string;
}

function countsByName(value: unknown, subject: string): Record<string, number> {
  if (!isPlainObject(value)) throw invalid('a map from name to count', subject, value);
  return Object.fromEntries(Object.entries(value).map(([name, n]) => [name, aCount(n, `"${name}" in ${subject}`)]));
}

const CHECKS = {
  jobs: countsByName,
  portBase: integerIn(1, 65535),
  gpusPerNode: aCount,
  gpusPerTask: aCount,
  tasksPerNode: (value: unknown, subject: string) => (isPlainObject(value) ? countsByName : aSize)(value, subject),
  autoSetGpu: aBoolean,
  rpcLayer: aString,
};

/** Lays a cluster over the tasks of a Slurm job step. */
export class SlurmClusterResolver extends ClusterResolver {
  readonly #options: SlurmResolverOptions;
  readonly #spec: ClusterSpec;
  readonly #own: TaskId;
  readonly #placeOnNode: number;
  readonly #mostOnNode: number;
  readonly #granted = grantedGpus();

  constructor(options?: SlurmResolverOptions) {
    const checked = checkOptions(options, 'SlurmClusterResolver', CHECKS);
    super({ rpcLayer: 'grpc', ...checked });
    this.#options = checked;
    const rank = slurmVariable('SLURM_PROCID', aWrittenCount);
    const { portBase = 8888, jobs = { worker: slurmVariable('SLURM_STEP_NUM_TASKS', aWrittenCount) } } = checked;

    const counts = new Map<string, number>();
    const slots = hostsByRank(checked.tasksPerNode, rank).map((host) => {
      const place = counts.get(host) ?? 0;
      counts.set(host, place + 1);
      return { host, place };
    });
    this.#mostOnNode = [...counts.values()].reduce((a, b) => Math.max(a, b), 0);
    const wanted = Object.values(jobs).reduce((a, b) => a + b, 0);
    const refuse = (problem: string): never => {
      throw new FeedError('FAILED_PRECONDITION', problem);
    };
    if (wanted !== slots.length)
      refuse(`Requested ${wanted} tasks in ${JSON.stringify(jobs)}, but the Slurm step's nodes run ${slots.length}`);
    if (rank >= wanted) refuse(`SLURM_PROCID is ${rank}, but the step has only ${wanted} tasks`);
    if (portBase + this.#mostOnNode > 65536)
      refuse(`portBase ${portBase} leaves no room for ${this.#mostOnNode} tasks`);

    const names = Object.keys(jobs).sort(byCodePoint);
    const tasks = names.flatMap((job) => Array.from({ length: jobs[job] }, (_, index) => ({ job, index })));
    const addresses = slots.map(({ host, place }) => joinAddress(host, portBase + place));
    this.#spec = new ClusterSpec(Object.fromEntries(names.map((job) => [job, addresses.splice(0, jobs[job])])));
    [this.#own, this.#placeOnNode] = [tasks[rank], slots[rank].place];
  }

  /** Also sets `taskType`, `taskId` and, with `autoSetGpu`, CUDA_VISIBLE_DEVICES. */
  async clusterSpec(): Promise<ClusterSpec> {
    const gpus = await this.#ownGpus();
    if (this.#options.autoSetGpu ?? true) narrowGpus(this.#granted, gpus);
    [this.taskType, this.taskId] = [this.#own.job, this.#own.index];
    return this.#spec;
  }

  /** The GPUs of each task. */
  override async numAccelerators(): Promise<Record<string, number>> {
    return { GPU: (await this.#ownGpus()).length };
  }

  /** @internal A reader that only looks for the dispatcher keeps its GPUs. */
  override async survey({ forServer }: LookupOptions & { forServer?: boolean }): Promise<Survey> {
    if (forServer) await this.clusterSpec();
    return { spec: this.#spec, source: 'the Slurm job step', ownTask: this.#own, pending: {} };
  }

  async #ownGpus(): Promise<string[]> {
    const granted = this.#granted ?? [];
    const { gpusPerNode = (this.#granted ?? (await installedGpus())).length, gpusPerTask: asked } = this.#options;
    if (gpusPerNode > 0 && isBoundToTask(granted, this.#mostOnNode) && (asked ?? 0) <= granted.length)
      return granted.slice(0, asked);
    // Slurm names the GPUs that it has granted, which need not be the first.
    const ids =
      granted.length >= gpusPerNode
        ? granted.slice(0, gpusPerNode)
        : Array.from({ length: gpusPerNode }, (_, at) => String(at));
    // Tasks that outnumber the GPUs share them all.
    if (asked === undefined && gpusPerNode < this.#mostOnNode) return ids;
    const gpusPerTask = asked ?? Math.floor(gpusPerNode / this.#mostOnNode);
    if (gpusPerTask * this.#mostOnNode > gpusPerNode) {
      throw new FeedError(
        'FAILED_PRECONDITION',
        `Requested more GPUs per node than available: ${this.#mostOnNode} tasks with ${gpusPerTask} each, of ${gpusPerNode}`,
      );
    }
    return ids.slice(this.#placeOnNode * gpusPerTask, (this.#placeOnNode + 1) * gpusPerTask);
  }
}
