// Every type, codec and encoding gives what pyarrow reads.
import { readdirSync, readFileSync } from 'node:fs';
import { basename } from 'node:path';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { seededRandom } from '../../servers/helpers.mjs';
import { all, fileMaker, needsPublicFiles, publicFile, untilFailure } from '../helpers.mjs';
import { canonicalRows, firstDifference, needsPyarrow, pyarrowFiles, pyarrowRows } from './helpers.mjs';

const [made, write] = [pyarrowFiles(t), fileMaker(t)];
const open = (path, options) => (path.endsWith('.parquet') ? Dataset.parquet : Dataset.arrow)(path, options);

async function compare(t, paths) {
  const expected = pyarrowRows(...paths);
  for (const [at, path] of paths.entries()) {
    // pyarrow misreads this day in the year 290,000, which the file's makers give.
    if (path.endsWith('int96_from_spark.parquet')) expected[at][5].a = 'bigint 9089380393200000000';
    t.equal(open(path).cardinality(), expected[at].length);
    t.equal(firstDifference(await canonicalRows(open(path)), expected[at]), undefined, basename(path));
  }
}

t.test('files that pyarrow writes', needsPyarrow, (t) =>
  compare(
    t,
    readdirSync(made('kinds')).map((name) => made(`kinds/${name}`)),
  ),
);

t.test('files of other writers', { skip: needsPyarrow.skip || needsPublicFiles.skip }, (t) => {
  const names = readdirSync(publicFile('parquet')).filter((name) => name.endsWith('.parquet'));
  return compare(
    t,
    names.map((name) => publicFile('parquet', name)),
  );
});

t.test('files that Polars writes', needsPyarrow, (t) =>
  compare(
    t,
    ['polars.arrow', 'polars-sink.arrow'].map((name) => `${import.meta.dirname}/fixtures/${name}`),
  ),
);

t.test('each column can be read alone', needsPyarrow, async (t) => {
  for (const name of ['kinds/zstd.arrows', 'kinds/sparse.arrow', 'kinds/older.parquet']) {
    const rows = await canonicalRows(open(made(name)));
    const differences = [];
    for (const column of Object.keys(rows[0])) {
      const alone = await canonicalRows(open(made(name), { columns: [column] }));
      differences.push(
        firstDifference(
          alone,
          rows.map((row) => ({ [column]: row[column] })),
        ),
      );
    }
    t.strictSame(differences.filter(Boolean), [], name);
  }
});

t.test("an Arrow stream's dictionary may be replaced, or grow, from split to split", needsPyarrow, async (t) => {
  const wordsIn = (name) =>
    Dataset.arrow(made(name), { columns: ['word'] })
      .map(({ word }) => word)
      .toArray();
  t.strictSame(await wordsIn('replaced.arrows'), [...'baacdd']);
  t.strictSame(await wordsIn('grown.arrows'), [...'bacada']);
});

t.test('what cannot be read names its column and type, and the others can be', needsPyarrow, async (t) => {
  const path = made('odd.arrow');
  t.throws(() => Dataset.arrow(path), {
    code: 'UNIMPLEMENTED',
    message: /Column "span" of .*odd.arrow has the type Interval.*"columns"/,
  });
  t.throws(() => Dataset.arrow(path, { columns: ['either'] }), /"either" .* Union/);
  t.strictSame(await all(Dataset.arrow(path, { columns: ['last', 'n'] })), [{ last: 'z', n: 1 }]);
});

t.test('a file of another kind, or cut short, is refused by name', needsPyarrow, (t) => {
  for (const [name, source] of [
    ['sales.parquet', Dataset.parquet],
    ['sales.arrow', Dataset.arrow],
  ]) {
    t.throws(() => source(write(readFileSync(made(name)).subarray(0, -3), name)), {
      code: 'DATA_LOSS',
      message: `${name} is damaged: it is cut short`,
    });
    t.throws(() => source(write('a,b\n1,2\n3,4\n')), {
      code: 'INVALID_ARGUMENT',
      message: /is not an? (Parquet|Arrow) file.*starts with/,
    });
    t.throws(() => source(write('')), { code: 'INVALID_ARGUMENT', message: /it is empty/ });
  }
  t.throws(() => Dataset.arrow(write(readFileSync(made('kinds/dense.arrows')).subarray(0, -100))), /cut short/);
  t.throws(() => Dataset.parquet(write('version https://git-lfs.github.com/spec/v1\n')), /git lfs pull/);
  t.end();
});

t.test('a damaged page costs the rest of its row group, and says where', needsPyarrow, async (t) => {
  const bytes = readFileSync(made('sales.parquet'));
  bytes[100] ^= 1;
  const rows = Dataset.parquet(write(bytes, 'flipped.parquet'));
  t.match((await untilFailure(rows)).error, {
    code: 'DATA_LOSS',
    message: /flipped.parquet is damaged: in column "id", a page does not match its checksum/,
  });
  t.equal((await rows.ignoreErrors().toArray()).length, 900);
});

t.test('any damage gives rows or a clear error, and ends', needsPyarrow, async (t) => {
  const random = seededRandom(1);
  const outcomes = new Map();
  for (const name of ['kinds/snappy-1.0.parquet', 'kinds/encodings.parquet', 'kinds/sparse.arrow']) {
    const sound = readFileSync(made(name));
    for (let round = 0; round < 60; round++) {
      const bytes = Buffer.from(sound);
      for (let flip = 0; flip < 6; flip++) bytes[Math.floor(random() * bytes.length)] ^= 1 << Math.floor(8 * random());
      const reading = (async () => open(write(bytes, basename(name))).toArray())();
      const outcome = await reading.then(
        () => 'rows',
        (error) => (error.message.includes(basename(name)) ? error.code : error.stack),
      );
      outcomes.set(outcome, (outcomes.get(outcome) ?? 0) + 1);
    }
  }
  t.strictSame(
    [...outcomes.keys()].filter(
      (outcome) => !['rows', 'DATA_LOSS', 'INVALID_ARGUMENT', 'UNIMPLEMENTED'].includes(outcome),
    ),
    [],
  );
  t.ok(outcomes.get('DATA_LOSS') > 50, [...outcomes].join(' '));
});
