// What functions get from a worker whose tensors are on WebGPU.
import { spawnSync } from 'node:child_process';
import tf from '@tensorflow/tfjs';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { inRoot } from '../../scripts/lib/paths.mjs';
import { range, read, startCluster } from '../support/service.mjs';
import { needsVulkan, withEnv } from '../support/webgpu.mjs';
import { largestDifference, planned, untilGpuIsEmpty } from './helpers.mjs';

tf.enableProdMode();

await t.test('a worker with a GPU', needsVulkan, async (t) => {
  const worker = { device: 'gpu' };
  const { target: service } = await withEnv(planned({ holdFirstRead: true }), () => startCluster(t, { worker }));
  const onWorker = (dataset) => dataset.distribute({ service });

  // First, as it is the worker's first read that is held. With no overlap it would never end.
  await t.test('sends the next element to the GPU while one is read back, and keeps their order', async (t) => {
    const doubled = Dataset.range(1)
      .flatMap(() => [0, 1, 2, 3, 4])
      .mapTensors((x, { tf }) => ({ y: x.mul(2), backend: tf.getBackend() }));
    t.strictSame(
      (await onWorker(doubled).toArray()).map(({ y, backend }) => [y.data[0], backend]),
      range(5).map((x) => [2 * x, 'webgpu']),
    );
  });

  await t.test("agrees with tfjs's JavaScript backend, also where WebGPU has no kernel", async (t) => {
    const dataset = Dataset.range(2).mapTensors((x, { tf }) => {
      const grid = tf.randomUniform([1, 20, 20, 3], -1, 1).add(x);
      const ids = tf.tensor(Int32Array.from({ length: 2000 }, (_, at) => 2 ** 30 + at));
      const [first, second] = tf.split(grid, 2, 1);
      const boxes = tf.tensor([0, 0, 1, 1, 0, 0, 1, 0.9, 2, 2, 3, 3], [3, 4]).add(x);
      return {
        resized: tf.image.resizeBilinear(grid, [7, 9]),
        joined: tf.concat([second, first], 1),
        positive: grid.greater(0.5),
        oneCrop: tf.image.cropAndResize(tf.concat([grid, grid]), [[0, 0, 0.5, 0.5]], [1], [4, 4]),
        faultyShader: grid.greater(0.9).any(1),
        readInside: tf.scalar(grid.max().arraySync()),
        largeIntegers: ids.reverse(),
        unique: tf.unique(tf.tensor([1, 2, 1]).add(x)).values,
        kept: tf.image.nonMaxSuppression(boxes, [0.5, 0.9, 0.1], 3),
        spectrum: tf.abs(tf.spectral.rfft(grid.reshape([-1]).slice(0, 8))),
        words: tf.string.stringToHashBucketFast(['a', 'b'], 100),
        empty: grid.slice([0, 0, 0, 0], [1, 0, 20, 3]).add(1),
      };
    });
    const seeded = dataset.withOptions({ seed: 1 });
    const [expected, found] = [await seeded.iterator({ epoch: 0 }), await onWorker(seeded).toArray()];
    for (const [at, fields] of (await read(expected)).entries()) {
      for (const [name, { dtype, shape, data }] of Object.entries(fields)) {
        const other = found[at][name];
        t.strictSame(
          [other.dtype, other.shape, largestDifference(data, other.data) < 1e-4],
          [dtype, shape, true],
          name,
        );
      }
    }
  });

  await t.test('gives integers that were cast to floats as floats', async (t) => {
    const widened = Dataset.range(1).mapTensors((_, { tf }) => tf.fill([2000], 7, 'int32').toFloat());
    for (const dataset of [widened, onWorker(widened)])
      t.strictSame((await dataset.toArray())[0].data, new Float32Array(2000).fill(7));
  });

  await t.test('fails an element in its place, and leaves nothing of it on the GPU', async (t) => {
    const dataset = Dataset.range(6).mapTensors((x, { tf, index }) => {
      const row = tf.ones([3]).mul(x);
      return index === 2 ? row.reshape([7]) : row.sum();
    });
    const iterator = onWorker(dataset).iterator();
    t.equal((await read(iterator, 2)).length, 2);
    await t.rejects(iterator.next(), /mapTensors\(\) failed on the element at position 2/);
    const sums = await dataset
      .ignoreErrors()
      .distribute({ service, onNotice() {} })
      .toArray();
    t.strictSame(
      sums.map(({ data }) => data[0]),
      [0, 3, 9, 12, 15],
    );
    await untilGpuIsEmpty(service);
  });

  await t.test('refuses a tensor that is too large for one buffer, whatever ignoreErrors() says', async (t) => {
    const huge = Dataset.range(2).mapTensors((x, { tf }) =>
      tf
        .ones([20_000, 1])
        .mul(x)
        .mul(tf.ones([1, 20_000])),
    );
    await t.rejects(onWorker(huge.ignoreErrors()).toArray(), {
      code: 'RESOURCE_EXHAUSTED',
      message: /needs 1526 MB, and this GPU takes at most \d+ MB in one. Use smaller batches/,
    });
  });

  await t.test('is listed with its adapter', async (t) => {
    const status = (...flags) =>
      spawnSync(process.execPath, [inRoot('dist/cli/main.js'), 'status', '--dispatcher', service, ...flags], {
        encoding: 'utf8',
      }).stdout;
    t.match(status(), /^WebGPU on 1 worker: llvmpipe.*, a software driver$/m);
    t.match(JSON.parse(status('--json')).workers, [{ adapter: /^llvmpipe/ }]);
  });
});
