import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import t from 'tap';
import { Dataset, fromModule, ndarray } from 'tensorfeed';
import { storedFunction, userFunction } from '../../dist/graph/user-function.js';
import { scratch } from '../dataset/helpers.mjs';
import { sloppy } from './helpers.mjs';

const PROGRAM = fileURLToPath(new URL('fixtures/hidden-inputs.mjs', import.meta.url));
const hiddenOf = (fn) => userFunction(fn, 'the function given to map()').hiddenInputs();

t.test('hidden inputs are the same in another process, and change with what a function depends on', async (t) => {
  const folder = scratch(t);
  const run = async (value, variables) => {
    const env = { ...process.env, ...variables };
    return JSON.parse((await promisify(execFile)(process.execPath, [PROGRAM, value, folder], { env })).stdout);
  };
  const [first, again, changed] = [await run('1'), await run('1', { UNRELATED: '1' }), await run('2')];
  for (const [name, hidden] of Object.entries(first)) {
    t.match(hidden, /^[0-9a-f]+$/, name);
    t.equal(again[name] === hidden, !name.startsWith('any variable'), `${name}, beside another variable`);
    t.not(changed[name], hidden, `${name}, changed`);
  }
});

t.test("a function has none where its identity tells all, and a worker finds the trainer's", async (t) => {
  const table = { scale: ndarray([2]) };
  const path = join(scratch(t), 'alone.mjs');
  writeFileSync(
    path,
    "import { sep } from 'node:path'; import 'tensorfeed'; export const f = () => [sep, process.pid];",
  );
  for (const fn of [
    (x) => x * table.scale.data[0] + process.pid,
    Number,
    fromModule(path, 'f'),
    fromModule('node:util', 'format'),
  ])
    t.equal(await hiddenOf(fn), '');

  t.equal(await hiddenOf(sloppy('return (xs) => xs.map(process)', { process: (x) => x })), '', 'a namesake');

  const own = userFunction((x) => x * process.env.HIDDEN_UNSET, 'f');
  t.not(await own.hiddenInputs(), '');
  t.equal(await storedFunction(own.portable(), false).hiddenInputs(), await own.hiddenInputs());
});

t.test('a module that may have kept an earlier value of a variable is told apart', async (t) => {
  const folder = scratch(t);
  const [early, late] = ['early.mjs', 'late.mjs'].map((name) => {
    writeFileSync(join(folder, name), 'const kept = process.env.HIDDEN_KEPT; export const f = () => kept;');
    return fromModule(join(folder, name), 'f');
  });
  t.equal(await hiddenOf(early), await hiddenOf(late));
  await Dataset.range(1).map(early).toArray();
  process.env.HIDDEN_KEPT = '1';
  t.not(await hiddenOf(early), await hiddenOf(late));
});

t.test('what cannot be told is refused by name', async (t) => {
  const refuses = (fn, message) => t.rejects(hiddenOf(fn), { code: 'FAILED_PRECONDITION', message });
  const [hash, ids] = [createHash('sha1'), [1, 2].values()];
  await refuses(() => hash.copy(), /given to map\(\).*`hash.*keeps its state in native code.*fromModule/);
  await refuses(() => ids.next(), /`ids`, which is an iterator/);
  await refuses(sloppy('return (x) => eval(x)'), /it uses `eval`/);
  const path = join(scratch(t), 'plugins.mjs');
  writeFileSync(path, '\nexport const f = (name) => import(name);');
  await refuses(fromModule(path, 'f'), /plugins\.mjs:2 imports a computed specifier. Import each module by its name/);

  class Loader {
    factor = 1;
    withThis() {
      return (x) => x * this.factor;
    }
    withSelf() {
      const self = this;
      return (x) => x * self.factor;
    }
  }
  const loader = new Loader();
  await refuses(loader.withThis(), /it uses `this`. Write `const self = this` before it/);
  const before = await hiddenOf(loader.withSelf());
  loader.factor = 2;
  t.not(await hiddenOf(loader.withSelf()), before);
});
