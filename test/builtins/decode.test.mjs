import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { crc32 } from 'node:zlib';
import t from 'tap';
import { Dataset, ndarray, ops } from 'tensorfeed';
import { EXPECTED, formatFolder, imageFile, md5, NEEDS_FORMAT_FILES, refusal, summary, through } from './helpers.mjs';

const BINDING = new URL('../../node_modules/@tensorflow/tfjs-node/lib/napi-v8/tfjs_binding.node', import.meta.url);
const NEEDS_TFJS_NODE = { skip: !process.env.CI && !existsSync(BINDING) && 'needs tfjs-node: run npm run setup' };

const rgbDigestOf = (name) => EXPECTED.decoded.find(({ file, options }) => file === name && options.channels === 3).md5;
const decode = (file, options) => through(file, ops.decodeImage(options));

t.test('pixels are exactly those of TensorFlow, and of Pillow for EXIF orientations', async (t) => {
  for (const { file, options, shape, md5: digest } of EXPECTED.decoded) {
    const expected = `${options.dtype ?? 'uint8'} [${shape}] ${digest}`;
    t.equal(summary(await decode(imageFile(file), options)), expected, `${file} ${JSON.stringify(options)}`);
  }
});

t.test('every kind of file gives every number of channels', async (t) => {
  for (const name of ['420.jpg', 'grey.jpg', 'cmyk.jpg', 'rgb.png', 'grey.png', 'palette.png']) {
    const pixels = async (channels, dtype) => [...(await decode(imageFile(name), { channels, dtype })).data];
    const opaque = (values, channels) => values.flatMap((value, at) => ((at + 1) % channels ? value : [value, 255]));
    const [grey, rgb] = [await pixels(1), await pixels(3)];
    t.equal(summary(await decode(imageFile(name))), summary(await decode(imageFile(name), { channels: 3 })));
    t.equal(String(await pixels(2)), String(opaque(grey, 1)), `${name} with grey and alpha`);
    t.equal(String(await pixels(4)), String(opaque(rgb, 3)), `${name} with alpha`);
    t.equal(String(await pixels(4, 'uint16')), String(opaque(rgb, 3).map((value) => value * 257)), `${name} widened`);
    const luma = (at) => 0.299 * rgb[3 * at] + 0.587 * rgb[3 * at + 1] + 0.114 * rgb[3 * at + 2];
    const errors = grey.map((value, at) => Math.abs(value - luma(at)));
    t.ok(errors.reduce((sum, error) => sum + error) / errors.length < 1, `${name} as grey`);
  }
});

t.test("PngSuite's files give their RGBA values", NEEDS_FORMAT_FILES, async (t) => {
  const folder = formatFolder('png');
  const names = readdirSync(folder).filter((name) => name.endsWith('.png'));
  t.equal(names.length, 15);
  for (const name of names) {
    const file = readFileSync(join(folder, name));
    const expected = (suffix) => JSON.parse(readFileSync(join(folder, name.replace('.png', `${suffix}.json`))));
    const deep = name.endsWith('16.png');
    const { shape, data } = await decode(file, { channels: 4, dtype: deep ? 'uint16' : 'uint8' });
    t.equal(`${shape}: ${data}`, `32,32,4: ${expected('')}`, name);
    if (!deep) continue;
    const narrow = (await decode(file, { channels: 4 })).data;
    t.equal(String(narrow), String(expected('').map((value) => value >> 8)));
    // Of the suite's two lists of 8-bit values, one keeps the high byte, as TensorFlow does, and one rounds.
    if (/0g|2c/.test(name)) t.ok(expected('_to8').every((value, at) => Math.abs(value - narrow[at]) <= 1));
  }
});

t.test('bytes decode as a uint8 array does, one image for each value', async (t) => {
  const [png, jpeg] = [imageFile('rgb.png'), imageFile('exif-1.jpg')];
  const [first, second] = [await decode(png), await decode(jpeg)];
  t.equal(summary(await decode(ndarray([png], []))), summary(first));
  t.equal(
    summary(await decode(ndarray([png, jpeg]))),
    `uint8 [2,19,27,3] ${md5(Buffer.concat([first.data, second.data]))}`,
  );
  const unlike = ndarray([png, imageFile('420.jpg')]);
  await t.rejects(decode(unlike), refusal(/differ in shape: \[19, 27, 3\] and \[75, 107, 3\]\. Put ops.resize/));
  t.strictSame((await through(unlike, [ops.decodeImage(), ops.resize([4, 5])])).shape, [2, 4, 5, 3]);
});

t.test('other content is named', async (t) => {
  const cases = [
    ['', /received an empty file/],
    ['RIFF\x24\0\0\0WAVEfmt ', /16 bytes that begin with 52 49 46 46/],
    ['\0\0\0\x18ftypheic', /a HEIC image/],
    ['\0\0\0\x1cftypavif', /an AVIF image/],
    ['II*\0\x08\0\0\0', /Expected a JPEG, PNG, WebP, GIF or BMP, received a TIFF image\. Convert it/],
    ['\xef\xbb\xbf\n<!DOCTYPE html>', /HTML or XML\. A download may have saved an error page/],
    ['version https://git-lfs.github.com/spec/v1', /Git LFS pointer/],
    ['\0\0\0\x01Bud1\0\0', /10 bytes that begin with 00 00 00 01 42 75 64 31/],
    ['  ', /2 bytes that begin with 20 20/],
  ];
  for (const [content, message] of cases) await t.rejects(decode(Buffer.from(content, 'latin1')), refusal(message));
  await t.rejects(decode('cat.jpg'), refusal(/received "cat.jpg"\. If that is a path, read the file first/));
  await t.rejects(decode(await decode(imageFile('rgb.png'))), refusal(/received uint8 of shape \[19, 27, 3\]/));
});

const endBytesOf = (name) => (name.endsWith('.png') ? 12 : 2);

t.test('a file that lacks only its end marker decodes', async (t) => {
  for (const name of ['420.jpg', 'progressive.jpg', 'restarts.jpg', 'exif-6.jpg', 'rgb.png', 'interlaced.png']) {
    const file = imageFile(name);
    for (const steps of [ops.decodeImage(), [ops.decodeImage(), ops.centerCrop(5)]]) {
      const expected = summary(await through(file, steps));
      for (const lost of [1, endBytesOf(name)])
        t.equal(summary(await through(file.subarray(0, -lost), steps)), expected, `${name} without ${lost} bytes`);
    }
  }
  const progressive = imageFile('progressive.jpg');
  const wholeScans = progressive.subarray(0, progressive.lastIndexOf('\xff\xc4', undefined, 'latin1'));
  await t.rejects(decode(wholeScans), refusal(/is cut short/, 'DATA_LOSS'), 'but not one that lacks a scan');
  const png = imageFile('rgb.png').subarray(0, -12);
  await t.rejects(decode(png.with(-1, png.at(-1) ^ 1)), refusal(/CRC/, 'DATA_LOSS'), 'and its checksum counts');
});

t.test("a PNG's EXIF data counts after the pixels too", async (t) => {
  const file = imageFile('exif-6.png');
  const start = file.indexOf('eXIf') - 4;
  const end = start + 12 + file.readUInt32BE(start);
  const parts = [file.subarray(0, start), file.subarray(end, -12), file.subarray(start, end), file.subarray(-12)];
  t.equal(summary(await decode(Buffer.concat(parts))), summary(await decode(file)));
});

t.test('a file that is cut short in its pixels is refused, even for a crop of its first rows', async (t) => {
  for (const name of ['420.jpg', 'progressive.jpg', 'exif-6.jpg', 'rgb.png', 'interlaced.png']) {
    const file = imageFile(name);
    const pixelsEnd = file.length - endBytesOf(name);
    const lengths = [...Array(pixelsEnd).keys()].filter((length) => length % 41 === 4 || length > pixelsEnd - 14);
    const cuts = Dataset.fromTensorSlices(lengths.map((length) => file.subarray(0, length)));
    const iterator = cuts.map([ops.decodeImage(), ops.centerCrop(1)]);
    for (const at of lengths.keys()) {
      const error = await iterator
        .skip(at)
        .take(1)
        .toArray()
        .catch((error) => error);
      if (error.code !== 'DATA_LOSS' || !/is cut short/.test(error.message))
        t.fail(`${name}, ${lengths[at]}: ${error}`);
    }
    t.equal(summary(await decode(Buffer.concat([file, Buffer.from('a trailer')]))), summary(await decode(file)));
  }
});

t.test('damage is refused, and not painted grey', async (t) => {
  const jpeg = imageFile('420.jpg');
  const holed = Buffer.concat([jpeg.subarray(0, jpeg.length - 500), jpeg.subarray(-2)]);
  await t.rejects(decode(holed), refusal(/The JPEG is damaged: Corrupt JPEG data/, 'DATA_LOSS'));
  const png = Buffer.from(imageFile('rgb.png'));
  png[png.length - 100] ^= 1;
  await t.rejects(decode(png), refusal(/The PNG is damaged: /, 'DATA_LOSS'));
  const deep = Buffer.from(jpeg);
  deep[deep.indexOf('\xff\xc0', 'latin1') + 4] = 12;
  await t.rejects(decode(deep), refusal(/Expected a lossy JPEG of 8 bits/));
});

t.test('a crop of a JPEG that lacks its later scans is that part of the whole', async (t) => {
  const file = imageFile('progressive.jpg');
  const secondTable = file.indexOf('\xff\xc4', file.indexOf('\xff\xda', 'latin1'), 'latin1');
  const coarse = Dataset.fromTensors(Buffer.concat([file.subarray(0, secondTable), file.subarray(-2)])).repeat(50);
  const crop = ops.randomCrop(20, { seed: 1 });
  const [fused, apart] = [coarse.map([ops.decodeImage(), crop]), coarse.map(ops.decodeImage()).map(crop)];
  t.strictSame((await fused.toArray()).map(summary), (await apart.toArray()).map(summary));
});

t.test("libjpeg-turbo's choice of vector instructions changes nothing", async (t) => {
  const names = ['420.jpg', '422.jpg', '444.jpg', 'progressive.jpg', 'grey.jpg', 'cmyk.jpg'];
  const program = `
    import { ops } from 'tensorfeed';
    import { imageFile, md5, through } from './helpers.mjs';
    for (const name of process.argv.slice(1)) console.log(md5((await through(imageFile(name), ops.decodeImage())).data));`;
  for (const variable of ['JSIMD_FORCENONE', 'JSIMD_FORCESSE2']) {
    const options = { cwd: new URL('.', import.meta.url), env: { ...process.env, [variable]: '1' }, encoding: 'utf8' };
    const { stdout } = spawnSync(process.execPath, ['--input-type=module', '-e', program, ...names], options);
    t.strictSame(stdout.trim().split('\n'), names.map(rgbDigestOf), variable);
  }
});

t.test('limits refuse from the header', async (t) => {
  const png = (height, width) => {
    const file = Buffer.from(imageFile('rgb.png'));
    file.writeUInt32BE(width, 16);
    file.writeUInt32BE(height, 20);
    file.writeUInt32BE(crc32(file.subarray(12, 29)), 29);
    return file;
  };
  const jpeg = Buffer.from(imageFile('progressive.jpg'));
  jpeg.writeUInt32BE(65_000 * 0x10001, jpeg.indexOf('\xff\xc2', 'latin1') + 5);
  const tooLarge = (message) => refusal(message, 'RESOURCE_EXHAUSTED');
  await t.rejects(decode(jpeg), tooLarge(/65000 by 65000 pixels, and the limit is 134217728 in all\. Raise maxPixels/));
  await t.rejects(decode(png(1e6, 1e6)), tooLarge(/1000000 by 1000000 pixels/));
  await t.rejects(decode(png(1, 2 ** 26)), tooLarge(/the limit is 1048576 on a side/));
  await t.rejects(decode(imageFile('rgb.png'), { maxPixels: 19 * 27 - 1 }), tooLarge(/19 by 27/));
  t.strictSame((await decode(imageFile('rgb.png'), { maxPixels: 19 * 27 })).shape, [19, 27, 3]);

  const scans = imageFile('progressive.jpg');
  const start = scans.indexOf('\xff\xda', 'latin1');
  const first = scans.subarray(start, scans.indexOf('\xff\xc4', start, 'latin1'));
  const endless = Buffer.concat([scans.subarray(0, start), ...Array(200).fill(first), scans.subarray(start)]);
  await t.rejects(decode(endless), tooLarge(/more than 100 scans/));
});

t.test("libtensorflow's own image libraries change nothing, whichever loads first", NEEDS_TFJS_NODE, async (t) => {
  const program = fileURLToPath(new URL('fixtures/beside-tensorflow.mjs', import.meta.url));
  const run = (first) => spawnSync(process.execPath, [program, first], { encoding: 'utf8' });
  const gif = await decode(readFileSync(new URL('fixtures/formats/interlaced.gif', import.meta.url)));
  const digests = [...['420.jpg', 'rgb.png'].map(rgbDigestOf), md5(gif.data)];
  for (const first of ['tensorflow', 'tensorfeed']) {
    const { status, stdout, stderr } = run(first);
    t.equal(status, 0, stderr);
    t.strictSame(JSON.parse(stdout), { ours: digests, theirs: digests }, `${first} first`);
  }
});
