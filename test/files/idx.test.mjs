import { existsSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import t from 'tap';
import { Dataset, ops } from 'tensorfeed';
import { idxBytes, read, scratch, upTo } from '../dataset/helpers.mjs';

const folder = scratch(t);
let files = 0;
function file(bytes) {
  const path = join(folder, `${files++}.idx`);
  writeFileSync(path, bytes);
  return path;
}
const FORMS = { plain: (bytes) => bytes, gzipped: gzipSync };

for (const [form, pack] of Object.entries(FORMS)) {
  t.test(`every dtype, ${form}`, async (t) => {
    const samples = {
      uint8: [0, 1, 128, 255],
      int8: [-128, -1, 1, 127],
      int16: [-32768, -2, 258, 32767],
      int32: [-(2 ** 31), -2, 0x01020304, 7],
      float32: [0.5, -0, Infinity, 2 ** -149],
      float64: [0.1, -1e300, NaN, 5e-324],
    };
    for (const [dtype, values] of Object.entries(samples)) {
      const dataset = Dataset.idx(file(pack(idxBytes(dtype, [2, 1, 2], values))));
      t.strictSame(await dataset.elementSpec(), { dtype, shape: [1, 2] });
      for (const _ of upTo(2)) t.strictSame((await read(dataset)).flat(2), values, dtype);
    }
    t.strictSame(await read(Dataset.idx(file(pack(idxBytes('uint8', [2, 0], []))))), [[], []]);
    t.strictSame(await read(Dataset.idx(file(pack(idxBytes('uint8', [0, 2], []))))), []);
  });

  t.test(`a ${form} file of the wrong length is refused`, async (t) => {
    const bytes = idxBytes('int16', [50, 2], upTo(100));
    const whole = pack(bytes);
    const damaged = [
      whole.subarray(0, -1),
      whole.subarray(0, 60),
      pack(bytes.subarray(0, -2)),
      pack(bytes.subarray(0, 6)),
    ];
    damaged.push(pack(Buffer.concat([bytes, bytes])), pack(idxBytes('uint8', [2 ** 32 - 1, 2 ** 32 - 1], [1])));
    if (form === 'gzipped') damaged.push(whole.subarray(0, 8), whole.with(-6, ~whole.at(-6)));
    for (const path of damaged.map(file))
      await t.rejects(async () => read(Dataset.idx(path)), { code: 'DATA_LOSS', message: `${path} is damaged` });
  });

  t.test(`a ${form} file that changes is refused`, async (t) => {
    const path = file(pack(idxBytes('uint8', [2], [1, 2])));
    const [unread, started] = [Dataset.idx(path), Dataset.idx(path)];
    await read(started);
    writeFileSync(path, pack(idxBytes('uint8', [2], [1, 3])));
    utimesSync(path, 1, 1);
    const changed = { code: 'FAILED_PRECONDITION', message: /has changed since the dataset was built/ };
    await t.rejects(read(unread), changed);
    if (form === 'plain') await t.rejects(read(started), changed);
    else t.strictSame(await read(started), [1, 2], 'one that is in memory stays as it was');
  });
}

t.test('several files are one dataset', async (t) => {
  const part = (start, count) =>
    idxBytes(
      'int32',
      [count],
      upTo(count).map((at) => start + at),
    );
  const twoMembers = Buffer.concat([gzipSync(part(70, 30).subarray(0, 21)), gzipSync(part(70, 30).subarray(21))]);
  const dataset = Dataset.idx([part(0, 30), part(0, 0), gzipSync(part(30, 40)), twoMembers, part(0, 0)].map(file));
  const shuffled = (input) => read(input.shuffle({ seed: 1 }).batch(32));
  t.equal(dataset.cardinality(), 100);
  t.strictSame(await read(dataset), upTo(100));
  t.strictSame(await shuffled(dataset), await shuffled(Dataset.range(100)));
  t.throws(
    () => Dataset.idx([part(0, 1), idxBytes('uint8', [1, 1], [1])].map(file)),
    /int32 \[1\], and .* uint8 \[1, 1\].*zip/,
  );
});

t.test('another kind of file is refused', async (t) => {
  for (const bytes of ['', '\0', 'label,pixel\n', Buffer.of(0, 0, 7, 1), Buffer.of(0, 0, 8, 0), gzipSync('text')])
    t.throws(() => Dataset.idx(file(bytes)), { code: 'INVALID_ARGUMENT', message: /is not an IDX file/ });
  t.throws(() => Dataset.idx(join(folder, 'absent')), { code: 'NOT_FOUND' });
});

const FASHION = '/usr/share/datasets/fashion-mnist';
const skip = !existsSync(FASHION) && !process.env.CI && "needs Debian's dataset-fashion-mnist";

t.test("Fashion-MNIST's test set", { skip }, async (t) => {
  const images = Dataset.idx(`${FASHION}/t10k-images-*`);
  const labels = Dataset.idx(`${FASHION}/t10k-labels-*`);
  t.strictSame(await read(labels.take(5)), [9, 2, 1, 1, 6]);
  const counts = new Array(10).fill(0);
  let sum = 0;
  for await (const { image, label } of Dataset.zip({ image: images.map(ops.scale(1)), label: labels })
    .shuffle()
    .batch(500)) {
    for (const value of label.data) counts[value]++;
    for (let at = 0; at < image.data.length; at++) sum += image.data[at];
  }
  t.strictSame(counts, new Array(10).fill(1000));
  t.equal(sum, 573469082);
});
