// WebP, GIF and BMP files, and masks. fixtures/make-formats.py writes the files and Pillow's results.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { Dataset, ops } from 'tensorfeed';
import { serializeGraph } from '../../dist/graph/manifest.js';
import { graphOf } from '../../dist/graph/node.js';
import { imageFile, refusal, summary, through } from './helpers.mjs';

const PILLOW = JSON.parse(readFileSync(new URL('fixtures/formats.json', import.meta.url)));
const NAMES = [...new Set(PILLOW.map(({ file }) => file))].filter((name) => !name.startsWith('mask'));
const INDICES = { palette: 'indices' };

const fileOf = (name) => readFileSync(new URL(`fixtures/formats/${name}`, import.meta.url));
const decode = (file, options) => through(file, ops.decodeImage(options));
const damaged = (message) => refusal(message, 'DATA_LOSS');
const latin1 = (text) => Buffer.from(text, 'latin1');

function edited(name, edit) {
  const file = fileOf(name);
  edit(file);
  return file;
}

/** The headers and palette of a fixture, with another size and other pixels. */
function bmpWith(name, height, width, pixels) {
  const file = fileOf(name);
  file.writeInt32LE(width, 18);
  file.writeInt32LE(height, 22);
  return Buffer.concat([file.subarray(0, file.readUInt32LE(10)), Buffer.from(pixels)]);
}

t.test('pixels and indices are exactly those of Pillow', async (t) => {
  const found = [];
  for (const { file, options } of PILLOW)
    found.push({ file, options, expected: summary(await decode(fileOf(file), options)) });
  t.strictSame(found, PILLOW);
});

t.test('a folder of such files that are named .jpg decodes', async (t) => {
  const names = ['lossy.webp', 'plain.gif', '24-bit.bmp'];
  const root = t.testdir();
  mkdirSync(join(root, 'cat'));
  names.forEach((name, at) => writeFileSync(join(root, `cat/${at}.jpg`), fileOf(name)));
  const rows = await Dataset.imageFolder(root).map({ image: ops.decodeImage() }).toArray();
  t.strictSame(
    rows.map(({ image }) => summary(image)),
    names.map((name) => PILLOW.find(({ file }) => file === name).expected),
  );
});

t.test('a crop that is fused with decoding is that part of the whole', async (t) => {
  const indexed = PILLOW.filter(({ options }) => options.palette && options.dtype).map(({ file }) => file);
  const crop = ops.randomCrop(5, { seed: 1 });
  for (const [names, options] of [
    [NAMES, { channels: 4 }],
    [indexed, { ...INDICES, dtype: 'uint16' }],
  ]) {
    const files = Dataset.fromTensorSlices(names.map(fileOf)).repeat(8);
    const [fused, apart] = [files.map([ops.decodeImage(options), crop]), files.map(ops.decodeImage(options)).map(crop)];
    t.equal(String((await fused.toArray()).map(summary)), String((await apart.toArray()).map(summary)));
  }
});

t.test('a file that is cut short is refused, whatever the crop', async (t) => {
  // The bytes at the end that hold no pixel: a trailer, a row's padding, and the marks after the last run.
  const spare = { 'lossy-alpha.webp': 0, 'exif-6.webp': 0, 'animated.webp': 0, 'transparent.gif': 1 };
  Object.assign(spare, { 'interlaced.gif': 1, '24-bit.bmp': 1, '565.bmp': 2, '4-bit.bmp': 1, 'runs-4.bmp': 4 });
  const steps = [ops.decodeImage(), ops.centerCrop(1)];
  for (const [name, bytes] of Object.entries(spare)) {
    const file = fileOf(name);
    const end = file.length - bytes;
    const lengths = [...Array(end).keys()].filter((length) => length % 53 === 12 || length > end - 4);
    const wrong = [];
    for (const length of lengths) {
      const error = await through(file.subarray(0, length), steps).catch((error) => error);
      if (error.code !== 'DATA_LOSS' || !/is cut short/.test(error.message)) wrong.push(length);
    }
    t.strictSame(wrong, [], name);
    const expected = summary(await decode(file));
    t.equal(summary(await decode(file.subarray(0, end))), expected, `${name} without its spare bytes`);
    t.equal(summary(await decode(Buffer.concat([file, latin1('a trailer')]))), expected, `${name} with more`);
  }
});

t.test('damage is refused', async (t) => {
  const frameOf = (gif) => gif.indexOf(',\0\0\0\0', 0, 'latin1');
  const shortened = fileOf('lossless.webp').subarray(0, 100);
  shortened.writeUInt32LE(92, 4);
  shortened.writeUInt32LE(80, 16);
  const cases = [
    [shortened, /The WebP image is damaged: its (pixels|data)/],
    [edited('lossy.webp', (file) => file.write('JUNK', 12)), /The WebP image is damaged: its chunks/],
    [edited('small-frame.webp', (file) => file.writeUInt8(20, 24)), /The WebP image is damaged: its chunks/],
    [edited('plain.gif', (file) => file.writeUInt16LE(12, frameOf(file) + 7)), /The GIF is damaged/],
    [edited('plain.gif', (file) => file.writeUInt8(9, frameOf(file) + 10)), /The GIF is damaged: its first frame can/],
    [edited('plain.gif', (file) => file.writeUInt16LE(0, frameOf(file) + 5)), /its first frame is empty/],
    [edited('plain.gif', (file) => file.write(';', frameOf(file))), /it has no frame/],
    [latin1('BMW,1916,Munich,Germany'), /The BMP is damaged: no kind of header has/],
    [bmpWith('24-bit.bmp', 1, -1, []), /it has no pixels/],
    [bmpWith('runs-8.bmp', 2, 4, [5, 1, 0, 1]), /a run goes past the end of its row/],
    [edited('24-bit.bmp', (file) => file.writeUInt16LE(7, 28)), /no pixels of 7 bits/],
    [edited('runs-8.bmp', (file) => file.writeUInt16LE(4, 28)), /no pixels of 4 bits/],
    [edited('565.bmp', (file) => file.writeUInt32LE(0b101, 54)), /a channel's bits do not lie together/],
    [edited('565.bmp', (file) => file.fill(0, 54, 66)), /its colours have no bits/],
  ];
  for (const [file, message] of cases) await t.rejects(decode(file), damaged(message));
  const holdsJpeg = edited('24-bit.bmp', (file) => file.writeUInt32LE(4, 30));
  await t.rejects(decode(holdsJpeg), refusal(/received one of compression 4\. Convert it to PNG/));
});

t.test('limits refuse from the header', async (t) => {
  const tooLarge = (message) => refusal(message, 'RESOURCE_EXHAUSTED');
  const frameAt = fileOf('plain.gif').indexOf(',\0\0\0\0', 0, 'latin1');
  const cases = [
    [edited('small-frame.webp', (file) => file.fill('\xff\x7f\0', 24, 30, 'latin1')), /32768 by 32768 pixels/],
    [edited('plain.gif', (file) => file.fill(0xff, 6, 10)), /65535 by 65535 pixels/],
    [edited('plain.gif', (file) => file.fill(0xff, frameAt + 5, frameAt + 9)), /65535 by 65535 pixels/],
    [bmpWith('runs-8.bmp', 1e5, 1e5, [0, 1]), /100000 by 100000 pixels/],
    [bmpWith('24-bit.bmp', -(2 ** 31), 1, []), /the limit is 1048576 on a side/],
  ];
  for (const [file, message] of cases) await t.rejects(decode(file), tooLarge(message));
  for (const name of ['lossy.webp', 'plain.gif', '24-bit.bmp']) {
    await t.rejects(decode(fileOf(name), { maxPixels: 11 * 21 - 1 }), tooLarge(/11 by 21/));
    t.strictSame((await decode(fileOf(name), { maxPixels: 11 * 21 })).shape, [11, 21, 3]);
  }
});

t.test('the rarer kinds of BMP and GIF', async (t) => {
  const values = async (file, options) => [...(await decode(file, options)).data];
  const skipping = bmpWith('runs-8.bmp', 3, 3, [4, 7, 0, 0, 1, 8, 0, 2, 1, 1, 1, 9, 0, 1]);
  t.strictSame(await values(skipping, INDICES), [0, 0, 9, 8, 0, 0, 7, 7, 7], 'runs that jump, or cover the padding');
  const alternating = bmpWith('runs-4.bmp', 2, 3, [0, 3, 0x45, 0x60, 0, 0, 3, 0x12]);
  t.strictSame(await values(alternating, INDICES), [1, 2, 1, 4, 5, 6], 'runs of two indices');

  const twoBits = bmpWith('4-bit.bmp', 1, 4, [0b00011011]);
  twoBits.writeUInt16LE(2, 28);
  t.strictSame(await values(twoBits, INDICES), [0, 1, 2, 3], 'two bits a pixel');
  const tenBits = bmpWith('alpha.bmp', 1, 1, [0xff, 0x03, 0x08, 0x40]);
  [0x3ff00000, 0xffc00, 0x3ff, 0xc0000000].forEach((mask, at) => tenBits.writeUInt32LE(mask, 54 + 4 * at));
  t.strictSame(await values(tenBits, { channels: 0 }), [0, 127, 255, 85], 'ten bits a channel');
  for (const name of ['8-bit.bmp', '565.bmp', '24-bit.bmp']) {
    const noOffset = edited(name, (file) => file.writeUInt32LE(0, 10));
    t.equal(summary(await decode(noOffset)), summary(await decode(fileOf(name))), `${name} with no offset`);
  }

  const beyond = bmpWith('8-bit.bmp', 1, 1, [255]);
  t.strictSame(await values(beyond, { channels: 4 }), [0, 0, 0, 255], 'an index beyond the palette is black');
  t.strictSame(await values(beyond, INDICES), [255], 'and is kept as an index');

  const gif = fileOf('plain.gif');
  const noTable = Buffer.concat([gif.subarray(0, 10), Buffer.alloc(3), gif.subarray(13 + 3 * 16)]);
  t.strictSame(await values(noTable, { channels: 1 }), await values(gif, INDICES), 'a GIF with no table is grey');
});

t.test('indices are refused where they would be wrong', async (t) => {
  for (const file of [imageFile('rgb.png'), imageFile('420.jpg'), fileOf('lossless.webp'), fileOf('555.bmp')])
    await t.rejects(decode(file, INDICES), refusal(/received one of RGB colours\. Save the mask as/));
  await t.rejects(decode(fileOf('mask-grey-16-bit.png'), INDICES), refusal(/16 bits a pixel.*dtype: 'uint16'/));
  t.throws(() => ops.decodeImage({ ...INDICES, channels: 3 }), refusal(/one channel .* received channels: 3/));
  for (const channels of [0, 1])
    t.strictSame((await decode(fileOf('plain.gif'), { ...INDICES, channels })).shape, [11, 21, 1]);
});

t.test('only a graph that asks for indices has version 2', async (t) => {
  const manifestOf = async (options) =>
    (await serializeGraph(graphOf(Dataset.range(1).map({ mask: [ops.decodeImage(options)] })))).manifest;
  t.match(await manifestOf(INDICES), /^{"version":2,/);
  t.match(await manifestOf({ palette: 'colors' }), /^{"version":1,.*"maxPixels":134217728}/);
  t.equal(await manifestOf({ palette: 'colors' }), await manifestOf());
});
