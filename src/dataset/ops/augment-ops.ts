import { invalid } from '../../errors';
import type { Range, Warping } from '../../graph/builtin';
import { BORDERS } from '../../native/augment-types';
import {
  aBoolean,
  aFiniteNumber,
  anInteger,
  type Check,
  checkOptions,
  integerIn,
  listOf,
  oneOf,
  satisfying,
} from '../../util/checks';
import { type Builtin, builtinOf } from './builtin-types';
import { aProbability, aRangeUpTo, MAX_SIDE, type RandomOptions, sizeFor, type SizeGiven } from './image-ops';

type RangeGiven = readonly [least: number, most: number];
type PerChannel = number | readonly number[];
type Augmentation = Builtin<'same', 'numbers'>;

export interface ChanceOptions extends RandomOptions {
  /** How likely an image is to be changed at all. */
  probability?: number;
}

export interface WarpOptions extends ChanceOptions {
  /** 'nearest' takes any dtype, as a mask of labels needs. Default: 'nearest'. */
  method?: Warping['method'];
  /** What shows where the image has moved away: one value, or one for each channel. Default: 0. */
  fill?: PerChannel;
}

export interface PolicyOptions extends WarpOptions {
  /** How many magnitudes there are, from none to the largest. Default: 31. */
  numMagnitudeBins?: number;
  /** For a mask, with its image's `seed`: leaves out the changes of colour. Default: false. */
  geometryOnly?: boolean;
}

const MAX_FACTOR = 1000;
const MAX_KERNEL_SIZE = 1023;
const MAX_SHEAR = 89;

const numberIn = (least: number, most: number): Check<number> =>
  satisfying(
    `a number from ${least} to ${most}`,
    (value): value is number => typeof value === 'number' && value >= least && value <= most,
  );

const aPair =
  (check: Check<number>): Check<[number, number]> =>
  (value, subject) => {
    if (Array.isArray(value) && value.length === 2) return [check(value[0], subject), check(value[1], subject)];
    throw invalid('a list of two numbers', subject, value);
  };

/** [least, most], or one number for the range that reaches so far to each side of `middle`. */
const aRangeAbout =
  (middle: number, least: number, most: number): Check<Range> =>
  (value, subject) => {
    if (!Array.isArray(value)) {
      const reach = numberIn(0, most - middle)(value, subject);
      return [Math.max(least, middle - reach), middle + reach];
    }
    const range = aPair(numberIn(least, most))(value, subject);
    if (range[0] > range[1]) throw invalid('[least, most]', subject, value);
    return range;
  };

const aFill: Check<number[]> = (value, subject) =>
  listOf(aFiniteNumber)(Array.isArray(value) && value.length > 0 ? value : [value], subject);

const aShear: Check<[Range, Range]> = (value, subject) => {
  const check = aRangeAbout(0, -MAX_SHEAR, MAX_SHEAR);
  if (Array.isArray(value) && value.length === 4)
    return [check(value.slice(0, 2), subject), check(value.slice(2), subject)];
  return [check(value, subject), [0, 0]];
};

const aScale: Check<Range> = (value, subject) =>
  aRangeAbout(1, 1 / MAX_FACTOR, MAX_FACTOR)(aPair(aFiniteNumber)(value, subject), subject);

const CHANCE = { probability: aProbability, seed: anInteger };
const WARP = { ...CHANCE, method: oneOf(['nearest', 'bilinear']), fill: aFill };
const POLICY = { ...WARP, numMagnitudeBins: integerIn(2, 2 ** 16), geometryOnly: aBoolean };
const WARP_DEFAULTS = { probability: 1, method: 'nearest' as const, fill: [0] };

/** They follow torchvision's transforms of the same names, and take [height, width, channels] or any number of such images. */
export const augmentOps = {
  /** Changes brightness, contrast, saturation and hue of a uint8 image, by random amounts and in a random order. */
  colorJitter(
    options: ChanceOptions & {
      /** A factor's range, or x for 1 - x to 1 + x. Default: no change. */
      brightness?: number | RangeGiven;
      /** As `brightness`. */
      contrast?: number | RangeGiven;
      /** As `brightness`. */
      saturation?: number | RangeGiven;
      /** A range of turns of the colour wheel within -0.5 to 0.5, or x for -x to x. Default: no change. */
      hue?: number | RangeGiven;
    },
  ): Augmentation {
    const aFactor = aRangeAbout(1, 0, MAX_FACTOR);
    const checks = {
      ...CHANCE,
      brightness: aFactor,
      contrast: aFactor,
      saturation: aFactor,
      hue: aRangeAbout(0, -0.5, 0.5),
    };
    const given = checkOptions(options, 'ops.colorJitter()', checks);
    return builtinOf({ name: 'colorJitter', probability: 1, ...given });
  },

  /** Makes a uint8 image grey, with 1 or 3 `channels`. The default is 1. */
  grayscale(channels: 1 | 3 = 1): Augmentation {
    const aCount = satisfying('1 or 3', (value): value is number => value === 1 || value === 3);
    return builtinOf({ name: 'grayscale', channels: aCount(channels, 'the channels of ops.grayscale()') });
  },

  /** Makes a uint8 image grey, and keeps its channels. The default `probability` is 0.1. */
  randomGrayscale(options?: ChanceOptions): Augmentation {
    const given = checkOptions(options, 'ops.randomGrayscale()', CHANCE);
    return builtinOf({ name: 'randomGrayscale', probability: 0.1, ...given });
  },

  /** Inverts the values of a uint8 image from `threshold` on. The default `probability` is 0.5. */
  randomSolarize(threshold: number, options?: ChanceOptions): Augmentation {
    const owner = 'ops.randomSolarize()';
    // A threshold for floats from 0 to 1 would invert all but black.
    const least = integerIn(0, 256)(threshold, `the threshold of ${owner}, as the image is uint8,`);
    const given = checkOptions(options, owner, CHANCE);
    return builtinOf({ name: 'randomSolarize', threshold: least, probability: 0.5, ...given });
  },

  /** Blurs a uint8 or float32 image with a kernel of an odd size. */
  gaussianBlur(
    kernelSize: SizeGiven,
    options?: ChanceOptions & {
      /** The standard deviation, or its range. Default: [0.1, 2]. */
      sigma?: number | RangeGiven;
    },
  ): Augmentation {
    const owner = 'ops.gaussianBlur()';
    const size = sizeFor(owner, kernelSize);
    if (size.some((side) => side % 2 === 0 || side > MAX_KERNEL_SIZE))
      throw invalid(`an odd number up to ${MAX_KERNEL_SIZE}`, `the kernel size of ${owner}`, kernelSize);
    const aSigma: Check<Range> = (value, subject) =>
      aRangeUpTo(Number.MAX_VALUE)(typeof value === 'number' ? [value, value] : value, subject);
    const given = checkOptions(options, owner, { ...CHANCE, sigma: aSigma });
    return builtinOf({ name: 'gaussianBlur', size, probability: 1, sigma: [0.1, 2], ...given });
  },

  /** Turns, moves, scales and shears an image at random. `degrees` is a range, clockwise, or x for -x to x. */
  randomAffine(
    degrees: number | RangeGiven,
    options?: WarpOptions & {
      /** The furthest that it moves across and down, as shares of its width and height. Default: [0, 0]. */
      translate?: readonly [x: number, y: number];
      /** Default: [1, 1]. */
      scale?: RangeGiven;
      /** Degrees across, as `degrees` is given; or a range across and one down, as four numbers. Default: 0. */
      shear?: number | readonly number[];
      /** What it turns about, in pixels from the top left corner. Default: the middle. */
      center?: readonly [x: number, y: number];
    },
  ): Augmentation {
    const owner = 'ops.randomAffine()';
    const checks = {
      ...WARP,
      translate: aPair(numberIn(0, 1)),
      scale: aScale,
      shear: aShear,
      center: aPair(numberIn(-(2 ** 30), 2 ** 30)),
    };
    const {
      translate = [0, 0],
      scale = [1, 1],
      shear = aShear(0, owner),
      ...given
    } = checkOptions(options, owner, checks);
    const angles = aRangeAbout(0, -360, 360)(degrees, `the degrees of ${owner}`);
    return builtinOf({ name: 'randomAffine', ...WARP_DEFAULTS, degrees: angles, translate, scale, shear, ...given });
  },

  /** Overwrites a random rectangle. The default `probability` is 0.5. */
  randomErasing(
    options?: ChanceOptions & {
      /** The rectangle's share of the area. Default: [0.02, 0.33]. */
      scale?: RangeGiven;
      /** Its height over its width. Default: [0.3, 3.3]. */
      ratio?: RangeGiven;
      /** One value, one for each channel, or 'random': standard normal for float32, and any value for uint8. Default: 0. */
      value?: PerChannel | 'random';
    },
  ): Augmentation {
    const aValue: Check<number[] | 'random'> = (value, subject) => (value === 'random' ? value : aFill(value, subject));
    const given = checkOptions(options, 'ops.randomErasing()', {
      ...CHANCE,
      scale: aRangeUpTo(1),
      ratio: aRangeUpTo(Number.MAX_VALUE),
      value: aValue,
    });
    return builtinOf({
      name: 'randomErasing',
      probability: 0.5,
      scale: [0.02, 0.33],
      ratio: [0.3, 3.3],
      value: [0],
      ...given,
    });
  },

  /** RandAugment: some of 14 changes of a uint8 image, drawn at random, all of one magnitude. */
  randAugment(
    options?: PolicyOptions & {
      /** Default: 2. */
      numOps?: number;
      /** A bin, from 0. Default: 9. */
      magnitude?: number;
    },
  ): Augmentation {
    const owner = 'ops.randAugment()';
    const checks = { ...POLICY, numOps: integerIn(0, 100), magnitude: anInteger };
    const {
      numOps = 2,
      magnitude = 9,
      numMagnitudeBins: bins = 31,
      geometryOnly = false,
      ...given
    } = checkOptions(options, owner, checks);
    integerIn(0, bins - 1)(magnitude, `option "magnitude" of ${owner}`);
    return builtinOf({ name: 'randAugment', ...WARP_DEFAULTS, count: numOps, magnitude, bins, geometryOnly, ...given });
  },

  /** TrivialAugment, in its wide form: one of 14 changes of a uint8 image, with a random magnitude. */
  trivialAugment(options?: PolicyOptions): Augmentation {
    const {
      numMagnitudeBins: bins = 31,
      geometryOnly = false,
      ...given
    } = checkOptions(options, 'ops.trivialAugment()', POLICY);
    return builtinOf({ name: 'trivialAugment', ...WARP_DEFAULTS, bins, geometryOnly, ...given });
  },

  /** Adds pixels around an image: one number for all sides, [left and right, top and bottom], or [left, top, right, bottom]. */
  pad(
    padding: number | readonly number[],
    options?: {
      /** For 'constant': one value, or one for each channel. Default: 0. */
      fill?: PerChannel;
      /** 'reflect' mirrors the image about its last pixel, and 'symmetric' repeats that. Default: 'constant'. */
      paddingMode?: (typeof BORDERS)[number];
    },
  ): Augmentation {
    const subject = 'the padding of ops.pad()';
    const given = listOf(integerIn(0, MAX_SIDE))(Array.isArray(padding) ? padding : [padding], subject);
    if (![1, 2, 4].includes(given.length)) throw invalid('one, two or four numbers', subject, padding);
    const [left, top, right, bottom] = [0, 1, 2, 3].map((side) => given[side % given.length]);
    const { fill = [0], paddingMode = 'constant' } = checkOptions(options, 'ops.pad()', {
      fill: aFill,
      paddingMode: oneOf(BORDERS),
    });
    return builtinOf({ name: 'pad', sides: [left, top, right, bottom], fill, border: paddingMode });
  },
};
