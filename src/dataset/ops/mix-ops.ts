import { refuse } from '../../errors';
import type { MixStep } from '../../graph/builtin';
import { aBoolean, aName, anInteger, aSize, checkOptions, satisfying } from '../../util/checks';
import { builtinOf, type Mix } from './builtin-types';
import { aProbability } from './image-ops';

export interface MixOptions<Image extends string, Label extends string> {
  /** The field of the images. Default: 'image'. */
  image?: Image;
  /** The field of the labels: a class for each image, or a row of probabilities. Default: 'label'. */
  label?: Label;
  /** How many classes there are. Labels that are rows need none. */
  classes?: number;
  /** An image's own share is drawn from Beta(alpha, alpha), once for each batch. Default: 1. */
  alpha?: number;
  /** How likely a batch is to be mixed. The others get the same dtypes and shapes. Default: 1. */
  probability?: number;
  /** Default: the pipeline's. */
  seed?: number;
}

const CHECKS = {
  image: aName,
  label: aName,
  classes: aSize,
  alpha: satisfying(
    'a number from 0.000001 to 1,000,000',
    (value): value is number => typeof value === 'number' && value >= 1e-6 && value <= 1e6,
  ),
  probability: aProbability,
  seed: anInteger,
};

function mixOf(name: MixStep['name'], given: Partial<MixStep>): unknown {
  const step = { name, image: 'image', label: 'label', alpha: 1, probability: 1, ...given };
  if (step.image === step.label)
    refuse(`ops.${name}() needs two fields, and "${step.image}" is both its image and its label`);
  return builtinOf(step);
}

/** Each takes a whole batch, and mixes every image with the one before it. Labels become float32 rows of probabilities. */
export const mixOps = {
  /** MixUp, after `batch()`: blends each image with the one before it, as float32, and their labels alike. */
  mixUp<const Image extends string = 'image', const Label extends string = 'label'>(
    options?: MixOptions<Image, Label>,
  ): Mix<NoInfer<Image | Label>> {
    return mixOf('mixUp', checkOptions(options, 'ops.mixUp()', CHECKS)) as Mix<Image | Label>;
  },

  /** CutMix, after `batch()`: pastes a box from the image before into each, and blends their labels by its area. */
  cutMix<const Label extends string = 'label'>(
    options?: MixOptions<string, Label> & {
      /** Whether an image is [channels, height, width]. Default: true if its first axis is at most 4 long, and its last is longer. */
      channelsFirst?: boolean;
    },
  ): Mix<NoInfer<Label>> {
    return mixOf('cutMix', checkOptions(options, 'ops.cutMix()', { ...CHECKS, channelsFirst: aBoolean })) as Mix<Label>;
  },
};
