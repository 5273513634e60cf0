import { FeedError } from '../../../errors';
import { joinAddress } from '../../../rpc/address';
import { aUrl, callGoogle, type GoogleApiOptions, GoogleClient, joinUrl, readMetadata } from './client';
import { DEFAULT_TPU_PORT } from './tpu-name';

interface Endpoint {
  ipAddress?: string;
  port?: number | string;
}

/** A node of the Cloud TPU API, version 1 or 2, with any other fields that the API sent. */
export interface TPUNode extends Endpoint {
  state?: string;
  health?: string;
  healthDescription?: string;
  acceleratorType?: string;
  runtimeVersion?: string;
  tensorflowVersion?: string;
  symptoms?: { symptomType?: string; createTime?: string; details?: string }[];
  networkEndpoints?: Endpoint[];
}

/** What is used of the Cloud TPU client of googleapis. */
export interface TPUService {
  projects: {
    locations: {
      nodes: { get(query: { name: string }, options: { signal: AbortSignal }): Promise<{ data: unknown }> };
    };
  };
}

export interface TPUApiOptions extends GoogleApiOptions {
  /** Default for both: the metadata server's. */
  project?: string;
  zone?: string;
  /** An API client to use as it is. */
  service?: TPUService;
  /** Default: 'v1'. */
  apiVersion?: 'v1' | 'v2';
  /** A discovery document that gives the API's base URL. TPU_API_DISCOVERY_URL overrides it. */
  discoveryUrl?: string;
}

/** From these a node does not come back by itself. */
const FINAL_STATES = ['DELETING', 'STOPPING', 'STOPPED', 'PREEMPTED', 'TERMINATED', 'HIDING', 'HIDDEN'];
const MEMORY_SYMPTOMS = ['OUT_OF_MEMORY', 'HBM_OUT_OF_MEMORY'];
const RECENT_SYMPTOM_MS = 90_000;

export function isRecoverable({ state = '', symptoms = [] }: TPUNode): boolean {
  const outOfMemory = symptoms.some(
    ({ symptomType = '', createTime = '' }) =>
      MEMORY_SYMPTOMS.includes(symptomType) && Date.now() - Date.parse(createTime) < RECENT_SYMPTOM_MS,
  );
  return !outOfMemory && state !== 'TERMINATED' && state !== 'PREEMPTED';
}

/** One TPU node, as the API shows it. */
export class TpuNodeClient {
  readonly #client: GoogleClient;
  #project: string | undefined;
  #zone: string | undefined;

  constructor(
    private readonly name: string,
    private readonly options: TPUApiOptions,
  ) {
    this.#client = new GoogleClient(options);
    [this.#project, this.#zone] = [options.project, options.zone];
  }

  /** With a question mark for what the metadata server has yet to say. */
  get fullName(): string {
    return `projects/${this.#project ?? '?'}/locations/${this.#zone ?? '?'}/nodes/${this.name}`;
  }

  async get(signal: AbortSignal): Promise<TPUNode> {
    const lacking = (option: string): string =>
      `the ${option} of the TPU "${this.name}", which the option "${option}" can give,`;
    const project = (this.#project ??= await readMetadata('project/project-id', lacking('project'), signal));
    this.#zone ??= (await readMetadata('instance/zone', lacking('zone'), signal)).split('/').at(-1);
    const { service, apiVersion = 'v1' } = this.options;
    const name = this.fullName;
    return callGoogle(`Could not lookup TPU metadata from name "${name}"`, signal, async () => {
      if (service) return service.projects.locations.nodes.get({ name }, { signal });
      const url = joinUrl(await this.#baseUrl(project, signal), apiVersion, ...name.split('/'));
      return this.#client.request(project, { url, signal });
    });
  }

  /** The addresses of its workers, in the API's order. */
  async addresses(signal: AbortSignal): Promise<string[]> {
    const node = await this.get(signal);
    const { state = 'STATE_UNSPECIFIED', networkEndpoints: endpoints = [node] } = node;
    if (state !== 'READY') {
      const code = FINAL_STATES.includes(state) ? 'FAILED_PRECONDITION' : 'UNAVAILABLE';
      throw new FeedError(code, `TPU "${this.fullName}" is not yet ready; state: "${state}"`);
    }
    const addresses = endpoints.flatMap(({ ipAddress, port }) =>
      ipAddress ? joinAddress(ipAddress, Number(port) || DEFAULT_TPU_PORT) : [],
    );
    if (addresses.length > 0 && addresses.length === endpoints.length) return addresses;
    throw new FeedError(
      'UNAVAILABLE',
      `TPU "${this.fullName}" is READY, but the API gives no address for some of its workers`,
    );
  }

  async #baseUrl(project: string, signal: AbortSignal): Promise<string> {
    const { apiEndpoint = 'https://tpu.googleapis.com', apiVersion = 'v1', discoveryUrl } = this.options;
    const template = process.env.TPU_API_DISCOVERY_URL || discoveryUrl;
    if (template === undefined) return apiEndpoint;
    const url = template.replaceAll('{api}', 'tpu').replaceAll('{apiVersion}', apiVersion);
    const { data } = await this.#client.request(project, { url, signal });
    const { rootUrl, servicePath = '' } = (data ?? {}) as { rootUrl?: string; servicePath?: string };
    return aUrl(rootUrl, `"rootUrl" in the discovery document at ${url}`) + servicePath;
  }
}
