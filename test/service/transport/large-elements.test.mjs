// The ways that spare large elements a copy or a collection must not change what arrives.
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import t from 'tap';
import { Dataset, ndarray, ops, release } from 'tensorfeed';
import { pickUnusedPort } from 'tensorfeed/testing';
import { SplitFeed } from '../../../dist/reader/splits/split-feed.js';
import { Stream } from '../../../dist/rpc/stream.js';
import { startProxy } from '../../support/proxy.mjs';
import { read, startCluster, until } from '../../support/service.mjs';

const MB = 1 << 20;
const port = await pickUnusedPort();
const proxy = await startProxy(t, port);
const { target: service, workers } = await startCluster(t, { worker: { port, advertise: proxy.address, threads: 2 } });

const filled = (count) => Dataset.range(count).map((at) => new Uint8Array(MB).fill(at + 1));
const holds = ({ data }, value) => data.length === MB && data.every((byte) => byte === value);
const mapsOf = (pid) => readFileSync(`/proc/${pid}/maps`, 'latin1');
/** A worker has an arena of its own too. */
const hasArena = (pid) => mapsOf(pid).includes(/memfd:tensorfeed-\w+/.exec(mapsOf('self'))[0]);

/** The elements, and how many bytes the worker's connection carried for them. */
async function metered(dataset, options) {
  const before = proxy.bytes;
  const elements = await dataset.distribute({ service, ...options }).toArray();
  return { elements, bytes: proxy.bytes - before };
}

function withoutSharedMemory(t) {
  process.env.TENSORFEED_SHARED_MEMORY = '0';
  t.teardown(() => delete process.env.TENSORFEED_SHARED_MEMORY);
}

for (const processingMode of ['distributed_epoch', 'parallel_epochs']) {
  for (const shared of [true, false]) {
    t.test(`${processingMode}: large arrays ${shared ? 'bypass' : 'take'} the socket`, async (t) => {
      if (!shared) withoutSharedMemory(t);
      const { elements, bytes } = await metered(filled(8), { processingMode, compression: 'none' });
      t.same(
        elements.map((element, at) => holds(element, at + 1)),
        new Array(8).fill(true),
      );
      t.ok(shared ? bytes < MB : bytes > 8 * MB, `${bytes} bytes`);
    });
  }
}

t.test('a split that is held back bypasses the socket too', async (t) => {
  t.capture(SplitFeed.prototype, 'holdsBack', () => true);
  const windows = t.capture(Stream.prototype, 'readAhead', Stream.prototype.readAhead);
  const { elements, bytes } = await metered(filled(8), { compression: 'none' });
  t.ok(windows.calls.some(({ args }) => args[0] === 0));
  t.same(
    elements.map((element, at) => holds(element, at + 1)),
    new Array(8).fill(true),
  );
  t.ok(bytes < MB, `${bytes} bytes`);
});

t.test('a named codec is used on one machine too', async (t) => {
  const { elements, bytes } = await metered(filled(8), { compression: 'lz4' });
  t.ok(elements.every((element, at) => holds(element, at + 1)));
  t.ok(bytes > 8 * 4000 && bytes < MB, `${bytes} bytes`);
});

t.test('a worker lets go of the memory of a reader that has finished', async (t) => {
  const iterator = filled(Infinity).distribute({ service }).iterator();
  await read(iterator, 2);
  t.ok(hasArena(workers[0].pid));
  await iterator.return();
  await t.resolves(until(() => !hasArena(workers[0].pid)));
});

t.test('kept elements outlive their worker, and the reuse of the memory of others', async (t) => {
  const cluster = await startCluster(t, { workers: 2 });
  const kept = [];
  let position = 0;
  for await (const element of filled(120).distribute({ service: cluster.target })) {
    if (!holds(element, ++position)) t.fail(`element ${position} is wrong`);
    if (position % 10 === 0) kept.push(element);
    else release(element);
    if (position === 30) await cluster.workers[0].kill();
  }
  await cluster.stop();
  t.same(
    kept.map((element, at) => holds(element, 10 * (at + 1))),
    new Array(12).fill(true),
  );
});

const PIXELS = 64 * 1024;
const pixels = Dataset.range(60).map((at) => ({
  image: new Uint8Array(PIXELS).map((_, index) => at + index),
  label: at,
}));
const WIDENINGS = {
  'a scaling': pixels.map({ image: ops.scale(1 / 255) }),
  'batches, before a prefetch': pixels
    .batch(4)
    .map({ image: ops.normalize(3, 7), label: ops.cast('int32') })
    .prefetch(2),
  'a streamed stage': pixels.flatMap((row) => [row, row]).map({ image: ops.cast('float64') }),
};
const bytesOf = (elements) => elements.reduce((sum, { image }) => sum + image.data.byteLength, 0);
const digestOf = ({ image, label }) => [
  image.dtype,
  image.shape,
  Buffer.from(image.data.buffer).toString('base64'),
  label,
];

for (const [name, dataset] of Object.entries(WIDENINGS)) {
  t.test(`the reader widens ${name}, to the same values`, async (t) => {
    withoutSharedMemory(t);
    // A split that begins before its thread has seen an element is sent wide, and timing decides how many do.
    await metered(dataset);
    const { elements, bytes } = await metered(dataset, { compression: 'none' });
    t.ok(JSON.stringify(elements.map(digestOf)) === JSON.stringify((await dataset.toArray()).map(digestOf)));
    t.ok(bytes < bytesOf(elements) / 2, `${bytes} of ${bytesOf(elements)} bytes travelled`);

    const distributed = dataset.distribute({ service });
    const first = distributed.iterator();
    await read(first, 11);
    await first.return();
    const rest = await read(distributed.iterator({ resume: first.state() }));
    t.ok(JSON.stringify(rest.map(digestOf)) === JSON.stringify(elements.slice(11).map(digestOf)), 'and resumes');
  });
}

t.test('a reader that does not offer to widen gets finished elements', async (t) => {
  withoutSharedMemory(t);
  const { send } = Stream.prototype;
  t.capture(Stream.prototype, 'send', function (message, ...rest) {
    return send.call(this, message.widens ? { ...message, widens: false } : message, ...rest);
  });
  const { elements, bytes } = await metered(WIDENINGS['a scaling'], { compression: 'none' });
  t.ok(bytes > bytesOf(elements) && bytesOf(elements) === 60 * 4 * PIXELS, `${bytes} bytes travelled`);
});

t.test('a map that narrows stays on the workers', async (t) => {
  withoutSharedMemory(t);
  const wide = Dataset.range(40).map((at) => ({ image: new Float64Array(PIXELS).fill(at) }));
  const { elements, bytes } = await metered(wide.map({ image: ops.cast('uint8') }), { compression: 'none' });
  t.ok(bytes < 1.5 * bytesOf(elements), `${bytes} bytes travelled`);
});

t.test("a worker's ceiling counts the widened element, in every epoch", async (t) => {
  const { target } = await startCluster(t, { worker: { maxElementBytes: 2 * PIXELS } });
  const dataset = WIDENINGS['a scaling'].distribute({ service: target });
  for (let epoch = 0; epoch < 3; epoch++) await t.rejects(dataset.toArray(), { code: 'RESOURCE_EXHAUSTED' });
});

t.test('an element that cannot be widened fails in its place', async (t) => {
  const odd = Dataset.range(40).map((at) => ndarray(new Uint8Array(3 * PIXELS), at === 30 ? [3, PIXELS] : [PIXELS, 3]));
  const iterator = odd
    .map(ops.normalize([1, 2, 3], [1, 1, 1]))
    .distribute({ service })
    .iterator();
  t.equal((await read(iterator, 30)).length, 30);
  await t.rejects(iterator.next(), { code: 'INVALID_ARGUMENT', message: /position 30.*3 channels/s });
});

async function drop(count, bytes, keeps) {
  const args = ['test/service/fixtures/dropping-reader.mjs', service, count, bytes, keeps].map(String);
  const env = { ...process.env, TENSORFEED_SHARED_MEMORY: '0' };
  return JSON.parse((await promisify(execFile)(process.execPath, args, { env })).stdout);
}

t.test('dropped elements are freed without a full collection for every 64 MB', async (t) => {
  const { position, fullCollections, mostBytes } = await drop(400, 2 * MB, 0);
  t.equal(position, 400);
  t.ok(fullCollections <= 9, `${fullCollections} full collections`);
  t.ok(mostBytes < 400 * MB, `${mostBytes} bytes at most`);
});

t.test('elements that grow old before they are dropped are freed too', async (t) => {
  const { mostBytes } = await drop(400, 2 * MB, 48);
  t.ok(mostBytes < 600 * MB, `${mostBytes} bytes at most`);
});
