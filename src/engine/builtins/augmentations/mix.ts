import { convert } from '../../../element/convert';
import {
  bytesOf,
  bytesPerValue,
  formatShape,
  isReal,
  type RealDType,
  sizeOf,
  type TypedArray,
} from '../../../element/dtype';
import { allocateArray, recycle } from '../../../element/memory';
import { NDArray } from '../../../element/ndarray';
import type { Element } from '../../../element/types';
import { describe, invalid, refuse } from '../../../errors';
import type { MixStep } from '../../../graph/builtin';
import { native } from '../../../native/addon';
import type { Block } from '../../blocks/block';
import { fieldOf, withFieldsOf } from '../fields';
import type { Work } from '../work';
import { MOST_CHANNELS } from './draws';

// Saved states and disk caches depend on how this file turns draws into mixes.

type Random = () => number;
type Real = NDArray<RealDType>;

/** The logarithm of a draw from Gamma(shape), by Marsaglia and Tsang. With a small shape, the draw itself may be 0. */
function logGammaDraw(shape: number, random: Random): number {
  if (shape < 1) return logGammaDraw(shape + 1, random) + Math.log(1 - random()) / shape;
  const mode = shape - 1 / 3;
  for (;;) {
    const normal = Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
    const cube = (1 + normal / Math.sqrt(9 * mode)) ** 3;
    if (cube > 0 && Math.log(1 - random()) < normal ** 2 / 2 + mode * (1 - cube + Math.log(cube)))
      return Math.log(mode * cube);
  }
}

const betaDraw = (alpha: number, random: Random): number =>
  1 / (1 + Math.exp(logGammaDraw(alpha, random) - logGammaDraw(alpha, random)));

/** Each row, with the rest of `share` from the row before it, as float32. */
function blended(rows: Real, share: number): NDArray {
  const source = rows.dtype === 'uint8' || rows.dtype === 'float32' ? rows : convert(rows, 'float32');
  const out = allocateArray('float32', rows.shape) as NDArray<'float32'>;
  const [{ data }, size, { length }] = [source, sizeOf(rows.shape.slice(1)), out.data];
  const mix = (start: number, end: number, other: number): void =>
    native.mixValues(
      data.subarray(start, end),
      data.subarray(other, other + end - start),
      source.dtype as 'uint8',
      share,
      out.data.subarray(start, end),
    );
  if (length > 0) {
    mix(0, size, length - size);
    mix(size, length, 0);
  }
  if (source !== rows) recycle(source);
  return out;
}

/** Pastes a box of about `1 - share` of each image from the one before it. Gives the share that is really left. */
function pasted(images: Real, share: number, { channelsFirst }: MixStep, random: Random): [NDArray, number] {
  const { dtype, shape } = images;
  if (shape.length < 4)
    refuse(`Expected a batch of images with channels for ops.cutMix(), received shape ${formatShape(shape)}`);
  const [first, middle, last] = shape.slice(-3);
  const isPlanar = channelsFirst ?? (first <= MOST_CHANNELS && last > MOST_CHANNELS);
  const [height, width, channels] = isPlanar ? [middle, last, 1] : [first, middle, last];
  const [[top, bottom], [left, right]] = [height, width].map((length) => {
    const [centre, half] = [Math.floor(random() * length), Math.floor((Math.sqrt(1 - share) / 2) * length)];
    return [Math.max(0, centre - half), Math.min(length, centre + half)];
  });
  const out = allocateArray(dtype, shape);
  const [from, to] = [bytesOf(images.data), bytesOf(out.data as TypedArray)];
  to.set(from);
  const pixel = channels * bytesPerValue(dtype);
  const [planeBytes, imageBytes] = [height * width * pixel, from.length / shape[0]];
  for (let plane = 0; plane < from.length; plane += planeBytes) {
    const source = (plane + from.length - imageBytes) % from.length;
    for (let row = top; row < bottom; row++) {
      const start = (row * width + left) * pixel;
      to.set(from.subarray(source + start, source + start + (right - left) * pixel), plane + start);
    }
  }
  return [out, 1 - ((bottom - top) * (right - left)) / (height * width)];
}

function aBatch(leaf: Element, field: string, { name }: MixStep): Real {
  if (leaf instanceof NDArray && isReal(leaf.dtype) && leaf.shape.length > 0) return leaf as Real;
  return refuse(
    `Expected a batch of numbers in the field "${field}" for ops.${name}(), received ${describe(leaf)}. Put batch() before it`,
  );
}

/** A row of probabilities for each image. */
function probabilitiesOf(labels: Real, count: number, { name, label, classes }: MixStep): Real {
  const { shape } = labels;
  if (shape[0] !== count || shape.length > 2 || (shape.length === 2 && shape[1] !== (classes ?? shape[1]))) {
    const expected = `[${count}] or [${count}, ${classes ?? 'classes'}]`;
    refuse(`Expected the shape ${expected} in the field "${label}" for ops.${name}(), received ${formatShape(shape)}`);
  }
  if (shape.length === 2) return labels;
  if (classes === undefined) return refuse(`ops.${name}() needs the option "classes", to make probabilities of labels`);
  const rows = new Float32Array(count * classes);
  convert(labels, 'float64').data.forEach((own, at) => {
    if (!Number.isInteger(own) || own < 0 || own >= classes)
      throw invalid(`an integer from 0 to ${classes - 1}`, `a label of ops.${name}()`, own);
    rows[at * classes + own] = 1;
  });
  return new NDArray('float32', [count, classes], rows);
}

/** The block, each of whose elements is a batch, with its images and labels mixed. */
export function withMix(block: Block, step: MixStep, work: Work): Block {
  const paths = [step.image, step.label].map((field) => field.split('.'));
  const [images, labels] = paths.map((path) => fieldOf(block, path, work));
  const [randomOf, labelRows] = [work.random(step), labels.views()];
  const mixed = work.each(images.views(), (leaf: Element, at) => {
    const [own, random] = [aBatch(leaf, step.image, step), randomOf(at)];
    const probabilities = probabilitiesOf(aBatch(labelRows[at], step.label, step), own.shape[0], step);
    const wanted = random() < step.probability ? betaDraw(step.alpha, random) : 1;
    const [image, share] = step.name === 'mixUp' ? [blended(own, wanted), wanted] : pasted(own, wanted, step, random);
    return [image, blended(probabilities, share)];
  });
  const fields = [images, labels].map((field, side) =>
    work.replace(
      field,
      mixed.map((pair) => pair?.[side]),
    ),
  );
  return withFieldsOf(block, paths, fields, work);
}
