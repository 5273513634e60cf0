import { totalmem } from 'node:os';
import { cgroupFolders, readSetting } from './cgroup';

/** The tightest memory limit, in bytes, on this process's control group or any above it. Infinity without one. */
export function memoryLimit(root = '/'): number {
  const limitIn = (folder: string): number =>
    Number(readSetting(folder, 'memory.max') || readSetting(folder, 'memory.limit_in_bytes')) || Infinity;
  return Math.min(...cgroupFolders('memory', root).map(limitIn));
}

/** Node's `process.constrainedMemory()` sees only the process's own group, and Slurm and systemd limit one above it. */
export const usableMemory = (): number => Math.min(totalmem(), memoryLimit());
