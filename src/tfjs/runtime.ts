import { createRequire } from 'node:module';
import util from 'node:util';
import { FeedError, messageOf } from '../errors';
import { notice } from '../util/notice';
import { chosenDevice, type Device } from './device';
import { GPU_PACKAGE, locate, NODE_PACKAGE, PLAIN_PACKAGE, WASM_PACKAGE } from './packages';
import { LinkedBackend } from './webgpu/linked-backend';
import type { GpuLink } from './webgpu/messages';
import type { TfjsCore } from './webgpu/types';

export const TFJS_CORE = '@tensorflow/tfjs-core';

/** The part of tfjs that this package calls. */
export interface Tfjs {
  tensor(values: unknown, shape: readonly number[], dtype: string): Tensor;
  complex(real: Tensor, imaginary: Tensor): Tensor;
  engine(): { track(tensor: Tensor): Tensor };
  backend(): { isUsingGpuDevice?: boolean };
  setBackend(name: string): Promise<boolean>;
  ready(): Promise<void>;
}

export interface Tensor {
  dataId: object;
  /** Set by `tf.keep()`. */
  kept?: boolean;
  dispose(): void;
}

export interface Runtime {
  /** With layers and the converter, unless the program has loaded only the core. */
  tf: Tfjs;
  onGpu: boolean;
  /** On a thread that shares its worker's GPU. */
  linked?: LinkedBackend;
}

/** Packages that bring a backend, the fastest first. */
const PACKAGES: Record<Device, string[]> = {
  auto: [GPU_PACKAGE, NODE_PACKAGE, PLAIN_PACKAGE],
  cpu: [NODE_PACKAGE, PLAIN_PACKAGE],
  gpu: [GPU_PACKAGE],
};

const load = createRequire(__filename);

/** The first of these tfjs packages that the thread has loaded, wherever it is installed. */
function loaded(...suffixes: string[]): Tfjs | undefined {
  const paths = Object.keys(load.cache);
  for (const suffix of suffixes) {
    const entry = new RegExp(String.raw`@tensorflow[\\/]tfjs${suffix}[\\/]dist[\\/](?:index|tf[\w-]*\.node)\.js$`);
    const path = paths.find((candidate) => entry.test(candidate));
    if (path !== undefined) return load.cache[path]?.exports as Tfjs;
  }
  return undefined;
}

/** tfjs-node calls these, which Node 23 removed. */
function restoreUtilChecks(): void {
  const checks = util as unknown as Record<string, unknown>;
  checks.isNullOrUndefined ??= (value: unknown) => value === null || value === undefined;
  checks.isArray ??= Array.isArray;
}

/** Set where the package that was loaded here has only the JavaScript backend. */
let wantsWasm = false;

let gpuLink: GpuLink | undefined;
let linked: LinkedBackend | undefined;

/** Makes this thread's tensors live on its worker's GPU, once it needs any. */
export function useGpuLink(link: GpuLink | undefined): void {
  gpuLink = link;
}

export const sharesGpu = (): boolean => gpuLink !== undefined;

function loadLinked(link: GpuLink): Tfjs {
  const tf = load(locate(PLAIN_PACKAGE) ?? PLAIN_PACKAGE) as Tfjs;
  const core = loaded('-core') ?? tf;
  (linked ??= new LinkedBackend(core as unknown as TfjsCore, link)).select();
  return core;
}

/** The core of the tfjs that this thread uses, or else of the fastest that is installed. */
export function loadTfjs(): Tfjs {
  restoreUtilChecks();
  if (gpuLink) return loadLinked(gpuLink);
  const core = loaded('-core');
  if (core) return core;
  const device = chosenDevice();
  for (const name of PACKAGES[device]) {
    const path = locate(name);
    try {
      if (path === undefined) continue;
      const runtime = load(path) as Tfjs;
      wantsWasm = name === PLAIN_PACKAGE;
      return loaded('-core') ?? runtime;
    } catch (cause) {
      const failure = `${name} is installed but did not load (${messageOf(cause).split('\n')[0]})`;
      if (device === 'gpu') throw new FeedError('FAILED_PRECONDITION', failure, { cause });
      notice(`${failure}. Trying a slower runtime. \`tensorfeed doctor\` says how to mend it`);
    }
  }
  throw new FeedError(
    'FAILED_PRECONDITION',
    `Tensors need tfjs, which is not installed. Run: npm install ${NODE_PACKAGE}`,
  );
}

let runtime: Promise<Runtime> | undefined;

/** As `loadTfjs`, with all of tfjs and a backend that is ready. One that the program has chosen stays. */
export function loadRuntime(): Promise<Runtime> {
  const start = async (core: Tfjs): Promise<Runtime> => {
    const wasm = wantsWasm ? locate(WASM_PACKAGE) : undefined;
    if (wasm !== undefined) {
      load(wasm);
      if (!(await core.setBackend('wasm'))) {
        notice("tfjs's wasm backend did not start. Using its slow JavaScript backend");
        await core.setBackend('cpu');
      }
    }
    await core.ready();
    const tf = (linked ? loaded('') : loaded('-node-gpu', '-node', '')) ?? core;
    return { tf, onGpu: core.backend().isUsingGpuDevice === true, linked };
  };
  return (runtime ??= start(loadTfjs()));
}
