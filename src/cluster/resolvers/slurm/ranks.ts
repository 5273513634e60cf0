// The node of each rank. Slurm tells a task only its own, so the others follow from the step's distribution.
import { readFileSync } from 'node:fs';
import { FeedError, messageOf } from '../../../errors';
import { aSize } from '../../../util/checks';
import { aWrittenCount } from '../environment';
import { expandHostFile, expandHostList, expandTaskCounts, slurmVariable } from './lists';

type TasksPerNode = number | Record<string, number> | undefined;
type Node = [host: string, tasks: number];

function refuse(problem: string, cause?: unknown): never {
  const fix = 'Use srun --distribution=block, or list the host of each rank in a file that SLURM_HOSTFILE names';
  throw new FeedError('FAILED_PRECONDITION', `Could not tell the order of Slurm's ranks: ${problem}. ${fix}`, {
    cause,
  });
}

/** Hosts with their numbers of tasks, in the step's order. */
function nodesOf(tasksPerNode: TasksPerNode): Node[] {
  if (typeof tasksPerNode === 'object') {
    const listed = process.env.SLURM_STEP_NODELIST ? slurmVariable('SLURM_STEP_NODELIST', expandHostList) : [];
    const places = new Map(listed.map((host, at) => [host, at]));
    const known = Object.keys(tasksPerNode).every((host) => places.has(host));
    return Object.entries(tasksPerNode).sort(([a], [b]) =>
      known ? Number(places.get(a)) - Number(places.get(b)) : a.localeCompare(b, 'en', { numeric: true }),
    );
  }
  const hosts = slurmVariable('SLURM_STEP_NODELIST', expandHostList);
  if (tasksPerNode !== undefined) return hosts.map((host) => [host, tasksPerNode]);
  const counts = slurmVariable('SLURM_STEP_TASKS_PER_NODE', expandTaskCounts);
  if (counts.length === hosts.length) return hosts.map((host, at) => [host, counts[at]]);
  throw new FeedError(
    'FAILED_PRECONDITION',
    `SLURM_STEP_NODELIST has ${hosts.length} nodes, but SLURM_STEP_TASKS_PER_NODE has counts for ${counts.length}`,
  );
}

/** Nodes that have room take up to `size` consecutive ranks in turn. */
function roundRobin(nodes: Node[], size: number): string[] {
  const hosts: string[] = [];
  for (let open = nodes, taken = 0; open.length > 0; taken += size) {
    for (const [host, tasks] of open) for (let at = taken; at < Math.min(tasks, taken + size); at++) hosts.push(host);
    open = open.filter(([, tasks]) => tasks > taken + size);
  }
  return hosts;
}

/** The lists that srun takes an arbitrary order from, but for its own --nodelist, which leaves no trace. */
function listedHosts(count: number): [hosts: string[], source: string] {
  const { SLURM_HOSTFILE: file, SLURM_ARBITRARY_NODELIST: list } = process.env;
  if (!file) {
    if (!list) refuse('the distribution is "arbitrary", and srun does not pass its --nodelist on');
    return [slurmVariable('SLURM_ARBITRARY_NODELIST', expandHostList).slice(0, count), 'SLURM_ARBITRARY_NODELIST'];
  }
  const source = `SLURM_HOSTFILE (${file})`;
  try {
    return [expandHostFile(readFileSync(file, 'utf8'), source, count), source];
  } catch (cause) {
    return refuse(`the distribution is "arbitrary", and ${source} cannot be used: ${messageOf(cause)}`, cause);
  }
}

function layOut(nodes: Node[], distribution: string): string[] {
  const blocks = roundRobin(nodes, Infinity);
  if (nodes.length === 1) return blocks;
  // What follows the first word is about sockets and cores.
  const [method, size] = distribution.toLowerCase().split(/[:,]/)[0].split('=') as [string, string?];
  if (['block', '*', 'unknown', 'pack', 'nopack'].includes(method)) return blocks;
  if (method === 'cyclic') return roundRobin(nodes, 1);
  if (method === 'plane') {
    const aPlaneSize = (text: string, subject: string): number => aSize(aWrittenCount(text, subject), subject);
    return roundRobin(
      nodes,
      size ? aPlaneSize(size, 'the plane in SLURM_DISTRIBUTION') : slurmVariable('SLURM_DIST_PLANESIZE', aPlaneSize),
    );
  }
  if (method !== 'arbitrary') refuse(`the distribution "${distribution}" is not known`);
  const [hosts, source] = listedHosts(blocks.length);
  if (hosts.toSorted().join() !== blocks.toSorted().join())
    refuse(`the distribution is "arbitrary", and the hosts in ${source} are not those of this step's tasks`);
  return hosts;
}

/** The host of each rank. Throws if Slurm says that this task, of `rank`, runs elsewhere. */
export function hostsByRank(tasksPerNode: TasksPerNode, rank: number): string[] {
  const { SLURM_DISTRIBUTION, SLURMD_NODENAME, SLURM_NODEID } = process.env;
  const [nodes, distribution] = [nodesOf(tasksPerNode), SLURM_DISTRIBUTION || 'block'];
  const hosts = layOut(nodes, distribution);
  // The option `tasksPerNode` may call the nodes by other names than Slurm's.
  const named = nodes.find(([host]) => host === SLURMD_NODENAME);
  const own = named ?? (SLURM_NODEID ? nodes.at(slurmVariable('SLURM_NODEID', aWrittenCount)) : undefined);
  if (own && rank < hosts.length && hosts[rank] !== own[0])
    refuse(`the distribution "${distribution}" would put rank ${rank} on ${hosts[rank]}, but it runs on ${own[0]}`);
  return hosts;
}
