// Chooses how the values of one field's images become colours.
import type { NDArray } from '../../element/ndarray';
import type { StepOf } from '../../graph/builtin';
import type { Hints } from './hints';
import { formatNumber } from './values';

/** An image, shrunk to rows of pixels of `channels` values. */
export interface Thumbnail {
  height: number;
  width: number;
  channels: number;
  values: Float32Array;
}

export interface Tones {
  /** For the page. */
  description: string;
  /** From a channel's value to 0..255. */
  level(value: number, channel: number): number;
}

const MASK_NAME = /mask|seg|label|annot|target/i;
/** An integer image that is never brighter than this holds classes, and would look black. */
const MAX_CLASS = 63;
/** Resampling and rounding may overshoot a range by this share of it. */
const SLACK = 0.02;

/** Whether each value is a class, which must keep its own colour and not be blended with its neighbours. */
export function isMask(field: string, { dtype }: NDArray, channels: number, min: number, max: number): boolean {
  if (channels !== 1 || !dtype.includes('int')) return false;
  return MASK_NAME.test(field) || (min >= -1 && max <= MAX_CLASS);
}

/** 0 is black, and neighbouring classes are far apart in hue. */
export function colourOfClass(value: number): [number, number, number] {
  if (value === 0) return [0, 0, 0];
  if (value < 0 || value === 255) return [255, 255, 255];
  const hue = 2.4 * value;
  const level = (third: number): number => 150 + 100 * Math.cos(hue + (2 * Math.PI * third) / 3);
  return [level(0), level(1), level(2)];
}

const between = (least: number, most: number, description: string): Tones => ({
  description,
  level: (value) => (255 * (value - least)) / (most - least),
});

export const AS_THEY_ARE = between(0, 255, 'of 0 to 255');

const fits = (min: number, max: number, least: number, most: number): boolean =>
  min >= least - SLACK * (most - least) && max <= most + SLACK * (most - least);

/** Only if that gives values of a picture, as the step may have been another field's, or not the last. */
function undoing({ mean, std }: StepOf<'normalize'>, thumbnails: Thumbnail[]): Tones | undefined {
  const undo = (value: number, channel: number): number =>
    value * std[channel % std.length] + mean[channel % mean.length];
  let [min, max] = [Infinity, -Infinity];
  for (const { channels, values } of thumbnails) {
    if (![mean, std].every(({ length }) => length === 1 || length === channels)) return undefined;
    for (let at = 0; at < values.length; at++) {
      const value = undo(values[at], at % channels);
      if (Number.isFinite(value)) [min, max] = [Math.min(min, value), Math.max(max, value)];
    }
  }
  // A mean and a deviation for 0..1 that were used on 0..255 are a fault, which the page must not hide.
  const top = [...mean, ...std].every((value) => Math.abs(value) <= 1) ? 1 : 255;
  if (!fits(min, max, 0, top)) return undefined;
  return { description: 'with ops.normalize() undone', level: (value, channel) => (255 / top) * undo(value, channel) };
}

/** `min` and `max` are those of all the field's values. */
export function tonesOf(
  field: string,
  { dtype }: NDArray,
  min: number,
  max: number,
  thumbnails: Thumbnail[],
  hints: Hints,
): Tones {
  if (dtype === 'uint8') return AS_THEY_ARE;
  const own = hints.normalizations.filter((one) => one.field === field);
  for (const { step } of own.length > 0 ? own : min < 0 ? hints.normalizations : []) {
    const tones = undoing(step, thumbnails);
    if (tones) return tones;
  }
  if (fits(min, max, 0, 1)) return between(0, 1, 'of 0 to 1');
  if (fits(min, max, -1, 1)) return between(-1, 1, 'of -1 to 1');
  if (fits(min, max, 0, 255) && max > MAX_CLASS) return AS_THEY_ARE;
  return between(min, max > min ? max : min + 1, `stretched from ${formatNumber(min)} to ${formatNumber(max)}`);
}
