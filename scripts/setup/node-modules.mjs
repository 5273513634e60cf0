import { existsSync, readFileSync } from 'node:fs';
import { inRoot } from '../lib/paths.mjs';
import { note, run } from '../lib/run.mjs';

const packagesIn = (file) => (existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')).packages : {});

/** npm writes its record of what is installed last, so an install that was cut short does not match. */
function matchesLock() {
  const installed = packagesIn(inRoot('node_modules/.package-lock.json'));
  return Object.entries(packagesIn(inRoot('package-lock.json'))).every(([name, { version, optional }]) =>
    name in installed ? installed[name].version === version : name === '' || optional,
  );
}

export function installNodeModules() {
  if (!matchesLock()) {
    note('installing npm packages');
    // Without scripts, because npm 10 ignores `allowScripts` and would let tfjs-node start its download.
    run('npm', ['ci', '--ignore-scripts', '--include=dev'], { quiet: true });
  }
  if (!existsSync(inRoot('node_modules/zstd-napi/build/Release/binding.node'))) {
    note('building zstd-napi');
    // Its prebuilt binary is not in the npm registry, which may be all that a machine can reach.
    run('npm', ['rebuild', 'zstd-napi', '--ignore-scripts=false'], {
      env: { npm_config_build_from_source: 'true', JOBS: 'max' },
      quiet: true,
    });
  }
}
