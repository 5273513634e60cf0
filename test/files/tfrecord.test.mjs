import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { Dataset, ndarray, ops } from 'tensorfeed';
import { native } from '../../dist/native/addon.js';
import { cachedTensorflowPython } from '../../scripts/setup/conda.mjs';
import { range } from '../support/service.mjs';
import { all, fileMaker, needsPublicFiles, PACKERS, publicFile, untilFailure } from './helpers.mjs';

const file = fileMaker(t);

async function written(records, name, options) {
  const path = file('', name);
  await Dataset.fromTensorSlices(records).writeTFRecord(path, options);
  return path;
}
const asText = (dataset) => dataset.map((record) => Buffer.from(record.data).toString());
const texts = (path, options) => all(asText(Dataset.tfRecord(path, options)));

const RECORDS = range(300).map((at) => `${at} `.repeat(at % 7));
const offsetOf = (count) => RECORDS.slice(0, count).reduce((sum, text) => sum + text.length + 16, 0);
const WHOLE = readFileSync(await written(RECORDS));

t.test('public files are written again byte for byte', needsPublicFiles, async (t) => {
  for (const name of ['example.tfrecord', 'sequence_example.tfrecord']) {
    const [path, copy] = [publicFile('tfrecord', name), file('')];
    t.equal(await Dataset.tfRecord(path).writeTFRecord(copy), 4);
    t.same(readFileSync(copy), readFileSync(path));
  }
});

t.test('each compression and split size gives the records', async (t) => {
  for (const compression of ['none', 'gzip', 'zlib'])
    t.strictSame(await texts(await written(RECORDS, undefined, { compression })), RECORDS, compression);
  t.strictSame(await texts(file(PACKERS.zstd(WHOLE))), RECORDS);
  for (const splitBytes of [5, 100, 4000]) t.strictSame(await texts(file(WHOLE), { splitBytes }), RECORDS);
  t.strictSame(await texts([await written([]), await written([], 'empty.gz')]), []);
  // Its length is written as 1f 8b 08, as gzip begins.
  const gzipLike = 'x'.repeat(0x088b1f);
  t.ok((await texts(await written([gzipLike])))[0] === gzipLike);
  t.throws(() => Dataset.tfRecord(file('a,b\n1,2\n3,4\n5,6\n')), /is not a TFRecord file/);
});

t.test('a damaged record names its file and offset, and the others can be read', async (t) => {
  const flipped = (at) => WHOLE.with(at, WHOLE[at] ^ 1);
  const damages = [
    [100, flipped(offsetOf(100) + 13), 'its data does not match'],
    [100, flipped(offsetOf(100)), 'its header does not match'],
    [0, flipped(3), 'its header does not match'],
    [299, WHOLE.subarray(0, -1), 'it is cut short'],
    [299, WHOLE.subarray(0, offsetOf(299) + 5), 'it is cut short'],
  ];
  for (const [at, bytes, reason] of damages) {
    for (const options of [{}, { splitBytes: 64 }]) {
      const path = file(bytes);
      const dataset = asText(Dataset.tfRecord(path, options));
      const { elements, error } = await untilFailure(dataset);
      t.strictSame(elements, RECORDS.slice(0, at));
      t.match(error, { code: 'DATA_LOSS', message: `byte ${offsetOf(at)} of ${path} is damaged: ${reason}` });
      t.strictSame(await all(dataset.ignoreErrors()), RECORDS.toSpliced(at, 1));
    }
  }
  for (const options of [{}, { splitBytes: 64 }]) {
    const path = file(WHOLE);
    const parsed = Dataset.tfRecord([file(''), path], options)
      .skip(2)
      .map(ops.parseExample());
    await t.rejects(all(parsed), { message: `map() failed on the element from byte ${offsetOf(2)} of ${path}` });
  }
});

t.test('a record over the limit is refused by its header', async (t) => {
  const header = readFileSync(await written(['x'.repeat(5000)])).subarray(0, 12);
  await t.rejects(async () => texts(file(header), { maxRecordBytes: 4999 }), {
    code: 'RESOURCE_EXHAUSTED',
    message: /byte 0 of .* limit of 4999 bytes.*raise maxRecordBytes/,
  });
});

t.test('records inside a record are never taken for elements', async (t) => {
  const sizes = async (path, options) => (await Dataset.tfRecord(path, options).toArray()).map(({ shape }) => shape[0]);
  const few = WHOLE.subarray(0, offsetOf(20));
  t.strictSame(await sizes(await written([few, few]), { splitBytes: 50 }), [few.length, few.length]);
  const many = await written([WHOLE, WHOLE]);
  await t.rejects(sizes(many, { splitBytes: 50 }), { code: 'FAILED_PRECONDITION', message: /indexed: true/ });
  t.strictSame(await sizes(many, { splitBytes: Infinity }), [WHOLE.length, WHOLE.length]);
});

t.test('a write that fails leaves the old file, and nothing else', async (t) => {
  const path = file('old', 'kept/a.tfrecord');
  await t.rejects(Dataset.fromTensorSlices([{ a: 1 }, { a: 0.5 }]).writeTFRecord(path), /failed on element 1/);
  await t.rejects(Dataset.range(Infinity).writeTFRecord(path), /would never end/);
  await t.rejects(Dataset.fromTensors('a').writeTFRecord(join(path, 'b')), /Could not write/);
  t.strictSame([readdirSync(join(path, '..')), readFileSync(path, 'utf8')], [['a.tfrecord'], 'old']);
});

const python = cachedTensorflowPython();
const SCRIPT = `
import json, sys, tensorflow as tf
spec = {'id': tf.io.FixedLenFeature([], tf.int64), 'x': tf.io.FixedLenFeature([2], tf.float32), 'name': tf.io.FixedLenFeature([], tf.string)}
found = []
for path, kind in zip(sys.argv[1:], ['', 'GZIP', 'ZLIB']):
    records = [record.numpy() for record in tf.data.TFRecordDataset(path, kind)]
    rows = [tf.io.parse_single_example(record, spec) for record in records]
    found.append([[str(row['id'].numpy()), row['x'].numpy().tolist(), row['name'].numpy().decode()] for row in rows])
    with tf.io.TFRecordWriter(path + '.back', kind) as writer:
        for record in records: writer.write(record)
print(json.dumps(found))
`;

t.test(
  'TensorFlow reads our files, and we its',
  { skip: !python && !process.env.CI && 'needs TensorFlow' },
  async (t) => {
    const rows = [
      { id: 9007199254740993n, x: ndarray([0.5, 2], [2], 'float32'), name: 'Zoë' },
      { id: -1n, x: ndarray([0, -8], [2], 'float32'), name: '' },
    ];
    const paths = await Promise.all(
      ['a.tfrecord', 'a.tfrecord.gz', 'a.tfrecord.zz'].map((name) => written(rows, name)),
    );
    const { stdout } = spawnSync(python, ['-c', SCRIPT, ...paths], {
      encoding: 'utf8',
      env: { ...process.env, NO_GCE_CHECK: 'true' },
    });
    const expected = rows.map(({ id, x, name }) => [String(id), x.toArray(), name]);
    t.strictSame(JSON.parse(stdout), [expected, expected, expected]);
    for (const path of paths)
      t.strictSame(await all(Dataset.tfRecord(`${path}.back`)), await all(Dataset.tfRecord(paths[0])));
  },
);

t.test('parsing frees the buffers that were read, and never one that has been seen', async (t) => {
  const path = join(fileMaker(t).folder, 'examples');
  const count = 3000;
  await Dataset.range(count)
    .map((id) => ({ id, x: new Float32Array(1 + (id % 500)).fill(id) }))
    .writeTFRecord(path);
  const ids = Array.from({ length: count }, (_, id) => BigInt(id));
  const parse = ops.parseExample({ id: 'int64' });
  const idsOf = async (dataset) => (await all(dataset.map(parse))).map(({ id }) => id);
  let freed = 0;
  for (const name of ['release', 'discard']) {
    const free = native[name];
    native[name] = (buffer) => {
      freed += buffer.byteLength;
      free(buffer);
      freed -= buffer.byteLength;
    };
    t.teardown(() => (native[name] = free));
  }

  for (const options of [{ indexed: true }, { splitBytes: 100_000 }, { splitBytes: Infinity }]) {
    const records = Dataset.tfRecord(path, options);
    freed = 0;
    t.strictSame(await idsOf(records), ids);
    t.ok(freed >= statSync(path).size, `${freed} bytes freed`);
    t.strictSame(await idsOf(records.cache().repeat(2)), [...ids, ...ids]);
    t.strictSame(await idsOf(records.prefetch(500).filter((record) => record.data.length > 0)), ids);
    t.strictSame(await idsOf(records.skip(7).take(2000)), ids.slice(7, 2007));
    t.strictSame(
      (await idsOf(records.shuffle({ bufferSize: 1000 }))).sort((a, b) => Number(a - b)),
      ids,
    );
  }
});
