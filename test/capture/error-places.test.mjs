import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { Dataset, fromModule, registerDataset } from 'tensorfeed';
import { read, scratch, startCluster } from '../dataset/helpers.mjs';

const { target: service } = await startCluster(t, 1);
const failure = (dataset) => read(dataset).catch((error) => error);
const placesIn = ({ stack }, count) => stack.match(/[\w.-]+\.[cm]js:\d+:\d+/g).slice(0, count);

const HELPERS = `
exports.declared = function declared(x) {
  return x.missing.field;
};
exports.holder = { async method(x) { return exports.declared(x); } };
exports.spread = function /* a */
  later(
    x) { return exports.holder.method(x); };
`;

t.test('an error on a worker names the places that it names here', async (t) => {
  const folder = scratch(t);
  writeFileSync(join(folder, 'helpers.cjs'), HELPERS);
  writeFileSync(
    join(folder, 'main.mjs'),
    "import helpers from './helpers.cjs';\nexport const f = async (x) => helpers.spread(x);",
  );
  const { f } = await import(join(folder, 'main.mjs'));
  const expected = placesIn(await f(1).catch((error) => error), 4);
  t.match(expected, ['helpers.cjs:3:', 'helpers.cjs:5:', 'helpers.cjs:8:', 'main.mjs:2:']);
  for (const fn of [f, fromModule(join(folder, 'main.mjs'), 'f')]) {
    const error = await failure(Dataset.range(3).map(fn).distribute({ service }));
    t.strictSame([placesIn(error, 4), placesIn(error.cause, 4)], [expected, expected]);
  }
});

t.test('functions with the same text are both named, and their places are no part of a dataset', async (t) => {
  const first = Dataset.range(1).map((twin) => twin.a.b);
  const second = Dataset.range(1).map((twin) => twin.a.b);
  t.equal(await registerDataset(service, first), await registerDataset(service, second));
  const lines = readFileSync(new URL(import.meta.url), 'utf8').split('\n');
  const line = lines.findIndex((text) => text.includes('const first')) + 1;
  const { stack } = await failure(second.distribute({ service }));
  t.match(stack, new RegExp(`test\\.mjs:${line}:\\d+ or \\S+test\\.mjs:${line + 1}:`));
});
