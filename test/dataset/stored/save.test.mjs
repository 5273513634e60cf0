import { execFile } from 'node:child_process';
import { appendFileSync, existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import t from 'tap';
import { Dataset, ndarray } from 'tensorfeed';
import { fileMaker, untilFailure } from '../../files/helpers.mjs';
import { canonical, canonicalRows, needsPyarrow, pyarrowRows } from '../../files/tables/helpers.mjs';
import { CONSTANTS } from '../../servers/fixtures/constants.mjs';
import { range, startCluster, until } from '../../support/service.mjs';
import { pull, read, stateAfter } from '../helpers.mjs';

const write = fileMaker(t);
let folders = 0;
const newFolder = () => join(write.folder, `save-${folders++}`);
const cluster = await startCluster(t, { workers: 2 });
const service = cluster.target;
const partsIn = (folder) => readdirSync(folder).filter((name) => name.startsWith('part-'));
const contentsOf = (folder) => readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), 'latin1')]);

t.test('every dtype and nest comes back', async (t) => {
  const items = [
    CONSTANTS,
    null,
    undefined,
    -0,
    2n ** 70n,
    '\ud800',
    [],
    {},
    [1, [2, { a: ndarray([], [0, 3], 'int8') }]],
  ];
  const folder = newFolder();
  t.equal(await Dataset.fromTensorSlices(items).save(folder), items.length);
  t.strictSame(await Dataset.load(folder).toArray(), await Dataset.fromTensorSlices(items).toArray());
});

const lines = write(
  range(3000)
    .map((id) => `{"id":${id}}\n`)
    .join(''),
);
const wide = ({ id }) => ({ id, x: new Uint8Array(id % 3 === 0 ? 70_000 : 10).fill(id) });
const rows = () => Dataset.jsonLines(lines, { splitBytes: 1000 });
const PIPELINES = {
  indexed: () => Dataset.range(50_000).shuffle({ seed: 1 }),
  'filtered, with empty parts': () => Dataset.range(5000).filter((x) => x % 2000 < 3),
  streamed: () => rows().map(({ id }) => ({ id, tokens: new Int32Array(id % 5) })),
  'shuffled and large': () => rows().shuffle({ seed: 1, bufferSize: 50 }).map(wide),
  'mixed and batched': () => Dataset.sample([rows(), rows().take(5)], { seed: 1 }).batch(7),
  'with ignored errors': () =>
    Dataset.range(300)
      .map((x) => (x % 9 ? x : x.no.such))
      .ignoreErrors(),
  empty: () => Dataset.range(9).filter(() => false),
};
const brief = (dataset) =>
  dataset.map((element) => (element.x ? [element.id, element.x.shape, element.x.data[9]] : element));

for (const [name, build] of Object.entries(PIPELINES)) {
  t.test(`${name}: workers write the same files as this process, and they load in order`, async (t) => {
    const [here, there, expected] = [newFolder(), newFolder(), await read(brief(build()))];
    const dataset = build().withOptions({ seed: 1 });
    t.equal(await dataset.save(here), expected.length);
    t.equal(await dataset.distribute({ service, onNotice() {} }).save(there), expected.length);
    const partsOf = (folder) => JSON.stringify(contentsOf(folder).filter(([file]) => file.startsWith('part-')));
    t.ok(partsOf(here) === partsOf(there), `${partsIn(here).length} parts`);
    const loaded = Dataset.load(there);
    t.equal(loaded.cardinality(), expected.length);
    t.equal(JSON.stringify(await read(brief(loaded))), JSON.stringify(expected));
    const order = await Dataset.range(expected.length).shuffle({ seed: 2 }).repeat(2).take(500).toArray();
    const shuffled = brief(loaded.shuffle({ seed: 2 }).repeat(2).take(500)).distribute({ service });
    t.equal(JSON.stringify(await read(shuffled)), JSON.stringify(order.map((at) => expected[at])));
  });
}

t.test('no element passes the caller, whatever the options of distribute()', async (t) => {
  const caller = process.pid;
  const away = rows().map((row) => (process.pid === caller ? row.no.such : wide(row)));
  // These workers can send none of the wide elements.
  const { target } = await startCluster(t, { worker: { maxElementBytes: 50_000 } });
  const options = { service: target, processingMode: 'parallel_epochs', jobName: 'shared' };
  t.equal(await away.distribute(options).prefetch().save(newFolder()), 3000);
  await t.rejects(away.distribute({ service: target }).toArray(), /maxElementBytes/);
});

t.test('a save that a killed worker interrupts is the same', async (t) => {
  const own = await startCluster(t, { workers: 3 });
  for (const [at, order] of [
    (dataset) => dataset,
    (dataset) => dataset.shuffle({ seed: 1, bufferSize: 50 }),
  ].entries()) {
    const [calm, rough, gate] = [newFolder(), newFolder(), newFolder()];
    // The first worker to come this far waits there, with its part half written.
    const stopping = order(rows()).map((row) => {
      if (row.id === 2000 && !existsSync(gate)) for (writeFileSync(gate, String(process.pid)); ;);
      return wide(row);
    });
    const saving = stopping.distribute({ service: own.target, onNotice() {} }).save(rough);
    await until(() => existsSync(gate) && readFileSync(gate).length > 0);
    await own.workers.find(({ pid }) => pid === Number(readFileSync(gate, 'utf8'))).kill();
    await saving;
    await stopping.save(calm);
    const partsOf = (folder) => JSON.stringify(contentsOf(folder).filter(([name]) => !name.startsWith('_')));
    t.ok(partsOf(calm) === partsOf(rough), `pipeline ${at}`);
  }
});

t.test('a second run keeps the finished parts and the drawn seed, and until then nothing loads', async (t) => {
  for (const place of [(dataset) => dataset, (dataset) => dataset.distribute({ service })]) {
    const [folder, broken, log] = [newFolder(), write(''), write('')];
    const build = () =>
      place(
        Dataset.range(2000)
          .shuffle()
          .enumerate()
          .map(([at, x]) => (at >= 1500 && existsSync(broken) ? x.no.such : (appendFileSync(log, '.'), x))),
      );
    await t.rejects(build().save(folder), /map\(\) failed/);
    t.throws(() => Dataset.load(folder), {
      code: 'FAILED_PRECONDITION',
      message: /has not finished. Run the same save\(\) again/,
    });
    const kept = partsIn(folder).map((name) => [name, statSync(join(folder, name)).ino]);
    rmSync(broken);
    writeFileSync(log, '');
    t.equal(await build().save(folder), 2000);
    t.strictSame(
      kept.map(([name]) => [name, statSync(join(folder, name)).ino]),
      kept,
    );
    t.ok(readFileSync(log).length < 1000, `${readFileSync(log).length} calls`);
    t.equal(new Set(await Dataset.load(folder).toArray()).size, 2000);
  }
});

t.test('nothing is ever overwritten', async (t) => {
  const [folder, input] = [newFolder(), write('1\n2\n')];
  const scaled = (factor) => Dataset.textLines(input).map((line) => factor * line);
  await scaled(2).save(folder);
  const before = contentsOf(folder);
  t.equal(await scaled(2).distribute({ service }).save(folder), 2, 'the same pipeline has nothing to do');
  const refused = { code: 'ALREADY_EXISTS', message: /never overwrites. Choose another folder/ };
  await t.rejects(scaled(3).save(folder), refused);
  await t.rejects(scaled(2).save(folder, { format: 'parquet' }), refused);
  writeFileSync(input, '1\n3\n');
  await t.rejects(scaled(2).save(folder), refused);
  t.strictSame(contentsOf(folder), before);
  await t.rejects(scaled(2).save(write.folder), { code: 'ALREADY_EXISTS', message: /holds other files/ });

  const [generated, once] = [Dataset.fromGenerator(() => [Date.now()]), newFolder()];
  t.equal(await generated.save(once), 1);
  await t.rejects(generated.save(once), refused);
  await t.rejects(Dataset.range(Infinity).save(newFolder()), /would never end/);
  t.throws(() => Dataset.load(write.folder), { code: 'NOT_FOUND', message: /found no save/ });
});

t.test('a second run never mixes its parts with those of other values, or of another way to cut them', async (t) => {
  const [settings, folder, unfinished] = [{ factor: 1 }, newFolder(), newFolder()];
  const scaled = Dataset.range(3).map((x) => x * settings.factor);
  await scaled.save(folder);
  settings.factor = 2;
  await t.rejects(scaled.save(folder), { code: 'ALREADY_EXISTS' });

  const same = (row) => row;
  await rows().map(same).distribute({ service }).save(unfinished);
  rmSync(join(unfinished, '_tensorfeed.json'));
  await t.rejects(
    rows().distribute({ service }).map(same).save(unfinished),
    /holds an unfinished save of another pipeline/,
  );
});

t.test('trainers that all run the same save agree', async (t) => {
  const [folder, program] = [
    newFolder(),
    "require('tensorfeed').Dataset.range(200000).shuffle().save(process.argv[1]).then(console.log)",
  ];
  const runs = await Promise.all(range(3).map(() => promisify(execFile)(process.execPath, ['-e', program, folder])));
  t.strictSame(
    runs.map(({ stdout }) => Number(stdout)),
    [200_000, 200_000, 200_000],
  );
  t.equal(new Set(await Dataset.load(folder).toArray()).size, 200_000);
});

t.test('a save of version 1 loads', async (t) => {
  const loaded = await Dataset.load(new URL('../fixtures/save-v1', import.meta.url)).toArray();
  t.strictSame(
    loaded.slice(0, -1),
    range(70).map((id) => ({ id, name: `row ${id}` })),
  );
  t.strictSame(loaded.slice(-1), await Dataset.fromTensors(CONSTANTS).toArray());
});

t.test('damage is found, and costs only its own elements', async (t) => {
  const [folder, numbers] = [newFolder(), Dataset.range(100_000)];
  await numbers.save(folder);
  const [first, second] = partsIn(folder).map((name) => join(folder, name));
  const resume = await stateAfter(Dataset.load(folder), 99_998);
  t.strictSame(await pull(Dataset.load(folder).iterator({ resume })), [99_998, 99_999]);
  writeFileSync(first, readFileSync(first).fill(0, 100, 120));
  t.match((await untilFailure(Dataset.load(folder))).error, { code: 'DATA_LOSS', message: first });
  t.equal((await Dataset.load(folder).ignoreErrors().toArray()).length, 100_000 - 1024);
  [first, second].forEach((part) => rmSync(part));
  t.throws(() => Dataset.load(folder), { code: 'NOT_FOUND', message: first });
  await numbers.save(folder);
  t.equal((await Dataset.load(folder).toArray()).length, 100_000, 'saving again writes what is missing');
  writeFileSync(join(folder, '_tensorfeed.json'), '{"version":2}');
  t.throws(() => Dataset.load(folder), /has version 2.*Upgrade/);
});

t.test('a worker writes only inside its data root', async (t) => {
  const { target } = await startCluster(t, { worker: { dataRoot: fileMaker(t).folder } });
  const folder = newFolder();
  await t.rejects(Dataset.range(5).distribute({ service: target }).save(folder), { code: 'PERMISSION_DENIED' });
  t.strictSame(partsIn(folder), []);
});

t.test('pyarrow opens the Parquet, and finds what load() does', needsPyarrow, async (t) => {
  const DTYPES = [
    'bool',
    'int8',
    'int16',
    'uint16',
    'int32',
    'uint32',
    'int64',
    'uint64',
    'float16',
    'float32',
    'float64',
  ];
  const items = range(300).map((id) => ({
    id: BigInt(id) - 2n ** 60n,
    half: id / 2,
    odd: id % 2 === 1,
    name: id % 7 === 0 ? null : `né ${id}`,
    nothing: null,
    image: { bytes: ndarray(range(id % 4), [id % 4], 'uint8'), path: id % 3 === 0 ? null : 'a.png' },
    maybe: id % 5 === 0 ? null : { inner: id % 2 === 0 ? null : ['a', null] },
    boxes: range(id % 3).map((at) => ({ at, tags: range(at).map(String) })),
    extreme: ndarray([2n ** 64n - 1n], [1], 'uint64'),
    ...Object.fromEntries(
      DTYPES.map((dtype) => [
        dtype,
        ndarray(
          range(id % 3).map((at) =>
            dtype.endsWith('t64') && dtype !== 'float64' ? BigInt(at) : dtype === 'bool' ? at > 0 : at,
          ),
          [id % 3],
          dtype,
        ),
      ]),
    ),
  }));
  const folder = newFolder();
  t.equal(await Dataset.fromTensorSlices(items).distribute({ service }).save(folder, { format: 'parquet' }), 300);
  t.ok(partsIn(folder).length > 1);
  const expected = JSON.stringify(canonical(items));
  t.equal(JSON.stringify(pyarrowRows(folder)[0]), expected);
  t.equal(JSON.stringify(await canonicalRows(Dataset.load(folder))), expected);
  t.equal(JSON.stringify(await canonicalRows(Dataset.parquet(folder))), expected);

  const matrices = newFolder();
  await Dataset.fromTensors({ m: ndarray([1, 2, 3, 4], [2, 2], 'uint8') }).save(matrices, { format: 'parquet' });
  t.strictSame(pyarrowRows(matrices), [[{ m: [{ uint8: [1, 2] }, { uint8: [3, 4] }] }]]);
});

t.test('what Parquet cannot hold is refused by its field', async (t) => {
  const saving = (make) => Dataset.range(2000).map(make).save(newFolder(), { format: 'parquet' });
  await t.rejects(
    saving((x) => x),
    /A row of Parquet is an object/,
  );
  await t.rejects(
    saving(() => ({ a: ndarray([1], [1], 'bfloat16') })),
    /no type for field "a", which is bfloat16/,
  );
  await t.rejects(
    saving((x) => ({ a: { b: x < 1500 ? x : 'text' } })),
    /field "a.b" is float64 in one element and string in another/,
  );
  await t.rejects(
    saving((x) => (x < 1500 ? { a: x } : { a: x, b: x })),
    /a later one is struct<a: float64, b: float64>/,
  );
  await t.rejects(
    saving(() => ({ a: 2n ** 63n })),
    { code: 'OUT_OF_RANGE' },
  );
});
