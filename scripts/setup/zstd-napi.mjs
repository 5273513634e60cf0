import { existsSync } from 'node:fs';
import path from 'node:path';
import { inRoot } from '../lib/paths.mjs';
import { note, run } from '../lib/run.mjs';
import { installPackages } from './debian.mjs';

const packageDir = inRoot('node_modules/zstd-napi');

/** Compiles the tests' independent zstd, which its install script would have downloaded. */
export function prepareZstdNapi() {
  if (existsSync(path.join(packageDir, 'build/Release/binding.node'))) return;
  note('building zstd-napi');
  installPackages(['make', 'python3']);
  run('npm', ['exec', '--no', '--', 'node-gyp', 'rebuild', '-C', packageDir, '-j', 'max'], { quiet: true });
}
