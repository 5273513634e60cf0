import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { locate, PLAIN_PACKAGE, WEBGPU_PACKAGES } from '../packages';
import type { Adapter } from './adapter';

const PROBE_FILE = join(__dirname, '../../entry/probe.js');
const PROBE_TIMEOUT_MS = 60_000;
/** Linux's drivers reach a GPU through one of these. */
const GPU_FILES = ['/dev/dri', '/dev/nvidiactl', '/dev/dxg', '/dev/mali0', '/dev/kgsl-3d0'];

export const DRIVER_ADVICE = "Install Vulkan's loader (libvulkan1 on Debian) and the GPU's Vulkan driver";

export const missingWebGpuPackages = (): string[] =>
  [...WEBGPU_PACKAGES, PLAIN_PACKAGE].filter((name) => locate(name) === undefined);

/** False where there is surely none, which saves a worker the start of a process. */
export const mayHaveGpu = (): boolean => process.platform !== 'linux' || GPU_FILES.some((file) => existsSync(file));

/** Asks in another process, as a driver may crash or hang. */
export function detectAdapter(): Promise<{ adapter: Adapter } | { obstacle: string }> {
  return new Promise((resolve) => {
    const options = { timeout: PROBE_TIMEOUT_MS, killSignal: 'SIGKILL' } as const;
    execFile(process.execPath, [PROBE_FILE, 'adapter'], options, (error, stdout) => {
      const line = stdout.slice(stdout.lastIndexOf('\n') + 1);
      if (error || !line.startsWith('{')) {
        resolve({ obstacle: `WebGPU ${error?.killed ? 'did not answer' : 'crashed'} while it looked for an adapter` });
        return;
      }
      const report = JSON.parse(line) as { result: string } | { failure: string };
      resolve('result' in report ? { adapter: JSON.parse(report.result) as Adapter } : { obstacle: report.failure });
    });
  });
}
