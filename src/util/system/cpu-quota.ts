import { availableParallelism } from 'node:os';
import { cgroupFolders, readSetting } from './cgroup';

function quotaIn(folder: string): number {
  const [quota, period] = (
    readSetting(folder, 'cpu.max') ||
    `${readSetting(folder, 'cpu.cfs_quota_us')} ${readSetting(folder, 'cpu.cfs_period_us')}`
  )
    .split(' ')
    .map(Number);
  return quota > 0 && period > 0 ? quota / period : Infinity;
}

/** The tightest CPU quota, in cores, on this process's control group or any above it. Infinity without one. */
export function cpuQuota(root = '/'): number {
  return Math.min(...cgroupFolders('cpu', root).map(quotaIn));
}

/** How many threads can be busy at once. Node 20 counts the host's cores, whatever the container may use. */
export function usableCores(root = '/'): number {
  return Math.max(1, Math.min(availableParallelism(), Math.ceil(cpuQuota(root))));
}
