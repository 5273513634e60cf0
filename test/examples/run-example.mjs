import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

/** Runs a file of examples/ as a user would, to its end. */
export function runExample(name, ...args) {
  const file = fileURLToPath(new URL(`../../examples/${name}`, import.meta.url));
  const env = { ...process.env, NO_GCE_CHECK: 'true' };
  return spawnSync(process.execPath, [file, ...args], { encoding: 'utf8', env, timeout: 240_000 });
}
