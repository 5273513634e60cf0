import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { plan } from '../../../dist/engine/plan/plan.js';
import { graphOf } from '../../../dist/graph/node.js';
import { pull, read, stateAfter } from '../../dataset/helpers.mjs';
import { seededRandom } from '../../servers/helpers.mjs';
import { range, sorted, startCluster } from '../../support/service.mjs';
import { all, fileMaker } from '../helpers.mjs';
import { canonicalRows, firstDifference, needsPyarrow, pyarrowFiles, pyarrowRows } from './helpers.mjs';

const [made, write] = [pyarrowFiles(t), fileMaker(t)];
const sales = (options) => Dataset.parquet(made('sales.parquet'), options);
const idsOf = (dataset) => dataset.map(({ id }) => Number(id)).toArray();
const rowGroupsOf = (dataset) => plan(graphOf(dataset)).units;

t.test('batches are columns, and lists are padded', needsPyarrow, async (t) => {
  const [batch] = await sales({ columns: ['user', 'id', 'region'] })
    .batch(250)
    .take(1)
    .toArray();
  t.strictSame(Object.keys(batch), ['user', 'id', 'region']);
  t.strictSame(
    [batch.id, batch.region, batch.user.age, batch.user.vip].map(({ dtype, shape }) => `${dtype} ${shape}`),
    ['int64 250', 'string 250', 'float64 250', 'bool 250'],
  );
  t.strictSame(
    await all(
      sales({ columns: ['tokens'] })
        .paddedBatch(3)
        .take(1),
    ),
    [
      {
        tokens: [
          [0, 0],
          [0, 0],
          [0, 1],
        ],
      },
    ],
  );
  await t.rejects(
    sales({ columns: ['price'] })
      .batch(10)
      .toArray(),
    /"price" is a number in one and null in another/,
  );
});

t.test('files may order their columns as they like, but must have the same', needsPyarrow, async (t) => {
  const withSales = (name, options) => Dataset.parquet([made('sales.parquet'), made(name)], options);
  const rows = await withSales('reversed.parquet').toArray();
  t.strictSame([rows.length, Object.keys(rows[1099]), rows[1099].id], [1100, Object.keys(rows[0]), 1099n]);
  t.throws(
    () => withSales('fewer.parquet'),
    /Only one of .*sales.parquet and .*fewer.parquet has the column "day".*"columns"/,
  );
  t.throws(() => Dataset.parquet([made('fewer.parquet'), made('sales.parquet')]), /has the column "day"/);
  t.strictSame(await idsOf(withSales('fewer.parquet', { columns: ['id'] })), range(1100));
  t.throws(
    () => withSales('text-ids.parquet'),
    /Column "id" is string in .*text-ids.parquet, and int64 in the files before/,
  );
  t.throws(() => sales({ columns: ['prize'] }), /has no column "prize". Its columns are id, price/);
});

t.test('folders name columns', needsPyarrow, async (t) => {
  t.equal(firstDifference(await canonicalRows(Dataset.parquet(made('hive'))), pyarrowRows(made('hive'))[0]), undefined);
  const chosen = Dataset.parquet(made('hive/**/*.parquet'), {
    columns: ['n'],
    where: [
      ['year', '>', 2024],
      ['shop', '==', 'a/b'],
    ],
  });
  t.equal(rowGroupsOf(chosen), 1);
  t.strictSame(
    await all(chosen),
    range(60)
      .filter((n) => n % 6 === 3)
      .map((n) => ({ n })),
  );
  t.strictSame(await all(Dataset.parquet(made('hive'), { where: [['year', '==', 1999]] })), []);
  t.equal((await all(Dataset.parquet(made('hive'), { columns: ['shop'], where: [['shop', '==', null]] }))).length, 20);
});

t.test(
  "a folder above the table gives a column only on request, and never overrules the file's",
  needsPyarrow,
  async (t) => {
    const run = (options) => all(Dataset.parquet(made('seed=1/lr=0.1'), options));
    t.strictSame(await run(), [{ seed: 1 }, { seed: 2 }, { seed: 3 }]);
    t.strictSame(
      await run({
        where: [
          ['lr', '==', '0.1'],
          ['seed', '>', 2],
        ],
      }),
      [{ seed: 3 }],
    );
    t.strictSame(await run({ columns: ['lr'], where: [['seed', '==', 2]] }), [{ lr: '0.1' }]);
    const twice = Dataset.parquet([made('seed=1'), made('seed=1/lr=0.1')], { where: [['seed', '==', 2]] });
    t.strictSame(await all(twice), [
      { seed: 2, lr: '0.1' },
      { seed: 2, lr: '0.1' },
    ]);
    const years = Dataset.parquet([made('hive/year=2024'), made('hive/year=2025')]);
    t.strictSame(Object.keys((await all(years))[0]), ['n', 'year', 'shop']);
  },
);

t.test('a large dictionary is read only if it is wanted, and then not for each few rows', needsPyarrow, async (t) => {
  const bytesFor = async (columns) => {
    const { ranges } = await graphOf(Dataset.arrow(made('words.arrow'), { columns })).data.load();
    return ranges.toArray().reduce((sum, [start, end]) => sum + end - start, 0);
  };
  t.ok((await bytesFor(['n'])) < 300_000);
  t.ok((await bytesFor(['word'])) < 1.5 * statSync(made('words.arrow')).size);
  t.strictSame(await all(Dataset.arrow(made('words.arrow')).batch(1_999_999).skip(1)), [
    { word: [`word ${'199999'.padStart(20, '0')}`], n: [false] },
  ]);
});

t.test('lists are whole where large pages and blocks end at different rows', needsPyarrow, async (t) => {
  const rows = await Dataset.parquet(made('long-lists.parquet')).toArray();
  t.strictSame(
    rows.map(({ tokens }) => tokens.shape[0]),
    range(8000).map((row) => ((row + 1) * 37) % 400),
  );
  let next = 0;
  t.ok(rows.every(({ tokens }) => tokens.data.every((token) => token === next++)));
});

t.test('the few rows that pass hold no memory of those that do not', needsPyarrow, async (t) => {
  const few = Dataset.parquet(made('images.parquet'), { where: [['n', 'in', [3, 500]]] });
  const held = few.shuffle({ bufferSize: 10 }).map(({ image }) => image.data.buffer.byteLength);
  t.strictSame(
    (await held.toArray()).map((bytes) => bytes < 100_000),
    [true, true],
  );
});

t.test('a shuffle mixes row groups, and can begin anywhere in one', needsPyarrow, async (t) => {
  const batches = await Dataset.parquet(made('sorted.parquet'), { columns: ['label'] })
    .shuffle(1000)
    .batch(100)
    .toArray();
  t.ok(batches.every(({ label }) => new Set(label.data).size > 30));
  for (const version of ['1.0', '2.0']) {
    const rows = Dataset.parquet(made(`sorted-${version}.parquet`)).map(
      (row, { index }) => `${index} ${Object.values(row)}`,
    );
    // Only a file of hundreds of megabytes would be cut so by itself.
    const strips = { cut: { perGroup: 7 }, groups: 2, splits: 3, turn: 2, windowRows: 500 };
    const args = { seed: 1, bufferSize: 1, reshuffleEachIteration: true, strips };
    const shuffled = await Dataset.fromGraph({ op: 'shuffle', inputs: [graphOf(rows)], args }).toArray();
    t.equal(shuffled.sort().join(), (await rows.toArray()).sort().join(), version);
  }
});

t.test('where skips the row groups that cannot pass', needsPyarrow, async (t) => {
  for (const [where, groups, ids] of [
    [[['id', '>=', 950]], 1, range(1000, 950)],
    [[['id', 'in', [5, 777n]]], 2, [5, 777]],
    [
      [
        ['region', '!=', 'east'],
        ['id', '<', 300],
      ],
      2,
      range(300, 100),
    ],
    [[['day', '<', new Date('2026-01-03')]], 1, range(20)],
    [[['user.age', '=', 49]], 1, range(1000, 980)],
    [[['price', '>', Infinity]], 0, []],
  ]) {
    t.equal(rowGroupsOf(sales({ where })), groups, where.join(' '));
    t.strictSame(await idsOf(sales({ where, columns: ['id'] })), ids);
  }
});

t.test('where gives what a filter gives, in every format', needsPyarrow, async (t) => {
  const rows = (await sales().toArray()).map(({ id, price, region }) => ({ id: Number(id), price, region }));
  const csv = write(
    `id,price,region\n${rows.map(({ id, price, region }) => `${id},${price ?? ''},${region}\n`).join('')}`,
  );
  const lines = write(rows.map((row) => `${JSON.stringify(row)}\n`).join(''));
  const sources = {
    parquet: (where) => sales({ where, columns: ['id'] }),
    arrow: (where) => Dataset.arrow(made('sales.arrow'), { where }),
    csv: (where) => Dataset.csv(csv, { where, columns: ['id'] }),
    'streamed csv': (where) => Dataset.csv(csv, { where, splitBytes: 3000 }),
    jsonLines: (where) => Dataset.jsonLines(lines, { where }),
  };
  const random = seededRandom(2);
  const pick = (items) => items[Math.floor(random() * items.length)];
  const TESTS = {
    '<': (a, b) => a < b,
    '<=': (a, b) => a <= b,
    '>': (a, b) => a > b,
    '>=': (a, b) => a >= b,
    '==': (a, b) => a === b,
    '!=': (a, b) => a !== b,
    in: (a, b) => b.includes(a),
    'not in': (a, b) => !b.includes(a),
  };
  const passes = (value, operator, bound) =>
    value === null || Number.isNaN(value)
      ? ['==', 'in'].includes(operator) && [bound].flat().includes(null)
      : TESTS[operator](value, bound);
  const wrong = [];
  for (let round = 0; round < 80; round++) {
    const where = range(pick([1, 2])).map(() => {
      const [column, operator] = [pick(['id', 'price', 'region']), pick(Object.keys(TESTS))];
      // The first and last of a row group are where a test goes wrong.
      const value = () =>
        /[<>]/.test(operator) || random() < 0.8 ? rows[100 * pick(range(10)) + pick([0, 50, 99])][column] : null;
      return [column, operator, operator.endsWith('in') ? range(pick([0, 1, 3])).map(value) : value()];
    });
    const expected = rows
      .filter((row) => where.every(([column, ...test]) => passes(row[column], ...test)))
      .map(({ id }) => id)
      .join();
    for (const [name, source] of Object.entries(sources))
      if ((await idsOf(source(where))).join() !== expected) wrong.push(`${name} ${JSON.stringify(where)}`);
  }
  t.strictSame(wrong, []);
  t.strictSame(await all(sources.csv([['region', '==', 'west']]).take(1)), [{ id: 200 }]);
});

t.test('a mistake in where is an error, and never an empty dataset', async (t) => {
  const [csv, lines] = [write('n,word\n1,a\n2,b\n'), write('{"n":1,"at":{"x":2}}\n{"n":"2"}\n{}\n')];
  t.throws(() => Dataset.csv(csv, { where: ['n', '>', 1] }), /a list of conditions, as in \[\[/);
  t.throws(() => Dataset.csv(csv, { where: [['n', '=>', 1]] }), /one of '==', '!='/);
  t.throws(() => Dataset.csv(csv, { where: [['n', 'in', 1]] }), /Expected a list/);
  t.throws(() => Dataset.csv(csv, { where: [['n', '<', null]] }), /something other than null/);
  t.throws(() => Dataset.csv(csv, { where: [['m', '>', 1]] }), /names "m", but the columns are n, word/);
  t.throws(() => Dataset.csv(csv, { where: [['n', '==', '1']] }), /a value to compare with float64 for "n"/);
  t.throws(() => Dataset.jsonLines(lines, { where: [['m', '>', 1]] }), /names "m", which no row of a sample has/);
  await t.rejects(
    Dataset.jsonLines(lines, { where: [['n', '>', 0]] }).toArray(),
    /byte 21 .* a value to compare with "2" for "n"/,
  );
  t.strictSame(await all(Dataset.jsonLines(lines, { where: [['at.x', '==', 2n]] })), [{ n: 1, at: { x: 2 } }]);
});

t.test('workers give the same, and a state resumes', needsPyarrow, async (t) => {
  const { target: service } = await startCluster(t, { workers: 2 });
  for (const source of [sales, (options) => Dataset.arrow(made('sales.arrow'), options)]) {
    const batches = source({ columns: ['id', 'tokens'], where: [['price', '!=', null]] })
      .shuffle({ seed: 1, bufferSize: 64 })
      .paddedBatch(32);
    const expected = await read(batches);
    t.strictSame(await read(batches.distribute({ service })), expected);
    const resume = await stateAfter(batches.distribute({ service }), 11);
    t.strictSame(await pull(batches.distribute({ service }).iterator({ resume })), expected.slice(11));
  }
  const parts = Object.values(sales().split({ a: 0.5, b: 0.5 }));
  t.strictSame(sorted((await Promise.all(parts.map(idsOf))).flat()), range(1000));
  const inWest = await idsOf(sales({ where: [['region', '==', 'west']] }).split({ a: 0.5, b: 0.5 }).a);
  t.strictSame(
    inWest,
    (await idsOf(parts[0])).filter((id) => Math.floor(id / 100) % 3 === 2),
    'where moves no row to another part',
  );
});

t.test('inspect tells the formats', needsPyarrow, (t) => {
  const paths = ['sales.parquet', 'sales.arrow', 'kinds/dense.arrows', 'hive'].map(made);
  const reports = JSON.parse(execFileSync(process.execPath, ['dist/cli/main.js', 'inspect', '--json', ...paths]));
  t.strictSame(
    reports.map(({ format, count }) => `${format} ${count}`),
    ['parquet 1000', 'arrow 1000', 'arrow 117', 'parquet 60'],
  );
  t.end();
});
