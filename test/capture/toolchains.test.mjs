import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { parse } from 'acorn';
import { buildSync } from 'esbuild';
import t from 'tap';
import { Dataset, fromModule } from 'tensorfeed';
import { startService } from './service.mjs';

const require = createRequire(import.meta.url);
const ts = require('typescript');

const root = mkdtempSync(join(tmpdir(), 'tensorfeed-capture-'));
const service = await startService(root);
t.teardown(async () => {
  await service.stop();
  rmSync(root, { recursive: true, force: true });
});

const digest = (text) => createHash('sha1').update(text).digest('hex').slice(0, 4);
const expected = [
  { file: `images/train/${digest('Even:100')}\n`, pair: [50, 0], sameClass: true, inner: 'halve' },
  { file: `images/test/${digest('Odd:101')}\n`, pair: [50, 1], sameClass: true, inner: 'halve' },
  { file: `images/train/${digest('Even:104')}\n`, pair: [52, 4], sameClass: true, inner: 'halve' },
];

/** Copies the program, lets `build` prepare it and give Node's arguments, then checks what it prints. */
async function check(t, type, build) {
  const folder = mkdtempSync(join(root, 'program-'));
  cpSync(fileURLToPath(new URL('fixtures/program', import.meta.url)), folder, { recursive: true });
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ type }));
  const args = [...build(folder), service.target];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, args, { cwd: folder, timeout: 60_000 });
  t.strictSame(JSON.parse(stdout), expected);
  t.equal(stderr, '');
  return folder;
}

const plain = (file) => () => [file];

const tsc = (module, target) => (folder) => {
  for (const name of ['main', 'helper']) {
    const compilerOptions = { module, target, esModuleInterop: true };
    const { outputText } = ts.transpileModule(readFileSync(join(folder, `${name}.ts`), 'utf8'), { compilerOptions });
    writeFileSync(join(folder, `${name}.js`), outputText);
  }
  return ['main.js'];
};

const tsx = () => ['--import', pathToFileURL(require.resolve('tsx')).href, 'main.ts'];

const esbuild = (entry, options) => (folder) => {
  const files = { entryPoints: [join(folder, entry)], outfile: join(folder, 'bundle.js') };
  buildSync({ ...files, bundle: true, platform: 'node', external: ['tensorfeed'], ...options });
  return ['bundle.js'];
};

/** Adds counters in the forms that istanbul writes, behind a function that reassigns itself as istanbul's does. */
function istanbul(folder) {
  for (const file of ['main.cjs', 'helper.cjs']) {
    const source = readFileSync(join(folder, file), 'utf8');
    const cov = `cov_${digest(join(folder, file))}`;
    const edits = [];
    const visit = (node) => {
      if (node.type === 'BlockStatement') edits.push([node.start + 1, `${cov}().f[0]++;${cov}().s[0]++;`]);
      if (node.type === 'ConditionalExpression') {
        edits.push([node.consequent.start, `(${cov}().b[0][1]++, `], [node.consequent.end, ')']);
      }
      for (const child of Object.values(node).flat()) if (child?.type) visit(child);
    };
    visit(parse(source, { ecmaVersion: 'latest' }));
    const counted = edits
      .sort(([a], [b]) => b - a)
      .reduce((text, [at, insert]) => text.slice(0, at) + insert + text.slice(at), source);
    const counters = `{ const all = { f: [0], s: [0], b: [[0, 0]] }; ${cov} = () => all; return all; }`;
    writeFileSync(join(folder, file), `function ${cov}() ${counters}\n${counted}`);
  }
  return ['main.cjs'];
}

const TOOLCHAINS = [
  ['plain ESM', 'module', plain('main.mjs')],
  ['plain CommonJS', 'commonjs', plain('main.cjs')],
  ['tsc to ESM', 'module', tsc('ES2022', 'ES2022')],
  ['tsc to CommonJS', 'commonjs', tsc('CommonJS', 'ES2022')],
  ['tsc to CommonJS, lowering async', 'commonjs', tsc('CommonJS', 'ES2016')],
  ['tsx as ESM', 'module', tsx],
  ['tsx as CommonJS', 'commonjs', tsx],
  ['esbuild to ESM', 'module', esbuild('main.ts', { format: 'esm' })],
  ['esbuild to CommonJS', 'commonjs', esbuild('main.ts', { format: 'cjs' })],
  ['esbuild from CommonJS', 'commonjs', esbuild('main.cjs', { format: 'cjs' })],
  ['esbuild, lowering async', 'commonjs', esbuild('main.ts', { format: 'cjs', target: 'es2016' })],
  ['esbuild, minified with keepNames', 'commonjs', esbuild('main.ts', { minify: true, keepNames: true })],
  ["istanbul's counters", 'commonjs', istanbul],
];

t.jobs = 2;
for (const [name, type, build] of TOOLCHAINS) t.test(name, (t) => check(t, type, build));

t.test('c8, whose counts survive the capture', async (t) => {
  const c8 = [require.resolve('c8/bin/c8.js'), '--reporter=json', '--include=main.mjs'];
  const folder = await check(t, 'module', () => [...c8, process.execPath, 'main.mjs']);
  const [{ s: hitsByLine }] = Object.values(JSON.parse(readFileSync(join(folder, 'coverage/coverage-final.json'))));
  const lines = readFileSync(join(folder, 'main.mjs'), 'utf8').split('\n');
  const hits = (text) => hitsByLine[lines.findIndex((line) => line.includes(text))];
  t.strictSame([hits('console.log'), hits('return floor')], [1, 0]);
});

t.test("c8's counts of branches survive the search for an error's place", async (t) => {
  const folder = mkdtempSync(join(root, 'program-'));
  const lines = [
    'if (process.argv.length === 0) {',
    "  console.log('never');",
    '}',
    "const failing = require('tensorfeed').Dataset.range(1).map((x) => x.a.b);",
    'failing.distribute({ service: process.argv[2] }).toArray().catch(({ stack }) => { debugger; console.log(stack); });',
  ];
  writeFileSync(join(folder, 'main.cjs'), lines.join('\n'));
  const args = [require.resolve('c8/bin/c8.js'), '--reporter=json', '--include=main.cjs', process.execPath, 'main.cjs'];
  const { stdout } = await promisify(execFile)(process.execPath, [...args, service.target], { cwd: folder });
  t.match(stdout, /main\.cjs:4:/);
  const [{ s: hitsByLine }] = Object.values(JSON.parse(readFileSync(join(folder, 'coverage/coverage-final.json'))));
  t.strictSame([hitsByLine[0], hitsByLine[1]], [1, 0]);
});

t.test('Vitest', async (t) => {
  const folder = mkdtempSync(join(root, 'program-'));
  cpSync(fileURLToPath(new URL('fixtures/program', import.meta.url)), folder, { recursive: true });
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ type: 'module' }));
  // The second file mocks a module, for which Vitest rewrites its imports once more.
  const program = readFileSync(join(folder, 'main.ts'), 'utf8')
    .replace('process.argv[2]', JSON.stringify(service.target))
    .replace('Dataset.range(3)', "test('capture', () => $&")
    .replace(/console\.log.*/, `expect(elements).toEqual(${JSON.stringify(expected)})));`);
  writeFileSync(join(folder, 'plain.test.ts'), program);
  writeFileSync(join(folder, 'mocking.test.ts'), `${program}\nvi.mock('./helper.cjs', () => ({}));`);
  const vitest = join(dirname(require.resolve('vitest/package.json')), 'vitest.mjs');
  const args = [vitest, 'run', '--globals', '--reporter=json', '--testTimeout=60000', '--no-cache'];
  const { stdout } = await promisify(execFile)(process.execPath, args, { cwd: folder }).catch((error) => error);
  t.match(JSON.parse(stdout), { numPassedTests: 2, success: true });
});

t.test("a worker's error names the TypeScript file and line, under tsx", async (t) => {
  const folder = mkdtempSync(join(root, 'program-'));
  writeFileSync(
    join(folder, 'helper.ts'),
    'type Row = any;\n\nexport function field(x: Row) {\n  return x.missing.field;\n}',
  );
  const lines = [
    "import { Dataset } from 'tensorfeed';",
    "import { field } from './helper.js';",
    'Dataset.range(3)',
    '  .map((x: number) => field(x))',
    '  .distribute({ service: process.argv[2] }).toArray().catch(({ stack }) => console.log(stack));',
  ];
  writeFileSync(join(folder, 'main.ts'), lines.join('\n'));
  for (const type of ['module', 'commonjs']) {
    writeFileSync(join(folder, 'package.json'), JSON.stringify({ type }));
    const { stdout } = await promisify(execFile)(process.execPath, [...tsx(), service.target], { cwd: folder });
    t.match(stdout, /helper\.ts:4:20\)\n.*main\.ts:4:23\)/, type);
  }
});

t.test('a TypeScript module export loads on a worker, where its project has tsx', async (t) => {
  const run = async (type, installed) => {
    const folder = mkdtempSync(join(root, 'program-'));
    writeFileSync(join(folder, 'package.json'), JSON.stringify({ type }));
    writeFileSync(join(folder, 'base.ts'), 'export enum Base { Ten = 10 }');
    writeFileSync(
      join(folder, 'step.ts'),
      "import { Base } from './base.js'; export const step = (x: number): number => x + Base.Ten;",
    );
    if (installed) {
      mkdirSync(join(folder, 'node_modules'));
      symlinkSync(dirname(require.resolve('tsx/package.json')), join(folder, 'node_modules/tsx'));
    }
    const stepped = Dataset.range(2).map(fromModule(join(folder, 'step.js'), 'step'));
    return stepped.distribute({ service: service.target }).toArray();
  };
  t.strictSame(await run('module', true), [10, 11]);
  t.strictSame(await run('commonjs', true), [10, 11]);
  await t.rejects(run('module', false), { code: 'FAILED_PRECONDITION', message: /step\.ts.*install tsx/s });
});
