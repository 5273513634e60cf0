import { execFile } from 'node:child_process';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { idxBytes, pull, read, scratch, startCluster, stateAfter, upTo } from './helpers.mjs';

const cluster = await startCluster(t, 1);
const service = cluster.target;
const notices = [];
const distribute = (dataset) => dataset.distribute({ service, onNotice: (message) => notices.push(message) });

function odd(x) {
  if (x % 2 === 0) throw new Error(`${x} is even`);
  return x;
}
const odds = upTo(24).filter((x) => x % 2);
const failing = Dataset.range(24).map(odd);

t.test('errors are dropped, counted and reported', async (t) => {
  const datasets = {
    'before distribute()': distribute(failing.ignoreErrors()),
    'after distribute()': distribute(failing).ignoreErrors(),
    'of a function after distribute()': distribute(Dataset.range(24)).map(odd).ignoreErrors(),
    'in a cycle': distribute(
      Dataset.range(24)
        .interleave((x) => [odd(x)])
        .ignoreErrors(),
    ),
    'before a cycle': distribute(failing.ignoreErrors().interleave((x) => [x])),
    'before a cache': distribute(failing.ignoreErrors().cache().batch(5).unbatch()),
    'inside flatMap()': distribute(Dataset.range(24).flatMap((x) => Dataset.fromTensors(x).map(odd).ignoreErrors())),
  };
  for (const [name, dataset] of Object.entries(datasets)) {
    notices.length = 0;
    const iterator = dataset.iterator();
    t.strictSame(await pull(iterator), odds, name);
    t.match(iterator.stats(), { elements: 12, ignoredErrors: 12 });
    t.match(
      notices.filter((notice) => notice.startsWith('ignoreErrors')),
      [
        /dropped an element: \w+\(\) failed on the element at position \d+: \d+ is even/,
        /dropped 10 elements so far/,
        /dropped 12 elements in all/,
      ],
    );
  }
});

t.test('under parallel_epochs the errors of every worker are counted', async (t) => {
  await cluster.addWorker();
  const options = { service, processingMode: 'parallel_epochs', onNotice: () => {} };
  const iterator = failing.ignoreErrors().distribute(options).iterator();
  await pull(iterator);
  t.match(iterator.stats(), { elements: 24, ignoredErrors: 24 });
});

t.test('local iteration reports to standard error', async (t) => {
  const program = "require('tensorfeed').Dataset.range(2).map((x) => x || JSON.parse('{')).ignoreErrors().toArray()";
  const { stderr } = await promisify(execFile)(process.execPath, ['-e', program], {
    cwd: new URL('.', import.meta.url),
  });
  t.match(stderr, /^tensorfeed: ignoreErrors\(\) dropped an element: map\(\) failed on the element at position 0/);
});

t.test('an epoch in which every element is dropped fails with their error', async (t) => {
  const broken = Dataset.range(30)
    .map((x) => String(x).toUppercase())
    .ignoreErrors();
  const failure = {
    code: 'FAILED_PRECONDITION',
    message: /no element, and .* dropped \d+\. The first error: .*toUppercase/,
  };
  await t.rejects(read(broken.batch(4)), failure);
  await t.rejects(broken.elementSpec(), failure);
  for (const input of [broken.skip(0), Dataset.range(2).flatMap(() => broken)]) {
    const cached = input.cache();
    for (const _ of upTo(2)) await t.rejects(read(cached), failure, 'behind a cache');
  }
  await t.rejects(read(broken.skip(0).repeat()), failure, 'with no end');
  for (const options of [{}, { processingMode: 'parallel_epochs' }, { jobName: 'all dropped' }])
    await t.rejects(read(broken.distribute({ service, onNotice() {}, ...options })), failure, JSON.stringify(options));

  t.strictSame(await read(Dataset.range(5).filter(Number.isNaN).ignoreErrors()), [], 'an empty epoch is no failure');
  const oneGood = Dataset.fromTensorSlices([1, 2, 4]).map(odd).ignoreErrors();
  t.strictSame(await read(oneGood, { resume: await stateAfter(oneGood, 1) }), [], 'nor is a bad end');
});

t.test('it covers earlier operators only, and a failed element fails its batch', async (t) => {
  await t.rejects(read(Dataset.range(3).ignoreErrors().map(odd)), /0 is even/);
  const batches = Dataset.fromTensorSlices([1, 2, 3, 5]).map(odd).batch(2);
  t.strictSame(await read(distribute(batches.ignoreErrors())), [[3, 5]]);
});

t.test('an I/O error is never dropped', async (t) => {
  const absent = join(scratch(t), 'absent');
  const wrapped = () => {
    try {
      return readFileSync(absent);
    } catch (cause) {
      throw new Error('no image', { cause });
    }
  };
  const range = Dataset.range(4);
  const direct = range.map((x) => (x === 1 ? readFileSync(absent) : odd(x)));
  const datasets = {
    'in a function': direct,
    'in a batch with another error': direct.batch(2),
    'as a cause': range.map(wrapped),
    'among several': range.map(() => Promise.any([Promise.resolve().then(wrapped)])),
    'in an iterable': range.flatMap(function* () {
      yield wrapped();
    }),
    'of a source inside flatMap()': range.flatMap(() => Dataset.idx(absent)),
  };
  for (const [name, dataset] of Object.entries(datasets)) {
    for (const placed of [distribute(dataset.ignoreErrors()), distribute(dataset).ignoreErrors()])
      await t.rejects(read(placed), /failed on the element at position/, name);
  }

  writeFileSync(absent, idxBytes('uint8', [1], [1]));
  const source = Dataset.idx(absent).ignoreErrors();
  rmSync(absent);
  for (const placed of [source, distribute(source)])
    await t.rejects(read(placed), { code: 'NOT_FOUND', message: absent });
});
