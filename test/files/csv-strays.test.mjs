// What is not data in a table: stray quotes, stray words, errors of formulas, and rows of totals.
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { range, startCluster } from '../support/service.mjs';
import { all, fileMaker, PACKERS, untilFailure } from './helpers.mjs';

const file = fileMaker(t);
const { target: service } = await startCluster(t);
const csv = async (text, options) => all(Dataset.csv(file(text), options));
const refused = (t, text, message, options) =>
  t.rejects(csv(text, options), { code: 'INVALID_ARGUMENT', message }, String(message));
const lines = (...rows) => `${rows.flat().join('\n')}\n`;

/** Indexed, in splits and compressed, which must agree. */
async function readsAs(t, text, expected, name, options) {
  const found = [
    csv(text, options),
    csv(text, { splitBytes: text.length < 1000 ? 37 : 3700, ...options }),
    csv(PACKERS.gzip(text), options),
  ];
  t.strictSame(await Promise.all(found), [expected, expected, expected], name);
}

const column = async (cells, options) =>
  (
    await csv(
      lines(
        'id,x',
        cells.map((cell, at) => `${at},${cell}`),
      ),
      { header: true, ...options },
    )
  ).map(({ x }) => x);

/** Over 8 MiB, so that the rows from 4,450 to 4,550 are in no sample, and compressed its end is not. */
const LARGE = range(9000).map((id) => [id, `w${id}`, 'x'.repeat(1000), id % 5]);
const large = (rows, delimiter) =>
  lines(
    ['id', 'word', 'pad', 'n'].join(delimiter),
    rows.map((row) => row.join(delimiter)),
  );

t.test('stray quotes around whole rows are an error that names the option', async (t) => {
  for (const [delimiter, strays] of [
    ['\t', { 5: '"', 7: '"' }],
    ['\t', { 5: '"Hi', 6: 'you"' }],
    ['\t', { 0: '"', 3: '"', 4: '"', 19: '"' }],
    [',', { 5: '"big', 9: '12"' }],
  ]) {
    const rows = range(20).map((id) => ({ id, token: strays[id] ?? `w${id}`, tag: id % 3 }));
    const text = lines([['id', 'token', 'tag'], ...rows.map(Object.values)].map((row) => row.join(delimiter)));
    await readsAs(t, text, rows, JSON.stringify(strays), { quote: false });
    await refused(t, text, /quotes around what look like \d+ rows.*quote: false/);
  }
  const sentences = 'word\ttag\nHe\tPRP\n"\tQ\nYes\tUH\n\nNo\tUH\n"\tQ\n';
  await refused(t, sentences, /look like 4 rows/);
});

t.test('a valid quoted cell never becomes rows', async (t) => {
  for (const [delimiter, cell] of [
    [',', 'scores:\n1,5\n2,7\n3,9'],
    ['\t', '10\n30\t40'],
  ]) {
    const text = lines(['id,text', '1,hello', '2,CELL', '3,bye'])
      .replaceAll(',', delimiter)
      .replace('CELL', `"${cell}"`);
    await refused(t, text, /multiline: true/);
    const rows = ['hello', cell, 'bye'].map((text, at) => ({ id: at + 1, text }));
    await readsAs(t, text, rows, cell, { multiline: true });
  }
});

t.test('stray quotes that may be meant are an error, which is not ignored', async (t) => {
  const mixed = 'id\ttext\n1\t"whole"\n2\t"open\n3\tx\n4\tshut"\n';
  await refused(t, mixed, /line 3, byte 18 of .* look like 3 rows.*quote: false.*multiline: true/);
  t.strictSame((await csv(mixed, { multiline: true }))[1], { id: 2, text: 'open\n3\tx\n4\tshut' });
  await refused(t, 'a,b,c\n1,"x, y",2\n2,"p,3\n3,q,4\n4,r",5\n', /look like 3 rows/);
  const acrossColumns = 'a\tb\tc\nx\t"y\tz\nx\ty\tz\nx\ty\tz"\n';
  await t.rejects(all(Dataset.csv(file(acrossColumns), { types: 'string' }).ignoreErrors()), /look like 3 rows/);

  const text = large(LARGE.with(4500, [4500, '"', 'x', 0]).with(4501, [4501, '"', 'x', 1]), '\t');
  for (const dataset of [Dataset.csv(file(text)), Dataset.csv(file(text), { indexed: false }).distribute({ service })])
    await t.rejects(all(dataset.ignoreErrors()), /line 4502, .* look like 2 rows/, 'beyond the sample');
});

t.test('cells of several lines stay cells', async (t) => {
  const tables = {
    addresses: [',', ['Ann', '12 Main St\nApt 2, floor 3\nSpringfield, IL'], ['Bob', '1 High St\nLeeds, UK']],
    prose: [',', [1, 'costs\nabout 1,000'], [2, 'x']],
    code: ['\t', ['f', 'f() {\n\ta();\n\tb(); }'], ['g', 'x']],
    'beside other quoted cells': ['\t', ['p', 'one\ntwo\tthree'], ['q', 'one\ntwo']],
    'in every row': [',', ...range(5).map((at) => [at, `point\n${at},2`])],
  };
  for (const [name, [delimiter, ...rows]] of Object.entries(tables)) {
    const cellOf = (cell) => (/\n/.test(cell) ? `"${cell}"` : cell);
    const text = lines([['a', 'b'], ...rows].map((row) => row.map(cellOf).join(delimiter)));
    await readsAs(
      t,
      text,
      rows.map(([a, b]) => ({ a, b })),
      name,
    );
  }
});

t.test("a spreadsheet's error is a missing value", async (t) => {
  const errors = [
    '#DIV/0!',
    '#N/A',
    '#VALUE!',
    '#REF!',
    '#NAME?',
    '#NUM!',
    '#NULL!',
    '#SPILL!',
    '#WERT!',
    '#NV',
    '#¡DIV/0!',
    '#ЗНАЧ!',
    'Err:502',
  ];
  t.strictSame(await column([...errors, 1.5]), [...errors.map(() => NaN), 1.5]);
  t.strictSame(await column([1, '#REF!', '-'], { missing: ['-'], defaults: { x: 0 } }), [1, 0, 0]);
  t.strictSame(await column(['true', '#REF!']), [true, null]);
  t.strictSame(await column(['a', '#REF!']), ['a', '#REF!'], 'but not in text');
  await readsAs(
    t,
    'a,b\n#DIV/0!,1\n2,2\n3,3\n',
    [NaN, 2, 3].map((a, at) => ({ a, b: at + 1 })),
    'in the first row',
  );
  const [late] = await all(
    Dataset.csv(file(large(LARGE.with(4500, [4500, 'w', 'x', '#NUM!']), ',')))
      .skip(4500)
      .take(1),
  );
  t.strictSame(late.n, NaN, 'beyond the sample');
});

t.test('a stray word among numbers is an error that names the cell', async (t) => {
  await refused(
    t,
    'a,b\n1,2\n2,oops\n3,4\n',
    /Column "b" has "oops" among its numbers, in the row at line 3, byte 8 .*missing: \["oops"\].*types: { "b": 'string' }/,
  );
  const every = (step, count, word, number) => range(count).map((at) => (at % step === 1 ? word(at) : number(at)));
  const strays = {
    'a word for no value': every(3, 200, () => 'refused', String),
    'dashes among few values': every(
      4,
      40,
      () => '-',
      (at) => at % 5,
    ),
    'rare words': every(150, 1500, (at) => `${at} kg`, String),
    'bounds among measurements': every(
      20,
      200,
      (at) => `<${at}`,
      (at) => at + 0.5,
    ),
    'a letter among measurements': every(100, 100, () => 'O', String),
    'a boolean': [1, 2, 'TRUE', 3],
    'among booleans': every(
      20,
      20,
      () => 'ture',
      (at) => at % 2 === 0,
    ),
  };
  for (const [name, cells] of Object.entries(strays)) await t.rejects(column(cells), /among its .* line [34],/, name);
  t.strictSame(await column([1, 2, 'oops'], { missing: ['oops'] }), [1, 2, NaN]);
  t.strictSame(await column([1, 2, 'oops'], { types: { x: 'string' } }), ['1', '2', 'oops']);

  const texts = {
    titles: ['1984', 'Dune', '300', '2012', 'Emma'],
    tickets: every(
      4,
      800,
      (at) => `PC ${at}`,
      (at) => 1000 + at,
    ),
    'cancelled invoices': every(
      50,
      1000,
      (at) => `C${at}`,
      (at) => 1000 + at,
    ),
    chromosomes: range(240).map((at) => [...range(23, 1), 'X', 'Y'][at % 24]),
    'each chromosome once': [...range(23, 1), 'X', 'Y'],
    'a rare chromosome': every(
      200,
      1000,
      () => 'X',
      (at) => 1 + (at % 22),
    ),
    'each count once': [0, 1, 2, '3+'],
    'answers, of which a few are numbers': every(20, 1000, String, (at) => (at % 2 ? 'yes' : 'no')),
    counts: range(40).map((at) => ['0', '1', '2', '3+'][at % 4]),
  };
  for (const [name, cells] of Object.entries(texts)) t.strictSame(await column(cells), cells.map(String), name);
});

t.test('amounts are read as numbers on request', async (t) => {
  const amounts = ['$5', '"-$1,200.50"', '7 €', '(3.75)', '($2)', '4-', '１２．５', 8];
  await t.rejects(column(amounts), /"\$5" among its numbers.*types: { "x": 'number' }/);
  t.strictSame(await column(amounts, { types: { x: 'number' } }), [5, -1200.5, 7, -3.75, -2, -4, 12.5, 8]);
  await t.rejects(column(['(-3)'], { types: { x: 'number' } }), /is not a number/);
});

const SHOPS = ['shop,units,price', 'north,3,1.5', 'south,4,2.5', 'east,5,3', 'west,6,1'];
const SALES = await csv(lines(SHOPS));

t.test('a row of totals is left out', async (t) => {
  const footers = {
    sums: ['Total,18,8'],
    'one sum': ['Grand Total:,18,'],
    'a sum and a mean': ['TOTAL,18,2'],
    'rounded sums': ['Summe,,8.01'],
    'after a blank row': [',,', 'Total,18,8', ',,', ''],
    'with more below': ['Total,18,8', 'Average,4.5,2', '', 'Source: the tills'],
    'above many blank rows': ['Total,18,8', ...range(6000).map(() => ',,')],
    'a subtotal': ['Subtotal,18,8'],
  };
  for (const [name, footer] of Object.entries(footers)) await readsAs(t, lines(SHOPS, footer), SALES, name);
  await readsAs(
    t,
    'id;x\n1;1.000,5\n2;2,25\nGesamt;1.002,75',
    [
      { id: 1, x: 1000.5 },
      { id: 2, x: 2.25 },
    ],
    'in a column of numbers',
  );
  t.equal((await csv(lines('shop,share', 'a,30%', 'b,30%', 'c,40%', 'Total,100%'))).length, 3, 'percentages');
  const paths = [lines(SHOPS, 'Total,18,8'), lines(SHOPS), lines(SHOPS, 'Total,18,8')].map((text) => file(text));
  for (const options of [{}, { splitBytes: 16 }])
    t.strictSame(await all(Dataset.csv(paths, options).distribute({ service })), [...SALES, ...SALES, ...SALES]);
  t.equal(Dataset.csv(paths).cardinality(), 12);
  t.equal((await csv(lines(SHOPS, 'Total,18,8'), { footer: false })).length, 5);
});

t.test('what may be a footer is an error that names the option', async (t) => {
  const lastRows = ['Total,40,20', 'Total,,', ',18,8', '2024 total,18,8', 'Totals (4 shops),18,2', 'Mean,4.5,2'];
  for (const footer of [...lastRows.map((row) => [row]), [',,', 'Source: the tills,,'], ['Total,18,8', ',5,2']]) {
    await refused(t, lines(SHOPS, footer), /at line [67], .* may be totals or a note.*footer: true.*footer: false/);
    await readsAs(t, lines(SHOPS, footer), SALES, footer.join(), { footer: true });
  }
  for (const rows of [
    ['shop,units', 'a,0', 'b,5', 'c,0', 'Total,5'],
    ['shop,gain', 'a,3', 'b,-7', 'c,4', 'Total,0'],
    ['date,shop,units', '2020-01-01,a,3', '2020-01-02,b,4', '2020-01-03,c,4', '2020-01-31,Total,11'],
    ['title,views', 'Alien,3', 'Heat,5', 'Up,1', 'Total Recall,9'],
    ['firm,staff,seat', 'Eni,3,Rome', 'BP,5,London', 'OMV,1,Vienna', 'Total,9,Paris'],
  ]) {
    await refused(t, lines(rows), /may be totals or a note/);
    t.equal((await csv(lines(rows), { footer: true })).length, 3, rows.at(-1));
  }
  const grouped = lines(SHOPS.toSpliced(3, 0, 'A Total,7,4'), 'B Total,11,4', 'Grand Total,18,8');
  await refused(t, lines(SHOPS, 'Total,18,8').repeat(2), /at line 6, .* table with subtotals/);
  await refused(t, grouped, /table with subtotals/, { footer: true });
});

t.test('footer: true takes a label for proof', async (t) => {
  for (const footer of [['Total,5,2'], ['Total sales,5,2', 'Source: the tills,,'], ['Total,5,2', 'Average,1,1']])
    await readsAs(t, lines(SHOPS, footer), SALES, footer.join(), { footer: true });
  for (const last of [['All in all,5,2'], ['Total Recall,5,2', 'Total,23,10']])
    t.equal((await csv(lines(SHOPS, last), { footer: true })).length, 5, last.join());
  await refused(t, lines(SHOPS.toSpliced(3, 0, 'Subtotal,7,4'), 'Subtotal,11,4'), /with subtotals/, { footer: true });
});

t.test("one file's totals decide nothing about another's last row", async (t) => {
  const read = async (...texts) => all(Dataset.csv(texts.map((text) => file(text))));
  const summed = lines(SHOPS, 'Total,18,8');
  for (const last of [['Total,40,20'], ['', 'far,,']])
    await t.rejects(read(summed, lines(SHOPS, last)), /may be totals or a note/);
  t.equal((await read(summed, lines(SHOPS, 'Total,5,2'))).length, 9);

  // The sample does not reach the end of the second file.
  const paths = [
    file(large([...LARGE.slice(0, 10), ['Total', '', '', 20]], ',')),
    file(PACKERS.zstd(large([...LARGE, ['Total', '', '', 99]], ','))),
  ];
  const ids = Dataset.csv(paths).map(({ id }) => id);
  await t.rejects(all(ids.distribute({ service })), /"Total,,,99", .* may be totals or a note/);
});

t.test('a last row that is data stays', async (t) => {
  for (const last of ['Total,5,2', 'Total Recall,90,70', 'All,5,2', 'far,18,8', ',5,2', 'Zed,,'])
    t.equal((await csv(lines(SHOPS, last))).length, 5, last);
  t.equal(
    (await csv(lines('sex,n', 'f,3', 'm,4', 'Total,7', 'f,5', 'm,6', 'Total,11'))).length,
    6,
    'totals as a category',
  );
  t.equal((await csv(lines('x,kind,n', '4,b,3', '3,All,0', '29,All,1', '42,All,4'))).length, 4, 'a sum by chance');
  for (const title of ['Mean Girls', 'Total Recall', 'Suma Rao'])
    t.equal((await csv(lines('id,title', '1,Alien', '2,Heat', `3,${title}`))).length, 3, `${title}, whose id is a sum`);
  const centred = range(1000).map((at) => `review ${at},${at % 2 ? 1.5 : -1.5}`);
  for (const last of ['All in all a fine film,-0.7', 'Total rubbish,-2.5', ',0.4'])
    t.equal((await csv(lines('text,score', centred, last))).length, 1001, `${last}, below scores that add up to 0`);
  t.equal((await csv(lines('word,meaning', 'add,plus', 'sub,minus', 'total,'))).length, 3, 'a list of words');
});

t.test('totals are found in a large file, or named where its end is not sampled', async (t) => {
  const text = large([...LARGE, ['Total', '', '', 18_000]], ',');
  const lastId = async (dataset) => (await all(dataset.map(({ id }) => id).distribute({ service }))).at(-1);
  for (const indexed of [true, false]) t.equal(await lastId(Dataset.csv(file(text), { indexed })), 8999);
  const packed = file(PACKERS.zstd(text));
  const { elements, error } = await untilFailure(
    Dataset.csv(packed)
      .map(({ id }) => id)
      .ignoreErrors(),
  );
  t.equal(elements.length, 9000);
  t.match(error.message, /"Total,,,18000", at line 9002, .* holds the totals of the table. Pass footer: true/);
  t.equal(await lastId(Dataset.csv(packed, { footer: true })), 8999);
});
