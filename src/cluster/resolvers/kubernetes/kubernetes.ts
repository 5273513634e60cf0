import { hostname } from 'node:os';
import { FeedError, hasCode, invalid } from '../../../errors';
import { joinAddress } from '../../../rpc/address';
import { aName, aSize, checkOptions, integerIn, isPlainObject, listOf, oneOf, satisfying } from '../../../util/checks';
import { aString, byCodePoint, ClusterSpec } from '../../spec/cluster-spec';
import { CHIEF_JOB, type TaskId, WORKER_JOB } from '../../spec/roles';
import {
  ClusterResolver,
  type LookupOptions,
  namedTask,
  RESOLVER_CHECKS,
  type ResolverOptions,
  type Survey,
} from '../resolver';
import { hasEnded, isDown, isGone, isOnLostNode, timeOf, withIndices } from './health';
import { connect, listPods, LOCATIONS, ownNamespace, type Pod, type PodClient } from './pods';

export interface KubernetesResolverOptions extends ResolverOptions {
  /** The label selectors of each job's pods. Default: `{ worker: ['job-name=tensorflow'] }`. */
  jobToLabelMapping?: Record<string, readonly string[]>;
  /** Default: 8470. */
  tfServerPort?: number;
  /** Default: 'grpc'. */
  rpcLayer?: string;
  /** A `CoreV1Api` to use as it is. */
  overrideClient?: PodClient;
  /** 'WITHIN_CLUSTER', the default, uses the pod's service account. 'OFF_CLUSTER' uses the kubeconfig. */
  executableLocation?: 'WITHIN_CLUSTER' | 'OFF_CLUSTER';
  /** Default: all namespaces, which takes a cluster-wide permission. */
  namespace?: string;
  /** Default: 'hostIP', the node's address, which reaches a pod only through a host port or the host's network. */
  addressField?: 'hostIP' | 'podIP';
  /** How many pods to ask for at a time. Default: 500. */
  pageSize?: number;
}

const CHECKS = {
  jobToLabelMapping(value: unknown, subject: string): Record<string, string[]> | undefined {
    if (!isPlainObject(value)) throw invalid('a map from job name to label selectors', subject, value);
    const jobs = Object.entries(value).map(
      ([job, list]) => [job, listOf(aName)(list, `"${job}" in ${subject}`)] as const,
    );
    return jobs.length > 0 ? Object.fromEntries(jobs) : undefined;
  },
  tfServerPort: integerIn(1, 65535),
  rpcLayer: aString,
  overrideClient: satisfying('a CoreV1Api', (value): value is PodClient => {
    const client = value as Partial<PodClient> | null;
    return typeof (client?.listPodForAllNamespaces ?? client?.listNamespacedPod) === 'function';
  }),
  executableLocation: oneOf(LOCATIONS),
  namespace: aName,
  addressField: oneOf(['hostIP', 'podIP']),
  pageSize: aSize,
  ...RESOLVER_CHECKS,
};

interface Member {
  job: string;
  name: string;
  namespace: string | undefined;
  record: Pod;
  /** False for a pod that is gone, and whose place no other will take. */
  hasIndex: boolean;
  /** Its address, or why it has none. */
  address: string | FeedError;
}

const whyPending = (member?: Member): FeedError | undefined =>
  member?.address instanceof FeedError ? member.address : undefined;

/** The oldest that is up. A new pod may have any name, and must not take the lead from one that holds datasets. */
function leaderAmong(members: Member[]): Member | undefined {
  const createdAt = ({ record }: Member): number => timeOf(record.metadata?.creationTimestamp);
  const candidates = [CHIEF_JOB, WORKER_JOB].flatMap((job) =>
    members.filter((pod) => pod.job === job && !isGone(pod.record)).sort((a, b) => createdAt(a) - createdAt(b)),
  );
  return candidates.find(({ record }) => !isDown(record)) ?? candidates.at(0);
}

/** The pod that this process is in, or why that is not known. A name is unique only in its namespace. */
function findOwnPod(members: Member[]): { pod?: Member; problem?: FeedError; whyNone?: string } {
  const [name, namespace] = [process.env.POD_NAME || hostname(), ownNamespace()];
  const pods = members.filter((pod) => pod.name === name && (!namespace || pod.namespace === namespace));
  const namespaces = [...new Set(pods.map((pod) => `"${pod.namespace ?? ''}"`))];
  if (namespaces.length > 1) {
    const message =
      `Could not tell which pod this is: the namespaces ${namespaces.join(' and ')} each have one named "${name}". ` +
      'Set POD_NAMESPACE, or the option "namespace" (--namespace)';
    return { problem: new FeedError('FAILED_PRECONDITION', message) };
  }
  const where = namespace ? ` in this pod's namespace "${namespace}"` : '';
  const whyNone = `none is named "${name}" (POD_NAME, or else the host name)${where}`;
  return { pod: pods.at(0), problem: whyPending(pods.at(0)), whyNone };
}

/** Finds a cluster's tasks among the pods of Kubernetes. */
export class KubernetesClusterResolver extends ClusterResolver {
  readonly #options: KubernetesResolverOptions;
  readonly #selectors: Record<string, readonly string[]>;
  readonly #reportedAddresses = new Set<string>();

  constructor(options?: KubernetesResolverOptions) {
    const checked = checkOptions(options, 'KubernetesClusterResolver', CHECKS);
    super({ rpcLayer: 'grpc', ...checked });
    this.#options = checked;
    this.#selectors = checked.jobToLabelMapping ?? { [WORKER_JOB]: ['job-name=tensorflow'] };
  }

  /** Fails unless every pod is running. It need not be ready, which may take the result of this call. */
  async clusterSpec(options?: LookupOptions): Promise<ClusterSpec> {
    const members = (await this.#members(options)).filter(
      ({ hasIndex, record }) => hasIndex || (hasEnded(record) && !record.metadata?.deletionTimestamp),
    );
    for (const { name, address, record } of members) {
      if (address instanceof FeedError) throw address;
      if (isOnLostNode(record))
        throw new FeedError('UNAVAILABLE', `Pod "${name}" is not ready, as its node has stopped reporting`);
    }
    return this.#specOf(members);
  }

  /** @internal A service outlasts its pods: those that are to come, or to come back, leave holes. */
  override async survey({ signal }: LookupOptions): Promise<Survey> {
    const members = (await this.#members({ signal })).filter(({ hasIndex }) => hasIndex);
    const inJob = (job: string): Member[] => members.filter((member) => member.job === job);
    const taskOf = (pod: Member): TaskId => ({ job: pod.job, index: inJob(pod.job).indexOf(pod) });
    const leader = leaderAmong(members);
    const named = namedTask(this.taskType, this.taskId);
    const own = named ? { problem: whyPending(inJob(named.job).at(named.index)) } : findOwnPod(members);
    return {
      spec: this.#specOf(members),
      source: this.#describe(Object.values(this.#selectors).flat()),
      leader: typeof leader?.address === 'string' ? { ...taskOf(leader), address: leader.address } : undefined,
      mayGrow: true,
      lengths: new Map(Object.keys(this.#selectors).map((job) => [job, inJob(job).length])),
      ownTask: named ?? (own.pod && taskOf(own.pod)),
      whyNoOwnTask: own.whyNone,
      pending: { leader: whyPending(leader), ownTask: own.problem },
    };
  }

  #describe(selectors: readonly string[]): string {
    const { namespace } = this.#options;
    const where = namespace === undefined ? 'all namespaces' : `namespace "${namespace}"`;
    return `the pods with the selector ${selectors.map((selector) => `"${selector}"`).join(' or ')} in ${where}`;
  }

  async #members(options?: LookupOptions): Promise<Member[]> {
    const { overrideClient, executableLocation = 'WITHIN_CLUSTER', namespace, pageSize = 500 } = this.#options;
    const connection = overrideClient ? { client: overrideClient, server: '' } : await connect(executableLocation);
    const subjectOf = (selectors: readonly string[]): string => this.#describe(selectors) + connection.server;
    return this.lookUp(subjectOf(Object.values(this.#selectors).flat()), options, async (signal) => {
      const list = async (job: string, labelSelector: string): Promise<Member[]> => {
        const query = { labelSelector, namespace, limit: pageSize };
        const pods = await listPods(connection, query, `Could not list ${subjectOf([labelSelector])}`, signal);
        const indexed = withIndices(pods);
        return pods
          .map((pod) => ({ job, hasIndex: indexed.has(pod), ...this.#read(pod, labelSelector) }))
          .sort((a, b) => byCodePoint(a.name, b.name));
      };
      const lists = Object.entries(this.#selectors).flatMap(([job, selectors]) =>
        selectors.map((one) => list(job, one)),
      );
      return (await Promise.all(lists)).flat();
    }).catch((error: unknown) => {
      if (!hasCode(error, 'PERMISSION_DENIED') || namespace !== undefined) throw error;
      const { message, cause } = error as FeedError;
      throw new FeedError('PERMISSION_DENIED', `${message}. With the option "namespace", a Role there is enough`, {
        cause,
      });
    });
  }

  #read(record: Pod, selector: string): Omit<Member, 'job' | 'hasIndex'> {
    const { addressField = 'hostIP', tfServerPort = 8470 } = this.#options;
    const { metadata, status } = record;
    const [name, phase, ip] = [metadata?.name ?? '', status?.phase ?? 'Unknown', status?.[addressField]];
    const deleted = Boolean(metadata?.deletionTimestamp);
    const lack = phase === 'Running' ? `has no ${addressField} yet` : `is not running; phase: "${phase}"`;
    const address =
      phase === 'Running' && ip && !deleted
        ? joinAddress(ip, tfServerPort)
        : new FeedError(
            hasEnded(record) && !deleted ? 'FAILED_PRECONDITION' : 'UNAVAILABLE',
            `Pod "${name}" ${deleted ? 'is being deleted' : lack}. It is one of ${this.#describe([selector])}`,
          );
    return { name, namespace: metadata?.namespace, record, address };
  }

  #specOf(members: Member[]): ClusterSpec {
    const namesByAddress = new Map<string, string>();
    const tasksOf = (job: string): [number, string][] =>
      members
        .filter((member) => member.job === job)
        .flatMap(({ name, address }, index): [number, string][] => {
          if (address instanceof FeedError) return [];
          const other = namesByAddress.get(address) ?? name;
          namesByAddress.set(address, other);
          if (other !== name) this.#reportDuplicate(address, other, name);
          return [[index, address]];
        });
    return new ClusterSpec(Object.fromEntries(Object.keys(this.#selectors).map((job) => [job, new Map(tasksOf(job))])));
  }

  #reportDuplicate(address: string, first: string, second: string): void {
    if (this.#reportedAddresses.has(address)) return;
    this.#reportedAddresses.add(address);
    this.onNotice(
      `The pods "${first}" and "${second}" have one address, ${address}, which reaches only one of them. ` +
        "Use addressField: 'podIP' (--address-field), or run one pod on a node",
    );
  }
}
