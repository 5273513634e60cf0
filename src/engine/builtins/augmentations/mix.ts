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
import { copyPart, recycle } from '../../../element/memory';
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

/** Calls `mix` for each row of a batch, last first, with the row before it as it was. */
function withNeighbours(rows: Real, mix: (own: TypedArray, other: TypedArray) => void): void {
  const [count, ...shape] = rows.shape;
  if (rows.data.length === 0) return;
  const size = sizeOf(shape);
  const rowAt = (at: number): TypedArray => rows.data.subarray(at * size, (at + 1) * size);
  const last = copyPart(rows, (count - 1) * size, shape);
  for (let at = count - 1; at >= 0; at--) mix(rowAt(at), at > 0 ? rowAt(at - 1) : (last.data as TypedArray));
  recycle(last);
}

/** Leaves `share` of each row, and takes the rest from the row before it. */
function blend(rows: Real, share: number): void {
  if (share < 1)
    withNeighbours(rows, (own, other) => native.mixValues(own as Float32Array, other as Float32Array, share));
}

/** Pastes a box of about `1 - share` of each image from the one before it. Gives the share that is really left. */
function paste(images: Real, share: number, { channelsFirst }: MixStep, random: Random): number {
  const { shape } = images;
  if (shape.length < 4)
    refuse(`Expected a batch of images with channels for ops.cutMix(), received shape ${formatShape(shape)}`);
  const [first, middle, last] = shape.slice(-3);
  const isPlanar = channelsFirst ?? (first <= MOST_CHANNELS && last > MOST_CHANNELS);
  const [height, width, channels] = isPlanar ? [middle, last, 1] : [first, middle, last];
  const [[top, bottom], [left, right]] = [height, width].map((length) => {
    const [centre, half] = [Math.floor(random() * length), Math.floor((Math.sqrt(1 - share) / 2) * length)];
    return [Math.max(0, centre - half), Math.min(length, centre + half)];
  });
  const pixel = channels * bytesPerValue(images.dtype);
  const line = width * pixel;
  if (bottom === top || right === left) return 1;
  withNeighbours(images, (own, other) => {
    const [to, from] = [bytesOf(own), bytesOf(other)];
    for (let start = top * line + left * pixel; start < to.length; start += height * line)
      native.copyRows(from.subarray(start), to.subarray(start), line, (right - left) * pixel, bottom - top);
  });
  return 1 - ((bottom - top) * (right - left)) / (height * width);
}

function aBatch(leaf: Element, field: string, { name }: MixStep): Real {
  if (leaf instanceof NDArray && isReal(leaf.dtype) && leaf.shape.length > 0) return leaf as Real;
  return refuse(
    `Expected a batch of numbers in the field "${field}" for ops.${name}(), received ${describe(leaf)}. Put batch() before it`,
  );
}

/** A new row of probabilities for each image. */
function probabilitiesOf(labels: Real, count: number, { name, label, classes }: MixStep): Real {
  const { shape } = labels;
  if (shape[0] !== count || shape.length > 2 || (shape.length === 2 && shape[1] !== (classes ?? shape[1]))) {
    const expected = `[${count}] or [${count}, ${classes ?? 'classes'}]`;
    refuse(`Expected the shape ${expected} in the field "${label}" for ops.${name}(), received ${formatShape(shape)}`);
  }
  if (shape.length === 2) return convert(labels, 'float32');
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
  const [given, labels] = paths.map((path) => fieldOf(block, path, work));
  const batches = work.each(given.views(), (leaf: Element) => aBatch(leaf, step.image, step));
  const dtypeOf = (own: Real): RealDType => (step.name === 'mixUp' ? 'float32' : own.dtype);
  // A batch is far larger than the processor's cache, so one that is ours is mixed where it lies.
  const inPlace = !given.shared && batches.every((own) => !own || own.dtype === dtypeOf(own));
  const images = inPlace ? batches : work.each(batches, (own) => convert(own, dtypeOf(own)));
  const [randomOf, labelRows] = [work.random(step), labels.views()];
  const mixed = work.each(images, (own, at) => {
    const random = randomOf(at);
    const probabilities = probabilitiesOf(aBatch(labelRows[at], step.label, step), own.shape[0], step);
    const wanted = random() < step.probability ? betaDraw(step.alpha, random) : 1;
    if (step.name === 'mixUp') blend(own, wanted);
    blend(probabilities, step.name === 'mixUp' ? wanted : paste(own, wanted, step, random));
    return probabilities;
  });
  return withFieldsOf(block, paths, [inPlace ? given : work.replace(given, images), work.replace(labels, mixed)], work);
}
