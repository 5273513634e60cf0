import type { StepOf } from '../../../graph/builtin';
import type { Program } from './program';

// Saved states and disk caches depend on how this file turns draws into adjustments.

const WARPS = ['shearX', 'shearY', 'translateX', 'translateY', 'rotate'] as const;
const FACTORS = ['brightness', 'saturation', 'contrast', 'sharpness'] as const;
const CHOICES = ['identity', ...WARPS, ...FACTORS, 'posterize', 'solarize', 'autoContrast', 'equalize'] as const;

/** What the last bin of magnitudes stands for. */
interface Extremes {
  slant: number;
  pixels: (length: number) => number;
  degrees: number;
  factor: number;
  lostBits: number;
}

const RAND_AUGMENT: Extremes = {
  slant: 0.3,
  pixels: (length) => (150 / 331) * length,
  degrees: 30,
  factor: 0.9,
  lostBits: 4,
};
const TRIVIAL_AUGMENT: Extremes = { slant: 0.99, pixels: () => 32, degrees: 135, factor: 0.99, lostBits: 6 };

const roundToEven = (value: number): number => (value % 1 === 0.5 ? 2 * Math.round(value / 2) : Math.round(value));

type Policy = StepOf<'randAugment' | 'trivialAugment'>;

/** `strength` is from 0 to 1. */
function addOne(program: Program, step: Policy, most: Extremes, strength: number, random: () => number): void {
  const choice = CHOICES[Math.floor(random() * CHOICES.length)];
  const signed = random() < 0.5 ? -strength : strength;
  const slant = (Math.atan(signed * most.slant) * 180) / Math.PI;
  const shift = (length: number): number => Math.trunc(Math.fround(signed * most.pixels(length)));
  if (step.geometryOnly && !(WARPS as readonly string[]).includes(choice)) return;
  switch (choice) {
    case 'identity':
      break;
    case 'shearX':
    case 'shearY':
      program.warp({ shear: choice === 'shearX' ? [slant, 0] : [0, slant], center: [0, 0] }, step);
      break;
    case 'translateX':
    case 'translateY':
      program.warp(
        { translate: choice === 'translateX' ? [shift(program.width), 0] : [0, shift(program.height)] },
        { ...step, method: 'nearest' },
      );
      break;
    case 'rotate':
      program.warp({ angle: -signed * most.degrees }, step);
      break;
    case 'posterize':
      program.add(choice, roundToEven(Math.fround(8 - strength * most.lostBits)));
      break;
    case 'solarize':
      program.add(choice, Math.fround(255 * (1 - strength)));
      break;
    case 'autoContrast':
    case 'equalize':
      program.add(choice);
      break;
    default:
      program.add(choice, 1 + signed * most.factor);
  }
}

/** RandAugment and TrivialAugmentWide, with torchvision's choices and magnitudes. */
export function addPolicy(program: Program, step: Policy, random: () => number): void {
  const lastBin = step.bins - 1;
  if (step.name === 'trivialAugment')
    addOne(program, step, TRIVIAL_AUGMENT, Math.floor(random() * step.bins) / lastBin, random);
  else
    for (let left = step.count; left > 0; left--) addOne(program, step, RAND_AUGMENT, step.magnitude / lastBin, random);
}
