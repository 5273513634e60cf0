// To be certain that a line break is outside quotes, a file with none is read for `maxRecordBytes`. That is too much
// for a short strip. Where no sampled cell has a break, and the lines look like rows, a shorter look decides. Local
// files of a moderate size are checked for a cell that would mislead it. Of others, the strip before finds out.
import { FeedError, hasCode } from '../../errors';
import { isRemote } from '../ahead';
import { withFrozen } from '../frozen';
import { type Framing, placeOf, type RecordFiles } from '../records/format';
import { inLargePieces, isSeekable, piecesOf } from '../records/read';
import { sampleOf } from '../records/sample';
import { readBytes } from '../storage';
import { plainLineEnds } from '../text/lines';
import { rowBoundary, Unquoted } from './rows';
import { csvFraming, type RowLayout } from './table';

const LEAST_LOOK_BYTES = 4 << 10;
const LOOKED_ROWS = 8;
/** A pass over so much takes a second or two where cells are quoted, and far less where none is. */
const MAX_CHECKED_BYTES = 512 << 20;
const [LF, CR] = [0x0a, 0x0d];

/** How far the search for the start of a strip of `stripBytes` looks. Undefined if it must be certain. */
export function lookBytesOf(source: RecordFiles, layouts: RowLayout[], stripBytes: number): number | undefined {
  const framing = csvFraming(source, layouts, true);
  let longest = 0;
  for (const { bytes, starts, ends } of sampleOf(source, framing)) {
    const endOfLine = plainLineEnds(bytes);
    for (const [at, start] of starts.entries()) {
      if (endOfLine(start) < ends[at]) return undefined;
      longest = Math.max(longest, ends[at] - start);
    }
  }
  const lookBytes = Math.min(source.maxRecordBytes, Math.max(LEAST_LOOK_BYTES, LOOKED_ROWS * longest));
  const { files } = source;
  if (files.some(isRemote) || files.reduce((sum, { bytes }) => sum + bytes, 0) > MAX_CHECKED_BYTES) return lookBytes;
  const short = stripFraming(source, layouts, framing, lookBytes);
  const errs = (_: unknown, file: number): boolean =>
    isSeekable(source, file) && isMisled(source, framing, short, file, stripBytes);
  return files.some(errs) ? undefined : lookBytes;
}

/** Whether the `short` search would begin some strip of a file inside a row. */
function isMisled(source: RecordFiles, framing: Framing, short: Framing, file: number, stripBytes: number): boolean {
  const first = framing.start?.(file) ?? 0;
  const boundaries = withFrozen(source.files[file], (reader) => {
    const found: number[] = [];
    if (new Unquoted().covers(reader, first, reader.bytes)) return found;
    for (let from = stripBytes; from < reader.bytes; from += stripBytes) {
      const before = Math.min(from + stripBytes, reader.bytes);
      const boundary = before > first ? short.boundary(reader, file, Math.max(first, from), before) : undefined;
      if (boundary !== undefined) found.push(boundary);
    }
    return found;
  });
  if (boundaries.length === 0) return false;
  let next = 0;
  try {
    for (const { starts, ends, offsets } of piecesOf(source, inLargePieces(framing), file)) {
      for (let at = 0; at < starts.length; at++) {
        while (boundaries[next] <= offsets[at]) next++;
        if (boundaries[next] <= offsets[at] + ends[at] - starts[at]) return true;
      }
    }
  } catch (error) {
    // A row that is too long is for the iteration to report.
    if (!hasCode(error, 'RESOURCE_EXHAUSTED')) throw error;
    return true;
  }
  return false;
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
