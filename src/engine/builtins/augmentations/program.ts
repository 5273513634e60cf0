import type { RealDType } from '../../../element/dtype';
import { refuse } from '../../../errors';
import type { Warping } from '../../../graph/builtin';
import { ADJUSTMENTS } from '../../../native/augment-types';

/** Angles are in degrees, and a positive one turns clockwise. The rest is in pixels. */
export interface Affine {
  angle?: number;
  translate?: [x: number, y: number];
  scale?: number;
  shear?: [x: number, y: number];
  /** From the image's top left corner. Default: its middle. */
  center?: [x: number, y: number];
}

const RADIANS = Math.PI / 180;

/** The adjustments that have been drawn for one image, for the native core to run. */
export class Program {
  readonly numbers: number[] = [];
  height: number;
  width: number;
  channels: number;

  constructor(
    readonly dtype: RealDType,
    shape: readonly number[],
  ) {
    [this.height, this.width, this.channels] = shape;
  }

  get shape(): number[] {
    return [this.height, this.width, this.channels];
  }

  add(name: keyof typeof ADJUSTMENTS, ...args: number[]): void {
    this.numbers.push(ADJUSTMENTS[name], args.length, ...args);
  }

  /** `values` for each channel. */
  pixel(values: number[]): number[] {
    if (values.length !== 1 && values.length !== this.channels)
      refuse(
        `Expected one value to fill with, or one for each of the image's ${this.channels} channels, received ${values.length}`,
      );
    return Array.from({ length: this.channels }, (_, channel) => values[channel % values.length]);
  }

  /** Shears, turns and scales about the centre, and then moves. */
  warp({ angle = 0, translate = [0, 0], scale = 1, shear = [0, 0], center }: Affine, { method, fill }: Warping): void {
    const [cos, sin] = [Math.cos(angle * RADIANS), Math.sin(angle * RADIANS)];
    const [slantX, slantY] = shear.map((degrees) => Math.tan(degrees * RADIANS));
    // The core asks where each pixel comes from, so this undoes the turn, then the shear down, then that across.
    const down = [slantY * cos - sin, slantY * sin + cos];
    const across = [cos + slantX * down[0], sin + slantX * down[1]];
    // A pixel's own place is that of its middle.
    const [x, y] = (center ?? [this.width / 2, this.height / 2]).map((place) => place - 0.5);
    const rowOf = ([byX, byY]: number[], origin: number): number[] => [
      byX / scale,
      byY / scale,
      origin - (byX * (x + translate[0]) + byY * (y + translate[1])) / scale,
    ];
    this.add(method, ...rowOf(across, x), ...rowOf(down, y), ...this.pixel(fill));
  }
}
