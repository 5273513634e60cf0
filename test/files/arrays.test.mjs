import { constants } from 'node:buffer';
import { spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { stageOf } from '../dataset/helpers.mjs';
import { range } from '../support/service.mjs';
import { all, fileMaker, needsPublicFiles, npyBytes, PACKERS, publicFile } from './helpers.mjs';

const file = fileMaker(t);

/** Python's zipfile is what NumPy writes with, in these settings. */
function npz(members, method = 'ZIP_STORED') {
  const path = file('');
  const script = `
import sys, zipfile
with zipfile.ZipFile(sys.argv[1], 'w', zipfile.${method}) as archive:
    for name, source in zip(sys.argv[2::2], sys.argv[3::2]):
        with archive.open(name + '.npy', 'w', force_zip64=True) as member: member.write(open(source, 'rb').read())`;
  const pairs = Object.entries(members).flatMap(([name, bytes]) => [name, file(bytes)]);
  spawnSync('python3', ['-c', script, path, ...pairs], { stdio: 'inherit' });
  return path;
}

function safetensors(header, data = Buffer.alloc(0)) {
  const text = Buffer.from(JSON.stringify(header));
  return Buffer.concat([Buffer.from(BigUint64Array.of(BigInt(text.length)).buffer), text, data]);
}

t.test("NumPy's files", needsPublicFiles, async (t) => {
  const SLICES = {
    scalar: [42],
    '1x1': [[42]],
    '6x1': range(6).map((value) => [value]),
    '2x3_corder': [
      [0, 1, 2],
      [3, 4, 5],
    ],
    '2x3_forder': [
      [0, 2, 4],
      [1, 3, 5],
    ],
    '2x3x4': range(2).map((i) => range(3).map((j) => range(4).map((k) => 12 * i + 4 * j + k))),
  };
  const asNumbers = (value) => (Array.isArray(value) ? value.map(asNumbers) : Number(value));
  const names = readdirSync(publicFile('npy')).filter((name) => /^data_.*npy$/.test(name));
  const [found, expected] = [{}, {}];
  for (const name of names) {
    const [, dtype, shape, order] = name.split(/[_.]/);
    const slices = await Dataset.npy(publicFile('npy', name)).toArray();
    found[name] = [slices[0].dtype, slices.map((slice) => asNumbers(slice.toArray()))];
    expected[name] = [dtype, SLICES[shape] ?? SLICES[`${shape}_${order}`]];
  }
  t.equal(names.length, 81);
  t.strictSame(found, expected);
  t.strictSame(await all(Dataset.npy(publicFile('npy/nans_inf.npy'))), [NaN, -Infinity, 0, Infinity]);
  for (const order of ['corder', 'forder']) {
    const whole = await all(Dataset.npz(publicFile(`npy/data_float64_${order}.npz`), { slices: false }));
    t.strictSame(whole, [{ arr0: SLICES[`2x3_${order}`], arr1: SLICES['6x1'] }]);
  }
});

t.test('public safetensors files', needsPublicFiles, async (t) => {
  const DTYPES = { I: 'int', U: 'uint', F: 'float', BF: 'bfloat', BOOL: 'bool' };
  for (const name of ['model', 'model.numpy', 'model.with_metadata']) {
    const path = publicFile('safetensors', `${name}.safetensors`);
    const bytes = readFileSync(path);
    const start = 8 + bytes.readUInt32LE(0);
    const entries = Object.entries(JSON.parse(bytes.subarray(8, start))).filter(([, { dtype }]) => dtype);
    const known = entries.filter(([, { dtype }]) => !dtype.startsWith('F8'));
    if (known.length < entries.length)
      t.throws(() => Dataset.safetensors(path), { code: 'UNIMPLEMENTED', message: /F8_E\dM\d/ });
    const fields = known.map(([field]) => field);
    const [whole] = await Dataset.safetensors(path, { fields, slices: false }).toArray();
    t.strictSame(
      fields.map((field) => [whole[field].dtype, whole[field].shape, Buffer.from(whole[field].data.buffer)]),
      known.map(
        ([
          ,
          {
            dtype,
            shape,
            data_offsets: [from, to],
          },
        ]) => [dtype.replace(/\D+/, (kind) => DTYPES[kind]), shape, bytes.subarray(start + from, start + to)],
      ),
    );
    t.strictSame(
      await all(Dataset.safetensors(path, { fields: ['int64_357'] }).map((row) => row.int64_357)),
      whole.int64_357.toArray(),
    );
  }
});

t.test('orders, byte orders and strings', async (t) => {
  const read = (...args) => all(Dataset.npy(file(npyBytes(...args))));
  const columnMajor = Int16Array.from(
    range(24),
    (at) => 100 * (at % 2) + 10 * (Math.floor(at / 2) % 3) + Math.floor(at / 6),
  );
  const cube = range(2).map((i) => range(3).map((j) => range(4).map((k) => 100 * i + 10 * j + k)));
  t.strictSame(await read('<i2', [2, 3, 4], columnMajor, true), cube);
  t.strictSame(await read('>i2', [2, 3, 4], Buffer.from(columnMajor.buffer).swap16(), true), cube);
  t.strictSame(await read('>f8', [2], Buffer.from(Float64Array.of(0.1, -3).buffer).swap64()), [0.1, -3]);
  t.strictSame(await read('>c8', [1], Buffer.from(Float32Array.of(1, 2).buffer).swap32()), [[1, 2]]);
  t.strictSame(await read('<f2', [1], Uint16Array.of(0x3e00)), [1.5]);
  t.strictSame(await read('|b1', [2], Uint8Array.of(0, 1)), [false, true]);
  t.strictSame(await read('<U2', [2], Uint32Array.of(0xeb, 0, 0x1f600, 0x61)), ['ë', '😀a']);
  t.strictSame(await read('|S3', [1], Uint8Array.of(0, 7, 0)), [Uint8Array.of(0, 7)]);
  t.strictSame(await read('<f4', [0, 3], new Uint8Array()), []);
});

t.test('what cannot be read says why', async (t) => {
  const refused = (bytes, code, message) =>
    t.throws(() => Dataset.npy(file(bytes)), { code, message }, String(message));
  const none = new Uint8Array();
  refused(npyBytes('|O', [1], Buffer.from('\x80\x04N.')), 'INVALID_ARGUMENT', /Python pickle/);
  refused(npyBytes("[('a', '|O')]", [1], none), 'INVALID_ARGUMENT', /Python pickle/);
  refused(Buffer.from('\x80\x04N.', 'latin1'), 'INVALID_ARGUMENT', /Python pickle/);
  refused(npyBytes("[('a', '<i4')]", [0], none), 'UNIMPLEMENTED', /structured dtype/);
  refused(npyBytes('<M8[ns]', [0], none), 'UNIMPLEMENTED', /<M8\[ns\]/);
  refused(npyBytes('<f4', [3], new Float32Array(2)), 'DATA_LOSS', /takes 140 bytes, and it has 136/);
  refused(PACKERS.gzip(npyBytes('<f4', [1e12], none)), 'DATA_LOSS', /is damaged/);
  refused(Buffer.from('\x93NUMPY\x02\x00\xff\xff\xff\x7f', 'latin1'), 'DATA_LOSS', /over the limit/);
  refused(readFileSync(npz({})), 'INVALID_ARGUMENT', /Use npz\(\)/);

  const tensors = (bytes) => () => Dataset.safetensors(file(bytes));
  t.throws(tensors(Buffer.from('\xff\xff\xff\xff\x00\x00\x00\x00{}', 'latin1')), /up to 100 MB/);
  t.throws(tensors(safetensors({ a: { dtype: 'F32', shape: [2], data_offsets: [0, 4] } })), /do not fit its shape/);
  t.throws(tensors(safetensors({ a: { dtype: 'F32', shape: [2], data_offsets: [0, 8] } })), /"a" in .* is damaged/);
  t.throws(tensors(safetensors({ a: null })), /lacks a shape/);
});

const part = (first, count) => ({
  x: npyBytes(
    '<i4',
    [count, 2],
    Int32Array.from(range(2 * count), (at) => 2 * first + at),
  ),
  y: npyBytes('<u2', [count], Uint16Array.from(range(first + count, first))),
});
const rowsOf = (numbers) => numbers.map((at) => ({ x: [2 * at, 2 * at + 1], y: at }));

t.test('archives, stored or compressed, are one dataset in any order', async (t) => {
  const { x, y } = part(9000, 10);
  const paths = [
    npz(part(0, 4000)),
    npz(part(4000, 0)),
    npz(part(4000, 5000), 'ZIP_DEFLATED'),
    file(PACKERS.zstd(readFileSync(npz({ y, x })))),
  ];
  const order = await Dataset.range(9010).shuffle({ seed: 1 }).toArray();
  const shuffled = await all(Dataset.npz(paths).shuffle({ seed: 1 }));
  t.equal(JSON.stringify(shuffled), JSON.stringify(rowsOf(order)));
  const streamed = Dataset.npz(paths, { indexed: false });
  t.equal(stageOf(streamed), 'streamed');
  t.equal(streamed.cardinality(), 9010);
  t.equal(JSON.stringify(await all(streamed)), JSON.stringify(rowsOf(range(9010))));
});

t.test('fields choose among arrays', async (t) => {
  const path = npz({ ...part(0, 3), test: part(0, 1).y, junk: npyBytes('|O', [1], new Uint8Array()) });
  t.strictSame(await all(Dataset.npz(path, { fields: ['x', 'y'] })), rowsOf(range(3)));
  t.throws(() => Dataset.npz(path), /"junk" in .* holds a Python pickle/);
  t.throws(() => Dataset.npz(path, { fields: ['y', 'test'] }), /y is \[3\], test is \[1\].*"fields".*slices: false/);
  t.throws(() => Dataset.npz(path, { fields: ['z'] }), /Expected the arrays z, but .* has x, y, test, junk/);
  const each = [file(part(0, 2).y), file(PACKERS.gzip(part(0, 1).x))];
  t.strictSame(await all(Dataset.npy(each, { slices: false })), [[0, 1], [[0, 1]]]);
  const packed = PACKERS.gzip(
    safetensors({ a: { dtype: 'U8', shape: [2], data_offsets: [1, 3] } }, Buffer.of(5, 6, 7)),
  );
  t.strictSame(await all(Dataset.safetensors(file(packed))), [{ a: 6 }, { a: 7 }]);
});

t.test('a damaged archive is refused', async (t) => {
  const bytes = readFileSync(npz(part(0, 5000), 'ZIP_DEFLATED'));
  const checksumAt = bytes.indexOf('PK\x01\x02') + 16;
  for (const damaged of [
    bytes.subarray(0, -30),
    bytes.with(checksumAt, ~bytes[checksumAt]),
    bytes.with(3000, ~bytes[3000]),
  ])
    await t.rejects(async () => all(Dataset.npz(file(damaged))), { code: 'DATA_LOSS' });
});

t.test('an array that cannot lie in memory is refused from its header', (t) => {
  // So much that does not compress could unpack to 10 GiB.
  const noise = randomBytes(300_000);
  const claims = {
    npy: npyBytes('|u1', [1, 10 * 2 ** 30], noise),
    idx: Buffer.concat([Buffer.from('00000803000000010000280000100000', 'hex'), noise]),
    safetensors: safetensors({ a: { dtype: 'U8', shape: [1, 10 * 2 ** 30], data_offsets: [0, 10 * 2 ** 30] } }, noise),
  };
  for (const [format, bytes] of Object.entries(claims)) {
    const path = file(PACKERS.zstd(bytes));
    const message = new RegExp(`^${path} claims uint8 .* one slice takes 10737418240 bytes`);
    t.throws(() => Dataset[format](path), { code: 'RESOURCE_EXHAUSTED', message }, format);
  }
  const member = npyBytes('|u1', [1, 5 * 2 ** 30], randomBytes(6e6));
  t.throws(() => Dataset.npz(npz({ member }, 'ZIP_DEFLATED')), /one slice takes 5368709120 bytes/);
  const long = file(PACKERS.zstd(npyBytes('|u1', [10 * 2 ** 20, 1024], noise)));
  t.equal(Dataset.npy(long).cardinality(), 10 * 2 ** 20, 'small slices are streamed');
  if (constants.MAX_LENGTH < 10 * 2 ** 30) {
    t.throws(() => Dataset.npy(long, { indexed: true }), /holding it takes .* indexed: false/);
    t.throws(() => Dataset.npy(long, { slices: false }), /an element takes/);
  }
  t.end();
});
