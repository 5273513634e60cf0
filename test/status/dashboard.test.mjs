// Whom the status page answers, and what it remembers. dashboard-browser.test.mjs looks at the page itself.
import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { hostname } from 'node:os';
import t from 'tap';
import { Dataset, DispatchServer } from 'tensorfeed';
import { pickUnusedPort } from 'tensorfeed/testing';
import { HISTORY_MS, JobHistory } from '../../dist/dispatcher/dashboard/job-history.js';
import { newAuthority, pemsOf, started, TOKEN } from '../security/helpers.mjs';
import { needsRoot, processOf } from '../security/other-user.mjs';
import { launch, startService, until } from '../servers/helpers.mjs';
import { tensorfeed } from './helpers.mjs';

const get = (url, options) =>
  new Promise((resolve, reject) => {
    const request = (url.startsWith('https') ? https : http).request(url, { agent: false, ...options });
    request.on('error', reject).end();
    request.on('response', async (response) => {
      const text = Buffer.concat(await response.toArray()).toString();
      resolve({ status: response.statusCode, headers: response.headers, text });
    });
  });
const statusOf = async (url, options) => (await get(url, options)).status;

async function pageOf(t, options) {
  const dashboardPort = await pickUnusedPort();
  await started(t, DispatchServer.start({ dashboardPort, ...options }));
  return `${options?.tls ? 'https' : 'http'}://127.0.0.1:${dashboardPort}/`;
}

await t.test('the command logs the address of a read-only page', async (t) => {
  const dispatcher = tensorfeed(t, {}, 'dispatcher', '--dashboard-port', 0, '--advertise', 'localhost:5050');
  const [, url, port] = await dispatcher.prints(/The status page is at (http:\/\/localhost:(\d+)\/)/, 'stderr');
  const page = await get(url);
  t.match(page, { status: 200, text: /page\.mjs/, headers: { 'content-security-policy': /default-src 'none'/ } });
  t.match(JSON.parse((await get(`${url}status.json`)).text), { jobs: [], address: 'grpc://localhost:5050' });
  t.equal(await statusOf(`${url}status.json`, { method: 'POST' }), 405);
  t.equal(await statusOf(url, { path: '/../package.json' }), 404);
  const taken = await tensorfeed(t, {}, 'dispatcher', '--dashboard-port', port).ended;
  t.match(taken, { status: 1, stderr: /The status page could not listen on .* the port is in use/ });
});

await t.test('it answers only to its own names', async (t) => {
  const url = await pageOf(t, { advertise: 'Head.example:5050' });
  const as = (host) => statusOf(`${url}status.json`, { headers: { host } });
  for (const host of ['localhost:1', '[::1]:80', '10.0.0.1', 'head.EXAMPLE:8265', hostname()])
    t.equal(await as(host), 200, host);
  for (const host of ['site.example', 'localhost.site.example', '127.0.0.1.site.example:80', 'a@localhost'])
    t.equal(await as(host), 421, host);
});

await t.test('a token guards the figures', async (t) => {
  const url = await pageOf(t, { token: TOKEN });
  const withToken = (token) => statusOf(`${url}status.json`, { headers: { authorization: `Bearer ${token}` } });
  t.strictSame(
    [await statusOf(`${url}status.json`), await withToken(`${TOKEN}x`), await withToken(TOKEN)],
    [401, 401, 200],
  );
});

await t.test('under mutual TLS it needs a certificate', async (t) => {
  const [authority, other] = [newAuthority('ours'), newAuthority('other')];
  const url = await pageOf(t, { tls: { ...authority.issue('IP:127.0.0.1,DNS:feed.example'), clientCa: authority.ca } });
  const ca = readFileSync(authority.ca);
  const member = { ca, ...pemsOf(authority.issue()) };
  t.equal(await statusOf(`${url}status.json`, { ...member, headers: { host: 'feed.example' } }), 200);
  await t.rejects(get(url, { ca }));
  await t.rejects(get(url, { ca, ...pemsOf(other.issue()) }));
});

await t.test("'local' serves it too", async (t) => {
  const program = `const { Dataset } = require('tensorfeed');
    Dataset.range(3).distribute({ service: 'local', dashboardPort: 0 }).toArray().then(() => setInterval(() => {}, 1000))`;
  const [, url] = await launch(t, ['-e', program]).prints(/The status page is at (\S+)/, 'stderr');
  await until(
    'it shows the worker',
    async () => JSON.parse((await get(`${url}status.json`)).text).workers.length === 1,
  );
  t.throws(
    () => Dataset.range(1).distribute({ service: '127.0.0.1:1', dashboardPort: 0 }),
    /only for service: 'local'/,
  );

  await t.test('other users get in only where the service lets them', needsRoot, async (t) => {
    const other = processOf(t);
    const asOther = (page) => other(async (_, address) => (await fetch(address)).status, `${page}status.json`);
    t.strictSame(
      [await asOther(url), await asOther(await pageOf(t)), await asOther(await pageOf(t, { insecure: true }))],
      [403, 403, 200],
    );
  });
});

await t.test('the shards and epochs of a pipeline are one job, with its branches', async (t) => {
  const dashboardPort = await pickUnusedPort();
  const { service } = await startService(t, { dashboardPort });
  const pairs = Dataset.zip([Dataset.range(100), Dataset.range(100).map((x) => -x)]);
  const shards = [0, 1].map((index) => pairs.shard(2, index).distribute({ service }));
  await shards[0].toArray();
  const iterators = shards.map((shard) => shard.iterator());
  t.teardown(() => Promise.all(iterators.map((iterator) => iterator.return())));
  await Promise.all(iterators.map((iterator) => iterator.next()));
  const { jobs, workers } = await until('both trainers are shown', async () => {
    const view = JSON.parse((await get(`http://127.0.0.1:${dashboardPort}/status.json`)).text);
    return view.jobs[0]?.trainers.length === 2 && view;
  });
  t.equal(jobs.length, 1);
  t.strictSame(
    jobs[0].steps.map(({ name, inputs }) => `${name} ${inputs}`.trim()),
    ['range', 'range', 'map 2', 'zip 1,3', 'shard 4', 'distribute 5'],
  );
  t.ok(workers[0].memoryBytes > 10e6);
});

await t.test("a job's history", async (t) => {
  const join = { jobName: '', datasetId: 'd', jobEpoch: 0 };
  const notice = (number, text) => ({ number, text, ignoredError: true });
  const presence = { jobId: 'j', join };
  const history = new JobHistory('key');
  const report = (now, progress, notices = []) => {
    const reader = { process: 'p', bottleneck: 'trainer', waitShare: 0, elementsPerSecond: 5, progress };
    history.hear(Object.assign(presence, { report: { reader, operators: [], steps: [], notices } }), now);
    return history.sample(1, now);
  };
  report(0, 0.1, [notice(1, 'a')]);
  report(2000, 0.2, [notice(1, 'a'), notice(2, 'b'), notice(3, 'b')]);
  const view = history.view(1, 2000);
  t.equal(Math.round(view.leftMs), 16_000, 'the time left follows the pace');
  t.strictSame(
    view.notices.map(({ text, ageMs }) => `${text} ${ageMs}`),
    ['b 0', 'a 2000'],
    'each notice once',
  );

  history.leave(presence, 2000);
  history.sample(1, 4000);
  t.equal(history.view(1, 4000).endedMsAgo, undefined, 'it outlasts the pause between two epochs');
  history.sample(1, 6000);
  t.match(history.view(0, 6000), { endedMsAgo: 4000, bottleneck: 'trainer', elementsPerSecond: 5 });
  t.strictSame(history.view(1, 6000).history.at(-1), [0, null, null]);
  t.strictSame([history.sample(1, HISTORY_MS), history.sample(1, HISTORY_MS + 2000)], [true, false]);
});
