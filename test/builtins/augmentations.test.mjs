// python/tests/test_augmentations.py compares the values and the draws with torchvision's.
import t from 'tap';
import { Dataset, ndarray, NDArray, ops } from 'tensorfeed';
import { startCluster } from '../support/service.mjs';
import { imageFile, refusal, summary, through } from './helpers.mjs';

const noise = (shape) =>
  new NDArray(
    'uint8',
    shape,
    Uint8Array.from({ length: shape.reduce((a, b) => a * b) }, (_, at) => (at * at * 31 + at) % 251),
  );
const IMAGE = noise([20, 26, 3]);
const summariesOf = async (dataset) => (await dataset.withOptions({ seed: 1 }).toArray()).map(summary);

const RECIPE = [
  ops.decodeImage(),
  ops.randomResizedCrop(24, { antialias: true, dtype: 'uint8' }),
  ops.randomFlip(),
  ops.pad(2, { paddingMode: 'reflect' }),
  ops.randAugment(),
  ops.colorJitter({ brightness: 0.4, hue: 0.1, probability: 0.8 }),
  ops.gaussianBlur(5, { probability: 0.5 }),
  ops.randomErasing({ value: 'random' }),
  ops.scale(1 / 255),
  ops.normalize([0.4, 0.5, 0.6], 0.2),
  ops.randomErasing({ value: 'random' }),
  ops.randomErasing({ value: [1, 2, 3] }),
  ops.transpose([2, 0, 1]),
];
const FILES = Dataset.fromTensors(imageFile('420.jpg')).repeat(40);

t.test('fusing changes no value and no draw', async (t) => {
  const fused = await summariesOf(FILES.map(RECIPE));
  t.equal(new Set(fused).size, 40);
  t.strictSame(await summariesOf(RECIPE.reduce((dataset, step) => dataset.map(step), FILES)), fused);
  t.strictSame(await summariesOf(FILES.map(RECIPE).batch(8).unbatch()), fused);
});

t.test('a whole recipe is the same on workers, and after a resume', async (t) => {
  const { target: service } = await startCluster(t);
  const batches = Dataset.zip({ image: FILES, label: Dataset.range(40) })
    .map({ image: RECIPE })
    .batch(8)
    .map([ops.mixUp({ classes: 40, probability: 0.5 }), ops.cutMix({ probability: 0.5 })])
    .withOptions({ seed: 1 });
  const described = ({ image, label }) => [summary(image), summary(label)];
  const expected = (await batches.toArray()).map(described);
  t.match(expected[0], [/^float32 \[8,3,28,28\]/, /^float32 \[8,40\]/]);
  const first = batches.iterator({ epoch: 0 });
  const seen = [(await first.next()).value];
  for await (const batch of batches.distribute({ service }).iterator({ resume: first.state() })) seen.push(batch);
  t.strictSame(seen.map(described), expected);
});

t.test('a resize to uint8 rounds', async (t) => {
  const [rounded, exact] = await Promise.all(
    [{ dtype: 'uint8' }, {}].map((options) => through(IMAGE, ops.resize([7, 9], options))),
  );
  t.strictSame(rounded.data, Uint8Array.from(exact.data, Math.round));
});

t.test('an antialiased resize of bytes to bytes is in fixed point, and that of other dtypes rounds', async (t) => {
  // Disk caches hold these values, so they never change.
  const large = noise([150, 130, 3]);
  const summaries = [];
  for (const size of [
    [200, 170],
    [97, 83],
    [20, 130],
    [2, 3],
  ]) {
    const resize = (dtype) => ops.resize(size, { antialias: true, dtype });
    const rounded = Uint8Array.from((await through(large, resize())).data, Math.round);
    const fixed = await through(large, resize('uint8'));
    const errors = Array.from(fixed.data, (value, at) => Math.abs(value - rounded[at]));
    t.ok(errors.every((error) => error <= 1) && errors.filter(Boolean).length < errors.length / 10, `${size}`);
    t.strictSame((await through(large, [ops.cast('int16'), resize('uint8')])).data, rounded);
    summaries.push(summary(fixed));
  }
  t.strictSame(summaries, [
    'uint8 [200,170,3] a484f6c0999f62f3a0d4efcee3051e6b',
    'uint8 [97,83,3] a4aa3ecc61e67d18e5290ff98a8e69c5',
    'uint8 [20,130,3] e79e51b3d4f9cf01f6b7cda08ed18361',
    'uint8 [2,3,3] 0cf563bb7f9eeff536bf076c503d1fec',
  ]);
});

t.test('one seed keeps an image and its mask together', async (t) => {
  const mask = ndarray([...IMAGE.data.filter((_, at) => at % 3 === 0)], [20, 26, 1], 'int64');
  const steps = () => [
    ops.randomAffine(30, { translate: [0.2, 0.2], shear: 10, seed: 1 }),
    ops.pad([1, 2], { paddingMode: 'edge' }),
    ops.randAugment({ geometryOnly: true, seed: 1 }),
  ];
  const pairs = await Dataset.fromTensors({ image: IMAGE, mask })
    .repeat(20)
    .map({ image: steps(), mask: steps() })
    .toArray();
  t.equal(new Set(pairs.map((pair) => summary(pair.mask))).size, 20);
  t.ok(pairs.every((pair) => pair.mask.data.every((value, at) => Number(value) === pair.image.data[3 * at])));

  // At this magnitude only a warp makes black of this grey.
  const grey = new NDArray('uint8', [60, 60, 1], new Uint8Array(3600).fill(200));
  const policy = (geometryOnly) => ops.randAugment({ numOps: 1, magnitude: 3, geometryOnly, seed: 2 });
  const both = await Dataset.fromTensors([grey, grey])
    .repeat(60)
    .map({ 0: policy(false), 1: policy(true) })
    .toArray();
  t.ok(both.some(([, own]) => own.data.includes(0)));
  t.ok(both.every(([image, own]) => own.data.every((value, at) => (value === 0) === (image.data[at] === 0))));
});

t.test('each image of a batch has its own draws, and the input stays as it was', async (t) => {
  const batch = Dataset.fromTensors(IMAGE).repeat(6).batch(6).cache();
  const [before] = await summariesOf(batch);
  t.equal(new Set(await summariesOf(batch.map(ops.randomErasing({ probability: 1 })).unbatch())).size, 6);
  t.strictSame(await summariesOf(batch), [before]);
});

t.test('mixing leaves a cached batch as it was', async (t) => {
  const batch = {
    image: await through(noise([4, 64, 64, 3]), ops.cast('float32')),
    label: ndarray([0, 1, 2, 3], [4], 'int32'),
  };
  const cached = Dataset.fromTensors(batch)
    .map({ image: ops.scale(1) })
    .cache();
  const imagesOf = (dataset) => summariesOf(dataset.repeat(2).map(({ image }) => image));
  for (const mix of [ops.mixUp, ops.cutMix])
    t.notSame(await imagesOf(cached.map(mix({ classes: 4 }))), await imagesOf(cached));
  t.strictSame(await imagesOf(cached), [summary(batch.image), summary(batch.image)]);
});

t.test('mixes take uint8, rows of probabilities and batches of no rows', async (t) => {
  const batch = {
    data: { x: ndarray([0, 200], [2, 1, 1, 1], 'uint8') },
    y: ndarray([1, 0, 0.5, 0.5], [2, 2], 'float64'),
    id: 7,
  };
  const { data, y, id } = await through(batch, ops.mixUp({ image: 'data.x', label: 'y', seed: 1 }));
  const share = data.x.data[1] / 200;
  t.ok(share > 0 && share < 1 && Math.abs(y.data[0] - (share + (1 - share) / 2)) < 1e-6 && id === 7);
  const none = { image: ndarray([], [0, 8, 8, 3], 'uint8'), label: ndarray([], [0], 'int32') };
  const mixed = await through(none, [ops.cutMix({ classes: 3 }), ops.mixUp()]);
  t.strictSame(
    [mixed.image.shape, mixed.label.shape],
    [
      [0, 8, 8, 3],
      [0, 3],
    ],
  );
});

t.test('images that do not fit are refused, whatever the draws', async (t) => {
  const never = { probability: 0 };
  const batch = { image: noise([2, 8, 8, 3]), label: ndarray([0, 5], [2], 'int32') };
  for (const [value, steps, message] of [
    [IMAGE, [ops.resize([8, 8]), ops.colorJitter({ hue: 0.1, ...never })], /Expected uint8.*dtype: 'uint8'/],
    [IMAGE, [ops.transpose([2, 0, 1]), ops.randomErasing(never)], /Put ops.transpose\(\) after it/],
    [IMAGE, [ops.cast('int32'), ops.gaussianBlur(3, never)], /uint8 or float32/],
    [IMAGE, ops.randomAffine(5, { fill: [1, 2], ...never }), /3 channels, received 2/],
    [noise([8, 8, 4]), ops.trivialAugment(never), /1 or 3 channels/],
    [imageFile('420.jpg'), ops.pad(1), /Put ops.decodeImage\(\) before it/],
    [{ image: IMAGE, label: 1 }, ops.mixUp({ classes: 3 }), /Put batch\(\) before it/],
    [batch, ops.mixUp(), /needs the option "classes"/],
    [batch, ops.cutMix({ classes: 5 }), /from 0 to 4.*5/],
    [batch, ops.mixUp({ label: 'y' }), /no field "y"/],
  ])
    await t.rejects(through(value, steps), refusal(message));
});

t.test('wrong arguments are refused at the call', async (t) => {
  for (const [make, message] of [
    [() => ops.colorJitter({ hue: 0.6 }), /"hue"/],
    [() => ops.colorJitter({ contrast: [2, 1] }), /least, most/],
    [() => ops.randomSolarize(0.5), /as the image is uint8/],
    [() => ops.gaussianBlur(4), /odd/],
    [() => ops.randomAffine(10, { scale: 2 }), /two numbers/],
    [() => ops.randAugment({ magnitude: 31 }), /0 to 30/],
    [() => ops.pad([1, 2, 3]), /one, two or four/],
    [() => ops.mixUp({ alpha: 0 }), /"alpha"/],
    [() => Dataset.range(1).map({ image: ops.mixUp() }), /a map\(\) of their own/],
    [() => Dataset.range(1).map([ops.scale(2), ops.cutMix()]), /a map\(\) of their own/],
  ])
    t.throws(make, refusal(message));
});
