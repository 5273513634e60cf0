import { FeedError, hasCode } from '../../../errors';
import { joinAddress } from '../../../rpc/address';
import { aName, checkOptions, integerIn } from '../../../util/checks';
import { byCodePoint, ClusterSpec } from '../../spec/cluster-spec';
import { WORKER_JOB } from '../../spec/roles';
import {
  ClusterResolver,
  type LookupOptions,
  RESOLVER_CHECKS,
  type ResolverOptions,
  type Survey,
  type TaskProperties,
  TASK_OPTION_CHECKS,
} from '../resolver';
import { anObject, callGoogle, GOOGLE_CHECKS, type GoogleApiOptions, GoogleClient, joinUrl } from './client';

interface Place {
  project: string;
  zone: string;
}
type Method<Query> = (query: Place & Query, options: { signal: AbortSignal }) => Promise<{ data: unknown }>;

/** What is used of the Compute Engine client of googleapis. */
export interface ComputeService {
  instanceGroups: {
    listInstances: Method<{ instanceGroup: string; pageToken?: string; requestBody: { instanceState: string } }>;
  };
  instances: { get: Method<{ instance: string }> };
}

export interface GCEResolverOptions extends ResolverOptions, GoogleApiOptions, Place {
  instanceGroup: string;
  port: number;
  /** The name of the cluster's one job. Default: 'worker'. */
  taskType?: string;
  /** Default: 0. */
  taskId?: number;
  /** Default: 'grpc'. */
  rpcLayer?: string;
  /** An API client to use as it is. */
  service?: ComputeService;
}

const CHECKS = {
  project: aName,
  zone: aName,
  instanceGroup: aName,
  port: integerIn(1, 65535),
  ...TASK_OPTION_CHECKS,
  service: anObject,
  ...GOOGLE_CHECKS,
  ...RESOLVER_CHECKS,
};

const REQUESTS_AT_ONCE = 16;

function restService(options: GoogleApiOptions): ComputeService {
  const { apiEndpoint = 'https://compute.googleapis.com' } = options;
  const client = new GoogleClient(options);
  const urlIn = ({ project, zone }: Place, ...steps: string[]): string =>
    joinUrl(apiEndpoint, 'compute', 'v1', 'projects', project, 'zones', zone, ...steps);
  return {
    instanceGroups: {
      listInstances: ({ instanceGroup, pageToken, requestBody, ...place }, { signal }) =>
        client.request(place.project, {
          url: urlIn(place, 'instanceGroups', instanceGroup, 'listInstances'),
          method: 'POST',
          params: pageToken === undefined ? undefined : { pageToken },
          data: requestBody,
          signal,
        }),
    },
    instances: {
      get: ({ instance, ...place }, { signal }) =>
        client.request(place.project, { url: urlIn(place, 'instances', instance), signal }),
    },
  };
}

/** Makes a job of the running instances of a Compute Engine instance group. */
export class GCEClusterResolver extends ClusterResolver {
  readonly #options: GCEResolverOptions;
  readonly #service: ComputeService;
  readonly #group: string;

  constructor(options: GCEResolverOptions) {
    const required = ['project', 'zone', 'instanceGroup', 'port'] as const;
    const checked = checkOptions(options, 'GCEClusterResolver', CHECKS, required) as GCEResolverOptions;
    super({ rpcLayer: 'grpc', ...checked });
    this.#options = checked;
    this.#service = checked.service ?? restService(checked);
    this.#group = `projects/${checked.project}/zones/${checked.zone}/instanceGroups/${checked.instanceGroup}`;
  }

  override get taskType(): string {
    return this.#options.taskType ?? WORKER_JOB;
  }

  override set taskType(_: string | null) {
    throw new FeedError(
      'FAILED_PRECONDITION',
      'You cannot reset the taskType of a GCEClusterResolver. Give it as an option',
    );
  }

  /** The addresses are sorted as text, as TensorFlow's are, so that both agree on the indices. */
  clusterSpec(options?: LookupOptions): Promise<ClusterSpec> {
    return this.lookUp(`the instances of ${this.#group}`, options, async (signal) => {
      const names = await this.#runningInstances(signal);
      const addresses: string[] = [];
      const fetchNext = async (): Promise<void> => {
        for (let name = names.pop(); name !== undefined; name = names.pop())
          addresses.push(...(await this.#addressOf(name, signal)));
      };
      await Promise.all(Array.from({ length: REQUESTS_AT_ONCE }, fetchNext));
      return new ClusterSpec({ [this.taskType]: addresses.sort(byCodePoint) });
    });
  }

  /** @internal The default `taskId` is the same on every machine, so it does not say which this is. */
  override async survey(options: LookupOptions): Promise<Survey> {
    const survey = await super.survey(options);
    const ownTask = this.hasTaskId ? survey.ownTask : undefined;
    return {
      ...survey,
      source: `the running instances of ${this.#group}`,
      workerJob: this.taskType,
      mayGrow: true,
      ownTask,
    };
  }

  /** @internal */
  protected override defaults(): TaskProperties {
    return { taskId: 0 };
  }

  async #runningInstances(signal: AbortSignal): Promise<string[]> {
    const { project, zone, instanceGroup } = this.#options;
    const names = new Set<string>();
    for (let pageToken: string | undefined; ;) {
      const query = { project, zone, instanceGroup, pageToken, requestBody: { instanceState: 'RUNNING' } };
      const { items = [], nextPageToken } = await callGoogle<{
        items?: { instance: string }[];
        nextPageToken?: string;
      }>(`Could not list the instances of ${this.#group}`, signal, () =>
        this.#service.instanceGroups.listInstances(query, { signal }),
      );
      for (const { instance } of items) names.add(instance.slice(instance.lastIndexOf('/') + 1));
      if (!nextPageToken) return [...names];
      pageToken = nextPageToken;
    }
  }

  /** None for an instance that was deleted after it was listed. */
  async #addressOf(instance: string, signal: AbortSignal): Promise<string[]> {
    const { project, zone, port } = this.#options;
    const name = `projects/${project}/zones/${zone}/instances/${instance}`;
    const found = await callGoogle<{ networkInterfaces?: { networkIP?: string }[] }>(
      `Could not get ${name}`,
      signal,
      () => this.#service.instances.get({ project, zone, instance }, { signal }),
    ).catch((error: unknown) => {
      if (!hasCode(error, 'NOT_FOUND')) throw error;
    });
    if (!found) return [];
    const ip = found.networkInterfaces?.at(0)?.networkIP;
    if (!ip) throw new FeedError('FAILED_PRECONDITION', `The instance ${name} has no networkIP on its first interface`);
    return [joinAddress(ip, port)];
  }
}
