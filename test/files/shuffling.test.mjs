// Shuffles of files that are sorted by label.
import fc from 'fast-check';
import t from 'tap';
import { Dataset } from 'tensorfeed';
import { graphOf } from '../../dist/graph/node.js';
import { cases, read, sorted, stateAfter } from '../dataset/helpers.mjs';
import { range, startCluster } from '../support/service.mjs';
import { fileMaker, PACKERS, untilFailure } from './helpers.mjs';

const write = fileMaker(t);
const { target: service } = await startCluster(t, { workers: 2 });
const [LABELS, BATCH] = [50, 64];
const FULL = LABELS * (1 - (1 - 1 / LABELS) ** BATCH);

/** The labels in a batch over those of a full shuffle, in the worst tenth of the epoch. */
async function mixing(labels) {
  const batches = await labels.batch(BATCH, { dropRemainder: true }).toArray();
  const tenths = range(10).map((tenth) =>
    batches.slice((tenth * batches.length) / 10, ((tenth + 1) * batches.length) / 10),
  );
  return (
    Math.min(...tenths.map((some) => some.reduce((sum, { data }) => sum + new Set(data).size, 0) / some.length)) / FULL
  );
}

const linesOf = (label, count) =>
  range(count)
    .map((id) => `${label},${id},${'x'.repeat(id % 40)}\n`)
    .join('');
const labelOf = (line) => parseInt(line);
const sortedFile = write(
  range(LABELS)
    .map((label) => linesOf(label, 600))
    .join(''),
);
const shards = range(LABELS).map((label) => write(PACKERS[label % 2 ? 'gzip' : 'zstd'](linesOf(label, 600))));

t.test('a buffered shuffle mixes nearly as a full one does, to the end', async (t) => {
  const streamed = () => Dataset.textLines(sortedFile, { splitBytes: 2000 });
  const sources = {
    indexed: Dataset.textLines(sortedFile),
    streamed: streamed(),
    shards: Dataset.textLines(shards),
    cached: streamed().cache(),
    expanded: streamed().flatMap((line) => [line]),
  };
  for (const [name, source] of Object.entries(sources)) {
    const found = await mixing(source.map(labelOf).shuffle({ seed: 1, bufferSize: 1000 }));
    t.ok(found > 0.85, `${name}: ${found}`);
  }
  for (const name of ['indexed', 'streamed', 'shards'])
    t.ok(
      (await mixing(sources[name].repeat().shuffle({ seed: 1, bufferSize: 1000 }).take(40_000).map(labelOf))) > 0.85,
      `${name}, repeated`,
    );
  const [small, large] = await Promise.all(
    [100, 400].map((bufferSize) => mixing(sources.shards.shuffle({ seed: 1, bufferSize }).map(labelOf))),
  );
  t.ok(large > 1.5 * small, 'a larger buffer opens more shards');
});

/** Only large files would be given these layouts. */
const inStrips = (dataset, strips, seeded = { seed: 1 }) =>
  Dataset.fromGraph({
    op: 'shuffle',
    inputs: [graphOf(dataset)],
    args: { ...seeded, bufferSize: 2, reshuffleEachIteration: true, strips },
  });

t.test('shards of unequal sizes end together', async (t) => {
  const noise = (id) => Math.sin(id).toString(36).slice(-9);
  const uneven = range(7).map((label) =>
    write(
      PACKERS.gzip(
        range(500 * (label + 1))
          .map((id) => `${label} ${noise(id)}\n`)
          .join(''),
      ),
    ),
  );
  for (const splits of [1, 3, 7]) {
    const labels = await inStrips(Dataset.textLines(uneven), { cut: {}, groups: 1, splits, turn: 2, windowRows: 200 })
      .map(labelOf)
      .toArray();
    t.ok(
      range(7).every((label) => labels.lastIndexOf(label) > 0.85 * labels.length),
      `${splits} splits`,
    );
    if (splits === 7) t.equal(new Set(labels.filter((_, at) => at % 8 === 0)).size, 7, 'a shard() would see them all');
  }
});

t.test('any layout gives each element once, the same on workers, and resumes anywhere', async () => {
  const layouts = fc.record({
    cut: fc.record({ bytes: fc.integer({ min: 20, max: 900 }) }),
    groups: fc.integer({ min: 1, max: 5 }),
    splits: fc.integer({ min: 1, max: 4 }),
    turn: fc.integer({ min: 1, max: 5 }),
    windowRows: fc.integer({ min: 1, max: 300 }),
    whole: fc.constantFrom(true, undefined),
  });
  const files = fc.array(fc.tuple(fc.nat(300), fc.constantFrom(...Object.keys(PACKERS))), {
    minLength: 1,
    maxLength: 6,
  });
  const befores = [(input) => input, (input) => input.filter((id) => id % 3 > 0), (input) => input.repeat(2)];
  const afters = [(input) => input, (input) => input.filter((id) => id % 2 > 0), (input) => input.repeat(2)];
  const property = fc.asyncProperty(
    files,
    layouts,
    fc.nat(2),
    fc.nat(2),
    fc.nat(),
    async (sizes, layout, before, after, at) => {
      const paths = sizes.map(([count, packer], file) =>
        write(
          PACKERS[packer](
            range(count + 1)
              .map((id) => `${1000 * file + id}\n`)
              .join(''),
          ),
        ),
      );
      const input = befores[before](Dataset.jsonLines(paths, { indexed: false }));
      const shuffled = afters[after](inStrips(input, layout));
      const [elements, remote] = [await read(shuffled), shuffled.distribute({ service })];
      const count = at % (elements.length + 1);
      const rests = [
        await read(remote, { resume: await stateAfter(shuffled, count, { epoch: 0 }) }),
        await read(shuffled, { resume: await stateAfter(remote, count, { epoch: 0 }) }),
      ];
      return (
        sorted(elements).join() === sorted(await read(afters[after](input))).join() &&
        rests.every((rest) => rest.join() === elements.slice(count).join())
      );
    },
  );
  await fc.assert(property, { ...cases(40), endOnFailure: true });
});

t.test('functions before a shuffle run after its windows, on every thread', async (t) => {
  let calls = 0;
  await Dataset.textLines(shards)
    .map((line) => (calls++, line))
    .shuffle(5000)
    .take(1)
    .toArray();
  t.ok(calls < 5000, `${calls} calls`);
  const places = Dataset.textLines(shards.slice(0, 1))
    .map(async () => (await new Promise((resolve) => setTimeout(resolve, 1)), process.pid))
    .shuffle(100);
  t.equal(new Set(await places.distribute({ service }).toArray()).size, 2, 'one split, and two workers');
});

t.test('a plain shuffle of a file that is too large for an index holds only a part', async (t) => {
  const large = write(
    range(LABELS)
      .map((label) => `${label},${'x'.repeat(997)}\n`.repeat(700))
      .join(''),
  );
  const lines = Dataset.textLines(new Array(10).fill(large)).shuffle({ seed: 1 });
  const { groups, splits } = graphOf(lines).args.strips;
  t.ok(groups > 1 && splits > 1);
  t.ok((await mixing(lines.take(20_000).map(labelOf))) > 0.95);
});

t.test("a CSV file's cells of several lines stay whole, or are an error", async (t) => {
  const rows = (count) =>
    range(count)
      .map((id) => `${id},${'plain '.repeat(150)}\n`)
      .join('');
  const story = `-1,"${'once upon a time\n'.repeat(20_000)}"\n`;
  const sampled = Dataset.csv(write(`id,text\n${story}${rows(500)}`), { indexed: false });
  t.equal((await sampled.shuffle(10).toArray()).length, 501);
  const withHidden = (cell, options) =>
    Dataset.csv(write(`id,text\n${rows(9500)}${cell}${rows(31_000)}`), { columns: ['id'], ...options })
      .shuffle({ seed: 1, bufferSize: 10 })
      .ignoreErrors()
      .distribute({ service, onNotice() {} });
  t.equal(await withHidden(story).count(), 40_501);
  const rowLike = story.replaceAll('upon', 'up,n');
  const { elements, error } = await untilFailure(withHidden(`-1,"a\n${'-2,b\n'.repeat(80_000)}-3,c"\n`));
  t.ok(
    elements.every(({ id }) => id >= 0),
    'no line of the cell is taken for a row',
  );
  t.match(error?.message, /look like \d+ rows.*multiline: true/);
  t.equal(await withHidden(rowLike, { multiline: true }).count(), 40_501);
});

t.test('a later seed, a cache and a second shuffle keep one order', async (t) => {
  const uneven = range(12).map((file) =>
    write(
      PACKERS.gzip(
        range(40 * (file + 1))
          .map((id) => `${Math.sin(1000 * file + id)}\n`)
          .join(''),
      ),
    ),
  );
  const build = () =>
    inStrips(Dataset.textLines(uneven), { cut: {}, groups: 3, splits: 2, turn: 2, windowRows: 50 }, {});
  const textOf = async (dataset) => (await read(dataset)).join();
  const seeded = () => build().withOptions({ seed: 1 });
  const expected = await textOf(seeded());
  t.equal(await textOf(seeded()), expected);
  t.equal(await textOf(seeded().distribute({ service })), expected);
  t.equal(await textOf(seeded().repeat(2).take(3120)), expected);
  const cached = build().cache();
  t.equal(await textOf(cached), await textOf(cached));
  t.equal((await read(build().repeat(3).shuffle(10))).length, 3 * 3120);
});
