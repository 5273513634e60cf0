import { formatShape } from '../../../element/dtype';
import { refuse } from '../../../errors';
import type { AugmentStep, Range, StepOf } from '../../../graph/builtin';
import { BORDERS } from '../../../native/augment-types';
import { addPolicy } from './policies';
import type { Program } from './program';

// Saved states and disk caches depend on how this file turns draws into adjustments.

type Random = () => number;

const ERASE_ATTEMPTS = 10;
/** No image has more, and none is this low while it has more. */
export const MOST_CHANNELS = 4;

const between = ([least, most]: Range, random: Random): number => least + (most - least) * random();

function needsColour(step: AugmentStep): boolean {
  if ('geometryOnly' in step) return !step.geometryOnly;
  return ['colorJitter', 'grayscale', 'randomGrayscale', 'randomSolarize'].includes(step.name);
}

function interpolates(step: AugmentStep): boolean {
  if (step.name === 'randomErasing') return step.value === 'random';
  return step.name === 'gaussianBlur' || ('method' in step && step.method === 'bilinear');
}

/** It refuses whatever the draws, so that a pipeline does not fail by chance. */
function checkImage(program: Program, step: AugmentStep): void {
  const { dtype, height, channels } = program;
  const refuseImage = (expected: string, fix: string): never =>
    refuse(
      `Expected ${expected} for ops.${step.name}(), received ${dtype} of shape ${formatShape(program.shape)}. ${fix}`,
    );
  if (height <= MOST_CHANNELS && channels > MOST_CHANNELS)
    refuseImage('[height, width, channels]', 'Put ops.transpose() after it');
  if (needsColour(step) && dtype !== 'uint8')
    refuseImage(
      'uint8',
      "Give the resize before it { dtype: 'uint8' }, and put ops.scale() and ops.normalize() after it",
    );
  if (needsColour(step) && channels !== 1 && channels !== 3)
    refuseImage('1 or 3 channels', 'Decode the image with { channels: 3 }');
  if (interpolates(step) && dtype !== 'uint8' && dtype !== 'float32')
    refuseImage('uint8 or float32', 'Put ops.cast() before it');
  if ('fill' in step) program.pixel(step.fill);
  if ('value' in step && step.value !== 'random') program.pixel(step.value);
}

function addJitter(program: Program, step: StepOf<'colorJitter'>, random: Random): void {
  const left = (['brightness', 'contrast', 'saturation', 'hue'] as const).filter((name) => step[name]);
  while (left.length > 0) {
    const [name] = left.splice(Math.floor(random() * left.length), 1);
    program.add(name, between(step[name] as Range, random));
  }
}

/** After their count. Those that are too small to change a float32 are left out. */
function gaussianWeights(size: number, sigma: number): number[] {
  const reach = Math.min((size - 1) / 2, Math.floor(6 * sigma));
  const heights = Array.from({ length: 2 * reach + 1 }, (_, at) => Math.exp(-(((at - reach) / sigma) ** 2) / 2));
  const sum = heights.reduce((total, height) => total + height);
  return [heights.length, ...heights.map((height) => height / sum)];
}

function addAffine(program: Program, step: StepOf<'randomAffine'>, random: Random): void {
  const shift = (most: number): number => Math.round(between([-most, most], random));
  const angle = between(step.degrees, random);
  const [x, y] = [shift(step.translate[0] * program.width), shift(step.translate[1] * program.height)];
  const scale = between(step.scale, random);
  const [shearX, shearY] = step.shear.map((range) => between(range, random));
  program.warp({ angle, translate: [x, y], scale, shear: [shearX, shearY], center: step.center }, step);
}

/** Where the shape of the image defeats every attempt, nothing is erased. */
function addErasing(program: Program, { scale, ratio, value }: StepOf<'randomErasing'>, random: Random): void {
  for (let attempt = 0; attempt < ERASE_ATTEMPTS; attempt++) {
    const area = program.height * program.width * between(scale, random);
    const aspect = Math.exp(between([Math.log(ratio[0]), Math.log(ratio[1])], random));
    const [height, width] = [Math.round(Math.sqrt(area * aspect)), Math.round(Math.sqrt(area / aspect))];
    if (height >= program.height || width >= program.width) continue;
    const [top, left] = [program.height - height, program.width - width].map((spare) =>
      Math.floor(random() * (spare + 1)),
    );
    if (value === 'random') program.add('noise', top, left, height, width, random() * 2 ** 53);
    else program.add('erase', top, left, height, width, ...program.pixel(value));
    return;
  }
}

/** Draws what a step does to one image. */
export function addStep(program: Program, step: AugmentStep, random: Random): void {
  checkImage(program, step);
  if ('probability' in step && random() >= step.probability) return;
  switch (step.name) {
    case 'colorJitter':
      addJitter(program, step, random);
      break;
    case 'grayscale':
      program.add('grey', (program.channels = step.channels));
      break;
    case 'randomGrayscale':
      program.add('grey', program.channels);
      break;
    case 'randomSolarize':
      program.add('solarize', step.threshold);
      break;
    case 'gaussianBlur': {
      const sigma = between(step.sigma, random);
      program.add('blur', ...step.size.flatMap((size) => gaussianWeights(size, sigma)));
      break;
    }
    case 'randomAffine':
      addAffine(program, step, random);
      break;
    case 'randomErasing':
      addErasing(program, step, random);
      break;
    case 'pad': {
      const [left, top, right, bottom] = step.sides;
      program.add('pad', BORDERS.indexOf(step.border), ...step.sides, ...program.pixel(step.fill));
      [program.height, program.width] = [program.height + top + bottom, program.width + left + right];
      break;
    }
    default:
      addPolicy(program, step, random);
  }
}
