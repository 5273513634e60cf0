import { spawnSync } from 'node:child_process';
import t from 'tap';
import { inRoot } from '../../scripts/lib/paths.mjs';
import { needsTfjs } from '../support/tfjs.mjs';
import { copyOfPackage, PREBUILT_ADDON } from './package-copy.mjs';

const TFJS_NODE = '@tensorflow/tfjs-node';
const RUNTIME = 'Tensors run on';

const bySubject = ({ stdout }) => Object.fromEntries(JSON.parse(stdout).map((finding) => [finding.subject, finding]));

function addFakeTfjsNode(copy, code) {
  copy.write(`node_modules/${TFJS_NODE}/package.json`, JSON.stringify({ name: TFJS_NODE, version: '4.0.1' }));
  copy.write(`node_modules/${TFJS_NODE}/index.js`, code);
}

t.test('a whole installation', needsTfjs, async (t) => {
  const result = spawnSync(process.execPath, [inRoot('dist/cli/main.js'), 'doctor', '--json'], { encoding: 'utf8' });
  const findings = bySubject(result);
  t.equal(result.status, 0);
  t.strictSame(
    Object.values(findings).filter(({ subject, verdict }) => verdict !== 'ok' && subject !== 'WebGPU'),
    [],
  );
  t.match(findings, {
    'Native core': { detail: 'built from source' },
    Service: { detail: 'ran a function' },
    [TFJS_NODE]: { detail: /^4\.\d+\.\d+$/ },
    [RUNTIME]: { detail: 'the CPU, with libtensorflow' },
    'google-auth-library': { detail: /^10\./ },
  });
});

t.test('what is optional may be absent, and is given its command', async (t) => {
  const { status, stdout } = copyOfPackage({ addonAt: PREBUILT_ADDON }).tensorfeed('doctor');
  t.equal(status, 0);
  t.match(stdout, /^ok +Native core +prebuilt$/m);
  t.match(stdout, /^absent +Tensors run on .*\n +For toTfjs.*npm install "@tensorflow\/tfjs-node@\^4/m);
  t.match(stdout, /^absent +@kubernetes\/client-node .*\n.*npm install "@kubernetes\/client-node@/m);
});

t.test('a core that is missing or does not load', async (t) => {
  const copy = copyOfPackage({ addonAt: null });
  const fix = `Build it with: node "${copy.folder}/scripts/build.mjs" native`;
  for (const detail of [/no prebuilt one for linux-/, /does not load: .*tensorfeed\.node: /]) {
    const result = copy.tensorfeed('doctor', '--json');
    t.equal(result.status, 1);
    t.match(bySubject(result)['Native core'], { verdict: 'broken', detail, fix });

    const other = copy.tensorfeed('dispatcher');
    t.equal(other.status, 1);
    t.match(other.stderr, /^tensorfeed: .*native core did not load.*\n$/, 'another command says so in one line');
    t.match(other.stderr, fix);
    copy.write(PREBUILT_ADDON, 'not a library');
  }
});

t.test('a tfjs-node that does not load, and the runtime that takes its place', async (t) => {
  const copy = copyOfPackage({ addonAt: null });
  copy.addPackage('@tensorflow/tfjs');
  copy.addPackage('@tensorflow/tfjs-backend-wasm');
  addFakeTfjsNode(copy, 'throw new Error("no binding\\nand more");');
  t.match(bySubject(copy.tensorfeed('doctor', '--json')), {
    [TFJS_NODE]: {
      verdict: 'warning',
      detail: /^4.0.1, and does not load: no binding$/,
      fix: /allowScripts.* && npm rebuild/,
    },
    [RUNTIME]: { verdict: 'warning', detail: 'wasm backend' },
  });

  addFakeTfjsNode(copy, 'process.kill(process.pid, "SIGKILL");');
  t.match(bySubject(copy.tensorfeed('doctor', '--json')), {
    [TFJS_NODE]: { verdict: 'warning', detail: 'ended with SIGKILL' },
    [RUNTIME]: { verdict: 'warning', detail: /^nothing: .*SIGKILL/ },
  });
});
