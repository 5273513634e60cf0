// Where the network is the limit, splits grow long, and each worker sends its own one after another.
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { pickUnusedPort } from 'tensorfeed/testing';
import { Pace } from '../../../dist/reader/splits/pace.js';
import { Stream } from '../../../dist/rpc/stream.js';
import { startProxy } from '../../support/proxy.mjs';
import { range, read, startCluster } from '../../support/service.mjs';

process.env.TENSORFEED_SHARED_MEMORY = '0';
const MB = 1 << 20;
const BUDGET = 64 * MB;

function paceAfter({ unitBytes, busyMs, waitedMs }) {
  const pace = new Pace();
  for (let split = 0; split < 5; split++) pace.record(16, 16 * busyMs, 16 * unitBytes, 16 * waitedMs);
  return pace;
}

t.test('a split that is sent in turn lasts 200 ms of the link, and others fit the buffer', async (t) => {
  const pace = paceAfter({ unitBytes: MB, busyMs: 0.125, waitedMs: 2 });
  t.equal(pace.linkBound, true);
  t.equal(pace.splitUnits(BUDGET, 1), 100);
  t.equal(pace.splitUnits(BUDGET, 0), 16);
  t.equal(paceAfter({ unitBytes: MB, busyMs: 0.125, waitedMs: 50 }).splitUnits(BUDGET, 1), 16, 'a slow link');
  t.equal(paceAfter({ unitBytes: 17 * MB, busyMs: 1, waitedMs: 10 }).splitUnits(BUDGET, 1), 1, 'a large element');
});

t.test('workers share the link, and all but one the buffer', async (t) => {
  const pace = paceAfter({ unitBytes: MB, busyMs: 0.125, waitedMs: 2 });
  t.equal(pace.splitUnits(BUDGET, 2), 50);
  t.equal(pace.splitUnits(BUDGET, 4), 21);
  t.equal(pace.splitUnits(BUDGET, 100), 16, 'splits never shrink for it');
});

t.test('the link is not the limit while the worker or the consumer is', async (t) => {
  t.equal(new Pace().linkBound, false);
  t.equal(paceAfter({ unitBytes: MB, busyMs: 2, waitedMs: 2 }).linkBound, false);
  const pace = paceAfter({ unitBytes: MB, busyMs: 0.125, waitedMs: 2 });
  for (let split = 0; split < 10; split++) pace.record(16, 2, 16 * MB, 0);
  t.equal(pace.linkBound, false);
});

t.test('a split that takes the wait of those beside it is not late, and theirs are not quick', async (t) => {
  const pace = new Pace();
  for (let split = 0; split < 40; split++) pace.record(2, 1, 16 * MB, split % 8 === 0 ? 850 : 0, 850);
  t.ok(pace.hedgeAfterMs(2) > 850);
  t.ok(pace.hedgeAfterMs(2) < 4 * 850);
  t.equal(pace.splitUnits(BUDGET, 2), 2);
});

async function addBehindLink(t, cluster) {
  const port = await pickUnusedPort();
  const proxy = await startProxy(t, port, { mbPerS: 150 });
  await cluster.addWorker({ port, advertise: proxy.address, threads: 2 });
  return proxy;
}

/** One worker behind a slow link. `held()` counts the splits that were left no room to read ahead. */
async function behindLink(t) {
  const cluster = await startCluster(t, { workers: 0 });
  const proxy = await addBehindLink(t, cluster);
  const windows = t.capture(Stream.prototype, 'readAhead', Stream.prototype.readAhead);
  const held = () => windows.calls.filter(({ args }) => args[0] === 0).length;
  const open = (count, { deterministic = true, ...options } = {}) =>
    Dataset.range(3)
      .map((at) => new Uint8Array(17 * MB).fill(at + 1))
      .cache()
      .repeat()
      .take(count)
      .distribute({ service: cluster.target, compression: 'none', ...options })
      .withOptions({ deterministic })
      .iterator();
  return { cluster, proxy, held, open };
}

const endsOf = (elements) => elements.map(({ data }) => [data.length, data[0], data.at(-1)]);
const expected = (count) => range(count).map((at) => [17 * MB, (at % 3) + 1, (at % 3) + 1]);

async function readUntilHeld(iterator, held) {
  const elements = [];
  while (held() === 0 && elements.length < 20) elements.push(...endsOf(await read(iterator, 1)));
  return elements;
}

const UPSETS = {
  nothing: () => undefined,
  'a broken connection': ({ proxy }) => proxy.reset(),
  'a second worker': ({ cluster }) => cluster.addWorker(),
};

for (const [upset, strike] of Object.entries(UPSETS)) {
  t.test(`a split that is held back arrives whole and in order, after ${upset}`, async (t) => {
    const link = await behindLink(t);
    const iterator = link.open(Infinity);
    const elements = await readUntilHeld(iterator, link.held);
    t.ok(link.held() > 0);
    await strike(link);
    elements.push(...endsOf(await read(iterator, 5)));
    await iterator.return();
    t.strictSame(elements, expected(elements.length));
  });
}

t.test('long splits of two workers arrive whole and in order, also when one is killed', async (t) => {
  const { cluster, held } = await behindLink(t);
  await addBehindLink(t, cluster);
  // The sizes and the pace of a fast link, which this machine may be too busy to have.
  t.capture(Pace.prototype, 'splitUnits', (_budget, senders) => (senders > 0 ? 20 : 1));
  const { record } = Pace.prototype;
  t.capture(Pace.prototype, 'record', function (units, _busyMs, bytes) {
    record.call(this, units, 1, bytes, 1000);
  });
  const dataset = Dataset.range(200).map((at) => new Uint8Array(MB).fill(at));
  const iterator = dataset.distribute({ service: cluster.target, compression: 'none' }).iterator();
  const elements = endsOf(await read(iterator, 100));
  t.ok(held() > 0);
  await cluster.killWorker(1);
  elements.push(...endsOf(await read(iterator)));
  t.strictSame(
    elements,
    range(200).map((at) => [MB, at, at]),
  );
});

t.test('the last splits arrive, in any order, and a budget that the user set holds none back', async (t) => {
  const { held, open } = await behindLink(t);
  t.strictSame(endsOf(await read(open(10, { maxBufferedBytes: 8 * BUDGET }))), expected(10));
  t.equal(held(), 0);
  t.strictSame(endsOf(await read(open(10))), expected(10));
  t.strictSame(endsOf(await read(open(10, { deterministic: false }))).sort(), expected(10).sort());
});

t.test('a link on which one chunk outlasts the liveness timeout still delivers', async (t) => {
  const cluster = await startCluster(t, { workers: 0 });
  const port = await pickUnusedPort();
  const proxy = await startProxy(t, port, { mbPerS: 0.25 });
  await cluster.addWorker({ port, advertise: proxy.address, threads: 1 });
  const options = { service: cluster.target, compression: 'none', livenessTimeoutMs: 3000 };
  const elements = Dataset.range(1).map(() => new Uint8Array(1e6).fill(7));
  const [{ data }] = await elements.distribute(options).toArray();
  t.ok(data.length === 1e6 && data.every((value) => value === 7));
});
