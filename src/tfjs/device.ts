import { execFile } from 'node:child_process';
import { getEnvironmentData, setEnvironmentData } from 'node:worker_threads';
import { FeedError } from '../errors';
import { GPU_PACKAGE, locate, NODE_PACKAGE, PLAIN_PACKAGE, WASM_PACKAGE } from './packages';

export const DEVICES = ['auto', 'cpu', 'gpu'] as const;
export type Device = (typeof DEVICES)[number];

const DEVICE_KEY = 'tensorfeed:device';
const GROWTH_VARIABLE = 'TF_FORCE_GPU_ALLOW_GROWTH';
const PROBE_TIMEOUT_MS = 120_000;
const PROBE = 'process.stdout.write(String(require(process.argv[1]).backend().isUsingGpuDevice))';

/** What this thread may load tfjs for. */
export const chosenDevice = (): Device => (getEnvironmentData(DEVICE_KEY) as Device | undefined) ?? 'auto';

/** TensorFlow otherwise takes nearly all of a GPU's memory at once, and leaves none for a trainer beside it. */
function takeGpuMemoryAsNeeded(): void {
  if (locate(GPU_PACKAGE) === undefined) return;
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- The doctor must run where the core does not load.
  const { native } = require('../native/addon') as typeof import('../native/addon');
  // This thread's copy is for the processes and threads that it starts.
  native.setDefaultEnv(GROWTH_VARIABLE, (process.env[GROWTH_VARIABLE] ??= 'true'));
}

/** Asks in another process, so that a worker that never needs tfjs never loads it. */
function whyNoGpu(): Promise<string | undefined> {
  const path = locate(GPU_PACKAGE);
  if (path === undefined) return Promise.resolve(`${GPU_PACKAGE} is not installed`);
  return new Promise((resolve) => {
    execFile(process.execPath, ['-e', PROBE, path], { timeout: PROBE_TIMEOUT_MS }, (error, stdout, stderr) => {
      const reason = /^\w*Error.*/m.exec(stderr)?.[0] ?? (error?.killed ? 'it did not answer' : 'it crashed');
      if (error) resolve(`${GPU_PACKAGE} did not load (${reason})`);
      else resolve(stdout.endsWith('true') ? undefined : `${GPU_PACKAGE} found no GPU that it can use`);
    });
  });
}

function describeCpuRuntime(): string {
  if (locate(NODE_PACKAGE)) return `the CPU, with ${NODE_PACKAGE}`;
  if (locate(GPU_PACKAGE) && chosenDevice() === 'auto') return `the CPU, with ${GPU_PACKAGE}`;
  if (!locate(PLAIN_PACKAGE)) return `nothing until ${NODE_PACKAGE} is installed`;
  return locate(WASM_PACKAGE) ? "the CPU, with tfjs's wasm backend" : "the CPU, with tfjs's slow JavaScript backend";
}

/** Sets the device for this thread and those that it starts. Says, in words, what tensors will run on. */
export async function useDevice(device: Device = 'auto'): Promise<string> {
  takeGpuMemoryAsNeeded();
  const obstacle = device === 'cpu' ? '' : await whyNoGpu();
  if (device === 'gpu' && obstacle !== undefined) {
    throw new FeedError(
      'FAILED_PRECONDITION',
      `The device is 'gpu', but ${obstacle}. Install it with the CUDA libraries that it needs, or choose 'auto' or 'cpu'`,
    );
  }
  const settled = obstacle === undefined ? 'gpu' : locate(NODE_PACKAGE) ? 'cpu' : device;
  setEnvironmentData(DEVICE_KEY, settled);
  return obstacle === undefined ? `the GPU, with ${GPU_PACKAGE}` : describeCpuRuntime();
}
