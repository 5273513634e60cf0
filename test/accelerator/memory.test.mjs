// Buffers are counted both by the worker, and by watching what Dawn is asked for.
import { join } from 'node:path';
import t from 'tap';
import { Dataset, ndarray } from 'tensorfeed';
import { saveEncoder } from '../../examples/support/conv-encoder.mjs';
import { range, startCluster, temporaryFolder } from '../support/service.mjs';
import { needsVulkan, withEnv } from '../support/webgpu.mjs';
import { planned, readLog, untilGpuIsEmpty } from './helpers.mjs';

const MB = 2 ** 20;

async function startWatched(t, options) {
  const log = join(temporaryFolder(t), 'dawn.log');
  const worker = { device: 'gpu', ...options };
  const { target } = await withEnv(planned({ log }), () => startCluster(t, { worker }));
  return { service: target, seen: () => readLog(log) };
}

t.test('memory is flat over 1,000 batches through a convolutional model', needsVulkan, async (t) => {
  const { service, seen } = await startWatched(t);
  const model = await saveEncoder(temporaryFolder(t));
  const counts = await Dataset.range(4000)
    .map((x) => ndarray(new Float32Array(8 * 8 * 3).fill(x / 4000), [8, 8, 3]))
    .batch(4)
    .mapTensors(async (images, { tf, loadModel }) => {
      const embedding = (await loadModel(model)).predict(images);
      return { embedding, memory: tf.memory() };
    })
    .map(({ memory }) => memory)
    .distribute({ service })
    .toArray();
  t.equal(counts.length, 1000);
  const most = (name, start, end) => Math.max(...counts.slice(start, end).map((memory) => memory[name]));
  // How many batches are under way at a moment varies. One leak for each batch would make these ten times as much.
  for (const name of ['numTensors', 'numTensorsInGPU', 'numBytesInGPU', 'numBytesAllocatedInGPU']) {
    const [early, late] = [most(name, 0, 50), most(name, 50, 1000)];
    t.ok(early > 0 && late <= 2 * early, `${name}: ${early} at first, and then ${late}`);
  }
  t.ok(seen().peakBytes <= 2 * most('numBytesAllocatedInGPU', 0, 50), `Dawn held at most ${seen().peakBytes} bytes`);
});

t.test('threads share one device, and one copy of a model and of what once() made', needsVulkan, async (t) => {
  const { service, seen } = await startWatched(t, { threads: 2 });
  const model = await saveEncoder(temporaryFolder(t), 2 ** 15);
  const dataset = Dataset.range(1e6).mapTensors(async (x, { tf, once, loadModel }) => {
    (await loadModel(model)).predict(tf.ones([1, 4, 4, 3])).dispose();
    const { thread, table } = await once('table', () => ({
      thread: globalThis.crypto.randomUUID(),
      table: tf.tensor(new Float32Array(2 ** 20).fill(3)),
    }));
    return { thread, y: table.slice(5, 1).mul(x), bytes: tf.memory().numBytesInGPU };
  });
  const [threads, wrong] = [new Set(), []];
  let [at, most] = [0, 0];
  for await (const { thread, y, bytes } of dataset.distribute({ service })) {
    if (y.data[0] !== 3 * at++) wrong.push(at);
    most = Math.max(most, bytes);
    if (threads.add(thread).size === 2) break;
  }
  t.strictSame([threads.size, wrong, seen().devices], [2, [], 1]);
  t.ok(most >= 8 * MB && most < 10 * MB, `each has 4 MB, and is there once: ${most} bytes`);
});

t.test('gpuMemoryMb', needsVulkan, async (t) => {
  const { service, seen } = await startWatched(t, { threads: 2, gpuMemoryMb: 8 });

  await t.test('holds where every element has another shape', async (t) => {
    const sums = Dataset.range(60).mapTensors((x, { tf, index }) =>
      tf
        .ones([100_000 + index])
        .mul(x)
        .slice(0, 1),
    );
    const found = await sums.distribute({ service }).toArray();
    t.strictSame(
      found.map(({ data }) => data[0]),
      range(60),
    );
    t.ok(seen().peakBytes <= 8 * MB, `${seen().peakBytes} bytes`);
  });

  await t.test('holds, but for one tensor, where functions keep more than that', async (t) => {
    const sums = Dataset.range(6).mapTensors((x, { tf }) => {
      const ones = tf.ones([2 ** 18]);
      const all = Array.from({ length: 20 }, (_, at) => ones.mul(x.add(at)));
      return all.reduce((sum, part) => sum.add(part));
    });
    const found = await sums.distribute({ service }).toArray();
    t.strictSame(
      found.map(({ data }) => [...new Set(data)]),
      range(6).map((x) => [20 * x + 190]),
    );
    t.ok(seen().peakBytes <= 9 * MB, `${seen().peakBytes} bytes`);
  });

  await t.test('takes one input after another that fills most of it, and keeps nothing of them', async (t) => {
    const firsts = Dataset.range(4)
      .map((x) => ndarray(new Float32Array(1.25 * 2 ** 20).fill(x)))
      .mapTensors((x) => x.slice(0, 1));
    const found = await firsts.distribute({ service }).toArray();
    t.strictSame(
      found.map(({ data }) => data[0]),
      range(4),
    );
    await untilGpuIsEmpty(service);
  });

  await t.test('fails an operation that cannot fit, and keeps nothing of it', async (t) => {
    const large = Dataset.range(1).mapTensors((x, { tf }) => tf.ones([1.5 * 2 ** 20]).mul(x));
    await t.rejects(large.ignoreErrors().distribute({ service }).toArray(), {
      code: 'RESOURCE_EXHAUSTED',
      message: /than the 8 MB that the worker's gpuMemoryMb allows/,
    });
    await untilGpuIsEmpty(service);
  });
});
