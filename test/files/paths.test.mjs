import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { fileURLToPath, pathToFileURL } from 'node:url';
import t from 'tap';
import { Dataset, DispatchServer, fromModule } from 'tensorfeed';
import { imageFile } from '../builtins/helpers.mjs';
import { needsTfjs } from '../support/tfjs.mjs';
import { all, fileMaker } from './helpers.mjs';

const COMMAND = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const home = process.cwd();
const file = fileMaker(t);
process.chdir(file.folder);
t.teardown(() => process.chdir(home));

t.test("tfjs's file URLs start from the working directory", async (t) => {
  const path = file('x\n1\n', 'data/a b.csv');
  file('x\n1\n', 'a.csv');
  const { href } = pathToFileURL(path);
  const urls = [
    'file://./a.csv',
    'file://a.csv',
    'file:a.csv',
    'file://data/a b.csv',
    'file://./data/../*.csv',
    'FILE://./a.csv',
  ];
  for (const url of [...urls, new URL(urls[0]), href, href.replace('//', '//localhost'), `file://${path}`])
    t.strictSame(await all(Dataset.csv(url)), [{ x: 1 }], String(url));
  t.throws(() => Dataset.csv('file://host/a.csv'), { code: 'INVALID_ARGUMENT', message: 'file://./a' });
  t.throws(() => Dataset.csv('file://./b.csv'), { code: 'NOT_FOUND' });
});

t.test('wherever a path is taken', async (t) => {
  file(imageFile('rgb.png'), 'images/cat/1.png');
  file('export const twice = (x) => 2 * x;', 'twice.mjs');
  t.strictSame(Dataset.imageFolder('file://./images').classNames, ['cat']);
  t.equal((await all(Dataset.listFiles('file://images/*/*.png'))).length, 1);
  t.strictSame(await all(Dataset.range(2).map(fromModule('file://./twice.mjs', 'twice'))), [0, 2]);
  t.match(execFileSync(process.execPath, [COMMAND, 'inspect', 'file://./images'], { encoding: 'utf8' }), 'imageFolder');

  await Dataset.range(2).map(String).writeTFRecord('file://./made/a.tfrecord');
  await all(Dataset.range(2).cache('file://./made/cache'));
  const dispatcher = await DispatchServer.start({ workDir: 'file://./made/work' });
  await dispatcher.stop();
  t.strictSame(readdirSync('made'), ['a.tfrecord', 'cache', 'work']);
});

t.test('and by loadModel()', needsTfjs, async (t) => {
  await import('../../examples/support/tfjs-node.mjs');
  const loading = Dataset.range(1).mapTensors(async (x, { loadModel }) =>
    (await loadModel('file://./none')).predict(x),
  );
  await t.rejects(all(loading), { message: `found no model.json or saved_model.pb at ${process.cwd()}/none` });
});
