import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Dataset } from 'tensorfeed';
import { encodePng } from './png.mjs';

const IMAGES_PER_CLASS = 200;

/** Whether a point is lit. Its coordinates are in units of the pattern's size. */
const PATTERNS = {
  columns: (x) => x % 2 < 1,
  dots: (x, y) => x % 2 < 1 && y % 2 < 1,
  rows: (_, y) => y % 2 < 1,
};

function draw(pattern, random) {
  const [width, height, size] = [48 + 32 * random(), 48 + 32 * random(), 4 + 3 * random()].map(Math.floor);
  const colour = [0, 1, 2].map(() => 110 + 100 * random());
  const pixels = Uint8Array.from({ length: 3 * width * height }, (_, at) => {
    const lit = pattern((Math.floor(at / 3) % width) / size, at / 3 / width / size);
    return (lit ? colour[at % 3] : 0) + 40 * random();
  });
  return encodePng(width, height, pixels);
}

/** A temporary folder with a subfolder for each class. */
export async function generatedImageFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'tensorfeed-images-'));
  process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
  for (const [name, pattern] of Object.entries(PATTERNS)) {
    mkdirSync(join(folder, name));
    const images = Dataset.range(IMAGES_PER_CLASS).map((_, { random }) => draw(pattern, random));
    for await (const [number, { data }] of images.withOptions({ seed: name.length }).enumerate())
      writeFileSync(join(folder, name, `${number}.png`), data);
  }
  console.log('No folder was named, so these images are generated');
  return folder;
}
