import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

/** Makes `tensorfeed` importable from a folder, and starts the service that its programs read from. */
export async function startService(folder) {
  const standIn = fileURLToPath(new URL('fixtures/tensorfeed-stand-in.cjs', import.meta.url));
  const installed = join(folder, 'node_modules', 'tensorfeed');
  mkdirSync(installed, { recursive: true });
  writeFileSync(join(installed, 'index.js'), `module.exports = require(${JSON.stringify(standIn)});`);
  return { target: 'unused', stop: async () => {} };
}
