import { sizeOf, type TypedArray } from '../../../element/dtype';
import { allocateArray, recycle } from '../../../element/memory';
import type { NDArray } from '../../../element/ndarray';
import type { Element } from '../../../element/types';
import { type AugmentStep, isRandomStep, type StepOf, type ValueStep } from '../../../graph/builtin';
import { native } from '../../../native/addon';
import type { Conversion } from '../../../native/kernel-types';
import { allocateResults, clearGaps, NO_DRAWS, pixelsIn, type Source } from '../images';
import { conversionsOf } from '../values';
import type { Pass } from '../work';
import { addStep } from './draws';
import { Program } from './program';

/** Steps that are done to one image after another, while it is in the processor's cache. */
export interface AugmentSteps {
  adjustments: AugmentStep[];
  values: ValueStep[];
  /** These write into the result itself. */
  erasures: StepOf<'randomErasing'>[];
}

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
  return { ...source, programs, conversions, result: { dtype, shape } };
}

function augment({ dtype, images, programs, conversions }: Planned, result: NDArray): void {
  const { height, width, channels, shape } = programs[0].adjust;
  const size = sizeOf(shape);
  const adjusted = conversions.length > 0 ? allocateArray(dtype, shape) : undefined;
  images.forEach(({ data, shape: [rows, columns] }, at) => {
    const { adjust, erase } = programs[at];
    const out = (result.data as TypedArray).subarray(at * size, (at + 1) * size);
    const between = adjusted?.data as TypedArray | undefined;
    native.augmentImage(data, dtype, rows, columns, Float64Array.from(adjust.numbers), between ?? out);
    if (between) native.convert(between, dtype, channels, conversions, out);
    if (erase.numbers.length > 0)
      native.augmentImage(out, erase.dtype, height, width, Float64Array.from(erase.numbers), out);
  });
  if (adjusted) recycle(adjusted);
}

export function augmentPass(steps: AugmentSteps): Pass {
  const all = [...steps.adjustments, ...steps.erasures];
  return (field, work) => {
    const randoms = new Map(all.map((step) => [step, isRandomStep(step) ? work.random(step) : undefined]));
    const plans = work.each(field.views(), (leaf: Element, at) =>
      planImages(pixelsIn(leaf, all[0]), steps, (step) => randoms.get(step)?.(at) ?? NO_DRAWS),
    );
    const [content, results] = allocateResults(plans, work);
    work.each(plans, (plan, at) => augment(plan, results[at] as NDArray));
    clearGaps(results, work);
    return work.replace(field, content);
  };
}
