import { spawnSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { inRoot } from '../../scripts/lib/paths.mjs';
import { output } from '../../scripts/lib/run.mjs';
import { NO_CLOUD } from '../../scripts/test/no-cloud.mjs';
import { temporaryFolder } from '../servers/helpers.mjs';

const IMAGES = {
  'image.jpg': 'images/420.jpg',
  'image.png': 'images/rgb.png',
  'image.webp': 'formats/lossy.webp',
  'image.gif': 'formats/plain.gif',
};

/** A PATH with only these programs. */
export function pathOf(...programs) {
  const folder = temporaryFolder();
  for (const name of programs) symlinkSync(output('sh', ['-c', `command -v ${name}`]).trim(), path.join(folder, name));
  return folder;
}

/** `npm run` puts the checkout's tools on PATH, and its settings in variables, which a user's shell would not have. */
export function userEnvironment() {
  const own = Object.entries(process.env).filter(([name]) => !/^(npm_|INIT_CWD$|NODE_PATH$)/.test(name));
  const folders = process.env.PATH.split(path.delimiter).filter((folder) => !folder.includes('node_modules'));
  return { ...Object.fromEntries(own), ...NO_CLOUD, PATH: folders.join(path.delimiter), TF_CPP_MIN_LOG_LEVEL: '2' };
}

/** An empty project outside the checkout. */
export function emptyProject(variables) {
  const folder = temporaryFolder();
  const env = { ...userEnvironment(), ...variables };
  writeFileSync(path.join(folder, 'package.json'), '{ "private": true }\n');
  const attempt = (command, ...args) =>
    spawnSync(command, args, { cwd: folder, env, encoding: 'utf8', timeout: 1_200_000, killSignal: 'SIGKILL' });
  return {
    folder,
    packageFolder: path.join(folder, 'node_modules/tensorfeed'),
    attempt,
    /** Gives the output of a command that must succeed. */
    run(command, ...args) {
      const { status, stdout, stderr, error } = attempt(command, ...args);
      if (status !== 0) throw new Error(`${command} ${args.join(' ')} failed: ${error ?? ''}${stdout}${stderr}`);
      return stdout;
    },
    addScripts() {
      cpSync(inRoot('test/install/project'), folder, { recursive: true });
      for (const [name, fixture] of Object.entries(IMAGES))
        cpSync(inRoot('test/builtins/fixtures', fixture), path.join(folder, name));
    },
    /** Stands in for tfjs-node's install script, whose download may be out of reach. */
    lendTfjsBinding() {
      for (const part of ['deps', 'lib/napi-v8']) {
        const name = `node_modules/@tensorflow/tfjs-node/${part}`;
        cpSync(inRoot(name), path.join(folder, name), { recursive: true });
      }
    },
  };
}

/** A repository whose one commit is the working tree, so that changes that are not committed yet are tested too. */
export function repositoryOfWorkingTree() {
  const folder = temporaryFolder();
  const files = output('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard']).split('\0');
  for (const file of files.filter((name) => name && existsSync(inRoot(name)))) {
    mkdirSync(path.dirname(path.join(folder, file)), { recursive: true });
    cpSync(inRoot(file), path.join(folder, file));
  }
  const settings = ['user.name=test', 'user.email=test@example.com', 'commit.gpgsign=false'].flatMap((one) => [
    '-c',
    one,
  ]);
  for (const args of [['init'], ['add', '.'], ['commit', '-m', 'Test']])
    output('git', [...settings, ...args], { cwd: folder });
  return folder;
}
