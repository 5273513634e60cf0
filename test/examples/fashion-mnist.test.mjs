import { existsSync } from 'node:fs';
import path from 'node:path';
import t from 'tap';
import { chooseFiles, DEBIAN_FOLDER } from '../../examples/support/fashion-mnist-files.mjs';
import { inRoot } from '../../scripts/lib/paths.mjs';
import { runExample } from './run-example.mjs';

// Setup may go on without these on a developer's machine, but under CI their absence is a failure.
const skipWithout = (what, file) => !process.env.CI && !existsSync(file) && `${what} is not installed`;
const noTfjs = skipWithout('tfjs-node', inRoot('node_modules/@tensorflow/tfjs-node/lib/napi-v8/tfjs_binding.node'));
const noData = skipWithout('Fashion-MNIST', DEBIAN_FOLDER);

function checkTraining(t, { status, stdout, stderr }, images) {
  t.equal(status, 0, 'it succeeds', { stderr });
  t.match(stdout, 'has 2 workers');
  t.match(stdout, 'on the "tensorflow" backend');
  const epochs = [...stdout.matchAll(/^Epoch .*: (\d+) images, \d+ a second/gm)].map(([, count]) => Number(count));
  t.strictSame(epochs, [images, images, images], 'each epoch is whole');
  t.ok(Number(/Test accuracy: ([\d.]+)%/.exec(stdout)?.[1]) >= 80, 'test accuracy is 80% or more', { stdout });
}

t.test('the demo learns Fashion-MNIST', { skip: noTfjs || noData }, async (t) => {
  const result = runExample('fashion-mnist.mjs');
  t.match(result.stdout, `Reading Fashion-MNIST from ${DEBIAN_FOLDER}`);
  checkTraining(t, result, 60_000);
});

t.test('the demo learns generated images', { skip: noTfjs }, async (t) => {
  const result = runExample('fashion-mnist.mjs', '--generate');
  t.match(result.stdout, 'Using generated images');
  checkTraining(t, result, 6000);
});

t.test('a named folder that lacks files is an error', { skip: noTfjs }, async (t) => {
  const folder = t.testdir({ 'train-images-idx3-ubyte.gz': '', 'train-labels-idx1-ubyte': '' });
  const { status, stdout, stderr } = runExample('fashion-mnist.mjs', folder);
  t.equal(status, 1);
  t.match(stderr, `${folder}, but it lacks t10k-images-idx3-ubyte, t10k-labels-idx1-ubyte (plain or .gz)`);
  t.equal(stdout, '');
});

t.test('with no data installed it says so and generates some, and a named folder comes first', async (t) => {
  const generated = chooseFiles({ installed: path.join(t.testdir(), 'absent') });
  t.match(generated.origin, /Fashion-MNIST is not here.*\nUsing generated images/);
  const named = chooseFiles({ folder: path.dirname(generated.files.train.images) });
  t.strictSame(named.files, generated.files);
});
