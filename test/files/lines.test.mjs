import t from 'tap';
import { Dataset } from 'tensorfeed';
import { range } from '../support/service.mjs';
import { all, fileMaker, PACKERS, untilFailure } from './helpers.mjs';

const file = fileMaker(t);

function* savedForms(lines) {
  const text = `${lines.join('\n')}\n`;
  yield ['clean', text];
  yield ['no last break', text.slice(0, -1)];
  yield ['BOM and CRLF', `\ufeff${text.replaceAll('\n', '\r\n')}`];
  yield ['CR', text.replaceAll('\n', '\r')];
  yield ['UTF-16LE', Buffer.from(`\ufeff${text}`, 'utf16le')];
  yield ['UTF-16BE', Buffer.from(`\ufeff${text}`, 'utf16le').swap16()];
  yield ['Windows-1252', Buffer.from(text.replace('€', '\x80'), 'latin1'), { encoding: 'windows-1252' }];
  yield [
    'gzip in two members',
    Buffer.concat([PACKERS.gzip(text.slice(0, 2)), PACKERS.gzip(text.slice(2)), Buffer.alloc(9)]),
  ];
  yield ['zstd in two frames', Buffer.concat([PACKERS.zstd(text.slice(0, 2)), PACKERS.zstd(text.slice(2))])];
}

t.test('text as people save it', async (t) => {
  const lines = ['Zoë €', '', ' padded ', 'last'];
  for (const [name, content, options] of savedForms(lines)) {
    const found = [];
    for (const splitBytes of [undefined, 1, 5])
      found.push(await all(Dataset.textLines(file(content), { ...options, splitBytes })));
    t.strictSame(found, [lines, lines, lines], name);
  }
  for (const empty of ['', '\ufeff', PACKERS.gzip('')]) t.strictSame(await all(Dataset.textLines(file(empty))), []);
  await t.rejects(
    all(Dataset.textLines(file(Buffer.from('a\nZoë\n', 'latin1')))),
    /byte 2 of .* not UTF-8.*windows-1252/,
  );
  t.throws(() => Dataset.textLines(file('BZh91AY&SY')), { code: 'UNIMPLEMENTED', message: /bzip2/ });
  t.throws(() => Dataset.textLines('/dev/null'), /not a regular file/);
  t.throws(() => Dataset.textLines(file('a'), { encoding: 'klingon' }), /the name of an encoding/);
  t.throws(() => Dataset.textLines(file(PACKERS.gzip('a')), { indexed: true }), /cannot index/);
});

t.test('a CRLF or a character that a read cuts in two stays whole', async (t) => {
  for (const shift of range(5)) {
    const lines = ['x'.repeat(shift), ...range(40_000).map(() => '€')];
    const text = lines.join('\r\n');
    for (const content of [text, Buffer.from(`\ufeff${text}`, 'utf16le')])
      t.equal((await all(Dataset.textLines(file(content), { indexed: false }))).join(), lines.join());
  }
});

t.test('a compressed file that is cut short gives what it has, and then fails', async (t) => {
  const lines = range(100_000).map(String);
  for (const pack of [PACKERS.gzip, PACKERS.zstd]) {
    const path = file(pack(lines.join('\n')).subarray(0, -5000));
    const { elements, error } = await untilFailure(Dataset.textLines(path));
    t.ok(elements.length > 10_000 && elements.every((line, at) => line === lines[at]));
    t.match(error, { code: 'DATA_LOSS', message: new RegExp(`${path} is damaged: it is cut short after \\d+`) });
    t.equal((await all(Dataset.textLines([path, file('next')]).ignoreErrors())).at(-1), 'next');
  }
});

t.test('a line over the limit is refused', async (t) => {
  const dataset = () => Dataset.textLines(file(PACKERS.gzip(`a\n${'x'.repeat(1e6)}`)), { maxRecordBytes: 1000 });
  await t.rejects(async () => all(dataset().ignoreErrors()), {
    code: 'RESOURCE_EXHAUSTED',
    message: /byte 2 of .*, unpacked/,
  });
});

const json = (text, options) => all(Dataset.jsonLines(file(text), options));

t.test('JSON Lines as people save them', async (t) => {
  const lines = [
    '{"id": 1, "text": "Zoë €", "x": NaN}',
    ' ',
    '{"id": 9007199254740993, "text": "\\": 12345678901234567890,", "x": -Infinity}',
  ];
  const rows = [
    { id: 1n, text: 'Zoë €', x: NaN },
    { id: 9007199254740993n, text: '": 12345678901234567890,', x: -Infinity },
  ];
  for (const [name, content, options] of savedForms(lines))
    t.strictSame(
      [await json(content, options), await json(content, { ...options, splitBytes: 9 })],
      [rows, rows],
      name,
    );
  t.strictSame(await json('{"a": [{"b": 2}, {"b": -9007199254740993.0}], "c": 0.12345678901234567}'), [
    { a: [{ b: 2n }, { b: -9007199254740993n }], c: Number('0.12345678901234567') },
  ]);
  t.strictSame(await json(`{"a": 1e300, "b": 9007199254740991, "c": ", NaN", "d": [[1${'0'.repeat(400)}]]}`), [
    { a: 1e300, b: 9007199254740991, c: ', NaN', d: [[10n ** 400n]] },
  ]);
  t.strictSame(await json('1\n"a"\nnull\n[1]\n'), [1, 'a', null, [1]]);
  for (const document of ['[{"a": 1}, {"a": 2}]', '[\n{"a": 1}\n]', '{\n  "a": 1\n}', '[{"a": 1},\n{"a": 2}]'])
    await t.rejects(async () => json(document), /is not JSON Lines/);
});

t.test('types make arrays, and change no integer', async (t) => {
  const path = file('{"tokens": [1, 2], "user": {"id": 7}}\n{"tokens": [3], "user": {"id": 8}}\n{"tokens": [0.5]}');
  const dataset = Dataset.jsonLines(path, { types: { tokens: 'int32', 'user.id': 'bigint' } });
  const [batch] = await dataset.take(2).paddedBatch(2).toArray();
  t.strictSame(
    [batch.tokens.dtype, batch.tokens.toArray(), batch.user.id.toArray()],
    [
      'int32',
      [
        [1, 2],
        [3, 0],
      ],
      [7n, 8n],
    ],
  );
  await t.rejects(all(dataset), /byte 73 of .*field "tokens" is no int32 array/);
  t.throws(() => Dataset.jsonLines(path, { types: { token: 'int32' } }), /names "token"/);
});

t.test('a bad line fails alone', async (t) => {
  const path = file(`{"a": 1}\n{"a": \n${'['.repeat(1e5)}${']'.repeat(1e5)}\n{"a": 2}`);
  await t.rejects(all(Dataset.jsonLines(path)), { code: 'INVALID_ARGUMENT', message: `byte 9 of ${path} is not JSON` });
  await t.rejects(all(Dataset.jsonLines(path).skip(2)), /nests more than 64 deep/);
  t.strictSame(await all(Dataset.jsonLines(path).ignoreErrors()), [{ a: 1 }, { a: 2 }]);
});

t.test('deep brackets are refused before they are parsed', async (t) => {
  // The parser would find these unclosed, after taking memory for each.
  for (const opener of ['[', '{"a":'])
    await t.rejects(all(Dataset.jsonLines(file(`1\n${opener.repeat(1e5)}`))), /byte 2 of .* nests more than 64 deep/);
  const deepest = range(63).reduce((inner) => [inner], 1);
  const row = { a: '\\', b: '"[{'.repeat(30_000), c: range(100).map(() => [{}]), deepest };
  t.equal(JSON.stringify(await all(Dataset.jsonLines(file(JSON.stringify(row))))), JSON.stringify([row]));
});

t.test("zstd's longest window is read", async (t) => {
  const text = Buffer.from('a\nb\n');
  // As zstd --long=31 writes from a pipe: no size, a window of 2^31 bytes, and here one raw block.
  const frame = Buffer.of(0x28, 0xb5, 0x2f, 0xfd, 0, (31 - 10) << 3, 8 * text.length + 1, 0, 0, ...text);
  t.strictSame(await all(Dataset.textLines(file(frame))), ['a', 'b']);
});

t.test('a long integer that the sample missed is an error, and not another type', async (t) => {
  const lines = range(100_000).map((at) => JSON.stringify({ id: at, pad: 'x'.repeat(120) }));
  const path = file(lines.with(2500, '{"id": 9007199254740993}').join('\n'));
  await t.rejects(all(Dataset.jsonLines(path)), /would round. Pass types: { "id": 'bigint' }/);
  const declared = Dataset.jsonLines(path, { types: { id: 'bigint' } });
  t.strictSame(
    (await all(declared.skip(2499).take(2))).map(({ id }) => id),
    [2499n, 9007199254740993n],
  );
});

t.test('braces name files that must all exist', async (t) => {
  for (const name of ['08', '09', '10']) file(name, `part-${name}.txt`);
  const lines = (braces) => Dataset.textLines(`${file.folder}/part-${braces}.txt`);
  t.strictSame(
    [await all(lines('{08..10}')), await all(lines('{10,08}'))],
    [
      ['08', '09', '10'],
      ['10', '08'],
    ],
  );
  for (const braces of ['{08..11}', '{08,11}'])
    t.throws(() => lines(braces), { code: 'NOT_FOUND', message: /part-11/ });
});

t.test('an edit in the middle of a file is noticed', async (t) => {
  const text = 'line\n'.repeat(50_000);
  const dataset = Dataset.textLines(file(text, 'edited'));
  file(Buffer.from(text).with(125_000, 0x4c), 'edited');
  await t.rejects(all(dataset), /has changed since the dataset was built/);
});

t.test('a buffer that holds them mixes unequal compressed files evenly', async (t) => {
  const paths = [range(9000), range(10_000, 9000)].map((ids) => file(PACKERS.gzip(ids.join('\n'))));
  const lastHalf = await all(Dataset.textLines(paths).shuffle({ seed: 1, bufferSize: 10_000 }).skip(5000));
  const ofSmallFile = lastHalf.filter((id) => id >= 9000).length;
  t.ok(ofSmallFile > 430 && ofSmallFile < 570, `${ofSmallFile}`);
});

t.test('an index finds every line, however its count falls on the pieces that it is built in', async (t) => {
  for (const count of [8191, 8192, 8193, 20_000]) {
    const lines = range(count).map(String);
    const paths = [lines.slice(0, 5000), [], lines.slice(5000)].map((part) => file(part.join('\n')));
    t.equal((await all(Dataset.textLines(paths, { indexed: true }))).join(), lines.join());
  }
});
