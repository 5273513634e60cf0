import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { LocalCluster } from 'tensorfeed';

/** Makes `tensorfeed` importable from a folder, and starts the service that its programs read from. */
export function startService(folder) {
  mkdirSync(join(folder, 'node_modules'), { recursive: true });
  symlinkSync(fileURLToPath(new URL('../..', import.meta.url)), join(folder, 'node_modules', 'tensorfeed'));
  return LocalCluster.start({ workers: 1, threads: 1 });
}
