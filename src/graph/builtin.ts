import type { RealDType } from '../element/dtype';
import type { BORDERS } from '../native/augment-types';
import type { DecodeOptions, FeatureDType } from '../native/kernel-types';

export type Size = [height: number, width: number];
export type Range = [least: number, most: number];

export interface Resampling {
  method: 'bilinear' | 'nearest';
  antialias: boolean;
  /** Left out otherwise, so that such a graph keeps its id. */
  dtype?: 'uint8';
}

export interface Feature {
  /** The field that it becomes. */
  name: string;
  key: string;
  dtype: FeatureDType;
  /** Only the first axis may be null. */
  shape: (number | null)[];
  sequence: boolean;
  allowMissing: boolean;
  /** One value or all, as text, because JSON has no bigint, NaN or bytes. Bytes are in base64. */
  default?: string[];
}

export type ValueStep =
  | { name: 'cast'; dtype: RealDType }
  | { name: 'scale'; factor: number; offset: number }
  | { name: 'normalize'; mean: number[]; std: number[] };

export type RandomGeometryStep = { seed?: number } & (
  | { name: 'randomCrop'; size: Size; padding: number }
  | ({ name: 'randomResizedCrop'; size: Size; scale: Range; ratio: Range } & Resampling)
  | { name: 'randomFlip'; direction: 'horizontal' | 'vertical'; probability: number }
);

export type GeometryStep =
  | ({ name: 'resize'; size: Size; fit: 'fill' | 'inside' | 'outside' } & Resampling)
  | { name: 'centerCrop'; size: Size }
  | RandomGeometryStep;

/** How a warp samples, and what it puts where it sees past the image: one value, or one for each channel. */
export interface Warping {
  method: Resampling['method'];
  fill: number[];
}

/** Each happens to an image with its `probability`. */
export type RandomAugmentStep = { seed?: number; probability: number } & (
  | ({ name: 'colorJitter' } & Partial<Record<'brightness' | 'contrast' | 'saturation' | 'hue', Range>>)
  | { name: 'randomGrayscale' }
  | { name: 'randomSolarize'; threshold: number }
  | { name: 'gaussianBlur'; size: Size; sigma: Range }
  | ({
      name: 'randomAffine';
      degrees: Range;
      translate: [x: number, y: number];
      scale: Range;
      shear: [x: Range, y: Range];
      center?: [x: number, y: number];
    } & Warping)
  | { name: 'randomErasing'; scale: Range; ratio: Range; value: number[] | 'random' }
  | ({ name: 'randAugment'; count: number; magnitude: number; bins: number; geometryOnly: boolean } & Warping)
  | ({ name: 'trivialAugment'; bins: number; geometryOnly: boolean } & Warping)
);

export type AugmentStep =
  | RandomAugmentStep
  | { name: 'grayscale'; channels: number }
  | {
      name: 'pad';
      sides: [left: number, top: number, right: number, bottom: number];
      fill: number[];
      border: (typeof BORDERS)[number];
    };

export interface MixStep {
  name: 'mixUp' | 'cutMix';
  image: string;
  label: string;
  classes?: number;
  alpha: number;
  probability: number;
  channelsFirst?: boolean;
  seed?: number;
}

export type RandomStep = RandomGeometryStep | RandomAugmentStep | MixStep;

export type Vocabulary = (string | number | bigint | boolean)[];

export type BuiltinStep =
  | ValueStep
  | GeometryStep
  | AugmentStep
  | MixStep
  /** In a graph, `table` is the place of its `definition`, a tokenizer.json, in the node's data. */
  | { name: 'tokenize'; definition?: string; table?: number; addSpecialTokens: boolean; maxLength?: number }
  | ({ name: 'decodeImage' } & DecodeOptions)
  | { name: 'transpose'; order?: number[] }
  | { name: 'reshape'; shape: number[] }
  | { name: 'oneHot'; depth: number; dtype: RealDType; on: number; off: number }
  /** In a graph, `table` is the place of its `vocabulary` in the node's data. */
  | { name: 'lookup'; vocabulary?: Vocabulary; table?: number; unknown?: number }
  | { name: 'stack'; fields: string[]; dtype: RealDType }
  | { name: 'parseExample'; features?: Feature[] };

export type StepOf<Name extends BuiltinStep['name']> = Extract<BuiltinStep, { name: Name }>;
export type BuiltinTree = { steps: BuiltinStep[] } | { fields: [name: string, tree: BuiltinTree][] };

export function stepsOf(tree: BuiltinTree): BuiltinStep[] {
  return 'steps' in tree ? tree.steps : tree.fields.flatMap(([, inner]) => stepsOf(inner));
}

export const isValueStep = (step: BuiltinStep): step is ValueStep =>
  step.name === 'cast' || step.name === 'scale' || step.name === 'normalize';

const RANDOM_GEOMETRY = ['randomCrop', 'randomResizedCrop', 'randomFlip'];
const FIXED_AUGMENTATIONS = ['grayscale', 'pad'];
const RANDOM_AUGMENTATIONS = [
  'colorJitter',
  'randomGrayscale',
  'randomSolarize',
  'gaussianBlur',
  'randomAffine',
  'randomErasing',
  'randAugment',
  'trivialAugment',
];

export const isMixStep = (step: BuiltinStep): step is MixStep => step.name === 'mixUp' || step.name === 'cutMix';

export const isRandomStep = (step: BuiltinStep): step is RandomStep =>
  RANDOM_GEOMETRY.includes(step.name) || RANDOM_AUGMENTATIONS.includes(step.name) || isMixStep(step);

export const isAugmentStep = (step: BuiltinStep): step is AugmentStep =>
  FIXED_AUGMENTATIONS.includes(step.name) || RANDOM_AUGMENTATIONS.includes(step.name);

export const isGeometryStep = (step: BuiltinStep): step is GeometryStep =>
  step.name === 'resize' || step.name === 'centerCrop' || RANDOM_GEOMETRY.includes(step.name);

export const isResize = (step: BuiltinStep): step is Extract<GeometryStep, Resampling> => 'antialias' in step;

export const isImageStep = (step: BuiltinStep): boolean =>
  step.name === 'decodeImage' || isGeometryStep(step) || isAugmentStep(step);

/** Whether its cost for an element is worth a thread's while. */
export const isCostlyStep = (step: BuiltinStep): boolean =>
  isImageStep(step) || isMixStep(step) || step.name === 'tokenize';
