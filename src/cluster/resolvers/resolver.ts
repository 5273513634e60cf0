import { FeedError, toFeedError } from '../../errors';
import { anAddress } from '../../rpc/address';
import { CREDENTIAL_CHECKS, type CredentialOptions, credentialsOf } from '../../rpc/security/credentials';
import { briefly } from '../../rpc/wait-monitor';
import { aCount, aDuration, aFunction, aName, aSignal, type Check, checkOptions, satisfying } from '../../util/checks';
import { notice } from '../../util/notice';
import { aString, ClusterSpec } from '../spec/cluster-spec';
import { CHIEF_JOB, leaderOf, nameOfTask, type TaskId, tasksIn, WORKER_JOB } from '../spec/roles';
import { localDevices } from '../task/devices';
import { askForDevices, LOCAL_TASK } from '../task/session';
import { withDeadline } from './lookup';

const DEFAULT_TIMEOUT_MS = 30_000;

export interface ListedDevice {
  /** As in `/job:worker/replica:0/task:0/device:GPU:1`. */
  name: string;
}

/** Lists the devices of a whole cluster. `master` is what the resolver's `master()` gives. */
export type DeviceLister = (
  master: string,
  options: { signal: AbortSignal },
) => Promise<readonly ListedDevice[]> | readonly ListedDevice[];

/** The credentials are for the tasks' servers, which `numAccelerators()` asks. */
export interface ResolverOptions extends CredentialOptions {
  /** How long one lookup may take, with its pages and retries. Default: 30,000. */
  timeoutMs?: number;
  /** Answers `numAccelerators()`. Default: the tasks' servers are asked. */
  deviceLister?: DeviceLister;
  /** Takes warnings and the notices of long waits. Default: they go to standard error. */
  onNotice?: (message: string) => void;
}

export interface LookupOptions {
  signal?: AbortSignal;
}

/** @internal A cluster as a data service needs to know it, which does not take every task to be up. */
export interface Survey {
  spec: ClusterSpec;
  /** What was looked at, for errors. */
  source: string;
  /** The job whose tasks are data workers, if not 'worker'. */
  workerJob?: string;
  /** The task that hosts the dispatcher, if not the first. */
  leader?: TaskId & { address: string };
  /** Whether a task that is missing may be listed later. */
  mayGrow?: boolean;
  /** The length of each job that is a list with holes, for tasks that have no address yet. */
  lengths?: ReadonlyMap<string, number>;
  ownTask?: TaskId;
  whyNoOwnTask?: string;
  /** Why these are not in the spec yet. */
  pending: { leader?: FeedError; ownTask?: FeedError };
}

/** @internal */
export type TaskProperties = Partial<Pick<ClusterResolver, 'taskType' | 'taskId' | 'rpcLayer'>>;

/** @internal */
export const RESOLVER_CHECKS = {
  timeoutMs: aDuration,
  deviceLister: aFunction as Check<DeviceLister>,
  onNotice: aFunction,
  ...CREDENTIAL_CHECKS,
};

/** @internal */
export const TASK_OPTION_CHECKS = { taskType: aName, taskId: aCount, rpcLayer: aString };

/** @internal */
export function noLeaderIn({ spec, source, workerJob = WORKER_JOB }: Survey): FeedError {
  // A job without tasks may be about to get some.
  const forming = spec.jobs.includes(CHIEF_JOB) || spec.jobs.includes(workerJob);
  return new FeedError(
    forming ? 'UNAVAILABLE' : 'FAILED_PRECONDITION',
    `No task can host the dispatcher: there is no ${CHIEF_JOB} and no ${workerJob} in ${source}`,
  );
}

/** @internal Throws UNAVAILABLE if the leader is still to come. */
export function leaderIn(survey: Survey): Survey['leader'] {
  if (survey.pending.leader) throw survey.pending.leader;
  return survey.leader ?? leaderOf(survey.spec, survey.workerJob);
}

/** @internal A user's resolver may give anything that makes a ClusterSpec. */
export async function specFrom(resolver: ClusterResolver, options?: LookupOptions): Promise<ClusterSpec> {
  const spec: unknown = await resolver.clusterSpec(options);
  return spec instanceof ClusterSpec
    ? spec
    : new ClusterSpec(spec, `the result of ${resolver.constructor.name}.clusterSpec()`);
}

/** @internal Checks the arguments of a method, and gives the task if both name it. */
export function namedTask(taskType?: string | null, taskId?: number | null): TaskId | undefined {
  const job = taskType === undefined || taskType === null ? undefined : aString(taskType, 'taskType');
  const index = taskId === undefined || taskId === null ? undefined : aCount(taskId, 'taskId');
  return job === undefined || index === undefined ? undefined : { job, index };
}

const aDeviceList = satisfying(
  "a list such as [{ name: '/job:worker/task:0/device:GPU:0' }]",
  (value): value is ListedDevice[] =>
    Array.isArray(value) && value.every((device?: Partial<ListedDevice>) => typeof device?.name === 'string'),
);

/** @internal */
export const masterUrl = (address: string, rpcLayer: string | null): string =>
  rpcLayer && address ? `${rpcLayer}://${address}` : address;

/** @internal The parts of a device's name. */
export function parseDevice({ name }: ListedDevice): { job?: string; task?: number; type?: string } {
  const task = /\/task:(\d+)(\/|$)/.exec(name)?.[1];
  return {
    job: /\/job:([^/]+)/.exec(name)?.[1],
    task: task === undefined ? undefined : Number(task),
    type: /device:(\w+):\d+$/.exec(name)?.[1],
  };
}

/** Finds a cluster, and this process's place in it. Each call looks afresh. A subclass needs only `clusterSpec()`. */
export abstract class ClusterResolver {
  #taskType: string | null;
  #taskId: number | null;
  #rpcLayer: string | null;
  /** @internal */
  protected readonly timeoutMs: number;
  /** @internal */
  protected readonly onNotice: (message: string) => void;
  readonly #deviceLister: DeviceLister | undefined;
  /** @internal */
  protected readonly credentials: () => CredentialOptions;

  constructor(options: ResolverOptions & { taskType?: string; taskId?: number; rpcLayer?: string } = {}) {
    this.#taskType = options.taskType ?? null;
    this.#taskId = options.taskId ?? null;
    this.#rpcLayer = options.rpcLayer ?? null;
    this.#deviceLister = options.deviceLister;
    // In a function, so that printing the resolver shows no secret.
    this.credentials = () => ({ token: options.token, tls: options.tls });
    this.timeoutMs = options.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    this.onNotice = options.onNotice ?? notice;
  }

  abstract clusterSpec(options?: LookupOptions): Promise<ClusterSpec>;

  /** The job of this process's task. */
  get taskType(): string | null {
    return this.#taskType ?? this.defaults().taskType ?? null;
  }

  set taskType(value: string | null) {
    this.#taskType = value === null ? null : aName(value, 'taskType');
  }

  get taskId(): number | null {
    return this.#taskId ?? this.defaults().taskId ?? null;
  }

  set taskId(value: number | null) {
    this.#taskId = value === null ? null : aCount(value, 'taskId');
  }

  /** Another name for `taskId`. */
  get taskIndex(): number | null {
    return this.taskId;
  }

  set taskIndex(value: number | null) {
    this.taskId = value;
  }

  /** The scheme of `master()`. */
  get rpcLayer(): string | null {
    return this.#rpcLayer ?? this.defaults().rpcLayer ?? null;
  }

  set rpcLayer(value: string | null) {
    this.#rpcLayer = value === null ? null : aString(value, 'rpcLayer');
  }

  get environment(): string | null {
    return '';
  }

  /** A session's target: the task that the arguments name, or else the properties, or '' if neither do. */
  async master(taskType?: string | null, taskId?: number | null, rpcLayer?: string): Promise<string> {
    const task = namedTask(taskType ?? this.taskType, taskId ?? this.taskId);
    if (!task) return '';
    return masterUrl((await specFrom(this)).taskAddress(task.job, task.index), rpcLayer ?? this.rpcLayer);
  }

  /** Counts the devices of each type but CPU: those of one task if both arguments are given, and otherwise of all. */
  async numAccelerators(taskType?: string | null, taskId?: number | null): Promise<Record<string, number>> {
    const only = namedTask(taskType, taskId);
    const counts: Record<string, number> = {};
    for (const { type } of (await this.listDevices(only)).map(parseDevice)) {
      if (type !== undefined && !type.endsWith('CPU')) counts[type] = (counts[type] ?? 0) + 1;
    }
    return counts;
  }

  /** The `host:port` of the leader, which hosts the dispatcher. This is what `distribute({ service })` asks. */
  async dispatcherAddress(options?: LookupOptions): Promise<string> {
    const survey = await this.survey(checkOptions(options, 'dispatcherAddress()', { signal: aSignal }));
    const leader = leaderIn(survey);
    if (!leader) throw noLeaderIn(survey);
    return anAddress(leader.address, `the address of ${nameOfTask(leader)} in ${survey.source}`);
  }

  /** @internal `forServer` says that this process is about to be one of the tasks. */
  async survey({ signal }: LookupOptions & { forServer?: boolean }): Promise<Survey> {
    const spec = await specFrom(this, { signal });
    const ownTask = namedTask(this.taskType, this.taskId);
    return { spec, source: `the cluster of ${this.constructor.name}`, ownTask, pending: {} };
  }

  /** @internal Whether `taskId` was given or set, and is not a default. */
  protected get hasTaskId(): boolean {
    return this.#taskId !== null;
  }

  /** @internal What the properties are while they have not been set. */
  protected defaults(): TaskProperties {
    return {};
  }

  /** @internal Runs a lookup under the deadline. */
  protected lookUp<T>(
    what: string,
    options: LookupOptions | undefined,
    work: (signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    return withDeadline(what, this.timeoutMs, checkOptions(options, 'clusterSpec()', { signal: aSignal }).signal, work);
  }

  /** @internal The devices of one task, of one job, or of all. A cluster without jobs is this machine. */
  protected async listDevices(
    only?: { job: string; index?: number },
    known?: { spec: ClusterSpec; master: string },
  ): Promise<readonly ListedDevice[]> {
    const lister = this.#deviceLister;
    if (lister) {
      const master = known?.master ?? (await this.master(only?.job, only?.index));
      const devices = await this.lookUp('the devices', {}, async (signal) => lister(master, { signal }));
      return aDeviceList(devices, 'the result of deviceLister').filter((device) => {
        const { job, task } = parseDevice(device);
        return only?.index === undefined || (job === only.job && task === only.index);
      });
    }
    const spec = known?.spec ?? (await specFrom(this));
    if (spec.isEmpty) return localDevices(LOCAL_TASK);
    const tasks =
      only?.index === undefined
        ? tasksIn(spec, only && [only.job])
        : [{ job: only.job, index: only.index, address: spec.taskAddress(only.job, only.index) }];
    const ask = (task: (typeof tasks)[number]): Promise<ListedDevice[]> => {
      const what = `the devices of ${nameOfTask(task)} at ${task.address}`;
      return this.lookUp(what, {}, (signal) =>
        askForDevices(anAddress(task.address, what), credentialsOf(this.credentials()), signal).catch(
          (cause: unknown) => {
            const fix = 'Run a task server there (tensorfeed serve), or give the resolver a deviceLister';
            throw new FeedError(toFeedError(cause).code, `Could not list ${what}: ${briefly(cause)}. ${fix}`, {
              cause,
            });
          },
        ),
      );
    };
    return (await Promise.all(tasks.map(ask))).flat();
  }
}
