import { execFileSync } from 'node:child_process';
import { closeSync, openSync, symlinkSync, truncateSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { range } from '../support/service.mjs';
import { all, fileMaker, needsPublicFiles, npyBytes, PACKERS, publicFile, untilFailure } from './helpers.mjs';

const file = fileMaker(t);
let archives = 0;

/** An archive by GNU tar. A member of `null` is a link. */
function tar(members, format = 'gnu') {
  const folder = `members-${archives++}`;
  for (const [name, content] of Object.entries(members)) {
    if (content === null) symlinkSync('elsewhere', join(file.folder, folder, name));
    else file(content, join(folder, name));
  }
  return execFileSync('tar', ['-c', `--format=${format}`, '-C', join(file.folder, folder), ...Object.keys(members)], {
    maxBuffer: Infinity,
  });
}
const samples = (bytes, options) => all(Dataset.webDataset(file(bytes), options));

t.test("WebDataset's own sample", needsPublicFiles, async (t) => {
  const path = publicFile('webdataset/sample.tgz');
  const found = await Dataset.webDataset(path).toArray();
  const joined = (extension) => execFileSync('tar', ['-xzOf', path, '--wildcards', `*.${extension}`]);
  t.strictSame(
    found.map(({ __key__ }) => __key__),
    range(100, 10).map(String),
  );
  t.equal(found.map(({ cls }) => cls).join(''), joined('cls').toString());
  t.same(Buffer.concat(found.map(({ png }) => png.data)), joined('png'));
});

t.test('members are decoded by extension, and strays are left out', async (t) => {
  const bytes = tar({
    './a/1.cls': '7\n',
    './a/._1.cls': 'stray',
    './a/1.meta.JSON': '{"id": 9007199254740993}',
    './a/1.txt': 'Zoë',
    README: 'stray',
    '.ipynb_checkpoints/1.cls': '0',
    '__MACOSX/2.txt': 'stray',
    './a/2.npy': npyBytes('<i2', [2], Int16Array.of(1, -2)),
    './a/2.bin': '',
  });
  const expected = [
    { __key__: 'a/1', cls: 7, 'meta.json': { id: 9007199254740993n }, txt: 'Zoë' },
    { __key__: 'a/2', npy: [1, -2], bin: [] },
  ];
  for (const pack of Object.values(PACKERS)) t.strictSame(await samples(pack(bytes)), expected);
  t.strictSame(await samples(Buffer.concat([bytes, bytes])), [...expected, ...expected], 'two archives end to end');
  t.strictSame((await samples(bytes, { decode: false }))[0].cls, [55, 10]);
  await t.rejects(samples(tar({ '1.cls': 'cat' })), /"1.cls"\) cannot be decoded.*decode: false/);
  await t.rejects(samples(tar({ '1.txt': 'a', '1.jpg': null })), /byte 1024 of .*"1.jpg"\) is a link/);
  t.throws(() => Dataset.webDataset(file('text'.repeat(200))), /is not a tar archive/);
});

const keyOf = (at) => `${'long/'.repeat((at % 3) * 12)}${at}`;
const SAMPLES = range(40).map((at) => ({ __key__: keyOf(at), cls: at, txt: 'x'.repeat((at * 397) % 9000) }));
const MEMBERS = Object.fromEntries(
  SAMPLES.flatMap(({ __key__, cls, txt }) => [
    [`${__key__}.cls`, `${cls}`],
    [`${__key__}.txt`, txt],
  ]),
);

t.test('splits of any size keep samples whole', async (t) => {
  for (const format of ['gnu', 'pax', 'ustar']) {
    const bytes = tar(MEMBERS, format);
    for (const splitBytes of [undefined, 512, 7000, 20_001])
      t.strictSame(await samples(bytes, { splitBytes }), SAMPLES, format);
  }
});

t.test('damage fails the sample that it is in', async (t) => {
  const bytes = tar(MEMBERS);
  const at = bytes.indexOf('\x0030.txt') + 1;
  for (const [damaged, reason] of [
    [bytes.subarray(0, at + 600), 'it is cut short'],
    [bytes.with(at, 0x39), 'its header is not sound'],
  ]) {
    for (const options of [{}, { splitBytes: 20_000 }]) {
      const path = file(damaged);
      const { elements, error } = await untilFailure(Dataset.webDataset(path, options));
      t.strictSame(elements, SAMPLES.slice(0, 30));
      t.match(error, { code: 'DATA_LOSS', message: `byte ${at} of ${path} is damaged: ${reason}` });
    }
  }
  await t.rejects(async () => samples(bytes, { maxRecordBytes: 4000 }), { code: 'RESOURCE_EXHAUSTED' });
});

t.test('an archive inside a sample is never taken for samples', async (t) => {
  const path = file(tar({ '1.tar': tar(MEMBERS), '2.txt': 'a' }));
  await t.rejects(all(Dataset.webDataset(path, { splitBytes: 30_000 })), /holds records of its own format/);
  t.strictSame(
    (await all(Dataset.webDataset(path))).map(({ __key__ }) => __key__),
    ['1', '2'],
  );
});

/** Indexed, in splits and compressed. */
const readings = (bytes, options) => [
  () => Dataset.webDataset(file(bytes), options),
  () => Dataset.webDataset(file(bytes), { splitBytes: 4096, ...options }),
  () => Dataset.webDataset(file(PACKERS.gzip(bytes)), options),
];
const named = (names) => Object.fromEntries(names.map((name) => [name, '1']));

t.test('members that lie apart from their sample are an error', async (t) => {
  const of = (extension) => range(20).map((at) => `${at}.${extension}`);
  const sorted = range(20).flatMap((at) => [`${at}.txt`, `${at}.cls`]);
  const orders = {
    'by extension': [...of('txt'), ...of('cls')],
    'one added later': [...sorted.toSpliced(5, 1), sorted[5]],
    'one moved': sorted.toSpliced(5, 1).toSpliced(23, 0, sorted[5]),
  };
  const message = /must be next to each other.* has others between "\d+.txt" and "\d+.cls".*--sort=name/;
  for (const [name, order] of Object.entries(orders))
    for (const read of readings(tar(named(order))))
      await t.rejects(async () => all(read().ignoreErrors()), message, name);

  const large = Object.fromEntries([...of('txt'), ...of('cls')].map((name) => [name, ' '.repeat(70_000)]));
  t.throws(() => Dataset.webDataset(file(tar(large)), { indexed: false }), message, 'before the first half sample');
  const late = [tar(named(sorted)), tar(named(orders['by extension']))].map((bytes) => file(PACKERS.gzip(bytes)));
  await t.rejects(async () => all(Dataset.webDataset(late)), message, 'in a later file');

  const unlike = tar(named(['1.jpg', '2.png', '3.jpg', '3.cls', '4.cls', '4.jpg', '5.cls']));
  const afterUnlike = [file(unlike), file(tar(named(['6.jpg', '7.jpg', '6.cls', '7.cls'])))];
  for (const options of [{}, { indexed: false }])
    await t.rejects(async () => all(Dataset.webDataset(afterUnlike, options)), /"6.jpg" and "6.cls"/, 'known fields');
  for (const read of readings(Buffer.concat([unlike, unlike])))
    t.equal((await all(read())).length, 10, 'samples may differ in their fields, and come again');
});

t.test('an archive that stops between two members is cut short', async (t) => {
  const bytes = tar(named(range(20).flatMap((at) => [`${at}.txt`, `${at}.cls`])));
  // After a sample, inside its last member's padding, and between its members.
  for (const length of [24 * 1024, 24 * 1024 - 100, 23 * 1024]) {
    for (const read of readings(bytes.subarray(0, length))) {
      const { elements, error } = await untilFailure(read());
      t.equal(elements.length, 11);
      t.match(error, { code: 'DATA_LOSS', message: /cut short: no end blocks follow the sample at byte 22528/ });
    }
  }
  t.equal((await samples(bytes.subarray(0, 40 * 1024 + 512))).length, 20, 'one end block is enough');
});

t.test('a sparse member is named, and fails alone', async (t) => {
  const path = file('', 'sparse/1.bin');
  truncateSync(path, 40 << 20);
  // More runs of data than one GNU header lists.
  const descriptor = openSync(path, 'r+');
  for (const at of range(30)) writeSync(descriptor, 'x', at << 20);
  closeSync(descriptor);
  for (const name of ['1.cls', '2.cls']) file('1', `sparse/${name}`);
  for (const format of ['--format=gnu', ...['0.0', '0.1', '1.0'].map((version) => `--sparse-version=${version}`)]) {
    const flags = [...(format.includes('gnu') ? [] : ['--format=pax']), '--sparse', format];
    const bytes = execFileSync('tar', ['-c', ...flags, '-C', join(file.folder, 'sparse'), '1.cls', '1.bin', '2.cls']);
    for (const read of readings(bytes)) {
      await t.rejects(all(read()), /"1.bin"\) is sparse.*--sparse/, format);
      t.strictSame(await all(read().ignoreErrors()), [{ __key__: '2', cls: 1 }]);
    }
  }
});

t.test('hidden folders are read where an archive has nothing else', async (t) => {
  const keys = range(10).map((at) => `home/.cache/x/${at}`);
  const hidden = tar(named([...keys.map((key) => `${key}.cls`), 'home/.cache/x/.ipynb_checkpoints/1.cls']));
  const expected = keys.map((__key__) => ({ __key__, cls: 1 }));
  for (const read of readings(hidden)) t.strictSame(await all(read()), expected);

  const paths = [file(tar(named(['a.cls']))), file(hidden)];
  for (const options of [{}, { splitBytes: 2048 }]) {
    await t.rejects(async () => all(Dataset.webDataset(paths, options)), /are in hidden folders.*hidden: true/);
    t.equal((await all(Dataset.webDataset(paths, { ...options, hidden: true }))).length, 11);
    t.equal((await all(Dataset.webDataset(paths, { ...options, hidden: false }))).length, 1);
  }
  t.strictSame(await samples(tar(named(['.venv/x.py', 'a.cls']))), [{ __key__: 'a', cls: 1 }]);
  for (const read of readings(tar(named(['a/1', 'a/2']))))
    await t.rejects(async () => all(read()), /have no extension/);
});
