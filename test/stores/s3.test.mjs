import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { pull, read, stateAfter } from '../dataset/helpers.mjs';
import { fileMaker, npyBytes, untilFailure } from '../files/helpers.mjs';
import { canonicalRows, needsPyarrow, pyarrowFiles } from '../files/tables/helpers.mjs';
import { FAULT_NAMES } from '../support/fault-proxy.mjs';
import { needsS3 } from '../support/s3.mjs';
import { range, startCluster, temporaryFolder } from '../support/service.mjs';
import { contentsOf, inProcess, linesOf, useS3, writeTar } from './helpers.mjs';

await t.test('S3', needsS3, async (t) => {
  process.env.TENSORFEED_STORE_TIMEOUT_MS = '1000';
  const { s3, proxy } = await useS3(t);
  const upload = async (contents) => {
    const entries = Object.entries(contents);
    while (entries.length > 0) await Promise.all(entries.splice(0, 32).map((entry) => s3.put(...entry)));
  };
  const { target: service } = await startCluster(t, { workers: 2 });
  const idsOf = (dataset) => dataset.map(({ id }) => id).toArray();
  const bytesFetched = async () => (await proxy.take()).reduce((sum, { bytes }) => sum + bytes, 0);

  const write = fileMaker(t);
  for (const part of range(3)) {
    write(linesOf(1000 * (part + 1), 1000 * part, 200), `all/lines/${part}.jsonl`);
    write(
      gzipSync(
        `n,word\n${range(500)
          .map((n) => `${n + part},"w\n${n}"\n`)
          .join('')}`,
      ),
      `all/tables/a b+c%${part}.csv.gz`,
    );
    writeTar(write, `all/shards/00${part}.tar`, range(30 * (part + 1), 30 * part));
    write(
      npyBytes(
        '<f4',
        [300, 100],
        Float32Array.from(range(30_000), (x) => x + part),
      ),
      `all/${part}.npy`,
    );
    for (const at of range(4)) write(`image ${part} ${at}`, `all/images/class ${part}/${at}.jpg`);
  }
  write('', 'all/lines/empty.jsonl');
  await Dataset.range(400)
    .map((id) => new Uint8Array(3000).fill(id))
    .writeTFRecord(write('', 'all/rows.tfrecord'));
  const local = join(write.folder, 'all');
  await upload({ ...contentsOf(local, 's3://data/all'), 's3://data/all/lines/.hidden.jsonl': '{' });

  const SOURCES = {
    'indexed lines': (root) => Dataset.jsonLines(`${root}/lines/*.jsonl`).shuffle({ seed: 1 }),
    'streamed lines': (root) =>
      Dataset.jsonLines(`${root}/**/[0-9].jsonl`, { splitBytes: 50_000 }).shuffle({ seed: 1, bufferSize: 100 }),
    text: (root) => Dataset.textLines(`${root}/lines/{2,0}.jsonl`),
    csv: (root) => Dataset.csv(`${root}/tables/*`),
    tar: (root) =>
      Dataset.webDataset(`${root}/shards/{000..002}.tar`, { splitBytes: 200_000 }).map(({ cls, bin }) => [
        cls,
        bin.shape,
        bin.data[9],
      ]),
    tfRecord: (root) =>
      Dataset.tfRecord(`${root}/rows.tfrecord`, { splitBytes: 300_000 }).map(({ data }) => data[2999]),
    npy: (root) =>
      Dataset.npy(`${root}/?.npy`)
        .shuffle({ seed: 1 })
        .map(({ data }) => data[99]),
    'whole arrays': (root) => Dataset.npy(`${root}/?.npy`, { slices: false }).map(({ data }) => data.at(-1)),
    images: (root) => Dataset.imageFolder(`${root}/images`).shuffle({ seed: 1 }),
    'images by glob': (root) => Dataset.imageFolder(`${root}/images/*/1.jpg`),
    'files in flatMap': (root) =>
      Dataset.listFiles(`${root}/lines/?.jsonl`).flatMap((path) => Dataset.textLines(path).take(2)),
  };
  const textOf = async (dataset) => JSON.stringify(await read(dataset));

  await t.test('every source gives what it gives from local files, here and on workers', async (t) => {
    for (const [name, source] of Object.entries(SOURCES)) {
      const expected = await textOf(source(local));
      t.ok((await textOf(source('s3://data/all'))) === expected, name);
      t.ok((await textOf(source('s3://data/all').distribute({ service }))) === expected, `${name}, distributed`);
    }
  });

  await t.test('a state from local files resumes on their copies in a store', async (t) => {
    const source = SOURCES['streamed lines'];
    const resume = await stateAfter(source(local), 2990);
    t.strictSame(await pull(source('s3://data/all').iterator({ resume })), (await read(source(local))).slice(2990));
  });

  await t.test('faults of every kind change no element', async (t) => {
    await upload(contentsOf(local, 's3://data/faulty'));
    await proxy.take();
    await proxy.set({ faults: FAULT_NAMES, every: 4 });
    t.teardown(() => proxy.set({}));
    for (const name of ['streamed lines', 'tar', 'images'])
      t.ok(
        (await textOf(SOURCES[name]('s3://data/faulty').distribute({ service }))) ===
          (await textOf(SOURCES[name](local))),
        name,
      );
    t.strictSame(new Set((await proxy.take()).flatMap(({ fault }) => fault ?? [])), new Set(FAULT_NAMES));
  });

  await t.test('a store that stays down is an error that ignoreErrors() leaves alone', async (t) => {
    await s3.put('s3://data/down.jsonl', linesOf(100));
    const rows = Dataset.jsonLines('s3://data/down.jsonl').ignoreErrors().distribute({ service });
    await proxy.set({ faults: ['fail'] });
    await t.rejects(rows.toArray(), {
      code: 'UNAVAILABLE',
      message: /Could not read s3:..data.down.jsonl: the server answered 500/,
    });
    await proxy.set({});
    t.equal((await rows.toArray()).length, 100, 'and the next epoch is whole');
  });

  await t.test('an object that is replaced in mid-epoch is an error, never a mixture', async (t) => {
    const [url, content] = ['s3://data/replaced.jsonl', linesOf(40_000, 0, 300)];
    await s3.put(url, content);
    const iterator = Dataset.jsonLines(url, { splitBytes: 200_000 })
      .ignoreErrors()
      .distribute({ service, maxOutstandingRequests: 1 })
      .iterator();
    await iterator.next();
    await s3.put(url, content.replaceAll('x', 'y'));
    const { elements, error } = await untilFailure(iterator);
    t.match(error, { code: 'FAILED_PRECONDITION', message: `${url} has been replaced since the dataset was built` });
    t.notOk(elements.some(({ pad }) => pad.includes('y')));
  });

  await t.test('a cache is not read for an object that has been replaced', async (t) => {
    const directory = temporaryFolder(t);
    const ways = [
      () => Dataset.jsonLines('s3://data/cached/9.jsonl'),
      () => Dataset.range(9, 10).flatMap((n) => Dataset.jsonLines(`s3://data/cached/${n}.jsonl`)),
    ];
    // With many files, most are known by their sizes alone.
    await upload(Object.fromEntries(range(70, 10).map((n) => [`s3://data/cached/${n}.jsonl`, ''])));
    ways.push(
      () => Dataset.jsonLines('s3://data/cached/*'),
      () =>
        Dataset.listFiles('s3://data/cached/*')
          .filter((url) => url.endsWith('/9.jsonl'))
          .flatMap((url) => Dataset.jsonLines(url)),
    );
    await s3.put('s3://data/cached/8.jsonl', '');
    for (const id of [1, 2]) {
      await s3.put('s3://data/cached/9.jsonl', linesOf(id + 1, id));
      for (const way of ways) t.strictSame(await idsOf(way().cache(directory)), [id]);
    }
  });

  await t.test('what is missing or refused names the URL and the fix', async (t) => {
    t.throws(() => Dataset.csv('s3://data/none.csv'), {
      code: 'NOT_FOUND',
      message: /s3:..data.none.csv.*404.*Check the name/,
    });
    t.throws(() => Dataset.csv('s3://no-bucket/*.csv'), { code: 'NOT_FOUND', message: 's3://no-bucket/' });
    t.throws(() => Dataset.csv('s3://data/*.none'), {
      code: 'NOT_FOUND',
      message: 'found no file at s3://data/*.none',
    });
    t.throws(() => Dataset.webDataset('s3://data/all/shards/{000..003}.tar'), {
      code: 'NOT_FOUND',
      message: '003.tar',
    });
    t.throws(() => Dataset.csv('s3://data/all/tables'), /received the folder.*as in s3:..data.all.tables.\*/);
    t.throws(() => Dataset.range(1).cache('s3://data/cache'), /Expected a local path/);
    const body = (url) => `console.log(await Dataset.textLines('${url}').toArray());`;
    const wrongKey = await inProcess({ AWS_SECRET_ACCESS_KEY: 'mistaken' }, body('s3://data/all/*.txt'));
    t.match(wrongKey, /^PERMISSION_DENIED Could not list s3:..data.all.*SignatureDoesNotMatch.*AWS credentials/);
    await s3.put('s3://public/open.txt', 'for all');
    const noKeys = { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined };
    t.equal(await inProcess(noKeys, body('s3://public/*.txt')), "[ 'for all' ]\n");
    t.match(await inProcess(noKeys, body('s3://data/down.jsonl')), /^PERMISSION_DENIED.*not signed.*AWS_ACCESS_KEY_ID/);
  });

  await t.test('a listing pages, and the trainer opens only a sample of what it lists', async (t) => {
    await upload(
      Object.fromEntries(range(1100).map((id) => [`s3://data/many/${10_000 + id}.jsonl`, linesOf(id + 1, id, 8000)])),
    );
    await s3.put('s3://data/many/10001.jsonl', gzipSync(linesOf(2, 1)));
    await proxy.take();
    const rows = Dataset.jsonLines('s3://data/many/*', { indexed: false });
    const opened = (await proxy.take()).filter(({ url }) => !url.includes('list-type')).length;
    t.ok(opened < 200, `${opened} requests`);
    t.equal(Dataset.listFiles('s3://data/many/*').cardinality(), 1100);
    await t.rejects(rows.toArray(), /10001.jsonl is not compressed as the other objects/);
  });

  await t.test('only the wanted columns are fetched', needsPyarrow, async (t) => {
    const made = pyarrowFiles(t);
    await upload({
      ...contentsOf(made('hive'), 's3://data/hive'),
      's3://data/wide.parquet': readFileSync(made('wide.parquet')),
      's3://data/wide.arrow': readFileSync(made('wide.arrow')),
    });
    t.strictSame(
      await canonicalRows(Dataset.parquet('s3://data/hive')),
      await canonicalRows(Dataset.parquet(made('hive'))),
    );
    for (const format of ['parquet', 'arrow']) {
      const batchesOf = (path) => Dataset[format](path, { columns: ['x3', 'x17'] }).batch(1000);
      await proxy.take();
      t.ok(
        (await textOf(batchesOf(`s3://data/wide.${format}`).distribute({ service }))) ===
          (await textOf(batchesOf(made(`wide.${format}`)))),
      );
      const share = (await bytesFetched()) / statSync(made(`wide.${format}`)).size;
      t.ok(share < 0.15, `${share} of the ${format} file`);
    }
  });

  await t.test("a worker's cache makes the next epoch local, is bounded, and survives damage", async (t) => {
    await s3.put('s3://data/large.jsonl', linesOf(6000, 0, 1000));
    const rows = Dataset.jsonLines('s3://data/large.jsonl', { splitBytes: 500_000 });
    const objectCacheDir = temporaryFolder(t);
    const cluster = await startCluster(t, { workers: 0 });
    async function epochOnNewWorker(objectCacheBytes) {
      const worker = await cluster.addWorker({ objectCacheDir, objectCacheBytes, threads: 2 });
      await proxy.take();
      t.ok((await idsOf(rows.distribute({ service: cluster.target }))).join() === range(6000).join());
      await worker.stop();
      return bytesFetched();
    }
    const files = () => readdirSync(objectCacheDir).map((name) => join(objectCacheDir, name));
    t.equal(await epochOnNewWorker(), linesOf(6000, 0, 1000).length);
    t.equal(await epochOnNewWorker(), 0);
    const [damaged] = files().filter((file) => statSync(file).size > 1 << 20);
    writeFileSync(damaged, readFileSync(damaged).fill(0x20, 500, 5000));
    t.equal(await epochOnNewWorker(), 1 << 20);
    await epochOnNewWorker(2_500_000);
    t.ok(files().reduce((sum, file) => sum + statSync(file).size, 0) <= 2_500_000);
  });

  await t.test('a worker with a data root reaches no other URL', async (t) => {
    const confined = await startCluster(t, { worker: { dataRoot: ['s3://data/all/lines'] } });
    const sent = (dataset) => dataset.distribute({ service: confined.target }).toArray();
    t.equal((await sent(Dataset.jsonLines('s3://data/all/lines/0.jsonl'))).length, 1000);
    await s3.put('s3://data/all/lines-private.jsonl', linesOf(1));
    const outside = [
      Dataset.jsonLines('s3://data/all/lines-private.jsonl'),
      Dataset.imageFolder('s3://data/all/images'),
    ];
    for (const url of ['s3://data/all/lines/../0.npy', 's3://data/all/*', `${proxy.endpoint}/public/open.txt`])
      outside.push(Dataset.fromTensors(url).flatMap((own) => Dataset.textLines(own)));
    await proxy.take();
    for (const dataset of outside) await t.rejects(sent(dataset), { code: 'PERMISSION_DENIED', message: /dataRoot/ });
    t.strictSame(await proxy.take(), []);
  });

  await t.test('workers save to a store through faults, and it loads', async (t) => {
    const made = Dataset.range(200).map((id) => ({
      id,
      x: new Float32Array(id === 7 ? 3e6 : 10).map((_, at) => Math.sin(id + at)),
    }));
    const sums = (dataset) => read(dataset.map(({ id, x }) => [id, x.shape, x.data.at(-1)]));
    await proxy.set({ faults: ['fail', 'reset', 'throttle'], every: 4 });
    t.equal(await made.distribute({ service }).save('s3://data/saved'), 200);
    await proxy.set({});
    t.strictSame(
      await sums(Dataset.load('s3://data/saved/').shuffle({ seed: 1 })),
      await sums(made.shuffle({ seed: 1 })),
    );
    await proxy.set({ delayMs: 1300, delayedFromBytes: 1e6 });
    t.equal(await made.skip(7).take(1).save('s3://data/slowly'), 1, 'a large upload may take longer than a stall');
    await proxy.set({});
    await t.rejects(made.take(3).save('s3://data/saved'), { code: 'ALREADY_EXISTS' });
    await t.rejects(made.save('s3://data/all'), { code: 'ALREADY_EXISTS', message: /other files/ });
    const racing = await Promise.allSettled([5, 6].map((count) => Dataset.range(count).save('s3://data/raced')));
    t.strictSame(racing.map(({ value, reason }) => (value ? 'saved' : reason.code)).sort(), [
      'ALREADY_EXISTS',
      'saved',
    ]);
  });

  await t.test('inspect takes URLs', (t) => {
    const urls = ['all/shards/000.tar', 'all/images', 'all/lines/*', 'saved'].map((name) => `s3://data/${name}`);
    const reports = JSON.parse(execFileSync(process.execPath, ['dist/cli/main.js', 'inspect', '--json', ...urls]));
    t.strictSame(
      reports.map(({ format, count }) => `${format} ${count}`),
      ['webDataset 30', 'imageFolder 12', 'jsonLines 3000', 'load 200'],
    );
    t.end();
  });
});

await t.test("a program that reads local files loads no store's client, and starts no thread", async (t) => {
  const output = await inProcess(
    {},
    `
    process.on('worker', () => console.log('a thread'));
    await Dataset.textLines('README.md').toArray();
    console.log(Object.keys(require.cache).filter((name) => /aws|smithy|parquet|flechette/.test(name) && name.includes('node_modules')));`,
  );
  t.equal(output, '[]\n');
});
