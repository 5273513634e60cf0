import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { FeedError, hasCode, messageOf } from '../../../errors';
import { callApi, loadLibrary } from '../lookup';

export interface Pod {
  metadata?: {
    name?: string;
    generateName?: string;
    namespace?: string;
    labels?: Partial<Record<string, string>>;
    creationTimestamp?: Date | string;
    deletionTimestamp?: unknown;
  };
  spec?: { readinessGates?: { conditionType: string }[] };
  status?: {
    phase?: string;
    hostIP?: string;
    podIP?: string;
    conditions?: { type: string; status: string; lastTransitionTime?: Date | string }[];
    containerStatuses?: {
      restartCount?: number;
      state?: { running?: { startedAt?: Date | string }; terminated?: { startedAt?: Date | string } };
    }[];
  };
}

interface PodQuery {
  labelSelector: string;
  limit: number;
  _continue?: string;
}

interface PodList {
  items?: Pod[];
  metadata?: { _continue?: string };
}

/** What is used of `CoreV1Api` of @kubernetes/client-node. The second method is needed only with a namespace. */
export interface PodClient {
  listPodForAllNamespaces(query: PodQuery, options?: never): Promise<PodList>;
  listNamespacedPod?(query: PodQuery & { namespace: string }, options?: never): Promise<PodList>;
}

export const LOCATIONS = ['WITHIN_CLUSTER', 'OFF_CLUSTER'] as const;

/** A client, with the options that tie a request to a signal, and words for where it sends it. */
export interface Connection {
  client: PodClient;
  optionsFor?(signal: AbortSignal): unknown;
  server: string;
}

const MOST_RESTARTS = 3;

function kubeconfigFiles(): string[] {
  const named = process.env.KUBECONFIG?.split(delimiter).filter((file) => file !== '') ?? [];
  const files = named.length > 0 ? named : [join(homedir(), '.kube/config')];
  if (files.some((file) => existsSync(file))) return files.filter((file) => existsSync(file));
  throw new FeedError(
    'FAILED_PRECONDITION',
    `Found no kubeconfig at ${files.join(' or ')}. Set KUBECONFIG, or in a pod use executableLocation: 'WITHIN_CLUSTER'`,
  );
}

function checkInCluster(): void {
  const missing = ['KUBERNETES_SERVICE_HOST', 'KUBERNETES_SERVICE_PORT'].filter((name) => !process.env[name]);
  if (missing.length === 0) return;
  throw new FeedError(
    'FAILED_PRECONDITION',
    `This process is not in a pod: it lacks ${missing.join(' and ')}. ` +
      "To use a kubeconfig, set executableLocation: 'OFF_CLUSTER' (--off-cluster)",
  );
}

/** The namespace of the pod that this process is in, if that is known. */
export function ownNamespace(): string | undefined {
  const { POD_NAMESPACE, KUBERNETES_SERVICE_HOST, TELEPRESENCE_ROOT = '' } = process.env;
  if (POD_NAMESPACE) return POD_NAMESPACE;
  const file = `${TELEPRESENCE_ROOT}/var/run/secrets/kubernetes.io/serviceaccount/namespace`;
  return KUBERNETES_SERVICE_HOST && existsSync(file) ? readFileSync(file, 'utf8').trim() : undefined;
}

/** Never the library's `loadFromDefault`, which falls back to localhost:8080 without a word. */
export async function connect(location: (typeof LOCATIONS)[number]): Promise<Connection> {
  const files = location === 'OFF_CLUSTER' ? kubeconfigFiles() : [];
  if (files.length === 0) checkInCluster();
  const { CoreV1Api, KubeConfig, Observable } = await loadLibrary(
    '@kubernetes/client-node@1',
    () => import('@kubernetes/client-node'),
  );
  try {
    const config = new KubeConfig();
    // Telepresence mounts a pod's files under this folder.
    if (files.length === 0) config.loadFromCluster(process.env.TELEPRESENCE_ROOT);
    for (const file of files) {
      const part = new KubeConfig();
      part.loadFromFile(file);
      // As in kubectl, the first file to name something wins, and the library takes the first match.
      config.loadFromOptions({
        clusters: [...config.clusters, ...part.clusters],
        users: [...config.users, ...part.users],
        contexts: [...config.contexts, ...part.contexts],
        currentContext: config.currentContext || part.currentContext,
      });
    }
    const pass = (value: unknown): unknown => new Observable(Promise.resolve(value));
    const optionsFor = (signal: AbortSignal): unknown => {
      const pre = (request: { setSignal(signal: AbortSignal): void }): unknown => {
        request.setSignal(signal);
        return pass(request);
      };
      return { middleware: [{ pre, post: pass }] };
    };
    return {
      client: config.makeApiClient(CoreV1Api),
      optionsFor,
      server: ` at ${config.getCurrentCluster()?.server ?? ''}`,
    };
  } catch (cause) {
    const source = files.join(' and ') || "the pod's service account";
    throw new FeedError('FAILED_PRECONDITION', `Could not use ${source} to reach Kubernetes: ${messageOf(cause)}`, {
      cause,
    });
  }
}

/** All the pages of one selector's pods, as they were at one moment. */
export async function listPods(
  connection: Connection,
  { namespace, ...query }: PodQuery & { namespace?: string },
  failure: string,
  signal: AbortSignal,
): Promise<Pod[]> {
  const { client } = connection;
  const options = connection.optionsFor?.(signal) as undefined;
  const listPage = (page: PodQuery): Promise<PodList> => {
    if (namespace === undefined) return client.listPodForAllNamespaces(page, options);
    if (client.listNamespacedPod) return client.listNamespacedPod({ ...page, namespace }, options);
    throw new FeedError('INVALID_ARGUMENT', 'overrideClient has no listNamespacedPod(), which a namespace needs');
  };
  for (let restarts = 0; ; restarts++) {
    const pods: Pod[] = [];
    try {
      for (let token: string | undefined; ;) {
        const { items = [], metadata } = await callApi(failure, signal, () => listPage({ ...query, _continue: token }));
        pods.push(...items);
        token = metadata?._continue;
        if (!token) return pods;
      }
    } catch (error) {
      // A token that has expired belongs to a state that is gone, so the pages before it are of no use.
      if (!hasCode(error, 'ABORTED') || restarts === MOST_RESTARTS) throw error;
    }
  }
}
