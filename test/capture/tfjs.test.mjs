import { once } from 'node:events';
import { createRequire } from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { Worker } from 'node:worker_threads';
import t from 'tap';
import { capture, send, sendValue } from './helpers.mjs';

const require = createRequire(import.meta.url);
require('@tensorflow/tfjs-backend-cpu');
const tf = require('@tensorflow/tfjs-core');
// Silences the advice to install tfjs-node.
tf.env().set('IS_TEST', true);

t.test('tensors of every dtype revive as tensors', async (t) => {
  const tensors = [
    tf.tensor([[0.5, 2]]),
    tf.scalar(3, 'int32'),
    tf.tensor([true, false]),
    tf.tensor(['a', 'é']),
    tf.complex([1, 2], [3, 4]),
  ];
  const account = (tensor) => [tensor instanceof tf.Tensor, tensor.dtype, tensor.shape, [...tensor.dataSync()]];
  t.strictSame(sendValue(tensors).map(account), tensors.map(account));
});

t.test('tfjs and its members travel by name', async (t) => {
  const values = [tf, tf.add, tf.image, tf.image.resizeBilinear, tf.Tensor];
  sendValue(values).forEach((value, at) => t.ok(value === values[at], `value ${at}`));
});

t.test('a disposed tensor is refused', async (t) => {
  const mean = tf.scalar(1);
  mean.dispose();
  t.throws(() => capture(() => mean), { code: 'INVALID_ARGUMENT', message: '`mean`, which is a disposed tensor' });
});

t.test('revived tensors outlive tidy(), and go when their function does', async (t) => {
  setFlagsFromString('--expose-gc');
  const collect = runInNewContext('gc');
  const mean = tf.scalar(1);
  const holder = {};
  tf.tidy(() => void (holder.fn = send(() => mean)));
  const copy = holder.fn();
  collect();
  await sleep(10);
  t.equal(copy.isDisposed, false);
  delete holder.fn;
  for (let tries = 0; tries < 50 && !copy.isDisposed; tries++) await sleep(10, collect());
  t.equal(copy.isDisposed, true);
});

t.test('a thread without tfjs loads it, with a backend', async (t) => {
  const weights = tf.tensor([1, 2]);
  const { mul } = tf;
  const captured = capture((x) => mul(weights, x).sum().arraySync());
  const worker = new Worker(new URL('fixtures/revive-thread.cjs', import.meta.url), {
    workerData: { captured, inputs: [2] },
    stderr: true,
  });
  t.strictSame(await once(worker, 'message'), [[6]]);
});
