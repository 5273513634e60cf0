// A cache, and whatever a worker holds, gives what an uncached run would give.
import fs, { readdirSync, readFileSync, rmSync, statSync, symlinkSync, utimesSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import t from 'tap';
import { Dataset, fromDatasetId, fromModule, registerDataset } from 'tensorfeed';
import { npyBytes } from '../../files/helpers.mjs';
import { until } from '../../support/service.mjs';
import { pull, read, scratch, startCluster, stateAfter, upTo } from '../helpers.mjs';

const cluster = await startCluster(t);
const service = cluster.target;
const MIB = 1 << 20;

function filesIn(t) {
  const folder = scratch(t);
  const write = (name, content) => {
    const path = join(folder, name);
    fs.mkdirSync(dirname(path), { recursive: true });
    fs.writeFileSync(path, content);
    return path;
  };
  return { folder, write, cache: join(folder, 'cache') };
}

const WAYS = {
  'on disk': (dataset, folder) => dataset.cache(folder),
  "in a worker's memory": (dataset) => dataset.cache().distribute({ service }),
  "on a worker's disk": (dataset, folder) => dataset.cache(folder).distribute({ service }),
  'after a service': (dataset, folder) => dataset.distribute({ service }).cache(folder),
  'in the reader, before distribute()': (dataset, folder) =>
    dataset
      .filter(() => true)
      .skip(0)
      .cache(folder)
      .distribute({ service }),
  "in a task's memory": (dataset) =>
    dataset
      .filter(() => true)
      .skip(0)
      .cache()
      .distribute({ service, processingMode: 'parallel_epochs' }),
  'after tasks': (dataset, folder) => dataset.distribute({ service, processingMode: 'parallel_epochs' }).cache(folder),
  'behind another cache': (dataset, folder) => dataset.cache(join(folder, 'inner')).take(100).cache(folder),
};

const sum = (numbers) => numbers.flat().reduce((total, number) => total + Number(number), 0);
const npyOf = (values) => npyBytes('|u1', [values.length], values);
/** Of one length whatever the digit is. */
const stored = (bytes) => gzipSync(bytes, { level: 0 });
const many = (write, suffix, content) => upTo(40).map((at) => write(`parts/${100 + at}${suffix}`, content));

/** Each writes files that hold a 0, and gives a pipeline whose elements add up to it, and a way to make it a 1. */
const INPUTS = {
  'the middle of a large file'({ write }) {
    const text = (digit) => `${'0\n'.padStart(4.5 * MIB)}${digit}\n${'0\n'.padStart(4.5 * MIB)}`;
    const path = write('large.txt', text(0));
    return [() => Dataset.textLines(path).map(Number), () => write('large.txt', text(1))];
  },
  'one of many files'({ write }) {
    const paths = many(write, '.txt', '0\n');
    return [() => Dataset.textLines(paths, { indexed: false }), () => write('parts/101.txt', '1\n')];
  },
  'an edit that keeps the time of the last write'({ write }) {
    const paths = many(write, '.txt', '0\n');
    const backdate = () => utimesSync(paths[1], 1e9, 1e9);
    backdate();
    return [() => Dataset.textLines(paths), () => (write('parts/101.txt', '1\n'), backdate())];
  },
  'a link to another file with the same size and ends'({ write, folder }) {
    const link = join(folder, 'current.npy');
    const [before, after] = [0, 1].map((digit) =>
      write(`${digit}.npy`, npyOf(new Uint8Array(9 * MIB).fill(digit, 5 * MIB, 5 * MIB + 1))),
    );
    symlinkSync(before, link);
    return [
      () =>
        Dataset.npy(link)
          .skip(5 * MIB)
          .take(2),
      () => (rmSync(link), symlinkSync(after, link)),
    ];
  },
  'one of many compressed arrays'({ write }) {
    const paths = many(write, '.npy.gz', stored(npyOf(Uint8Array.of(0))));
    return [() => Dataset.npy(paths), () => write('parts/101.npy.gz', stored(npyOf(Uint8Array.of(1))))];
  },
  'one of many images'({ write, folder }) {
    many(write, '.png', Buffer.of(0));
    const images = () => Dataset.imageFolder(join(folder, 'parts')).map(({ image }) => image.data[0]);
    return [images, () => write('parts/101.png', Buffer.of(1))];
  },
  'a listed file that another program reads'({ write }) {
    const paths = many(write, '.txt', '0');
    const stamps = () => Dataset.listFiles(paths).map((path) => Number(statSync(path).mtimeMs === 1e12));
    return [stamps, () => utimesSync(paths[1], 1e9, 1e9)];
  },
  'a file of a dataset in flatMap'({ write }) {
    const path = write('lines.txt', '0\n');
    return [() => Dataset.range(1).flatMap(() => Dataset.textLines(path)), () => write('lines.txt', '1\n')];
  },
  'a new match of a glob in interleave'({ write, folder }) {
    write('parts/a.txt', '0\n');
    const lines = () => Dataset.range(1).interleave(() => Dataset.textLines(join(folder, 'parts/*.txt')).prefetch());
    return [lines, () => write('parts/b.txt', '1\n')];
  },
  'a variable of the environment'() {
    return [() => Dataset.range(1).map(() => process.env.FRESHNESS ?? 0), () => (process.env.FRESHNESS = '1'), 'local'];
  },
  "a field of a class's instance"() {
    const settings = new (class {
      #digit = 0;
      digit = () => this.#digit;
      raise = () => this.#digit++;
    })();
    return [() => Dataset.range(1).map(() => [settings][0].digit()), settings.raise, 'local'];
  },
  'a file that a function looks for'({ write, folder }) {
    const path = join(folder, 'labels/0.txt');
    return [() => Dataset.range(1).map(() => Number(fs.existsSync(path))), () => write('labels/0.txt', '')];
  },
  'a file that a function remembers'({ write }) {
    const path = write('label.txt', '0');
    const labels = (memo = {}) => Dataset.range(1).map(() => (memo.label ??= readFileSync(path, 'utf8')));
    return [labels, () => write('label.txt', '1')];
  },
  'a file that a module remembers'({ write }) {
    write('label.txt', '0');
    const module = write(
      'label.cjs',
      "let memo; exports.label = async () => (memo ??= require('fs').promises.readFile(`${__dirname}/label.txt`, 'utf8'));",
    );
    return [() => Dataset.range(1).map(fromModule(module, 'label')), () => write('label.txt', '1')];
  },
  'the working directory'({ write }) {
    const [before, after] = ['0', '1'].map((digit) => dirname(write(`${digit}/label.txt`, digit)));
    process.chdir(before);
    return [() => Dataset.range(1).map(() => readFileSync('label.txt', 'utf8')), () => process.chdir(after), 'local'];
  },
  'a file that a function reads'({ write }) {
    const path = write('label.txt', '0');
    return [() => Dataset.range(1).map(() => readFileSync(path, 'utf8')), () => write('label.txt', '1')];
  },
  'a file that a function reads after a wait'({ write }) {
    const path = write('label.txt', '0');
    const labels = () => Dataset.range(1).map(async () => (await readFile(await Promise.resolve(path))).toString());
    return [labels, () => write('label.txt', '1')];
  },
};

for (const [input, prepare] of Object.entries(INPUTS)) {
  t.test(`a change to ${input} shows`, async (t) => {
    const [files, home] = [filesIn(t), process.cwd()];
    t.teardown(() => process.chdir(home));
    const [build, change, onlyLocal] = prepare(files);
    const ways = Object.entries({ ...WAYS, 'with no cache': (dataset) => dataset.distribute({ service }) }).filter(
      ([way]) => !onlyLocal || /^(on disk|behind)/.test(way),
    );
    for (const expected of [0, 1]) {
      for (const [way, keep] of ways)
        t.equal(sum(await read(keep(build(), join(files.cache, way)))), expected, `${way}, ${expected}`);
      if (expected === 0) change();
    }
  });
}

t.test('what has not changed is not made again', async (t) => {
  const { write, folder, cache } = filesIn(t);
  const paths = many(write, '.txt', '0\n');
  const temporary = join(folder, 'temporary');
  const pipelines = {
    'many files': () => Dataset.textLines(paths),
    'files in flatMap': () => Dataset.range(2).flatMap(() => Dataset.textLines(join(folder, 'parts/*.txt'))),
    'a scratch file that is used again': () =>
      Dataset.range(30).map((x) => (fs.writeFileSync(temporary, '.'.repeat(x)), readFileSync(temporary, 'utf8'))),
    'a scratch file': () =>
      Dataset.range(3).map((x) => {
        const path = `${temporary}${x}`;
        fs.writeFileSync(path, String(x));
        const text = readFileSync(path, 'utf8');
        rmSync(path);
        return text;
      }),
  };
  for (const [name, build] of Object.entries(pipelines)) {
    for (const [way, keep] of Object.entries(WAYS)) {
      const timed = () =>
        read(
          keep(
            build().map(() => process.hrtime.bigint()),
            join(cache, way),
          ),
        );
      t.strictSame(await timed(), await timed(), `${name}, ${way}`);
    }
  }
});

t.test('code that a function imports by a computed name is not served stale', async (t) => {
  const { write } = filesIn(t);
  const plugin = write('plugin.mjs', 'export default 0;');
  const module = write('main.mjs', 'export const run = async (x, context, path) => (await import(path)).default;');
  const run = () =>
    read(
      Dataset.range(1)
        .map(fromModule(module, 'run', plugin))
        .distribute({ service }),
    );
  t.strictSame(await run(), [0]);
  write('plugin.mjs', 'export default 1;');
  // A thread that never loaded it runs the new code.
  t.match(await run().then(String, String), /^1$|plugin\.mjs has changed/);
});

t.test('an outer cache learns of the files behind an inner one that was already full', async (t) => {
  const { write, cache } = filesIn(t);
  const path = write('label.txt', '0');
  const inner = () =>
    Dataset.range(1)
      .map(() => readFileSync(path, 'utf8'))
      .cache(cache);
  await read(inner());
  t.strictSame(await read(inner().take(1).cache(cache)), ['0']);
  write('label.txt', '1');
  t.strictSame(await read(inner().take(1).cache(cache)), ['1']);
});

t.test('small files that are copied or touched keep their cache, and any files their saved state', async (t) => {
  const { write, cache } = filesIn(t);
  const timed = (path) =>
    read(
      Dataset.textLines(path)
        .map(() => process.hrtime.bigint())
        .cache(cache),
    );
  t.strictSame(await timed(write('a/small.txt', '0\n')), await timed(write('b/small.txt', '0\n')));

  const lines = (name) => Dataset.textLines(upTo(40).map((at) => write(`${name}/${at}.txt`, `${at}\n`)));
  t.strictSame(await read(lines('copy'), { resume: await stateAfter(lines('first'), 38) }), ['38', '39']);
});

t.test('a file that is overwritten in an epoch fails it, and leaves nothing in a cache', async (t) => {
  const { write, cache } = filesIn(t);
  const changed = { code: 'FAILED_PRECONDITION', message: /a\.txt has changed since the dataset was built/ };
  const cases = {
    'in its one split': [4 * MIB, { splitBytes: Infinity }],
    'between splits': [9 * MIB, { splitBytes: MIB }],
    'when it is indexed': [9 * MIB, { indexed: true }],
  };
  for (const [name, [bytes, options]] of Object.entries(cases)) {
    // Only the middle differs, so no digest of a large file's ends shows it.
    const part = (letter, share) => `${letter.repeat(1023)}\n`.repeat((share * bytes) / 1024);
    const fill = (letter) => write('a.txt', part('A', 1 / 8) + part(letter, 6 / 8) + part('A', 1 / 8));
    const build = () =>
      Dataset.textLines(fill('A'), options)
        .map((line) => line[0])
        .ignoreErrors()
        .cache(cache);
    const iterator = build().iterator();
    const seen = new Set(await pull(iterator, 10));
    fill('B');
    await t.rejects(async () => {
      for await (const letter of iterator) seen.add(letter);
    }, changed);
    t.strictSame([[...seen], [...new Set(await read(build()))]], [['A'], ['A']], name);
  }
});

t.test('workers do not read a file that has changed since the dataset was built', async (t) => {
  const { write } = filesIn(t);
  const paths = many(write, '.txt', '10\n2\n');
  const changed = { code: 'FAILED_PRECONDITION', message: /101\.txt has changed since the dataset was built/ };
  const built = Dataset.textLines(paths).distribute({ service });
  const begun = built.iterator();
  await pull(begun, 1);
  write('parts/101.txt', '1\n02\n');
  await t.rejects(pull(begun), changed, 'in an epoch');
  await t.rejects(read(built), changed, 'before one');
});

t.test('a registered dataset is not cut at the places of records that have moved', async (t) => {
  const { write } = filesIn(t);
  const datasetId = await registerDataset(service, Dataset.textLines(many(write, '.txt', '10\n2\n')).map(Number));
  const total = async (options) => sum(await read(fromDatasetId({ service, datasetId, ...options })));
  t.equal(await total(), 480);
  write('parts/101.txt', '10\n3\n');
  t.equal(await total(), 481, 'records that stay in place are read as they are now');
  write('parts/101.txt', '1\n02\n');
  for (const options of [{}, { processingMode: 'parallel_epochs' }])
    await t.rejects(total(options), { code: 'FAILED_PRECONDITION', message: /101\.txt has changed/ });
});

t.test('a cache after a dataset id serves its own run alone', async (t) => {
  const { write, cache } = filesIn(t);
  const path = write('label.txt', '0');
  const labels = Dataset.range(1).map(() => [readFileSync(path, 'utf8'), process.hrtime.bigint()]);
  const datasetId = await registerDataset(service, labels);
  const build = () => fromDatasetId({ service, datasetId }).cache(cache);
  const first = build();
  t.strictSame(await read(first), await read(first));
  write('label.txt', '1');
  t.equal((await read(build()))[0][0], '1');
  t.strictSame(readdirSync(cache), []);
});

t.test('a worker lets go of a disk cache, so deleting it helps', async (t) => {
  const { cache } = filesIn(t);
  const timed = () =>
    read(
      Dataset.range(100)
        .map(() => process.hrtime.bigint())
        .cache(cache)
        .distribute({ service }),
    );
  const first = await timed();
  rmSync(cache, { recursive: true });
  t.notSame(await timed(), first, 'at once');
  // SQLite removes the log when the last connection closes.
  await t.resolves(until(() => readdirSync(cache).length === 1));
});

t.test('each machine fills a file of its own on a network file system', async (t) => {
  const { cache } = filesIn(t);
  const os = (await import('node:os')).default;
  const fillAs = async (name) => {
    const { restore } = t.capture(os, 'hostname', () => name);
    await read(Dataset.range(3).cache(cache));
    restore();
    return readdirSync(cache).filter((file) => file.endsWith('.sqlite')).length;
  };
  t.strictSame([await fillAs('a'), await fillAs('b')], [1, 1], 'a local disk');
  t.capture(fs, 'statfsSync', () => ({ type: 0x6969 }));
  t.strictSame([await fillAs('a'), await fillAs('b'), await fillAs('a')], [2, 3, 3]);
});
