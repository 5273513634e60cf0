// Orders depend on every value that this file computes.
import type { NodeOf } from '../../graph/node';
import type { Survey } from '../source';
import { tableFormatOf } from './formats';
import { splitAt } from './source';

/** Of a column: a page or a dictionary, as writers size them. */
const OPEN_COLUMN_BYTES = 1 << 20;
const USUAL_PACKING_RATIO = 2;
const SHARE_BYTES = 256 << 10;
/** Each strip of a row group passes over the pages before it. */
const MOST_PER_GROUP = 32;
/** So many row groups mix well as they are. */
const ENOUGH_GROUPS = 64;

/** Row groups are cut only if they are too few for `places` strips, and too large to be shuffled whole in `roomBytes`. */
export function surveyTable({ args, data }: NodeOf<'table'>, places: number, roomBytes: number): Survey | undefined {
  const index = data.atHand;
  if (!index || args.splits === 0) return undefined;
  let [bytes, openBytes] = [0, 0];
  for (let split = 0; split < args.splits; split++) {
    const group = splitAt(index, split);
    const open = group.ranges.reduce(
      (sum, [start, end]) => sum + Math.min(OPEN_COLUMN_BYTES, USUAL_PACKING_RATIO * (end - start)),
      0,
    );
    // A number takes eight bytes in a row, however few it has in the file.
    bytes += Math.max(group.bytes, 8 * group.rows * args.columns.length);
    openBytes += (args.format === 'arrow' ? group.bytes : open) / args.splits;
  }
  const format = tableFormatOf(args.format);
  const skips = index.schemas.every((schema) => format.skips?.(schema));
  const wanted = Math.min(places, roomBytes / (openBytes + SHARE_BYTES));
  const perGroup =
    skips && bytes > roomBytes ? Math.max(1, Math.min(MOST_PER_GROUP, Math.floor(wanted / args.splits))) : 1;
  return {
    ...{ cut: { perGroup }, strips: args.splits * perGroup, bytes, rows: args.count, openBytes },
    shareBytes: SHARE_BYTES,
    wholeBytes: roomBytes,
    seeks: skips || args.splits >= ENOUGH_GROUPS,
  };
}
