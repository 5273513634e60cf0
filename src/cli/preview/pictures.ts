// Makes small PNGs of the images in one field.
import type * as Png from 'fast-png' with { 'resolution-mode': 'import' };
import { Dataset } from '../../dataset/dataset';
import { ops } from '../../dataset/ops/ops';
import { NDArray } from '../../element/ndarray';
import type { Leaf } from '../../element/types';
import { messageOf } from '../../errors';
import { sliceOf } from './examples';
import type { Hints } from './hints';
import { bytesIn, type ImageLayout, isEncodedImage, layoutOf } from './image-layout';
import { numbersOf, type Statistics } from './statistics';
import { AS_THEY_ARE, colourOfClass, isMask, type Thumbnail, type Tones, tonesOf } from './tones';

// eslint-disable-next-line @typescript-eslint/no-require-imports -- It is an ES module, which Node can require.
const { encode } = require('fast-png') as typeof Png;

/** A thumbnail's pixel is the mean of at most this many, squared, so its cost does not grow with the image. */
const MAX_TAPS = 4;
const NOT_A_NUMBER = [255, 0, 255];

export type Picture = { png: Uint8Array; height: number; width: number; shrunk: boolean } | { problem: string };

/** The first images among some leaves, encoded or not. An array with more axes than an image has one in each place. */
export function imagesIn(leaves: Leaf[], most: number): NDArray[] {
  const images: NDArray[] = [];
  const visit = (leaf: Leaf): void => {
    if (!(leaf instanceof NDArray)) return;
    if (layoutOf(leaf) ?? isEncodedImage(leaf)) images.push(leaf);
    else if (leaf.shape.length > (leaf.dtype === 'bytes' ? 0 : 2))
      for (let at = 0; at < Math.min(most, leaf.shape[0]) && images.length < most; at++) visit(sliceOf(leaf, at));
  };
  leaves.slice(0, most).forEach(visit);
  return images.slice(0, most);
}

function thumbnailOf(image: NDArray, side: number, blends: boolean): Thumbnail {
  const { channels, channelsFirst, ...full } = layoutOf(image) ?? decodedLayout(image);
  const scale = Math.min(1, side / Math.max(full.height, full.width));
  const [height, width] = [full.height, full.width].map((length) => Math.max(1, Math.round(length * scale)));
  const taps = blends ? Math.min(MAX_TAPS, Math.ceil(1 / scale)) : 1;
  const [pixelStride, channelStride] = channelsFirst ? [1, full.height * full.width] : [channels, 1];
  const [source, values] = [numbersOf(image), new Float32Array(height * width * channels)];
  for (let y = 0; y < height * taps; y++) {
    const row = Math.floor(((y + 0.5) * full.height) / (height * taps));
    for (let x = 0; x < width * taps; x++) {
      const from = (row * full.width + Math.floor(((x + 0.5) * full.width) / (width * taps))) * pixelStride;
      const to = (Math.floor(y / taps) * width + Math.floor(x / taps)) * channels;
      for (let channel = 0; channel < channels; channel++)
        values[to + channel] += Number(source[from + channel * channelStride]) / (taps * taps);
    }
  }
  return { height, width, channels, values };
}

/** A file's image may be of any size. */
const decodedLayout = ({ shape: [height, width, channels] }: NDArray): ImageLayout => ({
  height,
  width,
  channels,
  channelsFirst: false,
});

/** With no `tones`, the values are classes. */
function pngOf({ height, width, channels, values }: Thumbnail, tones?: Tones): Uint8Array {
  const shown = channels === 4 ? 4 : 3;
  const data = new Uint8ClampedArray(height * width * shown).fill(255);
  for (let pixel = 0; pixel < height * width; pixel++) {
    const [from, to] = [pixel * channels, pixel * shown];
    let isNumber = true;
    for (let channel = 0; tones && channel < shown; channel++) {
      const value = values[from + (channel % channels)];
      isNumber &&= !Number.isNaN(value);
      data[to + channel] = tones.level(value, channel % channels);
    }
    if (!tones) data.set(colourOfClass(values[from]), to);
    else if (!isNumber) data.set([...NOT_A_NUMBER, 255].slice(0, shown), to);
  }
  return encode({ height, width, channels: shown, data });
}

async function decoded(file: NDArray): Promise<NDArray> {
  const [image] = await Dataset.fromTensors(bytesIn(file) as Uint8Array)
    .map(ops.decodeImage())
    .toArray();
  return image;
}

export interface Gallery {
  field: string;
  /** The images of each example. */
  images: NDArray[][];
  statistics: Statistics;
}

export interface Room {
  /** The most pixels of a picture's side. */
  side: number;
  /** When, by `performance.now()`, to stop decoding files. */
  deadline: number;
}

/** The pictures of each example, and how they were drawn. All use one scale, so that they can be compared. */
export async function picturesOf(
  { field, images, statistics }: Gallery,
  { side, deadline }: Room,
  hints: Hints,
): Promise<{ pictures: Picture[][]; description: string }> {
  const all = images.flat();
  const model = all.find((image) => layoutOf(image));
  const [min, max] = [Number(statistics.min ?? 0), Number(statistics.max ?? 0)];
  const layout = model && layoutOf(model);
  const mask =
    model !== undefined && all.every((image) => isMask(field, image, layoutOf(image)?.channels ?? 0, min, max));
  const thumbnails = new Map(
    all.filter((image) => layoutOf(image)).map((image) => [image, thumbnailOf(image, side, !mask)]),
  );
  const tones = model && !mask ? tonesOf(field, model, min, max, [...thumbnails.values()], hints) : undefined;

  const pictureOf = async (image: NDArray): Promise<Picture> => {
    const own = thumbnails.get(image);
    if (!own && performance.now() > deadline) return { problem: 'Left out, as decoding took too long' };
    try {
      const full = own ? image : await decoded(image);
      const { height, width } = layoutOf(full) ?? decodedLayout(full);
      const png = own ? pngOf(own, tones) : pngOf(thumbnailOf(full, side, true), AS_THEY_ARE);
      return { png, height, width, shrunk: Math.max(height, width) > side };
    } catch (error) {
      return { problem: messageOf((error as Error).cause ?? error) };
    }
  };
  const pictures: Picture[][] = [];
  for (const own of images) {
    pictures.push([]);
    for (const image of own) pictures[pictures.length - 1].push(await pictureOf(image));
  }
  const kind = layout?.channels === 1 ? 'Grey image' : layout?.channelsFirst ? 'Channels-first image' : 'Image';
  const description = mask
    ? 'Mask, with a colour for each value'
    : tones
      ? `${kind} ${tones.description}`
      : 'Image file, decoded only for this page';
  return { pictures, description: description + (statistics.nan > 0 ? '. NaN is magenta' : '') };
}
