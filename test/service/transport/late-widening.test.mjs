// The scaling that ends a map of images may run after batch(), and on the reader. Nothing but the bytes on the wire may show it.
import t from 'tap';
import { Dataset, ops } from 'tensorfeed';
import { pickUnusedPort } from 'tensorfeed/testing';
import { imageFile, summary } from '../../builtins/helpers.mjs';
import { startProxy } from '../../support/proxy.mjs';
import { read, startCluster } from '../../support/service.mjs';

process.env.TENSORFEED_SHARED_MEMORY = '0';
const port = await pickUnusedPort();
const proxy = await startProxy(t, port);
const { target: service } = await startCluster(t, { worker: { port, advertise: proxy.address, threads: 1 } });

const CROP = [ops.decodeImage(), ops.randomResizedCrop(80, { antialias: true, dtype: 'uint8' }), ops.randomFlip()];
const NORMALIZE = ops.normalize([120, 110, 100], [50, 60, 70]);
const files = Dataset.zip({ image: Dataset.fromTensors(imageFile('420.jpg')).repeat(50), label: Dataset.range(50) });
const damaged = files.map(({ image, label }) => ({ image: label % 9 === 4 ? new Uint8Array(9) : image, label }));
const streamed = files.flatMap((row) => [row]).shuffle({ bufferSize: 20 });
const augmented = (rows, steps = [...CROP, NORMALIZE]) =>
  rows.map({ image: steps, label: ops.oneHot(50) }).withOptions({ seed: 1 });
const described = ({ image, label }) => [summary(image), summary(label)];
const widensLate = (dataset) => /reader if it widens/.test(dataset.distribute({ service }).explain());

const PIPELINES = {
  'single images': augmented(files),
  batches: augmented(files).batch(8).prefetch(2),
  'batches after ignoreErrors()': augmented(damaged).ignoreErrors().batch(8),
  'batches of a stream': augmented(streamed).batch(8).repeat(2).skip(1),
  'a padded shard': augmented(streamed).batch(4).shard(2, 1, { pad: true }),
  'a last map that also transposes': augmented(files, CROP)
    .batch(8)
    .map({ image: [NORMALIZE, ops.transpose([0, 3, 1, 2])] }),
};

for (const [name, local] of Object.entries(PIPELINES)) {
  t.test(`${name}: the same elements and states, in fewer bytes`, async (t) => {
    const remote = local.distribute({ service, compression: 'none' });
    const expected = (await read(local.iterator({ epoch: 0 }))).map(described);
    t.strictSame((await read(remote.iterator({ epoch: 0 }))).map(described), expected);

    const before = proxy.bytes;
    const elements = await read(remote.iterator({ epoch: 0 }));
    const bytes = elements.reduce((sum, { image }) => sum + image.data.byteLength, 0);
    t.ok(proxy.bytes - before < bytes / 2, `${proxy.bytes - before} of ${bytes} bytes travelled`);

    for (const [first, second] of [
      [local, remote],
      [remote, local],
    ]) {
      const begun = first.iterator({ epoch: 0 });
      await read(begun, 3);
      await begun.return();
      t.strictSame((await read(second.iterator({ resume: begun.state() }))).map(described), expected.slice(3));
    }
  });
}

t.test('the readers of a shared job get each batch once', async (t) => {
  const local = PIPELINES['batches after ignoreErrors()'];
  const parts = await Promise.all([0, 1].map(() => local.distribute({ service, jobName: 'shared' }).toArray()));
  t.strictSame(parts.flat().map(described).sort(), (await read(local.iterator({ epoch: 0 }))).map(described).sort());
});

t.test('steps stay in their place if they could fail, or do not widen, or something looks at the values', (t) => {
  t.ok(widensLate(files.map({ image: [ops.decodeImage(), ops.centerCrop(8), ops.scale(2)] }).batch(2)));
  for (const steps of [
    [ops.decodeImage({ channels: 0 }), ...CROP.slice(1), NORMALIZE],
    [...CROP, ops.grayscale(), NORMALIZE],
    [ops.decodeImage(), ops.resize([8, 8]), NORMALIZE],
    [ops.randomFlip(), ops.scale(2)],
    [...CROP, ops.scale(2), ops.cast('int8')],
  ])
    t.notOk(widensLate(files.map({ image: steps }).batch(2)));
  t.notOk(widensLate(augmented(files).paddedBatch(2)));
  t.notOk(widensLate(augmented(files).filter(() => true)));
  t.end();
});

t.test("errors and times are those of the user's operators", async (t) => {
  const batches = augmented(damaged).batch(3);
  const { message } = await batches.toArray().catch((error) => error);
  await t.rejects(batches.distribute({ service }).toArray(), { message });

  const iterator = augmented(files).batch(8).distribute({ service }).iterator();
  await read(iterator);
  const stepsOf = (wanted) => [
    ...new Set(iterator.stats().operators.flatMap(({ name, step }) => (name === wanted ? step : []))),
  ];
  t.strictSame([stepsOf('map'), stepsOf('batch')], [[5], [7]]);
});
