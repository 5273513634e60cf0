import { createRequire } from 'node:module';
import { join } from 'node:path';

export const GPU_PACKAGE = '@tensorflow/tfjs-node-gpu';
export const NODE_PACKAGE = '@tensorflow/tfjs-node';
export const PLAIN_PACKAGE = '@tensorflow/tfjs';
export const WASM_PACKAGE = '@tensorflow/tfjs-backend-wasm';
export const WEBGPU_PACKAGE = '@tensorflow/tfjs-backend-webgpu';
export const DAWN_PACKAGE = 'webgpu';
export const WEBGPU_PACKAGES = [DAWN_PACKAGE, WEBGPU_PACKAGE];

/** The main file of a package that is installed beside tensorfeed or in the working directory. */
export function locate(name: string): string | undefined {
  for (const base of [__filename, join(process.cwd(), 'index.js')]) {
    try {
      return createRequire(base).resolve(name);
    } catch {
      continue;
    }
  }
  return undefined;
}
