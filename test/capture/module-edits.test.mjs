import { execFile } from 'node:child_process';
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import t from 'tap';
import { Dataset, fromModule } from 'tensorfeed';
import { serializeGraph } from '../../dist/graph/manifest.js';
import { graphOf } from '../../dist/graph/node.js';
import { read, scratch, startCluster } from '../dataset/helpers.mjs';

const { target: service } = await startCluster(t, 1);
const places = { here: (dataset) => dataset, 'on a worker': (dataset) => dataset.distribute({ service }) };

/** Gives a function that writes a file in a new folder, and gives its path. */
function project(t) {
  const folder = scratch(t);
  return (name, text) => {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
    return join(folder, name);
  };
}

const stepped = (path) => Dataset.range(1, 3).map(fromModule(path, 'step'));
const esm = (from, attributes = '') =>
  `import factor from '${from}' ${attributes}; export const step = (x) => x * factor;`;
const common = (from) => `const factor = require('${from}'); exports.step = (x) => x * factor;`;

// The module, files in between, and the file that is edited.
const PROJECTS = {
  'ES modules': [
    ['step.mjs', esm('./middle.mjs')],
    ['middle.mjs', "export { default } from './factor.mjs';"],
    ['factor.mjs', 'export default'],
  ],
  CommonJS: [
    ['step.cjs', common('./middle')],
    ['middle.js', "module.exports = require('./factor.cjs');"],
    ['factor.cjs', 'module.exports ='],
  ],
  'CommonJS from an ES module': [
    ['step.mjs', esm('./factor.cjs')],
    ['factor.cjs', 'module.exports ='],
  ],
  JSON: [
    ['step.cjs', common('./factor.json')],
    ['factor.json', ''],
  ],
  'a file that is read as the module loads': [
    ['step.mjs', esm('./table.mjs')],
    [
      'table.mjs',
      "import fs from 'node:fs'; export default Number(fs.readFileSync(new URL('factor', import.meta.url)));",
    ],
    ['factor', ''],
  ],
  TypeScript: [
    ['step.ts', esm('./factor.js')],
    ['factor.ts', 'export default <number>'],
  ],
};

for (const [name, files] of Object.entries(PROJECTS)) {
  t.test(`an edit to an import takes effect: ${name}`, async (t) => {
    const write = project(t);
    const [path] = files.map((file) => write(...file));
    const tsx = dirname(createRequire(import.meta.url).resolve('tsx/package.json'));
    symlinkSync(tsx, join(dirname(write('node_modules/empty', '')), 'tsx'));
    const [edited, start] = files.at(-1);
    const ids = new Set();
    for (const factor of [2, 3, 2]) {
      write(edited, `${start} ${factor}`);
      const dataset = stepped(path);
      ids.add((await serializeGraph(graphOf(dataset))).id);
      for (const [where, place] of Object.entries(places))
        t.strictSame(await read(place(dataset)), [factor, 2 * factor], where);
    }
    t.equal(ids.size, edited === 'factor' ? 1 : 2);
  });
}

t.test('a disk cache follows the contents of the code, and the data that it read as it loaded', async (t) => {
  const write = project(t);
  const text = `const fs = require('node:fs');
    const factor = Number(fs.readFileSync(__dirname + '/factor')) * require('./unit.json');
    exports.step = (x) => [x * factor, String(process.hrtime.bigint())];`;
  const [directory, path] = [scratch(t), write('step.cjs', text)];
  const cached = async () => (await read(stepped(path).cache(directory)))[0];
  write('unit.json', '1');
  write('factor', '2');
  await read(stepped(path));
  const first = await cached();
  write('step.cjs', text);
  t.strictSame(await cached(), first);
  write('factor', '3');
  t.equal((await cached())[0], 3);
  write('unit.json', '2');
  t.equal((await cached())[0], 6);
});

t.test('a file that the program had imported for itself before the edit is loaded again', async (t) => {
  const write = project(t);
  await import(write('factor.mjs', 'export default 2;'));
  write('factor.mjs', 'export default 3;');
  t.strictSame(await read(stepped(write('step.mjs', esm('./factor.mjs')))), [3, 6]);
});

t.test('a program that is its own module has a disk cache, and is never started again', async (t) => {
  const write = project(t);
  write('factor.cjs', 'module.exports = 2;');
  symlinkSync(new URL('../..', import.meta.url), join(dirname(write('node_modules/empty', '')), 'tensorfeed'));
  const program = `const { Dataset, fromModule } = require('tensorfeed');
    exports.step = (x) => x * require('./factor.cjs');
    const run = () => Dataset.range(1, 3).map(fromModule(__filename, 'step')).cache(__dirname).toArray().catch(String);
    run().then(async (first) => {
      require('node:fs').writeFileSync(__dirname + '/factor.cjs', 'module.exports = 3;');
      console.log(JSON.stringify([first, await run()]));
    });`;
  const [first, second] = JSON.parse(
    (await promisify(execFile)(process.execPath, [write('main.cjs', program)])).stdout,
  );
  t.strictSame(first, [2, 4]);
  t.match(second, /factor\.cjs has changed since this process loaded it/);
});

t.test('an import that differs from the one that the dataset was built on is named, and is not ignored', async (t) => {
  const write = project(t);
  write('factor.mjs', 'export default 2;');
  const dataset = stepped(write('step.mjs', esm('./factor.mjs'))).ignoreErrors();
  write('factor.mjs', 'export default 3;');
  for (const place of Object.values(places))
    await t.rejects(read(place(dataset)), { code: 'FAILED_PRECONDITION', message: /factor\.mjs has changed/ });
});

t.test('a worker names an edit that the trainer could not know of', async (t) => {
  const write = project(t);
  const absent = join(dirname(write('factor.cjs', 'module.exports = 2;')), 'step.cjs');
  const unknown = stepped(absent);
  write('step.cjs', common('./factor.cjs'));
  write('plugin.cjs', 'module.exports = 2;');
  const computed = write('computed.cjs', common('./plugin.cjs').replace("cjs')", "cjs'.trim())"));
  for (const [build, edited] of [
    [() => unknown, 'factor.cjs'],
    [() => stepped(computed), 'plugin.cjs'],
  ]) {
    t.strictSame(await read(build().distribute({ service })), [2, 4]);
    write(edited, 'module.exports = 3;');
    // A thread that starts anew has the new code.
    const outcome = await read(build().distribute({ service })).catch(({ message }) => message);
    t.match(String(outcome), new RegExp(`^3,6$|${edited} has changed since this process loaded it`));
  }
});

t.test('what Node cannot load again is named here, and takes effect on a worker', async (t) => {
  const write = project(t);
  const install = (factor) => {
    write('node_modules/factor/package.json', `{"version":"${factor}.0.0"}`);
    write('node_modules/factor/index.js', `module.exports = ${factor};`);
  };
  const edit = (factor) => write('factor.mjs', `export default ${factor};`);
  const late = "exports.step = async (x) => x * (await import('./factor.mjs')).default;";
  for (const [change, path, message] of [
    [install, write('package.cjs', common('factor')), /The package factor has changed.*Restart/],
    [edit, write('late.cjs', late), /factor\.mjs, an ES module that CommonJS imports, has changed.*Restart/],
  ]) {
    change(2);
    for (const place of Object.values(places)) t.strictSame(await read(place(stepped(path))), [2, 4]);
    change(3);
    await t.rejects(read(stepped(path)), { code: 'FAILED_PRECONDITION', message });
    t.strictSame(await read(stepped(path).distribute({ service })), [3, 6]);
  }
  const built = stepped(write('other.cjs', common('factor')));
  install(4);
  await t.rejects(read(built.distribute({ service })), { message: /factor has version 4\.0\.0 here, and had 3\.0\.0/ });
});
