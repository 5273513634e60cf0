// To be certain that a line break is outside quotes, a file with none is read for `maxRecordBytes`. That is too much
// for a short strip. Where no sampled cell has a break, and the lines look like rows, a shorter look decides. The strip
// before finds out if it erred.
import { FeedError } from '../../errors';
import { type Framing, placeOf, type RecordFiles } from '../records/format';
import { sampleOf } from '../records/sample';
import { readBytes } from '../storage';
import { plainLineEnds } from '../text/lines';
import { rowBoundary } from './rows';
import type { RowLayout } from './table';

const LEAST_LOOK_BYTES = 4 << 10;
const LOOKED_ROWS = 8;
const [LF, CR] = [0x0a, 0x0d];

/** How far the search for a strip's start looks. Undefined if it must be certain. */
export function lookBytesOf(source: RecordFiles, framing: Framing): number | undefined {
  let longest = 0;
  for (const { bytes, starts, ends } of sampleOf(source, framing)) {
    const endOfLine = plainLineEnds(bytes);
    for (const [at, start] of starts.entries()) {
      if (endOfLine(start) < ends[at]) return undefined;
      longest = Math.max(longest, ends[at] - start);
    }
  }
  return Math.min(source.maxRecordBytes, Math.max(LEAST_LOOK_BYTES, LOOKED_ROWS * longest));
}

/** Whether the first lines have a row's delimiters, as those of a long cell seldom do. A quote has settled it anyway. */
function beginsRows(bytes: Buffer, { delimiter, width }: RowLayout): boolean {
  const text = bytes.toString('latin1');
  const lines = text.split(/[\r\n]+/, LOOKED_ROWS + 1).slice(0, -1);
  return (
    text.includes('"') ||
    (lines.length > 0 && lines.every((line) => [0, 1].includes(line.split(delimiter).length - width)))
  );
}

/** `framing` is of a file that may quote its cells. */
export function stripFraming(source: RecordFiles, layouts: RowLayout[], framing: Framing, lookBytes: number): Framing {
  return {
    ...framing,
    searchedBytes: (32 << 10) + lookBytes,
    boundary(reader, file, from, before) {
      const found = rowBoundary(reader, { delimiter: layouts[file].delimiter, quote: true }, lookBytes, from, before);
      const isDoubtful = found !== undefined && !beginsRows(readBytes(reader, found, lookBytes), layouts[file]);
      return isDoubtful ? framing.boundary(reader, file, from, before) : found;
    },
    *frame(cursor, file, cut) {
      for (const frames of framing.frame(cursor, file, cut)) {
        const { bytes, starts, ends } = frames;
        // Only a row whose quote is still open takes in the break at the strip's end.
        if (cut && ends.at(-1) === bytes.length && [LF, CR].includes(bytes[bytes.length - 1])) {
          throw new FeedError(
            'FAILED_PRECONDITION',
            `The row at ${placeOf(source, file, cursor.offset + starts[starts.length - 1])} has a long cell of several ` +
              'lines, which a sample of the file did not lead shuffle() to expect. Pass multiline: true',
          );
        }
        yield frames;
      }
    },
  };
}
