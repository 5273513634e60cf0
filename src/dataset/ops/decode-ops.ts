import { FeedError } from '../../errors';
import { aBoolean, aSize, checkOptions, integerIn, oneOf } from '../../util/checks';
import { type Builtin, builtinOf } from './builtin-types';

export interface DecodeImageOptions<D> {
  /** 1 is grey, 2 grey and alpha, 3 RGB, 4 RGBA, and 0 what the file has. Default: 3. */
  channels?: 0 | 1 | 2 | 3 | 4;
  /** 'uint16' keeps all of a 16-bit PNG, and stretches other images to its range. Default: 'uint8'. */
  dtype?: D;
  /** Turns the picture as its EXIF data says. Default: true. */
  autoOrient?: boolean;
  /** A larger image is refused before memory is taken for it. Default: 2^27. */
  maxPixels?: number;
  /** 'indices' is for masks: one channel of a palette's indices, or of a grey image's values, unscaled. Default: 'colors'. */
  palette?: 'colors' | 'indices';
}

export const decodeOps = {
  /** Decodes a JPEG, PNG, WebP, GIF or BMP, whatever the file was named, to [height, width, channels]. */
  decodeImage<D extends 'uint8' | 'uint16' = 'uint8'>(options?: DecodeImageOptions<D>): Builtin<NoInfer<D>, 'bytes'> {
    const { palette, ...given } = checkOptions(options, 'ops.decodeImage()', {
      channels: integerIn(0, 4),
      dtype: oneOf(['uint8', 'uint16']),
      autoOrient: aBoolean,
      maxPixels: aSize,
      palette: oneOf(['colors', 'indices']),
    });
    const defaults = { channels: 3, dtype: 'uint8', autoOrient: true, maxPixels: 2 ** 27 } as const;
    const step = { name: 'decodeImage', ...defaults, ...given } as const;
    if (palette !== 'indices') return builtinOf(step);
    if ((given.channels ?? 1) > 1) {
      throw new FeedError(
        'INVALID_ARGUMENT',
        `ops.decodeImage() gives one channel with palette: 'indices', received channels: ${step.channels}. Leave channels out`,
      );
    }
    return builtinOf({ ...step, channels: 1, palette });
  },
};
