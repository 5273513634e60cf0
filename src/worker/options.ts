import { aPath } from '../graph/file-url';
import { aTarget, withoutScheme } from '../rpc/address';
import { ENDPOINT_CHECKS, type EndpointOptions, secured } from '../rpc/endpoint';
import { optionsFor } from '../rpc/security/credentials';
import type { ObjectCacheOptions } from '../storage/messages';
import { type Device, DEVICES } from '../tfjs/device';
import { aCount, aDuration, aSize, checkOptions, integerIn, oneOf } from '../util/checks';
import { CONFINEMENT_CHECKS, type ConfinementOptions } from '../util/confinement';

/** What a server lets pipelines and sessions do. */
export interface Restrictions extends ConfinementOptions {
  /** The largest element that a worker sends, and the most that a session may bring. Default: the receiver's memory. */
  maxElementBytes?: number;
}

export const RESTRICTION_CHECKS = { ...CONFINEMENT_CHECKS, maxElementBytes: aSize };

export interface WorkerOptions extends EndpointOptions, Restrictions, ObjectCacheOptions {
  /** `host:port`, with or without `grpc://` or `grpcs://`. */
  dispatcherAddress: string;
  /** How many threads one job may use. Default: the cores that the container's CPU quota allows. */
  threads?: number;
  /** Where `mapTensors` runs. 'gpu' refuses to start without one. When it is set, the worker says what it uses. Default: 'auto'. */
  device?: Device;
  /** The most that the worker's tensors take of a GPU's memory, under WebGPU. Default: 2048. */
  gpuMemoryMb?: number;
  /** When stopping, serve on until no new request has come for this long. Default: 0. */
  shutdownQuietPeriodMs?: number;
  /** A function that holds its thread for this long fails its job. Default: 600,000. */
  functionTimeoutMs?: number;
  /** Functions that take more memory than this on one thread fail their job. Default: half of what the process may use. */
  functionMemoryMb?: number;
  /** The most that it holds of elements that wait to be batched, shuffled or mixed. Default: a quarter of what the process may use. */
  maxHeldBytes?: number;
  /** How long `start()` waits for an absent dispatcher. Once started, a worker waits for ever. Default: 120,000. */
  connectTimeoutMs?: number;
}

export const WORKER_CHECKS = {
  ...ENDPOINT_CHECKS,
  ...RESTRICTION_CHECKS,
  threads: integerIn(1, 1024),
  device: oneOf(DEVICES),
  gpuMemoryMb: integerIn(1),
  shutdownQuietPeriodMs: aCount,
  functionTimeoutMs: aDuration,
  functionMemoryMb: integerIn(64),
  maxHeldBytes: aSize,
  objectCacheDir: aPath,
  objectCacheBytes: aSize,
  connectTimeoutMs: aDuration,
};

export function checkWorkerOptions(given: unknown, owner = 'WorkerServer'): WorkerOptions {
  const options = checkOptions(given, owner, { dispatcherAddress: aTarget, ...WORKER_CHECKS }, ['dispatcherAddress']);
  const { dispatcherAddress: target } = options;
  return secured({ ...optionsFor(target, options), dispatcherAddress: withoutScheme(target) }, 'worker');
}
