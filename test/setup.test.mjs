import { spawnSync } from 'node:child_process';
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import t from 'tap';
import { inRoot } from '../scripts/lib/paths.mjs';
import { unlessFresh } from '../scripts/lib/stamp.mjs';
import { tensorflowPython } from '../scripts/setup/conda.mjs';
import { installPackages } from '../scripts/setup/debian.mjs';
import { prepareTfjsNode } from '../scripts/setup/tfjs-node.mjs';

/** Until the test ends, these shell scripts are the only commands on PATH, and the cache is empty. */
function fakeMachine(t, commands) {
  const scripts = Object.entries(commands).map(([name, body]) => [name, `#!/bin/sh\n${body}\n`]);
  const dir = t.testdir({ bin: Object.fromEntries(scripts) });
  for (const name of readdirSync(path.join(dir, 'bin'))) chmodSync(path.join(dir, 'bin', name), 0o755);
  const { env } = process;
  process.env = { PATH: path.join(dir, 'bin'), XDG_CACHE_HOME: dir, LOG: path.join(dir, 'log') };
  t.teardown(() => (process.env = env));
  t.capture(console, 'error');
  return { dir, log: () => readFileSync(path.join(dir, 'log'), 'utf8').trim().split('\n') };
}

const DPKG = { 'dpkg-query': 'echo "here installed"; echo "removed config-files"' };

t.test('root installs the missing Debian packages, and only those', async (t) => {
  const { log } = fakeMachine(t, { ...DPKG, env: 'echo "$*" >> "$LOG"' });
  t.capture(process, 'getuid', () => 0);
  installPackages(['here']);
  installPackages(['here', 'removed', 'unknown']);
  t.strictSame(log(), [
    'DEBIAN_FRONTEND=noninteractive apt-get update',
    'DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends removed unknown',
  ]);
});

t.test('a user whose sudo wants a password is given the command', async (t) => {
  fakeMachine(t, { ...DPKG, sudo: 'exit 1' });
  t.capture(process, 'getuid', () => 1000);
  t.throws(() => installPackages(['here', 'unknown']), /sudo apt-get install unknown$/);
});

t.test('a half-made conda prefix is made again, and a whole one is not', async (t) => {
  const micromamba = `echo run >> "$LOG"; /bin/mkdir "$4"
    if [ ! -e "$LOG.failed" ]; then : > "$LOG.failed"; : > "$4/half"; exit 1; fi`;
  const { dir, log } = fakeMachine(t, { micromamba });
  const prefix = path.join(dir, 'tensorfeed/tensorflow-2.19.1');
  t.throws(tensorflowPython, /micromamba create .* failed/);
  t.ok(existsSync(path.join(prefix, 'half')));
  t.equal(tensorflowPython(), path.join(prefix, 'bin/python'));
  t.notOk(existsSync(path.join(prefix, 'half')));
  tensorflowPython();
  t.equal(log().length, 2);
});

t.test('what is missing is named', async (t) => {
  const { dir } = fakeMachine(t, {});
  t.throws(tensorflowPython, /needs micromamba/);
  process.env.TENSORFEED_LIBTENSORFLOW = dir;
  t.throws(prepareTfjsNode, /expected a folder holding include\/tensorflow\/c\/c_api.h for TENSORFEED_LIBTENSORFLOW/);
});

t.test('a step runs again only if its inputs changed or it failed', async (t) => {
  const dir = t.testdir({ src: { a: '1', b: '2' } });
  const inputs = { stamp: path.join(dir, 'out/stamp'), files: [path.join(dir, 'src')] };
  const runs = () => {
    let ran = false;
    unlessFresh(inputs, () => (ran = true));
    return ran;
  };
  t.strictSame([runs(), runs()], [true, false]);
  rmSync(path.join(dir, 'src/b'));
  t.strictSame([runs(), runs()], [true, false]);

  writeFileSync(path.join(dir, 'src/a'), 'broken');
  t.throws(() => unlessFresh(inputs, () => JSON.parse('broken')), SyntaxError);
  writeFileSync(path.join(dir, 'src/a'), '1');
  t.ok(runs(), 'the failed step may have spoilt the outputs');
});

t.test('the test runner counts assertions, and counts a crash or silence as a failure', async (t) => {
  const tap = (body) => `import t from 'tap'; t.test('outer', async (t) => { ${body} });`;
  for (const [source, summary, status] of [
    [tap("t.pass(); t.pass(); t.test('later', { skip: true }, () => {});"), '2 passed, 0 failed, 1 skipped', 0],
    [tap('t.pass(); t.fail();'), '1 passed, 1 failed', 1],
    ["console.log('ok 1\\n1..1'); process.exit(3);", '1 passed, 1 failed', 1],
    ["console.log('1..2\\nok 1');", '1 passed, 1 failed', 1],
    ['', '0 passed, 1 failed', 1],
  ]) {
    const dir = t.testdir({ 'a.test.mjs': source });
    const result = spawnSync(process.execPath, [inRoot('scripts/test.mjs'), dir], { encoding: 'utf8' });
    t.strictSame([result.stdout.trim().split('\n').at(-1), result.status], [summary, status], source);
  }
});

t.test('the lock file names no registry', async (t) => {
  t.notMatch(readFileSync(inRoot('package-lock.json'), 'utf8'), /"resolved":/);
});
