// The GPUs that Slurm granted, which outlast the narrowing of CUDA_VISIBLE_DEVICES.
import { visibleGpuIds } from '../../task/devices';

/** A variable, because threads and child processes inherit the narrowed list too. */
const RECORD = 'TENSORFEED_SLURM_GRANT';
const UNSET = 'all';

/** A record holds only for the task that wrote it, and while the list is as that left it. */
function recordPrefix(): string {
  const { SLURM_JOB_ID, SLURM_STEP_ID, SLURM_PROCID, CUDA_VISIBLE_DEVICES = UNSET } = process.env;
  return `${[SLURM_JOB_ID, SLURM_STEP_ID, SLURM_PROCID, CUDA_VISIBLE_DEVICES].join(':')} of `;
}

/** The entries of CUDA_VISIBLE_DEVICES before any resolver narrowed it. Undefined if it was not set. */
export function grantedGpus(): string[] | undefined {
  const [record, prefix] = [process.env[RECORD], recordPrefix()];
  if (!record?.startsWith(prefix)) return visibleGpuIds();
  const ids = record.slice(prefix.length);
  return ids === UNSET ? undefined : ids.split(',').filter((id) => id !== '');
}

export function narrowGpus(granted: string[] | undefined, own: string[]): void {
  process.env.CUDA_VISIBLE_DEVICES = own.join(',');
  process.env[RECORD] = recordPrefix() + (granted?.join(',') ?? UNSET);
}

/** Whether a grant is one task's and not the node's: it is too small to share, or what --gpus-per-task asked for. */
export function isBoundToTask(granted: string[], tasksOnNode: number): boolean {
  const asked = Number(process.env.SLURM_GPUS_PER_TASK?.split(':').at(-1));
  return granted.length > 0 && (granted.length < tasksOnNode || granted.length === asked);
}
