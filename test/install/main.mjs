// Installs the package as users do, and uses it. It needs the npm registry, and builds the core once more.
// Usage: npm run test:install -- [package | tarball | node-22 | node-24 | npm-12 | git | python]...
import { cpSync, existsSync, readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import path from 'node:path';
import t from 'tap';
import { inRoot } from '../../scripts/lib/paths.mjs';
import { chosen, main, output } from '../../scripts/lib/run.mjs';
import { LATER_NODES, nodeFolder, plainPython, pythonProgram } from '../../scripts/setup/conda.mjs';
import { temporaryFolder } from '../servers/helpers.mjs';
import { checkStreaming, checkTraining } from './demo-output.mjs';
import { follow, projectOnNpm12 } from './install-page.mjs';
import { PREBUILT_ADDON } from './package-copy.mjs';
import { emptyProject, pathOf, repositoryOfWorkingTree } from './project.mjs';

const INSTALL = ['install', '--prefer-offline', '--no-audit', '--no-fund'];
const GENERATED_IMAGES = 6000;
/** What Node's own builds for Linux need. Not the bundler's list, which this checks. */
const BASE_SYSTEM = /\/(ld-linux-[\w-]+|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+))\.so[.\d]*$/;
const SOURCE_PACKAGES =
  'abseil c-ares giflib grpc libjpeg libpng libwebp libzstd lz4 node-addon-api openssl re2 simdjson snappy sqlite3 xxhash zlib';

let packed;
function tarball() {
  if (!packed) {
    const folder = temporaryFolder();
    output('npm', ['pack', '--pack-destination', folder]);
    packed = path.join(folder, readdirSync(folder)[0]);
  }
  return packed;
}

/** `--no` keeps npx from asking the registry for a package of this name. */
const tensorfeed = (project, ...args) => project.attempt('npx', '--no', '--', 'tensorfeed', ...args);

function checkUse(t, project, { origin, tfjs }) {
  const findings = JSON.parse(tensorfeed(project, 'doctor', '--json').stdout);
  const detailOf = (name) => findings.find(({ subject }) => subject === name).detail;
  t.equal(detailOf('Native core'), origin, `the core is ${origin}`);
  t.match(detailOf('Tensors run on'), tfjs ? /libtensorflow/ : /^nothing/, 'the doctor names the runtime');

  (tfjs ? checkTraining : checkStreaming)(t, tensorfeed(project, 'demo', '--generate'), GENERATED_IMAGES);

  project.addScripts();
  const page = { statuses: ['page.css 200', 'page.mjs 200'], workers: 1 };
  t.strictSame(JSON.parse(project.run('node', 'status-page.mjs')), page, 'the status page opens');
  const workerVersion = project.run('node', '--version').trim();
  return ['by-import.mjs', 'by-require.cjs'].flatMap((script) => {
    const { libraries, tensors, ...report } = JSON.parse(project.run('node', script));
    t.strictSame(
      report,
      { captured: [100, 101, 104, 109], workerVersion, channels: [3, 3, 3, 3], jobs: ['worker'] },
      script,
    );
    if (tfjs) t.strictSame(tensors, [0, 100, 200], 'mapTensors runs on the workers');
    else t.match(tensors, 'npm install @tensorflow/tfjs-node', 'mapTensors says what it needs');
    return libraries;
  });
}

/** Runs the README's example with PyTorch. No index is asked: all but tensorfeed is in that Python already. */
function checkPythonExample(t, project, source) {
  const [pip, target] = [[plainPython(), '-m', 'pip'], path.join(project.folder, 'site')];
  project.run(
    ...pip,
    'install',
    '--no-index',
    '--no-deps',
    '--no-build-isolation',
    '--disable-pip-version-check',
    '--target',
    target,
    source,
  );
  for (const name of ['cats', 'dogs']) {
    for (let number = 0; number < 32; number++)
      cpSync(
        inRoot('test/builtins/fixtures/images/420.jpg'),
        path.join(project.folder, `photos/${name}/${number}.jpg`),
      );
  }
  const [, code] = /```python\n(.*?)```/s.exec(readFileSync(inRoot('README.md'), 'utf8'));
  const printed = project.run('env', `PYTHONPATH=${target}`, pythonProgram('python'), '-c', code);
  const promised = Array.from(code.matchAll(/print\(.* {2}# (.*)/g), ([, line]) => line);
  t.strictSame([...new Set(printed.trim().split('\n'))], promised, 'the Python example prints what it says');
}

async function checkPackage(t) {
  t.comment(`${(statSync(tarball()).size / 1e6).toFixed(1)} MB`);
  t.notOk(existsSync(inRoot('prebuilds')), 'packing leaves nothing in the checkout');
  t.doesNotThrow(() => output('publint', ['run', '--strict', tarball()]), 'publint passes');
  t.doesNotThrow(() => output('attw', [tarball(), '--no-definitely-typed']), 'attw passes');
}

async function checkTarball(t) {
  const project = emptyProject({ PATH: pathOf('node', 'npm', 'npx', 'sh') });
  project.run('npm', ...INSTALL, tarball());
  const libraries = checkUse(t, project, { origin: 'prebuilt', tfjs: false });

  const addon = path.join(project.packageFolder, PREBUILT_ADDON);
  const isBundled = (file) => path.dirname(file) === path.dirname(addon);
  t.ok(libraries.includes(addon), 'the addon is among the loaded files');
  t.strictSame(
    libraries.filter((file) => !isBundled(file) && !BASE_SYSTEM.test(file)),
    [],
    'the rest is glibc and libstdc++',
  );

  const notices = readFileSync(path.join(path.dirname(addon), 'THIRD-PARTY-NOTICES.txt'), 'utf8');
  const unnamed = SOURCE_PACKAGES.split(' ').filter((name) => !notices.includes(`=\n${name}`));
  t.strictSame(unnamed, [], 'what is bundled has its notice');

  const options = ['--noEmit', '--strict', '--module', 'node16', '--target', 'es2022', '--types', 'node'];
  const tsc = [inRoot('node_modules/typescript/bin/tsc'), ...options, '--typeRoots', inRoot('node_modules/@types')];
  t.hasStrict(
    project.attempt('node', ...tsc, 'typed.mts'),
    { status: 0, stdout: '' },
    'the types need no other package',
  );
}

const checkOnNode = (major) => async (t) => {
  const project = emptyProject({ PATH: [nodeFolder(major), pathOf('sh')].join(path.delimiter) });
  t.match(project.run('node', '--version'), `v${major}.`, `this is Node ${major}`);
  project.run('npm', ...INSTALL, '--ignore-scripts', tarball(), '@tensorflow/tfjs-node@4');
  project.lendTfjsBinding();
  checkUse(t, project, { origin: 'prebuilt', tfjs: true });
};

async function checkNpm12(t) {
  const project = projectOnNpm12();
  cpSync(tarball(), path.join(project.folder, path.basename(tarball())));
  follow(project, 'npm install tensorfeed-');
  t.match(
    follow(project, 'npx --no tensorfeed doctor', { 'tensorfeed demo': 'tensorfeed demo --generate' }),
    'prebuilt',
  );

  // Its script's download may be out of reach, so npm is asked whether it would have run.
  follow(project, 'npm pkg set --json "allowScripts[@', { 'npm install': 'npm install --ignore-scripts' });
  const blocked = project.run('npm', 'install-scripts', 'ls');
  t.match(blocked, 'tensorfeed@', "tensorfeed's script was blocked");
  t.notMatch(blocked, 'tfjs-node@', "tfjs-node's is allowed");

  const libtensorflow = realpathSync(inRoot('node_modules/@tensorflow/tfjs-node/deps'));
  follow(project, 'micromamba create', { micromamba: '#', '/opt/libtensorflow': libtensorflow });
  checkUse(t, project, { origin: 'prebuilt', tfjs: true });
}

async function checkGit(t) {
  const project = projectOnNpm12();
  const url = `git+file://${repositoryOfWorkingTree()}`;
  t.match(project.attempt('npm', 'install', url).stderr, 'EALLOWGIT', 'the short way is refused');
  follow(project, 'echo allow-git', { 'git+URL': url });
  checkUse(t, project, { origin: 'built from source', tfjs: false });
  checkPythonExample(t, project, `${url}#subdirectory=python`);
}

/** No index is asked: what the package needs, and what builds it, is in that Python already. */
async function checkPython(t) {
  const project = emptyProject({ PIP_NO_INDEX: '1', PIP_DISABLE_PIP_VERSION_CHECK: '1', PYTHONPATH: '' });
  project.run('npm', ...INSTALL, tarball());
  const url = `git+file://${repositoryOfWorkingTree()}#subdirectory=python`;
  project.run(plainPython(), '-m', 'pip', 'wheel', '--no-build-isolation', '--no-deps', inRoot('python'));
  const wheel = readdirSync(project.folder).find((name) => name.endsWith('-py3-none-any.whl'));
  const use = [
    'import importlib.resources, importlib.util, tensorfeed',
    'print([batch.tolist() for batch in tensorfeed.Dataset.range(3).batch(2).distribute("local")])',
    'print((importlib.resources.files(tensorfeed) / "py.typed").is_file(), importlib.util.find_spec("torch"))',
  ].join('\n');
  for (const [name, source] of Object.entries({ wheel, url })) {
    project.run(plainPython(), '-m', 'venv', '--system-site-packages', '--without-pip', name);
    project.run(`${name}/bin/python`, '-m', 'pip', 'install', '--no-build-isolation', source);
    t.equal(project.run(`${name}/bin/python`, '-c', use), '[[0.0, 1.0], [2.0]]\nTrue None\n', `from a ${name}`);
  }
  checkPythonExample(t, project, wheel);
}

const CHECKS = {
  package: checkPackage,
  tarball: checkTarball,
  ...Object.fromEntries(LATER_NODES.map((major) => [`node-${major}`, checkOnNode(major)])),
  'npm-12': checkNpm12,
  git: checkGit,
  python: checkPython,
};

// Each command has a time limit of its own.
t.setTimeout(0);
await main(async () => {
  for (const [name, check] of chosen(CHECKS, 'a check')) await t.test(name, { timeout: 0 }, check);
});
