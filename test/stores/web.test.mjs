// Web servers, the Hugging Face Hub and Google Cloud Storage.
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { get } from 'node:http';
import { createServer } from 'node:https';
import { inspect } from 'node:util';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { stateAfter } from '../dataset/helpers.mjs';
import { fileMaker, npyBytes } from '../files/helpers.mjs';
import { newAuthority, pemsOf } from '../security/helpers.mjs';
import { FAULT_NAMES, startFaultProxy } from '../support/fault-proxy.mjs';
import { range, startCluster } from '../support/service.mjs';
import { HUB_TOKEN, startFakes } from './fakes.mjs';
import { inProcess, linesOf } from './helpers.mjs';

const fakes = await startFakes();
t.teardown(() => fakes.stop());
const write = fileMaker(t);
const metadataServer = new URL(fakes.google).host;
Object.assign(process.env, {
  HF_ENDPOINT: fakes.hub,
  HF_TOKEN: '',
  HF_TOKEN_PATH: write(`${HUB_TOKEN}\n`),
  CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE: `${fakes.google}/storage/v1/`,
  GCE_METADATA_HOST: metadataServer,
  GCE_METADATA_IP: metadataServer,
  METADATA_SERVER_DETECTION: 'assume-present',
  GOOGLE_APPLICATION_CREDENTIALS: '',
  HOME: write.folder,
  TENSORFEED_STORE_TIMEOUT_MS: '1000',
});
const { target: service } = await startCluster(t);
const idsOf = async (dataset) => (await dataset.map(({ id }) => id).toArray()).join();
const sent = (dataset) => idsOf(dataset.distribute({ service }));
const { web } = fakes;

await fakes.put({
  [`${web}/0.jsonl`]: linesOf(2000, 0, 100),
  [`${web}/1.jsonl`]: linesOf(3000, 2000),
  [`${web}/2.jsonl`]: '',
});

t.test('a web server gives ranges, also through faults and redirects', async (t) => {
  const proxy = await startFaultProxy(web);
  t.teardown(() => proxy.stop());
  await proxy.set({ faults: FAULT_NAMES, every: 2 });
  for (const root of [web, `${web}/away`, proxy.endpoint])
    t.equal(await sent(Dataset.jsonLines(`${root}/{0..2}.jsonl`, { splitBytes: 30_000 })), range(3000).join());
  t.equal(Dataset.jsonLines(new URL(`${web}/1.jsonl`)).cardinality(), 1000);
});

t.test('what a web server cannot do names the URL and the fix', async (t) => {
  t.throws(() => Dataset.csv(`${web}/none.csv`), { code: 'NOT_FOUND', message: `${web}/none.csv` });
  t.throws(() => Dataset.csv(`${web}/no-ranges/0.jsonl`), {
    code: 'FAILED_PRECONDITION',
    message: /no-ranges.0.jsonl.*range of bytes.*download it/,
  });
  t.throws(() => Dataset.csv(`${web}/*.csv`), /cannot list.*part-\{000..127\}/);
  t.throws(() => Dataset.csv(`${web}/loop`), /redirects lead nowhere/);
  t.throws(() => Dataset.csv('http://127.0.0.1:9/a.csv'), {
    code: 'UNAVAILABLE',
    message: /127.0.0.1:9.a.csv.*ECONNREFUSED/,
  });
  t.throws(() => Dataset.csv('ftp://127.0.0.1/a.csv'), { code: 'UNIMPLEMENTED', message: /It takes paths, s3:/ });
  await t.rejects(Dataset.range(3).save(`${web}/saved`), { code: 'UNIMPLEMENTED' });
});

t.test('a file that is replaced by one of the same size is an error', async (t) => {
  await fakes.put({ [`${web}/same.jsonl`]: linesOf(2, 1) });
  const rows = Dataset.jsonLines(`${web}/same.jsonl`);
  await fakes.put({ [`${web}/same.jsonl`]: linesOf(3, 2) });
  await t.rejects(sent(rows), { code: 'FAILED_PRECONDITION', message: /same.jsonl has been replaced/ });
  t.equal(await sent(Dataset.jsonLines(`${web}/same.jsonl`)), '2');
});

t.test("a URL's secrets reach its own server and nothing else", async (t) => {
  await fakes.put({ [`${web}/bad.jsonl`]: `${linesOf(2)}{\n` });
  const signed = `${web.replace('//', '//user:SECRET@')}/signed/bad.jsonl?a=1&signature=SECRET`;
  const rows = Dataset.jsonLines(signed);
  const notices = [];
  t.equal(await idsOf(rows.ignoreErrors().distribute({ service, onNotice: (text) => notices.push(text) })), '0,1');
  const failure = (work) =>
    (async () => work())().then(
      () => 'no error',
      (error) => inspect(error),
    );
  const texts = {
    notices: notices.join(),
    'a bad record': await failure(() => sent(rows)),
    'a query with spaces': await failure(() => Dataset.csv(`${web}/signed/bad.jsonl?as=a "b"&signature=SECRET2`)),
    'a refusal': await failure(() => Dataset.csv(`${web}/signed/bad.jsonl?signature=SECRET2`)),
    'in a function': await failure(() => sent(Dataset.listFiles(signed).flatMap((url) => Dataset.npy(url)))),
    inspect: Object.values(
      spawnSync(process.execPath, ['dist/cli/main.js', 'inspect', '--json', signed, `${signed}2`], { encoding: 'utf8' })
        .output,
    ).join(),
  };
  for (const [name, text] of Object.entries(texts))
    t.ok(text.includes(`${web}/signed/bad.jsonl`) && !text.includes('SECRET'), name, { text });
  t.notMatch(JSON.stringify(await stateAfter(rows, 1)) + rows.explain(), 'SECRET');

  await fakes.take();
  Dataset.jsonLines(`${web.replace('//', '//user:SECRET@')}/away/1.jsonl`);
  const carried = (await fakes.take()).map(({ origin, authorization }) => `${origin} ${authorization !== undefined}`);
  t.strictSame(new Set(carried), new Set(['web true', 'elsewhere false']));
});

t.test('HTTPS is read if its certificate is trusted', async (t) => {
  const authority = newAuthority('stores');
  const server = createServer(pemsOf(authority.issue()), (incoming, response) => {
    get(web + incoming.url, { headers: incoming.headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close());
  const program = `console.log((await Dataset.jsonLines('https://127.0.0.1:${server.address().port}/1.jsonl').toArray()).length)`;
  t.equal(await inProcess({ NODE_EXTRA_CA_CERTS: authority.ca }, program), '1000\n');
  t.match(await inProcess({}, program), /^UNAVAILABLE Could not read https:.*certificate/);
});

t.test('many objects in several encodings, and rows from all over a large one', async (t) => {
  const marked = (text) => Buffer.from(`\ufeff${text}`, 'utf16le');
  await fakes.put(
    Object.fromEntries(range(70).map((at) => [`${web}/text/${at}.txt`, at === 0 ? marked('0') : String(at)])),
  );
  t.equal((await Dataset.textLines(`${web}/text/{0..69}.txt`).toArray()).join(), range(70).join());
  const rows = 300_000;
  await fakes.put({
    [`${web}/large.npy`]: npyBytes(
      '<i4',
      [rows, 32],
      new Int32Array(32 * rows).map((_, at) => at >> 5),
    ),
  });
  const first = (dataset) => dataset.shuffle({ seed: 1 }).take(4000).toArray();
  t.equal(
    (await first(Dataset.npy(`${web}/large.npy`))).map(({ data }) => data[31]).join(),
    (await first(Dataset.range(rows))).join(),
  );
});

t.test('no redirect or dot leads out of a data root', async (t) => {
  const confined = await startCluster(t, {
    worker: { dataRoot: [`${web}/away`, `${web}/signed/`, 'hf://datasets/owner/private'] },
  });
  const onWorker = (url) =>
    Dataset.fromTensors(url)
      .flatMap((own) => Dataset.jsonLines(own))
      .distribute({ service: confined.target })
      .toArray();
  t.equal((await onWorker(`${web}/signed/1.jsonl?signature=SECRET`)).length, 1000);
  await fakes.put({ 'hf://datasets/owner/private/a.jsonl': linesOf(1) });
  t.equal((await onWorker('hf://datasets/owner/private@main/a.jsonl')).length, 1);
  await fakes.take();
  for (const path of [
    '/away/1.jsonl',
    '/signed/../1.jsonl',
    '/signed/%2e%2e/1.jsonl',
    '/signed/..%2f1.jsonl',
    '/signed-not/1.jsonl',
  ])
    await t.rejects(onWorker(web + path), { code: 'PERMISSION_DENIED', message: /dataRoot/ }, path);
  await t.rejects(onWorker('hf://datasets/owner/private2/a.jsonl'), { code: 'PERMISSION_DENIED', message: /dataRoot/ });
  t.strictSame(
    (await fakes.take()).map(({ url }) => url),
    ['/away/1.jsonl'],
  );
});

t.test('the Hub is listed by pages, and read at one commit', async (t) => {
  const root = 'hf://datasets/owner/private';
  const files = (first) =>
    Object.fromEntries(
      range(120).map((at) => [`${root}/data #1/train-${1000 + at}.jsonl`, linesOf(first + at + 1, first + at)]),
    );
  await fakes.put({ ...files(0), [`${root}/data #1/more/train-0.jsonl`]: linesOf(1), [`${root}/README.md`]: '' });
  // The commit that a branch stands for is remembered for a moment, so this names it.
  const rows = Dataset.jsonLines(`${root}@sha1/data #1/train-*.jsonl`);
  await fakes.put(files(500));
  t.equal(await sent(rows), range(120).join());
  t.equal(Dataset.listFiles(`${root}@sha1/**/train-*`).cardinality(), 121);
  t.equal(await idsOf(Dataset.jsonLines(`${root}@refs/convert/parquet/a.jsonl`)), '0');
  const log = await fakes.take();
  t.notOk(
    log.some(({ origin, authorization }) => origin === 'elsewhere' && authorization),
    'the token stays with the Hub',
  );
  t.throws(() => Dataset.csv(`${root}/none/*`), { code: 'NOT_FOUND' });
  t.throws(() => Dataset.csv('hf://owner/name/a.csv'), /expected hf:..datasets.owner.name/);
  t.match(
    await inProcess({ HF_TOKEN_PATH: '/none' }, `Dataset.csv('${root}/a.csv')`),
    /^PERMISSION_DENIED.*owner.private.a.csv.*HF_TOKEN/,
  );
});

t.test("the Hub's signed address is used until it expires, and a new commit changes nothing", async (t) => {
  const url = 'hf://datasets/owner/open/large.jsonl';
  await fakes.put({ [url]: linesOf(30_000, 0, 400) });
  const iterator = Dataset.jsonLines(url, { splitBytes: 200_000 })
    .distribute({ service, maxOutstandingRequests: 1 })
    .iterator();
  await fakes.take();
  let count = 0;
  for await (const { id } of iterator) {
    if (id !== count++) break;
    if (id === 10_000) await Promise.all([fakes.expireSignatures(), fakes.put({ [url]: linesOf(1) })]);
  }
  t.equal(count, 30_000);
  const asked = (await fakes.take()).filter(({ origin }) => origin === 'hub').length;
  t.ok(asked >= 2 && asked < 20, `${asked} requests to the Hub for 60 splits`);
});

t.test("Google's store is listed, read and written with the machine's credentials", async (t) => {
  await fakes.put({
    'gs://data/a b/0.jsonl': linesOf(500),
    'gs://data/a b/1.jsonl': linesOf(900, 500),
    'gs://data/a b/more/2.jsonl': '{',
  });
  const rows = Dataset.jsonLines('gs://data/a b/*.jsonl', { splitBytes: 3000 });
  t.equal(await rows.distribute({ service }).save('gs://data/saved'), 900);
  t.equal(await sent(Dataset.load('gs://data/saved')), range(900).join());
  await fakes.put({ 'gs://data/same.jsonl': linesOf(2, 1) });
  const stale = Dataset.jsonLines('gs://data/same.jsonl');
  await fakes.put({ 'gs://data/same.jsonl': linesOf(3, 2) });
  await t.rejects(sent(stale), /has been replaced/);
  t.throws(() => Dataset.csv('gs://data/none.csv'), { code: 'NOT_FOUND', message: 'gs://data/none.csv' });
  t.throws(() => Dataset.csv('gs://closed/a.csv'), {
    code: 'PERMISSION_DENIED',
    message: /gs:..closed.a.csv.*Google credentials/,
  });
  t.match(
    await inProcess({ METADATA_SERVER_DETECTION: 'none' }, "Dataset.csv('gs://data/a.csv')"),
    /^PERMISSION_DENIED.*no credentials.*GOOGLE_APPLICATION_CREDENTIALS/s,
  );
});

t.test('a listing pages through 100,000 keys', async (t) => {
  await fakes.put(
    Object.fromEntries(range(100_000).map((id) => [`gs://many/${1e6 + id}.jsonl`, linesOf(id + 1, id, 100)])),
  );
  t.equal(await idsOf(Dataset.jsonLines('gs://many/*.jsonl', { indexed: false }).take(3)), '0,1,2');
  t.strictSame(await Dataset.listFiles('gs://many/*').skip(99_999).toArray(), ['gs://many/1099999.jsonl']);
});
