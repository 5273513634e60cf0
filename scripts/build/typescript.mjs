import { chmodSync, existsSync, readFileSync, rmSync } from 'node:fs';
import path from 'node:path';
import { buildDashboard } from './dashboard.mjs';
import { inRoot } from '../lib/paths.mjs';
import { note, run } from '../lib/run.mjs';
import { filesUnder, unlessFresh } from '../lib/stamp.mjs';

const lock = inRoot('package-lock.json');

function generateProtobuf() {
  const files = [inRoot('proto'), inRoot('buf.yaml'), inRoot('buf.gen.yaml'), lock];
  unlessFresh({ stamp: inRoot('src/rpc/generated/.stamp'), files }, () => {
    note('generating protobuf code');
    run('buf', ['generate']);
  });
}

/** tsc leaves the output of a deleted source behind, where a test could still import it. */
function removeOrphans() {
  for (const file of filesUnder(inRoot('dist'))) {
    const stem = /^(.*?)\.(js|d\.ts)(\.map)?$/.exec(path.relative(inRoot('dist'), file))?.[1];
    if (stem && !existsSync(inRoot('src', `${stem}.ts`))) rmSync(file);
  }
}

function compile() {
  // Even with nothing to do, tsc takes seconds.
  unlessFresh({ stamp: inRoot('dist/.stamp'), files: [inRoot('src'), inRoot('tsconfig.json'), lock] }, () => {
    note('compiling TypeScript');
    removeOrphans();
    run('tsc', []);
    const commands = Object.values(JSON.parse(readFileSync(inRoot('package.json'), 'utf8')).bin);
    for (const file of commands.flatMap((command) => filesUnder(inRoot(command)))) chmodSync(file, 0o755);
  });
}

export function buildTypeScript() {
  generateProtobuf();
  compile();
  buildDashboard();
}
