// Runs the code of a page of the manual as a user would, and checks that it prints what the page says.
import { spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { inRoot } from '../../scripts/lib/paths.mjs';
import { cachedPythonProgram } from '../../scripts/setup/conda.mjs';
import { temporaryFolder } from '../support/service.mjs';

const PYTHON = cachedPythonProgram('python');
export const needsTorch = { skip: !process.env.CI && !PYTHON && 'needs PyTorch: run npm run setup -- test' };

const LANGUAGES = {
  js: { command: 'node page.mjs', file: 'page.mjs', promise: /console\.log.* \/\/ (.*)$/gm },
  python: { command: 'python page.py', file: 'page.py', promise: /print\(.* {2}# (.*)$/gm },
};

export const readPage = (page) => readFileSync(inRoot(page), 'utf8');

export const blocksOf = (text, language) =>
  Array.from(text.matchAll(new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\``, 'gms')), ([, code]) => code);

/** A project that has tensorfeed installed, for TypeScript and for Python. */
export function userProject(t, variables = {}) {
  const folder = temporaryFolder(t);
  mkdirSync(path.join(folder, 'node_modules/.bin'), { recursive: true });
  const link = (name, target) => symlinkSync(target, path.join(folder, name));
  link('node_modules/tensorfeed', inRoot());
  link('node_modules/.bin/tensorfeed', inRoot('dist/cli/main.js'));
  link('node_modules/@tensorflow', inRoot('node_modules/@tensorflow'));
  const programs = [path.dirname(process.execPath), ...(PYTHON ? [path.dirname(PYTHON)] : []), process.env.PATH];
  const env = {
    ...process.env,
    PATH: programs.join(path.delimiter),
    PYTHONPATH: inRoot('python/src'),
    OMP_NUM_THREADS: '1',
    npm_config_offline: 'true',
    ...variables,
  };
  const write = (name, content) => {
    mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
    writeFileSync(path.join(folder, name), content);
  };

  /** What a command prints. It must succeed. */
  function shell(t, command) {
    const options = { cwd: folder, env, encoding: 'utf8', timeout: 240_000 };
    const { status, stdout, stderr } = spawnSync('sh', ['-ec', command], options);
    t.equal(status, 0, command, { stderr });
    return stdout;
  }

  /**
   * Runs a page's blocks in one language as one program. A comment after a print says what it prints, once or in a
   * loop. Its numbers may differ if it ends in "(varies)".
   */
  function run(t, text, language) {
    const { command, file, promise } = LANGUAGES[language];
    const program = blocksOf(text, language).join('\n');
    write(file, program);
    const promised = Array.from(program.matchAll(promise), ([, line]) => line);
    const printed = shell(t, command);
    const lines = [...new Set(printed.trimEnd().split('\n'))];
    const comparable = (line, at) =>
      promised[at]?.endsWith(' (varies)') ? line.replace(' (varies)', '').replace(/\d+/g, 'N') : line;
    t.strictSame(lines.map(comparable), promised.map(comparable), 'it prints what its comments say');
    return printed;
  }

  /** Runs each `$ command` of a console block, whose output must end in the lines below it. Gloo logs before them. */
  function replay(t, session) {
    for (const [, command, output] of session.matchAll(/^\$ (.*)\n((?:[^$].*\n)*)/gm))
      t.equal(`\n${shell(t, command)}`.slice(-output.length - 1), `\n${output}`);
  }

  return { folder, link, write, shell, run, replay };
}
