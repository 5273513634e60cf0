import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';

function read(path: string): string {
  try {
    return readFileSync(path, 'utf8').trim();
  } catch {
    return '';
  }
}

function quotaIn(folder: string): number {
  const [quota, period] = (
    read(join(folder, 'cpu.max')) ||
    `${read(join(folder, 'cpu.cfs_quota_us'))} ${read(join(folder, 'cpu.cfs_period_us'))}`
  )
    .split(' ')
    .map(Number);
  return quota > 0 && period > 0 ? quota / period : Infinity;
}

/** The tightest CPU quota, in cores, on this process's control group or any above it. Infinity without one. */
export function cpuQuota(root = '/'): number {
  let cores = Infinity;
  for (const line of read(join(root, 'proc/self/cgroup')).split('\n')) {
    const [, controllers = '', ...group] = line.split(':');
    if (controllers !== '' && !controllers.split(',').includes('cpu')) continue;
    const steps = group.join(':').split('/');
    // Under version 1, the folder's name may list the controllers in another order, and "cpu" then links to it.
    for (const mount of controllers === '' ? [''] : [controllers, 'cpu']) {
      for (let depth = steps.length; depth > 0; depth--) {
        cores = Math.min(cores, quotaIn(join(root, 'sys/fs/cgroup', mount, ...steps.slice(0, depth))));
      }
    }
  }
  return cores;
}

/** How many threads can be busy at once. Node 20 counts the host's cores, whatever the container may use. */
export function usableCores(root = '/'): number {
  return Math.max(1, Math.min(availableParallelism(), Math.ceil(cpuQuota(root))));
}
