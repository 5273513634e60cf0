import { createRequire } from 'node:module';
import { join } from 'node:path';
import util from 'node:util';
import { FeedError, messageOf } from '../errors';
import { notice } from '../util/notice';

export const TFJS_CORE = '@tensorflow/tfjs-core';

/** The part of tfjs that this package calls. */
export interface Tfjs {
  tensor(values: unknown, shape: readonly number[], dtype: string): Tensor;
  complex(real: Tensor, imaginary: Tensor): Tensor;
}

export interface Tensor {
  dispose(): void;
}

/** Packages that bring a backend, the fastest first. */
const RUNTIMES = ['@tensorflow/tfjs-node-gpu', '@tensorflow/tfjs-node', '@tensorflow/tfjs'];
const CORE_ENTRY = /@tensorflow[\\/]tfjs-core[\\/]dist[\\/](?:index|tf-core\.node)\.js$/;

const load = createRequire(__filename);

function loadedCore(): Tfjs | undefined {
  const path = Object.keys(load.cache).find((candidate) => CORE_ENTRY.test(candidate));
  return path === undefined ? undefined : (load.cache[path]?.exports as Tfjs);
}

function locate(name: string): string | undefined {
  for (const base of [__filename, join(process.cwd(), 'index.js')]) {
    try {
      return createRequire(base).resolve(name);
    } catch {
      continue;
    }
  }
  return undefined;
}

/** tfjs-node calls these, which Node 23 removed. */
function restoreUtilChecks(): void {
  const checks = util as unknown as Record<string, unknown>;
  checks.isNullOrUndefined ??= (value: unknown) => value === null || value === undefined;
  checks.isArray ??= Array.isArray;
}

/** The copy of tfjs that this thread uses, or else the fastest that is installed. */
export function loadTfjs(): Tfjs {
  restoreUtilChecks();
  const loaded = loadedCore();
  if (loaded) return loaded;
  for (const name of RUNTIMES) {
    const path = locate(name);
    try {
      if (path === undefined) continue;
      const runtime = load(path) as Tfjs;
      return loadedCore() ?? runtime;
    } catch (error) {
      notice(`${name} is installed but did not load (${messageOf(error).split('\n')[0]}). Trying a slower runtime`);
    }
  }
  throw new FeedError(
    'FAILED_PRECONDITION',
    'Tensors need tfjs, which is not installed. Run: npm install @tensorflow/tfjs-node',
  );
}
