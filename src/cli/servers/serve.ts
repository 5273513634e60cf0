import { type Command, InvalidArgumentError, Option } from 'commander';
import { number } from '../flags';
import type { ServeFlags } from './serve-task';
import { addDispatcherFlags, addListenerFlags, addWorkerFlags } from './server-flags';

function addSelector(text: string, earlier: Record<string, string[]> = {}): Record<string, string[]> {
  // No label selector holds a colon.
  const [selector, job = 'worker', ...rest] = text.split(':').reverse();
  if (!selector || !job || rest.length > 0) throw new InvalidArgumentError('Expected SELECTOR or JOB:SELECTOR.');
  return { ...earlier, [job]: [...(Object.hasOwn(earlier, job) ? earlier[job] : []), selector] };
}

function jobSizes(text: string): Record<string, number> {
  if (!/^[^=,]+=\d+(,[^=,]+=\d+)*$/.test(text))
    throw new InvalidArgumentError('Expected a list such as chief=1,worker=3.');
  return Object.fromEntries(text.split(',').map((item) => [item.split('=')[0], Number(item.split('=')[1])]));
}

export function addServeCommand(program: Command): void {
  const command = program
    .command('serve')
    .description("take this machine's role in a cluster: the leader hosts the dispatcher, and workers run pipelines")
    .addOption(
      new Option('--resolver <name>', 'how to find the cluster')
        .choices(['tf-config', 'kubernetes', 'slurm', 'gce', 'tpu'])
        .default('tf-config'),
    )
    .option('--job-name <job>', "with --task-index, this machine's task (default: found by the resolver)")
    .option('--task-index <index>', 'see --job-name', number)
    .option(
      '--connect-timeout-ms <ms>',
      'how long to wait for a cluster that is still forming (default: for ever)',
      number,
    )
    .option('--refresh-interval-ms <ms>', 'how often the leader asks whether it still leads (default: 10000)', number);
  addListenerFlags(command, "the task's own if that is loopback, else every interface");
  addDispatcherFlags(command.optionsGroup('For the leader:'));
  addWorkerFlags(command.optionsGroup('For workers:'));
  command
    .optionsGroup('For some resolvers:')
    .option('--port <port>', "kubernetes, gce, tpu: each task's port; slurm: that of each node's first", number)
    .option('--lookup-timeout-ms <ms>', 'kubernetes, gce, tpu: how long one lookup may take (default: 30000)', number)
    .option('--selector <[job:]selector>', "kubernetes: a job's pods; repeat it for more", addSelector)
    .option('--namespace <name>', 'kubernetes: where to look (default: everywhere)')
    .option('--address-field <hostIP|podIP>', "kubernetes: a pod's address (default: hostIP)")
    .option('--off-cluster', "kubernetes: use the kubeconfig, and not the pod's service account")
    .option('--jobs <job=count,...>', 'slurm: the sizes of the jobs (default: all tasks are workers)', jobSizes)
    .option('--project <id>', 'gce, tpu: the project')
    .option('--zone <zone>', 'gce, tpu: the zone')
    .option('--api-endpoint <url>', "gce, tpu: the API's base URL")
    .option('--instance-group <name>', 'gce: the instance group')
    .option('--tpu <name>', "tpu: the node's name (default: from the environment)")
    .option('--api-version <v1|v2>', 'tpu: the version of the API (default: v1)')
    .action((flags: ServeFlags) =>
      // eslint-disable-next-line @typescript-eslint/no-require-imports -- The other commands start sooner without it.
      (require('./serve-task') as typeof import('./serve-task')).serveTask(flags, command),
    );
}
