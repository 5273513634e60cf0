import { totalmem } from 'node:os';
import { listenAt, publicAddress, type RunningServer } from '../rpc/endpoint';
import { nativeEnvironment } from '../rpc/native-network';
import { usableCores } from '../util/cpu-quota';
import { notice } from '../util/notice';
import type { WorkerOptions } from './options';
import { WorkerService } from './service';
import { ThreadPool } from './thread-pool';

const DEFAULT_FUNCTION_TIMEOUT_MS = 600_000;

function defaultFunctionMemoryMb(): number {
  return Math.floor(Math.min(totalmem(), process.constrainedMemory() || Infinity) / 2 ** 21);
}

/** Runs a worker's server on this thread. `signal` gives up the wait for the dispatcher. */
export async function runWorker(options: WorkerOptions, signal: AbortSignal): Promise<RunningServer> {
  const {
    threads = usableCores(),
    functionTimeoutMs = DEFAULT_FUNCTION_TIMEOUT_MS,
    functionMemoryMb = defaultFunctionMemoryMb(),
  } = options;
  const { livenessTimeoutMs } = options;
  const pool = new ThreadPool(threads, { functionTimeoutMs, functionMemoryMb, livenessTimeoutMs });
  const service = new WorkerService(nativeEnvironment(livenessTimeoutMs), pool, {
    ...options,
    threads,
    onNotice: notice,
  });
  const stop = async (): Promise<void> => {
    await service.stop();
    pool.stop();
  };
  try {
    const { port } = await listenAt(options, 'worker', (address) => service.listen(address));
    await pool.start();
    await service.join(publicAddress(options, port), signal);
    return { port, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
