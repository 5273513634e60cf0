import fc from 'fast-check';
import t from 'tap';
import { Dataset, ndarray, ops } from 'tensorfeed';
import { cases, plain, startCluster, stateAfter, upTo } from '../dataset/helpers.mjs';
import { counting, EXPECTED, imageFile, refusal, summary, through } from './helpers.mjs';

/** Of values from 0 to 255, whose float32 steps are up to 0.000015. */
const TOLERANCE = 0.0001;
const FILES = [...new Set(EXPECTED.decoded.map(({ file }) => file))];

const summaries = async (dataset, options) => {
  const all = [];
  for await (const array of dataset.iterator(options)) all.push(summary(array));
  return all;
};

t.test("resize() gives tf.image.resize's values", async (t) => {
  for (const { file, size, options, shape, values } of EXPECTED.resized) {
    const result = await through(imageFile(file), [ops.decodeImage({ channels: 0 }), ops.resize(size, options)]);
    const expected = new Float32Array(Uint8Array.from(Buffer.from(values, 'base64')).buffer);
    const error = Math.max(...expected.map((value, at) => Math.abs(value - result.data[at])));
    const name = `${file} ${JSON.stringify(options)}`;
    t.strictSame([result.dtype, result.shape], [options.method ? 'uint8' : 'float32', shape], name);
    t.ok(error <= (options.method ? 0 : TOLERANCE), `${name}: ${error}`);
  }
});

t.test('resize() treats each channel and dtype alike, and can keep proportions', async (t) => {
  for (const antialias of [false, true]) {
    const resize = ops.resize([3, 8], { antialias });
    const alone = await through(
      counting([7, 5, 6], 'float64'),
      [ops.transpose([2, 0, 1]), ops.reshape([6, 7, 5, 1])],
      [...[resize, ops.reshape([6, 3, 8]), ops.transpose([1, 2, 0])]],
    );
    t.equal(summary(await through(counting([7, 5, 6], 'uint8'), resize)), summary(alone));
  }
  t.strictSame((await through(counting([30, 40, 1]), ops.resize([6, 6], { fit: 'outside' }))).shape, [6, 8, 1]);
  await t.rejects(
    through(counting([1, 2000, 1]), ops.resize([1000, 1000], { fit: 'outside' })),
    refusal(/1000 by 2000000, and the limit/, 'RESOURCE_EXHAUSTED'),
  );
});

t.test('crops and flips move the right pixels', async (t) => {
  const moved = async (...steps) => plain(await through(counting([3, 4, 1]), steps)).map((row) => row.join(' '));
  const flip = (direction) => ops.randomFlip({ direction, probability: 1 });
  t.strictSame(await moved(ops.centerCrop([1, 2])), ['5 6']);
  t.strictSame(await moved(ops.centerCrop([2, 3])), ['0 1 2', '4 5 6']);
  t.strictSame(await moved(flip('horizontal'), ops.centerCrop([2, 3])), ['3 2 1', '7 6 5']);
  t.strictSame(await moved(flip('vertical')), ['8 9 10 11', '4 5 6 7', '0 1 2 3']);
  t.strictSame(await moved(ops.centerCrop([1, 2]), ops.randomCrop([3, 4], { padding: 1 })), [
    ...['0 0 0 0', '0 5 6 0', '0 0 0 0'],
  ]);
  await t.rejects(
    moved(ops.centerCrop(4)),
    refusal(/cannot cut 4 by 4 pixels from an image of 3 by 4\. Put ops.resize/),
  );
  await t.rejects(through(counting([3, 4]), flip()), refusal(/Add the last axis with ops.reshape\(\[3, 4, 1\]\)/));
  await t.rejects(through(imageFile('rgb.png'), flip()), refusal(/Put ops.decodeImage\(\) before it/));
});

t.test('the draws cover their range evenly', async (t) => {
  const draw = async (image, step) =>
    (await Dataset.fromTensors(image).repeat(3000).map(step).withOptions({ seed: 1 }).toArray()).map(
      ({ data }) => data,
    );
  const shares = (values) =>
    upTo(Math.max(...values) + 1).map((n) => values.filter((v) => v === n).length / values.length);
  const near = (found, expected) =>
    t.ok(
      found.length === expected.length && found.every((share, at) => Math.abs(share - expected[at]) < 0.03),
      `${found}`,
    );
  const firsts = async (...args) => shares((await draw(...args)).map(([first]) => first));
  near(await firsts(counting([1, 2, 1]), ops.randomFlip()), [0.5, 0.5]);
  near(await firsts(counting([1, 2, 1]), ops.randomFlip({ probability: 0.2 })), [0.8, 0.2]);
  near(await firsts(counting([2, 3, 1]), ops.randomCrop(1)), Array(6).fill(1 / 6));
  near(await firsts(ndarray([[[1]]]), ops.randomCrop(1, { padding: 1 })), [8 / 9, 1 / 9]);

  // An enlarged part keeps its corner pixels, whose values tell its place.
  const parts = async (shape, options) =>
    (await draw(counting(shape, 'int16'), ops.randomResizedCrop(40, { method: 'nearest', ...options }))).map((data) => {
      const [first, last] = [data[0], data.at(-1)].map((value) => [Math.floor(value / shape[1]), value % shape[1]]);
      return { left: first[1], height: last[0] - first[0] + 1, width: last[1] - first[1] + 1 };
    });
  const drawn = await parts([40, 40, 1], { scale: [0.25, 0.5], ratio: [1, 2] });
  t.ok(
    drawn.every(
      ({ height, width }) => height * width > 370 && height * width < 840 && width >= height && width < 2.1 * height,
    ),
  );
  near(shares(drawn.map(({ height, width }) => Number(height * width > 600))), [0.5, 0.5]);
  near(shares(drawn.map(({ height, width }) => Number(width / height > Math.SQRT2))), [0.5, 0.5]);
  t.ok(drawn.some(({ left }) => left === 0) && drawn.some(({ left, width }) => left + width === 40));
  const [fallback] = await parts([3, 40, 1], { scale: [0.9, 1] });
  t.strictSame(fallback, { left: 18, height: 3, width: 4 });
});

t.test('a fused list gives the bits that its steps give one by one', async (t) => {
  const size = fc.tuple(fc.integer({ min: 1, max: 40 }), fc.integer({ min: 1, max: 40 }));
  const small = fc.tuple(fc.integer({ min: 1, max: 9 }), fc.integer({ min: 1, max: 11 }));
  const filter = fc.constantFrom({}, { antialias: true }, { method: 'nearest' });
  const step = fc.oneof(
    fc.tuple(size, filter).map((args) => ops.resize(...args)),
    fc.tuple(size, filter).map((args) => ops.randomResizedCrop(...args)),
    small.map((size) => ops.centerCrop(size)),
    fc.tuple(small, fc.constantFrom(0, 0, 5)).map(([size, padding]) => ops.randomCrop(size, { padding })),
    fc.constantFrom('horizontal', 'vertical').map((direction) => ops.randomFlip({ direction })),
    fc.constantFrom(ops.scale(1 / 255), ops.normalize([1, 2, 3], [3, 5, 7]), ops.cast('float16'), ops.cast('uint8')),
  );
  const files = Dataset.fromTensorSlices(FILES.map(imageFile)).withOptions({ seed: 3 });
  // A step that does nothing still ends a pass.
  const stop = ops.transpose([0, 1, 2]);
  let compared = 0;
  const outcomes = async (dataset) => {
    const all = [];
    const iterator = dataset.ignoreErrors().concatenate(files.take(1)).iterator({ epoch: 0 });
    for await (const array of iterator) all.push(summary(array));
    // The last is there because an epoch of nothing but errors fails.
    return all.slice(0, -1);
  };
  await fc.assert(
    fc.asyncProperty(fc.array(step, { minLength: 1, maxLength: 5 }), async (steps) => {
      const all = [ops.decodeImage(), ...steps];
      const fused = await outcomes(files.map(all));
      compared += fused.length;
      const apart = await outcomes(all.reduce((dataset, one) => dataset.map([one, stop]), files));
      return String(fused) === String(apart);
    }),
    cases(150),
  );
  t.ok(compared > 2000, `${compared} images`);
});

const augmented = (seed) =>
  Dataset.fromTensorSlices(FILES.map(imageFile))
    .repeat(2)
    .map([ops.decodeImage(), ops.randomResizedCrop(48), ops.randomFlip(), ops.randomCrop(40), ops.scale(1 / 255)])
    .withOptions({ seed });

t.test('draws follow from the seed, the epoch and the element alone', async (t) => {
  const { target: service } = await startCluster(t, 2);
  const first = await summaries(augmented(1), { epoch: 0 });
  t.equal(new Set(first).size, first.length, 'each visit draws anew');
  t.strictSame(await summaries(augmented(1).distribute({ service })), first);
  for (const other of [await summaries(augmented(1), { epoch: 1 }), await summaries(augmented(2))])
    t.notOk(other.some((image) => first.includes(image)));
  t.strictSame(await summaries(augmented(1), { resume: await stateAfter(augmented(1), 7) }), first.slice(7));

  const pipeline = Dataset.fromTensorSlices(FILES.map(imageFile)).map([
    ops.decodeImage(),
    ops.randomResizedCrop(64, { seed: 5 }),
  ]);
  const alone = await summaries(pipeline, { epoch: 0 });
  for (const size of [1, 4, 32]) {
    t.strictSame(await summaries(pipeline.batch(size).unbatch()), alone, `in batches of ${size}`);
    t.strictSame(await summaries(pipeline.batch(size).distribute({ service }).unbatch()), alone);
  }
  const tasks = pipeline.distribute({ service, processingMode: 'parallel_epochs' });
  t.equal((await summaries(tasks)).length, 2 * FILES.length);
});

t.test('a seed keeps its draws in every version', async (t) => {
  const steps = [ops.randomResizedCrop(8, { method: 'nearest' }), ops.randomFlip(), ops.randomCrop(1)];
  const drawn = await Dataset.fromTensors(counting([50, 50, 1]))
    .repeat(6)
    .map(steps)
    .withOptions({ seed: 7 })
    .toArray();
  t.strictSame(
    drawn.map(({ data }) => data[0]),
    [880, 1804, 1869, 1280, 2062, 728],
  );
});

t.test('fields draw apart unless they share a seed, and so do the images of a batch', async (t) => {
  const image = counting([20, 20, 1]);
  const pairs = Dataset.fromTensors({ a: image, b: image }).repeat(20);
  const alike = async (step) =>
    (await pairs.map({ a: step, b: step }).toArray()).every(({ a, b }) => summary(a) === summary(b));
  t.equal(await alike(ops.randomCrop(2)), false);
  t.equal(await alike([ops.randomCrop(2, { seed: 1 }), ops.randomFlip({ seed: 1 })]), true);
  const [batch] = await pairs
    .batch(20)
    .map({ a: ops.randomCrop(1, { seed: 1 }) })
    .toArray();
  t.strictSame(batch.a.shape, [20, 1, 1, 1]);
  t.ok(new Set(batch.a.data).size > 15);
});

t.test('a bad image is a gap in its own place', async (t) => {
  const { target: service } = await startCluster(t);
  const jpeg = imageFile('420.jpg');
  const bad = { 3: Buffer.from('8BPS'), 4: Buffer.concat([jpeg.subarray(0, -500), jpeg.subarray(-2)]), 30: 7 };
  const rows = upTo(40).map((label) => ({ image: bad[label] ?? imageFile(FILES[label % FILES.length]), label }));
  const good = rows.filter(({ label }) => !(label in bad));
  for (const steps of [[ops.decodeImage()], [ops.decodeImage(), ops.resize([64, 64])]]) {
    const described = async (dataset) => (await dataset.toArray()).map(({ image, label }) => [label, summary(image)]);
    const decoded = Dataset.fromTensorSlices(rows).map({ image: steps });
    const expected = await described(Dataset.fromTensorSlices(good).map({ image: steps }));
    t.strictSame(await described(decoded.ignoreErrors()), expected);
    t.strictSame(await described(decoded.ignoreErrors().distribute({ service, onNotice() {} })), expected);
    await t.rejects(decoded.toArray(), refusal(/at position 3: Expected .*, received a Photoshop file/));
  }
  const batches = Dataset.fromTensorSlices(rows)
    .map({ image: [ops.decodeImage(), ops.resize([64, 64])] })
    .batch(8);
  t.strictSame(
    (await batches.ignoreErrors().toArray()).map(({ label }) => label.data[0]),
    [8, 16, 32],
  );
});

t.test('wrong options are refused at the call', async (t) => {
  const calls = [
    [() => ops.decodeImage({ channels: 5 }), /an integer from 0 to 4 for option "channels"/],
    [() => ops.resize(224), /\[height, width\], with \{ fit: 'outside' \} to set the shorter side/],
    [() => ops.resize([224, 0]), /the width of ops.resize/],
    [() => ops.resize([2, 2], { method: 'nearest', antialias: true }), /cannot antialias/],
    [() => ops.centerCrop([2, 2, 3]), /Expected \[height, width\]/],
    [() => ops.randomResizedCrop(2, { scale: [0.5, 2] }), /above 0 and at most 1/],
    [() => ops.randomResizedCrop(2, { ratio: [2, 1] }), /option "ratio"/],
    [() => ops.randomFlip({ probability: 50 }), /a number from 0 to 1/],
  ];
  for (const [call, message] of calls) t.throws(call, refusal(message));
});
