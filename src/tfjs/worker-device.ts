import { FeedError, hasCode } from '../errors';
import { chosenDevice, type Device, useDevice } from './device';
import { GPU_PACKAGE, locate } from './packages';
import { describeAdapter } from './webgpu/adapter';
import { detectAdapter, DRIVER_ADVICE, mayHaveGpu, missingWebGpuPackages } from './webgpu/detect';

export interface WorkerDevice {
  /** What tensors will run on, in words. */
  description: string;
  /** The name of WebGPU's adapter, if that is it. */
  adapter?: string;
}

/** As `useDevice`, for a worker, which can also have a GPU through WebGPU. tfjs-node-gpu comes first if it works. */
export async function useWorkerDevice(device: Device = 'auto'): Promise<WorkerDevice> {
  let refusal: unknown;
  const description = await useDevice(device).catch((error: unknown) => {
    if (!hasCode(error, 'FAILED_PRECONDITION')) throw error;
    refusal = error;
    return useDevice('cpu');
  });
  if (device === 'cpu' || chosenDevice() === 'gpu' || (device === 'auto' && !mayHaveGpu())) return { description };

  const missing = missingWebGpuPackages();
  const found = missing.length > 0 ? undefined : await detectAdapter();
  if (found && 'adapter' in found && (device === 'gpu' || !found.adapter.software)) {
    const adapter = describeAdapter(found.adapter);
    return { description: `WebGPU, with ${adapter}`, adapter };
  }
  if (device === 'auto') return { description };
  if (locate(GPU_PACKAGE)) throw refusal;
  const problem =
    found && 'obstacle' in found
      ? `${found.obstacle}. ${DRIVER_ADVICE}`
      : `packages are missing. Run \`npm install ${missing.join(' ')}\``;
  throw new FeedError('FAILED_PRECONDITION', `The device is 'gpu', but ${problem}, or choose 'auto' or 'cpu'`);
}
