import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { decode, encode } from 'fast-png';
import t from 'tap';
import { Dataset, fromDatasetId, ndarray, ops, registerDataset } from 'tensorfeed';
import { imageFile } from '../builtins/helpers.mjs';
import { range, startCluster } from '../support/service.mjs';
import { COMMAND, IMPORTS, projectMaker, run } from './helpers.mjs';

const { renderPreview } = createRequire(import.meta.url)('../../dist/cli/preview/preview.js');
const file = projectMaker(t);

const ENTITIES = { '&amp;': '&', '&lt;': '<', '&gt;': '>', '&quot;': '"', '&#39;': "'" };
const textOf = (html) => html.replace(/<[^>]*>/g, '').replace(/&[#\w]+;/g, (entity) => ENTITIES[entity]);
const inside = (html, tag) =>
  [...html.matchAll(new RegExp(`<(${tag})(?: [^>]*)?>(.*?)</\\1>`, 'gs'))].map((found) => found[2]);
const rowsOf = (table) =>
  inside(table, 'tr')
    .slice(1)
    .map((row) => inside(row, 'th|td').map(textOf));

/** What a reader sees. A field is [dtype, shape, min, max, mean, notes]. */
function read(html) {
  const [fields, examples = ''] = inside(html, 'table');
  return {
    html,
    text: textOf(inside(html, 'main')[0]),
    fields: Object.fromEntries(rowsOf(fields).map(([name, ...rest]) => [name, rest])),
    rows: rowsOf(examples).map((cells) => cells.slice(1)),
    captions: inside(html, 'li').map((card) =>
      inside(card, 'dd').map((entry) => inside(entry, 'span').map(textOf).join(' | ')),
    ),
    pictures: [...html.matchAll(/src="data:image\/png;base64,([^"]*)"/g)].map(([, data]) =>
      decode(Buffer.from(data, 'base64')),
    ),
  };
}

const shown = async (dataset, options) =>
  read((await renderPreview(dataset, { title: 'test', count: 32, timeoutMs: 60_000, ...options })).page);

const [HEIGHT, WIDTH] = [9, 12];
/** Each has every pixel and channel different, and reaches neither 0 nor 255. */
const pixelsOf = (number, channels = 3) =>
  Uint8Array.from({ length: HEIGHT * WIDTH * channels }, (_, at) => 20 + ((7 * at + 31 * number) % 200));
const pngOf = (number) => encode({ height: HEIGHT, width: WIDTH, channels: 3, data: pixelsOf(number) });
range(6).forEach((number) => file(pngOf(number), `photos/${number < 3 ? 'cat' : 'dog'}/${number}.png`));
const photos = Dataset.imageFolder(join(file.folder, 'photos'));
const LABELS = range(6).map((number) => [number < 3 ? 'cat (0)' : 'dog (1)']);

t.test('an image comes out with its own pixels and class, however the pipeline holds it', async (t) => {
  const [decoded, unit] = [ops.decodeImage(), ops.scale(1 / 255)];
  const normalize = ops.normalize({ mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225] });
  const through = (...steps) => photos.map({ image: [decoded, ...steps] });
  const forms = [
    [photos, /^Image file/],
    [through(), /^Image of 0 to 255/],
    [through(ops.cast('float32')).batch(4), /^Image of 0 to 255/],
    [through(unit, ops.cast('float16')).batch(2).batch(2), /^Image of 0 to 1/],
    [through(ops.scale(2 / 255, -1)), /^Image of -1 to 1/],
    [
      through(unit, normalize, ops.transpose([2, 0, 1])).batch(3),
      /^Channels-first image with ops.normalize\(\) undone/,
    ],
    [
      through(ops.normalize({ mean: 127.5, std: 50 })).map(({ image, label }) => [image, label]),
      /normalize\(\) undone/,
    ],
    [
      through()
        .batch(4)
        .map({ label: ops.oneHot(2) }),
      /^Image of 0 to 255/,
    ],
    [through().batch(3).unbatch().distribute({ service: '127.0.0.1:1' }).prefetch(), /^Image of 0 to 255/],
  ];
  for (const [dataset, note] of forms) {
    const { fields, pictures, captions } = await shown(dataset);
    t.match(Object.values(fields)[0].at(-1), note);
    t.strictSame(captions, LABELS);
    t.strictSame(
      pictures.map(({ height, width, data }) => [height, width, data.join()]),
      range(6).map((number) => [HEIGHT, WIDTH, pixelsOf(number).join()]),
    );
  }
});

t.test('grey images, masks, other ranges, NaN, clips and damaged files', async (t) => {
  const greyOf = ({ data }) => data.filter((_, at) => at % 3 === 0);
  const stack = ndarray(Uint8Array.from(range(5).flatMap((number) => [...pixelsOf(number, 1)])), [5, HEIGHT, WIDTH]);
  const batch = await shown(Dataset.fromTensors({ xs: stack, ys: ndarray([4, 3, 2, 1, 0]) }), {
    count: 2,
    classNames: [...'abcde'],
  });
  t.strictSame(batch.pictures.map(greyOf), [pixelsOf(0, 1), pixelsOf(1, 1)], 'a batch that no operator made');
  t.strictSame(batch.captions, [['e (4)'], ['d (3)']]);

  const clip = await shown(Dataset.fromTensors({ clip: stack, label: 1 }));
  t.equal(clip.pictures.length, 4);
  t.match(clip.fields.clip.at(-1), 'Only the first 4');

  const values = Float32Array.from(range(64), (at) => 1000 + 10 * at).fill(NaN, 1, 2);
  const mask = ndarray(
    Int32Array.from(range(64), (at) => at % 3),
    [8, 8],
  );
  const { fields, pictures } = await shown(Dataset.fromTensors({ depth: ndarray(values, [8, 8, 1]), mask }));
  t.equal(fields.depth.at(-1), '1 NaN Grey image stretched from 1000 to 1630. NaN is magenta');
  t.strictSame([...pictures[0].data.subarray(0, 6), pictures[0].data.at(-1)], [0, 0, 0, 255, 0, 255, 255]);
  const colours = range(64).map((at) => pictures[1].data.subarray(3 * at, 3 * at + 3).join());
  t.equal(new Set(colours).size, 3);
  t.strictSame(colours.slice(3), colours.slice(0, -3));

  const unscaled = photos.map({ image: [ops.decodeImage(), ops.normalize({ mean: 0.5, std: 0.25 })] });
  t.match((await shown(unscaled)).fields.image.at(-1), 'stretched from 78 to 874', 'a forgotten scale() is not hidden');

  const mosaic = photos
    .map({ image: ops.decodeImage() })
    .batch(2)
    .map(({ image }) => ndarray(image.data, [18, 12, 3]));
  t.strictSame(
    (await shown(mosaic)).pictures.map(({ height }) => height),
    [18, 18, 18],
  );

  const jpeg = imageFile('420.jpg');
  const files = await shown(Dataset.fromTensors(ndarray([jpeg, jpeg.subarray(0, 30)], [2], 'bytes')).unbatch());
  t.equal(files.pictures.length, 1);
  t.match(files.html, /<p class="alert">\(element\): .*JPEG/);
});

t.test('mixed labels give their weights, and a list of classes that may be wrong is not used', async (t) => {
  const mixed = await shown(Dataset.fromTensors({ label: ndarray([0.25, 0, 0.75]) }), { classNames: ['a', 'b', 'c'] });
  t.strictSame(mixed.rows, [['c (2): 0.75, a (0): 0.25']]);
  const dogs = Dataset.imageFolder(join(file.folder, 'photos'), { classes: ['dog'] });
  t.strictSame((await shown(dogs.concatenate(photos), { count: 1 })).captions, [['0']]);
});

t.test('rows are a table, with the type, range and faults of each field', async (t) => {
  const rows = [
    {
      id: 2n ** 62n + 1n,
      price: 1.5,
      word: 'a',
      at: { point: Float32Array.of(1, Infinity) },
      tags: ['x', 'y'],
      paid: true,
    },
    { id: 1n, price: NaN, word: '', at: { point: Float32Array.of(-3) }, tags: [], paid: null },
    { id: 2n, price: 48.856614, word: 'abc', at: { point: new Float32Array(6) }, tags: ['z'] },
  ];
  const page = await shown(Dataset.fromTensorSlices(rows));
  t.strictSame(page.rows, [
    ['4611686018427387905', '1.5', 'a', '[1, Infinity]', '["x", "y"]', 'true'],
    ['1', 'NaN', '""', '[-3]', '', 'null'],
    ['2', '48.85661', 'abc', '[0 ×6]', '["z"]', ''],
  ]);
  t.match(page.fields.id, ['bigint', '', '1', '4611686018427387905']);
  t.strictSame(page.fields.price, ['number', '', '1.5', '48.857', '25.178', '1 NaN ']);
  t.strictSame(page.fields['at.point'], ['float32', '[?]', '-3', '1', '-0.25', '1 infinite ']);
  t.equal(page.fields.word.at(-1), '0 to 3 characters');
  t.equal(page.fields.paid.at(-1), '2 missing ');

  const batches = await shown(Dataset.range(Infinity).batch(10).enumerate(), { count: 12 });
  t.strictSame(
    batches.rows,
    range(12).map((at) => [String(Math.floor(at / 10)), String(at)]),
  );
  t.strictSame(batches.fields['[1]'], ['float64', '[10]', '0', '19', '9.5', ''], 'figures are of whole batches');
});

t.test('ids are shown with their words', async (t) => {
  const model = { type: 'WordLevel', vocab: { _: 0, the: 1, cat: 2, sat: 3 }, unk_token: '_' };
  const tokenizer = file(
    JSON.stringify({ version: '1.0', added_tokens: [], pre_tokenizer: { type: 'Whitespace' }, model }),
    'tokenizer.json',
  );
  const texts = Dataset.fromTensorSlices({ text: ['the cat sat', 'cat'], kind: ['long', 'short'] })
    .map({ text: ops.tokenize(tokenizer), kind: ops.lookup(['short', 'long']) })
    .map(({ text, kind }) => ({ inputIds: text, kind }));
  t.strictSame((await shown(texts.paddedBatch(2))).rows, [
    ['the cat sat[1, 2, 3]', 'long1'],
    ['cat _ _[2, 0, 0]', 'short0'],
  ]);
  const stored = await shown(Dataset.fromTensors({ tokens: ndarray(new Int32Array(64), [8, 8]) }));
  t.match(stored, { pictures: { length: 0 }, text: '[[0 ×8],\n [0 ×8],' }, 'rows of tokens are no picture');
});

t.test('names and values are text, and the page neither runs nor fetches anything', async (t) => {
  const text = `</td><script>alert(1)</script><img src="x" onerror='y'>&amp;`;
  const rows = Dataset.fromTensors({ [text]: `${text}\x1b\u202e`, label: 0 });
  const pages = [
    await shown(rows, { title: text, classNames: [text] }),
    await shown(photos.map(({ image }) => ({ [text]: image })).take(1)),
  ];
  t.strictSame(pages[0].rows, [[`${text}\\u001b\\u202e`, `${text} (0)`]]);
  for (const { html, fields } of pages) {
    t.equal(Object.keys(fields)[0], text);
    t.notMatch(html, /<script|(src|href)="(?!data:)|onerror='|url\(|@import/);
    t.match(html, 'content="default-src &#39;none&#39;;');
  }
});

t.test('huge elements make a small page', async (t) => {
  const huge = Dataset.fromGenerator(function* () {
    const wide = Object.fromEntries(range(300).map((at) => [`f${at}`, at]));
    for (;;)
      yield {
        image: ndarray(new Uint8Array(6000 * 8000 * 3).fill(90), [6000, 8000, 3]),
        text: 'ab'.repeat(1e6),
        list: range(1e5),
        wide,
      };
  });
  const { html, text, pictures } = await shown(huge);
  t.strictSame(
    pictures.map(({ height, width, data }) => [height, width, ...new Set(data)]),
    [
      [192, 256, 90],
      [192, 256, 90],
    ],
  );
  for (const part of [
    'more than 256 MiB',
    '(2,000,000 characters)',
    'the first 200 of 303 fields',
    'the first 64 of their',
  ])
    t.match(text, part);
  t.ok(html.length < 100_000);

  const noise = Dataset.fromTensors(ndarray(randomBytes(256 * 256 * 4), [256, 256, 4])).repeat();
  const many = await shown(noise, { count: 100 });
  t.equal(many.pictures.length, 100);
  t.ok(many.html.length < 12.5e6, 'pictures shrink to share the room');
});

t.test('a dataset that stalls, drops elements or has none says so', async (t) => {
  const stalling = (count) =>
    Dataset.fromGenerator(async function* () {
      yield* range(count);
      await new Promise(() => {});
    });
  t.match(await shown(stalling(1), { timeoutMs: 1000 }), { rows: [['0']], text: 'Reading stopped after 1000 ms' });
  await t.rejects(shown(stalling(0), { timeoutMs: 20 }), { code: 'DEADLINE_EXCEEDED', message: /raise --timeout-ms/ });
  await t.rejects(
    shown(
      Dataset.range(1e12).filter(() => false),
      { timeoutMs: 20 },
    ),
    { code: 'DEADLINE_EXCEEDED' },
  );
  await t.rejects(shown(Dataset.range(0)), { message: /The dataset is empty/ });
  const odd = Dataset.range(4)
    .map((n) => (n % 2 ? n : n.no.such))
    .ignoreErrors();
  t.match(await shown(odd), { rows: [['1'], ['3']], text: /dropped 2 elements. The first error: .*such/ });
  await t.rejects(shown(photos, { classNames: 'cat' }), { message: /list of strings.*classNames/ });
});

t.test('a registered dataset is read from its service, and a shared job loses nothing', async (t) => {
  const { target } = await startCluster(t);
  const datasetId = await registerDataset(target, Dataset.range(5));
  const shared = fromDatasetId({ service: target, datasetId, jobName: 'train' });
  t.strictSame((await shown(shared, { count: 2 })).rows, [['0'], ['1']]);
  t.strictSame((await shared.toArray()).sort(), range(5));
});

t.test('the command', async (t) => {
  file(
    `${IMPORTS}
    setInterval(() => {}, 1000);
    export const classNames = ['no', 'yes'];
    export default async () => Dataset.range(99).map((n) => ({ label: n % 2 })).distribute({ service: '127.0.0.1:1' });
    export const failing = Dataset.range(9).map((n) => { if (n === 2) throw new Error('<bad>'); return n; });`,
    'pipeline.mjs',
  );
  const preview = (...args) =>
    run(process.execPath, [COMMAND, 'preview', 'pipeline.mjs', ...args], { cwd: file.folder });
  const pageAt = (name) => read(readFileSync(join(file.folder, name), 'utf8'));
  const [usual, failing, unknown, overwriting, tooMany, blocked] = await Promise.all([
    preview(),
    preview('--export', 'failing', '--out', 'pages/failing.html'),
    preview('--export', 'nothing', '--out', 'nothing.html'),
    preview('--out', 'pipeline.mjs'),
    preview('--count', '1001'),
    preview('--out', 'pipeline.mjs/page.html'),
  ]);
  t.strictSame(usual, { status: 0, stdout: `${join(file.folder, 'preview.html')}\n`, stderr: '' });
  t.strictSame(
    pageAt('preview.html').rows,
    range(32).map((at) => [at % 2 ? 'yes (1)' : 'no (0)']),
  );
  t.match(failing, { status: 1, stdout: 'failing.html', stderr: '<bad>' });
  t.match(pageAt('pages/failing.html'), { rows: { length: 2 }, text: /failed after these examples: .*<bad>/ });
  t.match(unknown, { status: 1, stderr: /Expected a Dataset.*export "nothing"/ });
  t.notOk(existsSync(join(file.folder, 'nothing.html')));
  t.match(overwriting, { status: 2, stderr: /ends in .html.*--out/ });
  t.match(tooMany, { status: 2, stderr: /from 1 to 1000.*--count/ });
  t.match(blocked, { status: 1, stderr: /Could not write .*--out/ });
});
