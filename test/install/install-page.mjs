// Runs the commands of docs/install.md under npm 12, which refuses more by default than any npm before it.
import { readFileSync, symlinkSync } from 'node:fs';
import path from 'node:path';
import { inRoot } from '../../scripts/lib/paths.mjs';
import { nodeFolder } from '../../scripts/setup/conda.mjs';
import { emptyProject, userEnvironment } from './project.mjs';

let programs;

/** A folder with npm 12 and a Node that runs it, but none of the other programs of that Node's prefix. */
function npm12() {
  if (!programs) {
    const tools = emptyProject();
    tools.run('npm', 'install', '--prefer-offline', 'npm@12');
    programs = path.join(tools.folder, 'node_modules/.bin');
    symlinkSync(path.join(nodeFolder(24), 'node'), path.join(programs, 'node'));
  }
  return programs;
}

export function projectOnNpm12() {
  const PATH = [npm12(), userEnvironment().PATH].join(path.delimiter);
  return emptyProject({ PATH, npm_config_prefer_offline: 'true', npm_config_audit: 'false' });
}

/** Runs the block or span of code that begins with `start`, with some of its words replaced. Gives its output. */
export function follow(project, start, replacements = {}) {
  const page = readFileSync(inRoot('docs/install.md'), 'utf8');
  const samples = [...page.matchAll(/```\w+\n([^`]+)```|`([^`\n]+)`/g)].map(([, block, span]) => block ?? span);
  let script = samples.find((sample) => sample.startsWith(start));
  if (!script) throw new Error(`docs/install.md has no code that begins with: ${start}`);
  for (const [from, to] of Object.entries(replacements)) {
    if (!script.includes(from)) throw new Error(`Expected "${from}" in: ${script}`);
    script = script.replaceAll(from, to);
  }
  return project.run('sh', '-ec', script);
}
