import { FeedError, invalid } from '../../errors';
import type { Range, Resampling, Size } from '../../graph/builtin';
import { aBoolean, anInteger, type Check, checkOptions, integerIn, oneOf, satisfying } from '../../util/checks';
import { type Builtin, builtinOf } from './builtin-types';

/** Height first. A number is a square. */
export type SizeGiven = number | readonly [height: number, width: number];
type Method = Resampling['method'];
type Resized<M extends Method, D> = Builtin<
  D extends 'uint8' ? D : M extends 'nearest' ? 'same' : 'float32',
  'numbers'
>;

export interface ResamplingOptions<M extends Method, D> {
  /** 'uint8' rounds the result to that, which is faster, and which the colour augmentations need. Default: what `method` gives. */
  dtype?: D;
  /** 'bilinear' gives float32. 'nearest' keeps the dtype, as a mask of labels needs. Default: 'bilinear'. */
  method?: M;
  /** Averages all pixels when shrinking, and not only the four nearest. Default: false. */
  antialias?: boolean;
}

export interface RandomOptions {
  /** Built-ins of one kind and one seed draw alike, as an image and its mask need. Default: the pipeline's. */
  seed?: number;
}

export const MAX_SIDE = 2 ** 15;
const aSide = integerIn(1, MAX_SIDE);
const RESAMPLING = { method: oneOf(['bilinear', 'nearest']), antialias: aBoolean, dtype: oneOf(['uint8']) };
export const aProbability = satisfying(
  'a number from 0 to 1',
  (value): value is number => typeof value === 'number' && value >= 0 && value <= 1,
);

export function sizeFor(owner: string, size: unknown): Size {
  const pair: unknown = typeof size === 'number' ? [size, size] : size;
  if (!Array.isArray(pair) || pair.length !== 2) throw invalid('[height, width]', `the size of ${owner}`, size);
  return [aSide(pair[0], `the height of ${owner}`), aSide(pair[1], `the width of ${owner}`)];
}

export function aRangeUpTo(most: number): Check<Range> {
  const expected = `[least, most], above 0${most === Number.MAX_VALUE ? '' : ` and at most ${most}`},`;
  return (value, subject) => {
    const [low, high] = Array.isArray(value) && value.length === 2 ? (value as unknown[]) : [];
    if (typeof low === 'number' && typeof high === 'number' && low > 0 && low <= high && high <= most)
      return [low, high];
    throw invalid(expected, subject, value);
  };
}

function resampling(owner: string, { method = 'bilinear', antialias = false, dtype }: Partial<Resampling>): Resampling {
  if (method !== 'nearest' || !antialias) return { method, antialias, ...(dtype && { dtype }) };
  throw new FeedError('INVALID_ARGUMENT', `${owner} cannot antialias with method 'nearest'. Leave one of them out`);
}

/** They take [height, width, channels], or any number of such images, each with draws of its own. */
export const imageOps = {
  /** As tf.image.resize. By default it stretches. With `fit`, the image keeps its proportions and lies just inside or outside the size. */
  resize<M extends Method = 'bilinear', D extends 'uint8' | undefined = undefined>(
    size: readonly [height: number, width: number],
    options?: ResamplingOptions<M, D> & { fit?: 'fill' | 'inside' | 'outside' },
  ): Resized<NoInfer<M>, NoInfer<D>> {
    const owner = 'ops.resize()';
    // Some libraries take one number for a square, and others for the shorter side.
    if (typeof size === 'number') {
      throw invalid("[height, width], with { fit: 'outside' } to set the shorter side,", `the size of ${owner}`, size);
    }
    const given = checkOptions(options, owner, { ...RESAMPLING, fit: oneOf(['fill', 'inside', 'outside']) });
    const fit = given.fit ?? 'fill';
    return builtinOf({ name: 'resize', size: sizeFor(owner, size), fit, ...resampling(owner, given) });
  },

  /** Cuts the part of this size at the centre. An odd pixel is left at the bottom or the right. */
  centerCrop(size: SizeGiven): Builtin<'same', 'numbers'> {
    return builtinOf({ name: 'centerCrop', size: sizeFor('ops.centerCrop()', size) });
  },

  /** Cuts a part at a random place, after adding `padding` zeros on every side. */
  randomCrop(size: SizeGiven, options?: RandomOptions & { padding?: number }): Builtin<'same', 'numbers'> {
    const owner = 'ops.randomCrop()';
    const given = checkOptions(options, owner, { padding: integerIn(0, MAX_SIDE), seed: anInteger });
    return builtinOf({ name: 'randomCrop', size: sizeFor(owner, size), padding: 0, ...given });
  },

  /** Cuts a part of random area, proportions and place, and resizes it. */
  randomResizedCrop<M extends Method = 'bilinear', D extends 'uint8' | undefined = undefined>(
    size: SizeGiven,
    options?: ResamplingOptions<M, D> &
      RandomOptions & {
        /** The part's share of the area. Default: [0.08, 1]. */
        scale?: readonly [least: number, most: number];
        /** Its width over its height. Default: [3 / 4, 4 / 3]. */
        ratio?: readonly [least: number, most: number];
      },
  ): Resized<NoInfer<M>, NoInfer<D>> {
    const owner = 'ops.randomResizedCrop()';
    const checks = { ...RESAMPLING, scale: aRangeUpTo(1), ratio: aRangeUpTo(Number.MAX_VALUE), seed: anInteger };
    const { scale = [0.08, 1], ratio = [3 / 4, 4 / 3], seed, ...given } = checkOptions(options, owner, checks);
    const crop = { size: sizeFor(owner, size), scale, ratio, seed };
    return builtinOf({ name: 'randomResizedCrop', ...crop, ...resampling(owner, given) });
  },

  /** Mirrors left and right or, with the `direction` 'vertical', top and bottom. The default `probability` is 0.5. */
  randomFlip(
    options?: RandomOptions & { direction?: 'horizontal' | 'vertical'; probability?: number },
  ): Builtin<'same', 'numbers'> {
    const given = checkOptions(options, 'ops.randomFlip()', {
      direction: oneOf(['horizontal', 'vertical']),
      probability: aProbability,
      seed: anInteger,
    });
    return builtinOf({ name: 'randomFlip', direction: 'horizontal', probability: 0.5, ...given });
  },
};
