import type { Command } from 'commander';
import {
  type ClusterResolver,
  GCEClusterResolver,
  KubernetesClusterResolver,
  SlurmClusterResolver,
  TaskServer,
  TFConfigClusterResolver,
  TPUClusterResolver,
} from '../../cluster';
import { nameOfTask } from '../../cluster/spec/roles';
import { TASK_CHECKS, TASK_DISPATCHER_CHECKS, TASK_WORKER_CHECKS } from '../../cluster/task/options';
import { FeedError } from '../../errors';
import { aDuration, integerIn, oneOf } from '../../util/checks';
import { optionsOf } from '../flags';
import { withCredentials } from '../security-flags';
import { announce, onStopSignal } from './server-flags';

interface ResolverKind {
  create: new (options: never) => ClusterResolver;
  /** The option behind each of its flags. */
  flags: Record<string, string>;
  required?: string[];
}

const same = (...names: string[]): Record<string, string> => Object.fromEntries(names.map((name) => [name, name]));
const LOOKUP_FLAGS = { lookupTimeoutMs: 'timeoutMs' };
const GOOGLE_FLAGS = { ...LOOKUP_FLAGS, ...same('project', 'zone', 'port', 'apiEndpoint') };

const RESOLVERS = {
  'tf-config': { create: TFConfigClusterResolver, flags: {} },
  kubernetes: {
    create: KubernetesClusterResolver,
    flags: {
      port: 'tfServerPort',
      selector: 'jobToLabelMapping',
      offCluster: 'executableLocation',
      ...LOOKUP_FLAGS,
      ...same('namespace', 'addressField'),
    },
  },
  slurm: { create: SlurmClusterResolver, flags: { port: 'portBase', jobs: 'jobs' } },
  gce: {
    create: GCEClusterResolver,
    flags: { ...GOOGLE_FLAGS, ...same('instanceGroup') },
    required: ['project', 'zone', 'instanceGroup', 'port'],
  },
  tpu: { create: TPUClusterResolver, flags: { ...GOOGLE_FLAGS, ...same('tpu', 'apiVersion') } },
} satisfies Record<string, ResolverKind>;

const FLAG_CHECKS = {
  ...TASK_CHECKS,
  ...TASK_DISPATCHER_CHECKS,
  ...TASK_WORKER_CHECKS,
  port: integerIn(1, 65535),
  lookupTimeoutMs: aDuration,
  addressField: oneOf(['hostIP', 'podIP']),
  apiVersion: oneOf(['v1', 'v2']),
};

export type ServeFlags = { resolver: keyof typeof RESOLVERS } & Record<string, unknown>;

const flagFor = (name: string): string => `--${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;

function serverFor({ resolver, ...flags }: ServeFlags): TaskServer {
  const kind: ResolverKind = RESOLVERS[resolver];
  const refuse = (problem: string): never => {
    throw new FeedError('INVALID_ARGUMENT', `--resolver ${resolver} ${problem}`);
  };
  const missing = kind.required?.filter((name) => flags[name] === undefined) ?? [];
  if (missing.length > 0) refuse(`needs ${missing.map(flagFor).join(', ')}`);
  const [task, dispatcher, worker, own]: Record<string, unknown>[] = [{ connectTimeoutMs: Infinity }, {}, {}, {}];
  for (const [name, value] of Object.entries(withCredentials(flags))) {
    if (name in kind.flags) own[kind.flags[name]] = name === 'offCluster' ? 'OFF_CLUSTER' : value;
    else if (name in TASK_CHECKS) task[name] = value;
    else if (name in TASK_DISPATCHER_CHECKS) dispatcher[name] = value;
    else if (name in TASK_WORKER_CHECKS) worker[name] = value;
    else refuse(`does not take ${flagFor(name)}`);
  }
  return new TaskServer({ ...task, dispatcher, worker, cluster: new kind.create(own as never) });
}

/** Serves until SIGTERM or SIGINT, and then drains. */
export async function serveTask(flags: ServeFlags, command: Command): Promise<void> {
  const server = optionsOf(command, FLAG_CHECKS, () => serverFor(flags));
  const stop = new AbortController();
  onStopSignal(() => {
    stop.abort();
    void server.stop();
  });
  // A function may log long after whoever read the ready line has gone.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined);
  try {
    await server.start();
    announce(nameOfTask({ job: server.jobName, index: server.taskIndex }), server.target);
  } catch (error) {
    if (!stop.signal.aborted) throw error;
  }
  await server.join();
  process.exit(0);
}
