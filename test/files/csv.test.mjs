import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import fc from 'fast-check';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { PlainRows } from '../../dist/sources/csv/plain.js';
import { rowBoundary, Unquoted } from '../../dist/sources/csv/rows.js';
import { inMemory } from '../../dist/sources/storage.js';
import { cases } from '../dataset/helpers.mjs';
import { range } from '../support/service.mjs';
import { all, fileMaker, needsPublicFiles, PACKERS, publicFile, untilFailure } from './helpers.mjs';

const file = fileMaker(t);
const csv = (text, options) => all(Dataset.csv(file(text), options));
const refused = (t, text, message, options) =>
  t.rejects(async () => csv(text, options), { code: 'INVALID_ARGUMENT', message }, String(message));

t.test('csv-spectrum', needsPublicFiles, async (t) => {
  const names = readdirSync(publicFile('csv')).filter((name) => name.endsWith('.csv'));
  t.equal(names.length, 11);
  for (const name of names) {
    const expected = JSON.parse(readFileSync(publicFile('csv', name.replace('.csv', '.json')), 'utf8'));
    const text = readFileSync(publicFile('csv', name), 'utf8');
    // A checkout may have turned their CRLFs into LFs.
    const content = name.includes('crlf') ? text.replace(/\r?\n/g, '\r\n') : text;
    for (const splitBytes of [undefined, 3])
      t.strictSame(await csv(content, { types: 'string', splitBytes }), expected, name);
  }
});

const TABLE = [
  ['id', 'name', 'zip', 'price', 'ok'],
  ['9007199254740993', 'Zoë €', '01234', '1234.5', 'true'],
  ['2', 'two\nlines, "quoted"; too', '99501', '', 'FALSE'],
  ['3', '', '10001', '-0.25', 'false'],
];
const ROWS = [
  { id: 9007199254740993n, name: 'Zoë €', zip: '01234', price: 1234.5, ok: true },
  { id: 2n, name: 'two\nlines, "quoted"; too', zip: '99501', price: NaN, ok: false },
  { id: 3n, name: '', zip: '10001', price: -0.25, ok: false },
];

const quoted = (cell) => `"${cell.replaceAll('"', '""')}"`;
function saved({ delimiter = ',', end = '\n', rows = TABLE, quoteAll = false } = {}) {
  const cellOf = (cell) => (quoteAll || /["\r\n]/.test(cell) || cell.includes(delimiter) ? quoted(cell) : cell);
  return rows.map((row) => row.map(cellOf).join(delimiter) + end).join('');
}
const withCell = (column, change) => TABLE.map((row, at) => (at === 0 ? row : row.with(column, change(row[column]))));
const windows1252 = (text) => Buffer.from(text.replace('€', '\x80'), 'latin1');

t.test('files as people save them give the same rows', async (t) => {
  const blank = ['', '', '', '', ''];
  const variants = {
    clean: saved(),
    'no last break': saved().trimEnd(),
    BOM: `\ufeff${saved()}`,
    'BOM and quotes': `\ufeff${saved({ quoteAll: true })}`,
    CRLF: saved({ end: '\r\n' }),
    CR: saved({ end: '\r' }),
    'doubled CR': saved({ end: '\r\r\n' }),
    'UTF-16LE': Buffer.from(`\ufeff${saved({ delimiter: '\t', end: '\r\n' })}`, 'utf16le'),
    'UTF-16BE': Buffer.from(`\ufeff${saved()}`, 'utf16le').swap16(),
    semicolons: saved({ delimiter: ';' }),
    tabs: saved({ delimiter: '\t' }),
    bars: saved({ delimiter: '|' }),
    'sep=': `sep=;\r\n${saved({ delimiter: ';' })}`,
    'decimal commas': saved({ delimiter: ';', rows: withCell(3, (cell) => cell.replace('.', ',')) }),
    'German thousands': saved({
      delimiter: ';',
      rows: withCell(3, (cell) => cell.replace('.', ',').replace('1234', '1.234')),
    }),
    thousands: saved({ rows: withCell(3, (cell) => cell.replace('1234', '1,234')) }),
    'NA for missing': saved({ rows: withCell(3, (cell) => cell || 'NA') }),
    'integers with a point': saved({ rows: withCell(0, (cell) => `${cell}.0`) }),
    title: `Sales report\n${saved()}`,
    'titles and a blank': `Sales; all regions\nExported 2024\n\n${saved({ delimiter: ';' })}`,
    'padded title': saved({ rows: [blank.with(0, 'Sales'), blank, ...TABLE] }),
    'blank rows': `\n${saved({ end: '\n\n \n' })}`,
    'rows of delimiters': saved({ rows: [...TABLE, blank, blank] }),
    'rows of empty quotes': saved({ rows: [...TABLE, blank], quoteAll: true }),
    'a last delimiter': saved({ end: ',\n' }),
    joined: `\ufeff${saved({ rows: TABLE.slice(0, 2) })}\ufeff${saved({ rows: TABLE.toSpliced(1, 1) })}`,
    gzip: PACKERS.gzip(saved()),
    zstd: PACKERS.zstd(saved()),
    'gzipped UTF-16': PACKERS.gzip(Buffer.from(`\ufeff${saved()}`, 'utf16le')),
  };
  for (const [name, content] of Object.entries(variants))
    t.strictSame([await csv(content), await csv(content, { splitBytes: 7 })], [ROWS, ROWS], name);
  t.strictSame(await csv(windows1252(saved()), { encoding: 'windows-1252' }), ROWS);
  t.strictSame(await csv(Buffer.from(saved(), 'utf16le'), { encoding: 'utf-16le' }), ROWS);
  t.strictSame(await csv('a, b\n1, x y \n'), [{ a: 1, b: 'x y' }], 'a space after each delimiter');
  t.strictSame(await csv(',a\n0,5" disk\n'), [{ column1: 0, a: '5" disk' }], "pandas' index, and inches");
  t.strictSame(await csv('0,1\n7,9\n'), [{ 0: 7, 1: 9 }], "pandas' default names");
  t.strictSame(await csv('__proto__,a\n1,2\n').then(([row]) => Object.entries(row)), [
    ['__proto__', 1],
    ['a', 2],
  ]);
  for (const empty of ['', '\ufeff', 'a,b', 'a,b\n\n']) t.strictSame(await csv(empty), []);
});

t.test('what is ambiguous is an error that names the option', async (t) => {
  await refused(t, windows1252(saved()), /line at byte 21 of .* is not UTF-8.*windows-1252/);
  await refused(t, Buffer.from(saved(), 'utf16le'), /pass encoding: 'utf-16le'/);
  await refused(t, 'PK\x03\x04rest', /spreadsheet/);
  await refused(t, 'a;b\n1.234;x\n', /"1.234", which can be read in more than one way. Pass decimal/);
  await refused(t, 'a\tb\n1,234\tx\n', /"1,234".*Pass decimal/);
  await refused(t, 'a,b\n"1,2",x\n', /"1,2".*Pass decimal/);
  await refused(t, 'a;b\n1,5;x\n2.5;y\n', /both "2.5" and "1,5"/);
  await refused(t, '5.1,3.5,setosa\n4.9,3,setosa\n', /may have no header. Pass header: false/);
  await refused(t, '1,2\n3,4\n', /may have no header/);
  await refused(t, 'Report,2024 Q1\nx,y\n1,2\n3,4\n', /words in its second row.*skipLines: 1/);
  await refused(t, 'tags\na;b\nc;d\n', /may be its header or a title/);
  await refused(t, 'a,b;c\nx,y;z\n', /delimited by "," or by ";"/);
  await refused(t, 'a,a\n1,2\n', /two columns named "a"/);
  await refused(t, 'a,b\n0.5,x\n9007199254740993,y\n', /has fractions, and also 9007199254740993/);
  await refused(t, 'a\tb\n"Hi" she said\t1\n', /byte 4 .* quote out of place.*quote: false/);

  t.strictSame(await csv('a;b\n1.234;0,5\n'), [{ a: 1234, b: 0.5 }], 'another column tells the decimal mark');
  t.strictSame(await csv('a;b\n1.234;x\n', { decimal: ',' }), [{ a: 1234, b: 'x' }]);
  t.strictSame(await csv('1,2\n', { header: false }), [{ column1: 1, column2: 2 }]);
  t.strictSame(await csv('T,1\nx,y\n1,2\n', { skipLines: 1, header: true, names: ['p', 'q'], columns: ['q'] }), [
    { q: 2 },
  ]);
  t.strictSame(await csv('a\tb\n"Hi" she said\t1\n', { quote: false }), [{ a: '"Hi" she said', b: 1 }]);
});

t.test('layouts that could lose rows in silence', async (t) => {
  const cities = await csv('name,city,,\nAnn,Rome,,\nBob,Oslo,,check this\nCy,Bern,,\n');
  t.strictSame(
    cities.map(({ city }) => city),
    ['Rome', 'Oslo', 'Bern'],
    'a note beside the table',
  );
  t.strictSame(
    await csv('"a","b"\n"r1",1,2\n"r2",3,4\n').then(([row]) => row),
    { column1: 'r1', a: 1, b: 2 },
    "R's row names",
  );
  t.strictSame(await csv('"a", "b"\n1, "x ""y"""\n'), [{ a: 1, b: 'x "y"' }], 'quotes after a space');
  t.strictSame(await csv('a,b\n101 202,+14155550123\n'), [{ a: '101 202', b: '+14155550123' }]);
  await refused(t, 'ham\thello\nspam\tfree\n', /needs header: false/, { names: ['label', 'text'] });
  await refused(t, '1.0e+00 2.0e+00\n3.0e+00 4.0e+00\n', /apart by spaces/);
  await refused(t, '1::1193::5\n1::661::3\n', /apart by spaces or ::/);
  const swapped = Dataset.csv([file('a,b\n1,2'), file('b,a\n2,1')], { header: true, names: ['p', 'q'] });
  t.strictSame(await all(swapped), new Array(2).fill({ p: 1, q: 2 }));
  for (const splitBytes of [undefined, 500]) {
    const path = file(
      `a,b\n${range(500)
        .map((at) => (at === 200 ? '200,"oops' : `${at},x`))
        .join('\n')}`,
    );
    await t.rejects(async () => all(Dataset.csv(path, { splitBytes }).ignoreErrors()), /quote that is never closed/);
  }
});

t.test('types, defaults and missing values', async (t) => {
  const text = 'a,b,c,d\n007,,NA,1\n8,true,x,-999\n';
  t.strictSame(await csv(text), [
    { a: '007', b: null, c: 'NA', d: 1 },
    { a: '8', b: true, c: 'x', d: -999 },
  ]);
  t.strictSame(
    await csv(text, { types: { a: 'number', d: 'bigint' }, defaults: { b: false, d: 0 }, missing: ['-999'] }),
    [
      { a: 7, b: false, c: 'NA', d: 1n },
      { a: 8, b: true, c: 'x', d: 0n },
    ],
  );
  t.strictSame(await csv(`a\n${'9'.repeat(25)}\n1\n`), [{ a: '9'.repeat(25) }, { a: '1' }], 'past 64 bits');
  await refused(t, text, /name the column "e"/, { types: { e: 'number' } });
  await refused(t, text, /Expected a number for "d"/, { defaults: { d: 'none' } });
  await refused(t, text, /Column "c" of the row at byte 18 of .* has "x"/, { types: { c: 'number' } });
  await refused(t, text, /Unknown option "sep"/, { sep: ';' });
  t.throws(() => Dataset.csv('a.csv', 'b.csv'), /all paths in one list/);

  const doubtful = ['a\n1\n2\n3\nx\ny\n', 'Title\na,b\n1,2', `a,late\n${'1,\n'.repeat(1000)}`];
  const script = `${JSON.stringify(doubtful.map((content) => file(content)))}.map(require('tensorfeed').Dataset.csv)`;
  t.match(
    spawnSync(process.execPath, ['-e', script], { encoding: 'utf8' }).stderr.split('\n'),
    [/"a" as text, as it has "x"/, /takes "a,b" for the header/, /no value of "late"/],
    'what may be meant otherwise gives a notice',
  );
});

t.test('numbers are read exactly', async (t) => {
  const digits = fc.stringMatching(/^-?[1-9]\d{0,8}\.\d{1,12}(e-?\d{1,2})?$/);
  const texts = fc.sample(digits, { numRuns: 3000, seed: 1 });
  t.strictSame(
    (await csv(`x\n${texts.join('\n')}`)).map(({ x }) => x),
    texts.map(Number),
  );
});

t.test('files are matched by column name', async (t) => {
  const paths = [file('a,b\n1.5,x\n'), file(''), file('Title\nb;a\ny;2,5\n'), file('a,b,c\n3,z,0\n')];
  const rows = [
    { a: 1.5, b: 'x' },
    { a: 2.5, b: 'y' },
    { a: 3, b: 'z' },
  ];
  t.strictSame(await all(Dataset.csv(paths, { columns: ['a', 'b'] })), rows);
  t.throws(() => Dataset.csv(paths), /has "a", "b", "c". Choose those that all files have/);
});

t.test('a bad row fails alone', async (t) => {
  const path = file('a,b\n1,2\n3\n4,5,6\n"7"x,8\n9,10\n11,"12\n');
  for (const options of [{}, { splitBytes: 2 }]) {
    const dataset = Dataset.csv(path, { header: true, ...options });
    const { elements, error } = await untilFailure(dataset);
    t.strictSame(elements, [{ a: 1, b: 2 }]);
    t.match(error.message, `The row at byte 8 of ${path} has 1 cells`);
    t.strictSame(await all(dataset.ignoreErrors()), [
      { a: 1, b: 2 },
      { a: 9, b: 10 },
    ]);
  }
  await t.rejects(async () => csv(`a,b\n1,2\n3,"${'x\n'.repeat(100)}`, { maxRecordBytes: 64 }), {
    code: 'RESOURCE_EXHAUSTED',
    message: /byte 8 of .* limit of 64 bytes. A quote may have been left open/,
  });
});

t.test("a column's type is the same in every split", async (t) => {
  const lines = range(110_000).map((at) => `${at},${'x'.repeat(120)}`);
  const withId = (at, id) => Dataset.csv(file(`id,pad\n${lines.with(at, `${id},x`).join('\n')}`), { indexed: false });
  t.strictSame((await all(withId(109_999, '007').take(1)))[0].id, '0', 'a sample takes in the end of a large file');
  for (const [id, reason] of [
    ['007', 'leading zeros'],
    ['9007199254740993', 'would round'],
    ['A7', 'not a number'],
  ]) {
    const { elements, error } = await untilFailure(withId(2500, id).map(({ id }) => typeof id));
    t.strictSame([elements.length, new Set(elements)], [2500, new Set(['number'])]);
    t.match(
      error.message,
      new RegExp(`"${id}", which.*${reason}.*types: { "id": 'string' }`),
      'and what it missed fails',
    );
  }
});

t.test('splits of any size give the rows of the whole file', async (t) => {
  const cell = fc.string({ unit: fc.constantFrom('a', 'é', ',', '"', '\n', '\r', '","', '"\n"'), maxLength: 4 });
  const table = fc.array(fc.tuple(cell, cell, fc.boolean(), fc.constantFrom('\n', '\r\n', '\r')), { maxLength: 30 });
  const property = fc.asyncProperty(table, fc.integer({ min: 1, max: 80 }), async (rows, splitBytes) => {
    const written = (text, always) => (always || /^"|[,\r\n]/.test(text) ? quoted(text) : text);
    const filled = rows.filter(([a, b]) => a + b !== '');
    const text = `x,y\n${filled.map(([a, b, always, end]) => `${written(a, always)},${written(b, always)}${end}`).join('')}`;
    const found = await csv(text, {
      splitBytes,
      maxRecordBytes: 48,
      types: 'string',
      delimiter: ',',
      skipLines: 0,
      header: true,
    });
    return JSON.stringify(found) === JSON.stringify(filled.map(([x, y]) => ({ x, y })));
  });
  await t.resolves(fc.assert(property, cases(300)));
});

t.test('a split begins at the same row, whatever is known of bytes without quotes', async (t) => {
  const dialect = { delimiter: ',', quote: true };
  // The stretches, and the longest row, pass the first window of 16 KiB.
  const stretch = fc.integer({ min: 0, max: 9000 }).map((rows) => '12,345\r\n'.repeat(rows));
  const cell = fc.integer({ min: 0, max: 4000 }).map((lines) => `1,"${'a,b\n'.repeat(lines)}"\n`);
  const texts = fc.array(fc.oneof(stretch, stretch, cell), { minLength: 1, maxLength: 5 });
  const property = fc.property(texts, fc.integer({ min: 3000, max: 30_000 }), fc.nat(), (parts, splitBytes, turn) => {
    const reader = inMemory('table.csv', Buffer.from(parts.join('')));
    const [splits, unquoted] = [Math.ceil(reader.bytes / splitBytes), new Unquoted()];
    for (const at of range(splits)) {
      const from = ((at + turn) % splits) * splitBytes;
      const asked = [reader, dialect, 40_000, from, Math.min(from + splitBytes, reader.bytes)];
      assert.equal(rowBoundary(...asked, unquoted), rowBoundary(...asked));
    }
  });
  t.doesNotThrow(() => fc.assert(property, cases(100)));
});

t.test('rows that are read in place give what the parser gives', async (t) => {
  const { of } = PlainRows;
  t.teardown(() => (PlainRows.of = of));
  let plain = 0;
  const counted = (...args) => {
    const rows = of.apply(PlainRows, args);
    if (rows) plain++;
    return rows;
  };
  const odd = fc.string({ unit: fc.constantFrom(...'"",;.-017 ae\n\ré\ufeff'), maxLength: 5 });
  const number = fc.oneof(fc.stringMatching(/^-?\d{0,9}\.?\d{0,9}$/), fc.constantFrom('NA', '1e3', '"2.5"', ' 4'));
  const text = fc.oneof(
    fc.stringMatching(/^[a-c "é]{0,4}$/),
    odd.map((cell) => `"${cell.replaceAll('"', '""')}"`),
  );
  const mostly = (usual) => fc.oneof({ arbitrary: usual, weight: 30 }, odd);
  const rows = fc.array(fc.tuple(mostly(text), mostly(number), mostly(text)), { minLength: 1, maxLength: 3 });
  const property = fc.asyncProperty(rows, fc.boolean(), async (cells, quote) => {
    const path = file(`s,n,u\nx,1,y\n${cells.join('\n')}`);
    const options = { delimiter: ',', header: true, quote, types: { s: 'string', n: 'number', u: 'string' } };
    const outcomeWith = async (reader) => {
      PlainRows.of = reader;
      const { elements, error } = await untilFailure({
        [Symbol.asyncIterator]: () => Dataset.csv(path, options).iterator(),
      });
      return [elements, error?.message];
    };
    assert.deepEqual(await outcomeWith(counted), await outcomeWith(() => undefined));
  });
  await t.resolves(fc.assert(property, cases(300)));
  t.ok(plain > 50, `${plain} were read in place`);
});
