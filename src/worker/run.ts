import { accessSync, constants, mkdirSync } from 'node:fs';
import { FeedError, messageOf } from '../errors';
import type { DispatcherLocator } from '../rpc/dispatcher-locator';
import { listenAt, publicAddress, type RunningServer, serverEnvironment } from '../rpc/endpoint';
import type { Monitor } from '../rpc/monitor';
import type { Environment } from '../rpc/network';
import { StorageThread } from '../storage/storage-thread';
import { GpuThread } from '../tfjs/webgpu/gpu-thread';
import { useWorkerDevice } from '../tfjs/worker-device';
import { notice } from '../util/notice';
import { usableCores } from '../util/system/cpu-quota';
import { usableMemory } from '../util/system/memory-limit';
import type { WorkerOptions } from './options';
import { Proxies } from './proxy/proxies';
import { MAX_ABSENT_BYTES, WorkerService } from './service';
import { ExecutorPool } from './threads/executor-pool';

const DEFAULT_FUNCTION_TIMEOUT_MS = 600_000;
const DEFAULT_GPU_MEMORY_MB = 2048;
/** Shares of the memory that the process may use: for one thread's functions, all threads', absent readers, and held chunks. */
const THREAD_SHARE = 1 / 2;
const POOL_SHARE = 3 / 4;
const ABSENT_SHARE = 1 / 8;
const HELD_SHARE = 1 / 4;

/** What a worker is given when it is part of another server. */
export interface WorkerHost {
  env: Environment;
  /** In place of the option `dispatcherAddress`. */
  dispatcher: DispatcherLocator;
  /** Called when all that is left is to wait for the dispatcher. */
  onPrepared(): void;
}

function makeCacheFolder(folder: string): void {
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    accessSync(folder, constants.W_OK);
  } catch (cause) {
    const message = `Could not use ${folder} as objectCacheDir (--object-cache-dir): ${messageOf(cause)}`;
    throw new FeedError('INVALID_ARGUMENT', message, { cause });
  }
}

/** Runs a worker's server on this thread. `signal` gives up the wait for the dispatcher. */
export async function runWorker(
  options: WorkerOptions,
  monitor: Monitor,
  signal: AbortSignal,
  host?: WorkerHost,
): Promise<RunningServer> {
  // Threads inherit the choice, so it comes before any is made.
  const { description, adapter } = await useWorkerDevice(options.device);
  if (options.device) notice(`mapTensors() will run on ${description}`, 'info');
  const memoryMb = usableMemory() / 2 ** 20;
  const {
    threads = usableCores(),
    functionTimeoutMs = DEFAULT_FUNCTION_TIMEOUT_MS,
    functionMemoryMb = Math.floor(memoryMb * THREAD_SHARE),
  } = options;
  const { livenessTimeoutMs, allowCode, dataRoot, maxElementBytes } = options;
  const env = host?.env ?? serverEnvironment(options);
  const trust = { credentials: env.credentials, allowCode, dataRoot, maxElementBytes };
  const poolMemoryMb = Math.max(functionMemoryMb, Math.floor(memoryMb * POOL_SHARE));
  const { objectCacheDir, objectCacheBytes } = options;
  if (objectCacheDir !== undefined) makeCacheFolder(objectCacheDir);
  const storage = new StorageThread({ objectCacheDir, objectCacheBytes });
  const { gpuMemoryMb = DEFAULT_GPU_MEMORY_MB } = options;
  const gpu = adapter === undefined ? undefined : new GpuThread({ memoryMb: gpuMemoryMb });
  const pool = new ExecutorPool(threads, {
    functionTimeoutMs,
    functionMemoryMb,
    poolMemoryMb,
    livenessTimeoutMs,
    trust,
    storage,
    gpu,
  });
  const proxies = new Proxies({ functionMemoryMb, livenessTimeoutMs, trust, storage });
  const service = new WorkerService(env, pool, {
    ...options,
    dispatcherAddress: host?.dispatcher ?? options.dispatcherAddress,
    threads,
    adapter,
    maxAbsentBytes: Math.min(MAX_ABSENT_BYTES, memoryMb * ABSENT_SHARE * 2 ** 20),
    maxHeldBytes: options.maxHeldBytes ?? memoryMb * HELD_SHARE * 2 ** 20,
    onNotice: notice,
    monitor,
    loadSource: pool,
    proxies,
  });
  const stopThreads = async (): Promise<void> => {
    pool.stop();
    proxies.stop();
    storage.stop();
    await gpu?.stop();
  };
  const stop = (): Promise<void> => service.stop().then(stopThreads);
  // Every model and tensor has gone with the device, and a new process is the surest way to another.
  const failure = gpu?.lost.then(async (reason) => {
    await service.abandon();
    await stopThreads();
    return new FeedError('UNAVAILABLE', `The worker has lost its GPU, and has stopped: ${reason}`);
  });
  try {
    const { port } = await listenAt(options, 'worker', (address) => service.listen(address));
    await pool.start();
    host?.onPrepared();
    await service.join(publicAddress(options, port), signal);
    return { port, stop, failure };
  } catch (error) {
    await stop();
    throw error;
  }
}
