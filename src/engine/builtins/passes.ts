import { FeedError } from '../../errors';
import {
  type BuiltinStep,
  type GeometryStep,
  isAugmentStep,
  isGeometryStep,
  isResize,
  isValueStep,
  type StepOf,
  type ValueStep,
} from '../../graph/builtin';
import { augmentPass, CHANNELS_FIRST } from './augmentations/pass';
import { examplePass } from './examples';
import { imagePass, type ImageSteps } from './images';
import { type Ids, lookupPass } from './lookup';
import { oneHotPass, reshapePass, transposePass } from './shapes';
import { valuesPass } from './values';
import type { Pass } from './work';

const isErasure = (step: BuiltinStep): step is StepOf<'randomErasing'> => step.name === 'randomErasing';

/** Padding is zero, and not what an earlier crop left out. */
function canFollow(before: GeometryStep[], step: GeometryStep): boolean {
  if (step.name === 'randomCrop' && step.padding > 0) return before.length === 0;
  return !isResize(step) || !before.some(isResize);
}

/** Takes the steps of one pass from the front of `left`. */
function takePass(left: BuiltinStep[], tables: () => Ids): Pass {
  const takeWhile = <Step extends BuiltinStep>(fits: (step: BuiltinStep) => step is Step): Step[] => {
    const end = left.findIndex((step) => !fits(step));
    return left.splice(0, end < 0 ? left.length : end) as Step[];
  };
  const takeValues = (): ValueStep[] => takeWhile(isValueStep);
  const takeImage = (decode?: ImageSteps['decode']): Pass => {
    const geometry: GeometryStep[] = [];
    while (left.length > 0 && isGeometryStep(left[0]) && canFollow(geometry, left[0]))
      geometry.push(left.shift() as GeometryStep);
    return imagePass({ decode, geometry, values: takeValues() });
  };

  const [step] = left;
  if (isAugmentStep(step)) {
    const steps = { adjustments: takeWhile(isAugmentStep), values: takeValues(), erasures: takeWhile(isErasure) };
    const next = left.at(0);
    const channelsFirst = next?.name === 'transpose' && next.order?.join() === CHANNELS_FIRST.join();
    if (channelsFirst) left.shift();
    return augmentPass({ ...steps, channelsFirst });
  }
  if (isValueStep(step)) return valuesPass(takeValues());
  if (isGeometryStep(step)) return takeImage();
  left.shift();
  switch (step.name) {
    case 'decodeImage':
      return takeImage(step);
    case 'transpose':
      return transposePass(step);
    case 'reshape':
      return reshapePass(step);
    case 'oneHot':
      return oneHotPass(step);
    case 'lookup':
      return lookupPass(step, tables);
    case 'parseExample':
      return examplePass(step);
    default:
      throw new FeedError(
        'UNIMPLEMENTED',
        `This version of tensorfeed has no built-in "${(step as BuiltinStep).name}". Run one version everywhere`,
      );
  }
}

/** Fuses neighbouring steps. The values are those that the steps give one by one, bit for bit. */
export function passesOf(steps: BuiltinStep[], tables: () => Ids): Pass[] {
  const passes: Pass[] = [];
  for (const left = steps.slice(); left.length > 0;) passes.push(takePass(left, tables));
  return passes;
}
