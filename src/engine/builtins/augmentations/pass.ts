import { bytesPerValue, sizeOf, type TypedArray } from '../../../element/dtype';
import { allocateArray, recycle } from '../../../element/memory';
import type { NDArray } from '../../../element/ndarray';
import type { Element } from '../../../element/types';
import { type AugmentStep, isRandomStep, type StepOf, type ValueStep } from '../../../graph/builtin';
import { native } from '../../../native/addon';
import type { Conversion } from '../../../native/kernel-types';
import { allocateResults, clearGaps, NO_DRAWS, pixelsIn, type Source } from '../images';
import { checkedOrder } from '../shapes';
import { conversionsOf } from '../values';
import type { Pass } from '../work';
import { addStep } from './draws';
import { Program } from './program';

/** Steps that are done to one image after another, while it is in the processor's cache. */
export interface AugmentSteps {
  adjustments: AugmentStep[];
  values: ValueStep[];
  /** These write into the converted image itself. */
  erasures: StepOf<'randomErasing'>[];
  /** Ends with transpose([2, 0, 1]). */
  channelsFirst: boolean;
}

export const CHANNELS_FIRST = [2, 0, 1];

interface Planned extends Source {
  programs: { adjust: Program; erase: Program }[];
  conversions: Conversion[];
  result: Pick<Source, 'dtype'> & { shape: number[] };
}

function planImages(source: Source, steps: AugmentSteps, randomOf: (step: AugmentStep) => () => number): Planned {
  const [adjusting, erasing] = [steps.adjustments, steps.erasures].map((own) =>
    own.map((step) => [step, randomOf(step)] as const),
  );
  const adjusts = source.images.map(({ shape }) => new Program(source.dtype, shape));
  for (const program of adjusts) for (const [step, random] of adjusting) addStep(program, step, random);
  const shape = [...source.outer, ...adjusts[0].shape];
  const conversions = conversionsOf(steps.values, source.dtype, shape);
  const dtype = conversions.at(-1)?.to ?? source.dtype;
  const programs = adjusts.map((adjust) => ({ adjust, erase: new Program(dtype, adjust.shape) }));
  for (const { erase } of programs) for (const [step, random] of erasing) addStep(erase, step, random);
  const result = steps.channelsFirst ? checkedOrder(CHANNELS_FIRST, dtype, shape).map((axis) => shape[axis]) : shape;
  return { ...source, programs, conversions, result: { dtype, shape: result } };
}

function augment({ dtype, images, programs, conversions }: Planned, channelsFirst: boolean, result: NDArray): void {
  const { height, width, channels, shape, dtype: last } = programs[0].erase;
  const size = sizeOf(shape);
  const adjusted = conversions.length > 0 ? allocateArray(dtype, shape) : undefined;
  const converted = channelsFirst ? allocateArray(last, shape) : undefined;
  images.forEach(({ data, shape: [rows, columns] }, at) => {
    const { adjust, erase } = programs[at];
    const out = (result.data as TypedArray).subarray(at * size, (at + 1) * size);
    const second = (converted?.data as TypedArray | undefined) ?? out;
    const first = (adjusted?.data as TypedArray | undefined) ?? second;
    native.augmentImage(data, dtype, rows, columns, Float64Array.from(adjust.numbers), first);
    if (adjusted) native.convert(first, dtype, channels, conversions, second);
    if (erase.numbers.length > 0)
      native.augmentImage(second, last, height, width, Float64Array.from(erase.numbers), second);
    if (converted) native.transpose(second, bytesPerValue(last), shape, CHANNELS_FIRST, out);
  });
  for (const scratch of [adjusted, converted]) if (scratch) recycle(scratch);
}

export function augmentPass(steps: AugmentSteps): Pass {
  const all = [...steps.adjustments, ...steps.erasures];
  return (field, work) => {
    const randoms = new Map(all.map((step) => [step, isRandomStep(step) ? work.random(step) : undefined]));
    const plans = work.each(field.views(), (leaf: Element, at) =>
      planImages(pixelsIn(leaf, all[0]), steps, (step) => randoms.get(step)?.(at) ?? NO_DRAWS),
    );
    const [content, results] = allocateResults(plans, work);
    work.each(plans, (plan, at) => augment(plan, steps.channelsFirst, results[at] as NDArray));
    clearGaps(results, work);
    return work.replace(field, content);
  };
}
