import type { RealDType } from '../element/dtype';
import type { DecodeOptions, FeatureDType } from '../native/kernel-types';

export type Size = [height: number, width: number];
export type Range = [least: number, most: number];

export interface Resampling {
  method: 'bilinear' | 'nearest';
  antialias: boolean;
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

export type RandomStep = { seed?: number } & (
  | { name: 'randomCrop'; size: Size; padding: number }
  | ({ name: 'randomResizedCrop'; size: Size; scale: Range; ratio: Range } & Resampling)
  | { name: 'randomFlip'; direction: 'horizontal' | 'vertical'; probability: number }
);

export type GeometryStep =
  | ({ name: 'resize'; size: Size; fit: 'fill' | 'inside' | 'outside' } & Resampling)
  | { name: 'centerCrop'; size: Size }
  | RandomStep;

export type Vocabulary = (string | number | bigint | boolean)[];

export type BuiltinStep =
  | ValueStep
  | GeometryStep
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

export const isRandomStep = (step: BuiltinStep): step is RandomStep =>
  step.name === 'randomCrop' || step.name === 'randomResizedCrop' || step.name === 'randomFlip';

export const isGeometryStep = (step: BuiltinStep): step is GeometryStep =>
  step.name === 'resize' || step.name === 'centerCrop' || isRandomStep(step);

export const isImageStep = (step: BuiltinStep): boolean => step.name === 'decodeImage' || isGeometryStep(step);
