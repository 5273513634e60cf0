// A short look guesses where a strip begins, if no sampled cell has a line break. Orders depend on that guess, which is
// then checked. In a file without quotes, ruling out a cell of some length takes reading as many bytes, and a shuffle
// begins at hundreds of places. So the check looks back for `maxRecordBytes` only in local files, and in objects that
// are known to have a long row. In other objects it rules out a cell of up to a strip's length.
import { FeedError, hasCode } from '../../errors';
import { eachAhead, isRemote } from '../ahead';
import { withFrozen } from '../frozen';
import { type Framing, placeOf, type RecordFiles } from '../records/format';
import { inLargePieces, isSeekable, piecesOf, STRIP_AHEAD_BYTES } from '../records/read';
import { sampleOf } from '../records/sample';
import type { Cut } from '../source';
import { type ByteReader, readBytes } from '../storage';
import { plainLineEnds } from '../text/lines';
import { QuoteState } from './quote-state';
import { rowBoundary } from './rows';
import { csvFraming, type RowLayout } from './table';

const LEAST_LOOK_BYTES = 4 << 10;
const LOOKED_ROWS = 8;
const LEAST_CHECKED_BYTES = 128 << 10;
/** Where there is no quote, the searches of a sample would fetch as much. */
const MAX_FETCHED_BYTES = 128 << 20;
const [LF, CR] = [0x0a, 0x0d];

/** The longest row of files that are small enough to be read whole, and whether they may have a quote. */
function readWhole(source: RecordFiles, layouts: RowLayout[]): { longest: number; quote: boolean } {
  const [{ files }, framing] = [source, inLargePieces(csvFraming(source, layouts, true))];
  const seekable = [...files.keys()].filter((file) => isSeekable(source, file));
  let [longest, quote] = [0, seekable.length < files.length];
  try {
    for (const file of eachAhead(seekable, (file) => [[files[file], 0, STRIP_AHEAD_BYTES]])) {
      for (const { bytes, starts, ends } of piecesOf(source, framing, file)) {
        quote ||= bytes.includes('"');
        for (let at = 0; at < starts.length; at++) longest = Math.max(longest, ends[at] - starts[at]);
      }
    }
  } catch (error) {
    // A row that is too long is for the iteration to report.
    if (!hasCode(error, 'RESOURCE_EXHAUSTED')) throw error;
    return { longest: Infinity, quote: true };
  }
  return { longest, quote };
}

/** How the start of a strip is guessed and checked. Empty if it must be searched for. */
export function lookOf(source: RecordFiles, layouts: RowLayout[]): Omit<Cut, 'bytes'> {
  const { files } = source;
  const isSmall = files.reduce((sum, { bytes }) => sum + bytes, 0) <= MAX_FETCHED_BYTES;
  const whole = isSmall && files.some(isRemote) ? readWhole(source, layouts) : undefined;
  let longest = 0;
  for (const { bytes, starts, ends } of sampleOf(source, csvFraming(source, layouts, whole?.quote ?? true))) {
    const endOfLine = plainLineEnds(bytes);
    for (const [at, start] of starts.entries()) {
      if (endOfLine(start) < ends[at]) return {};
      longest = Math.max(longest, ends[at] - start);
    }
  }
  const lookBytes = Math.min(source.maxRecordBytes, Math.max(LEAST_LOOK_BYTES, LOOKED_ROWS * longest));
  return whole?.quote && whole.longest > lookBytes ? { lookBytes, looksBack: true } : { lookBytes };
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
export function stripFraming(
  source: RecordFiles,
  layouts: RowLayout[],
  framing: Framing,
  { bytes: stripBytes, lookBytes }: { bytes: number; lookBytes: number },
): Framing {
  const looksBack = (file: number): boolean => source.inStrips?.looksBack ?? !isRemote(source.files[file]);
  const quotesOf = (reader: ByteReader, file: number): QuoteState =>
    new QuoteState(reader, layouts[file], stripBytes, source.maxRecordBytes);

  /** The strip's own bytes, which are at hand, almost always tell. */
  const beginsInCell = (file: number, offset: number): boolean =>
    withFrozen(source.files[file], (reader) => {
      const quotes = quotesOf(reader, file);
      return quotes.mayClose(offset, Math.max(LEAST_CHECKED_BYTES, stripBytes)) && quotes.isInside(offset);
    });

  const longCell = (file: number, offset: number): FeedError =>
    new FeedError(
      'FAILED_PRECONDITION',
      `The row at ${placeOf(source, file, offset)} has a long cell of several lines, which a sample of the file did ` +
        'not lead shuffle() to expect. Pass multiline: true',
    );

  return {
    ...framing,
    searchedBytes: (32 << 10) + lookBytes,
    boundary(reader, file, from, before) {
      const guess = rowBoundary(reader, { delimiter: layouts[file].delimiter, quote: true }, lookBytes, from, before);
      const isDoubtful = guess !== undefined && !beginsRows(readBytes(reader, guess, lookBytes), layouts[file]);
      const found = isDoubtful ? framing.boundary(reader, file, from, before) : guess;
      if (found === undefined || !looksBack(file)) return found;
      return quotesOf(reader, file).isInsideByMemory(found) ? undefined : found;
    },
    *frame(cursor, file, cut) {
      // The strip before cannot afford this check of its end, so the two could not agree on another boundary.
      if (!looksBack(file) && cursor.offset > layouts[file].start && beginsInCell(file, cursor.offset))
        throw longCell(file, cursor.offset);
      for (const frames of framing.frame(cursor, file, cut)) {
        const { bytes, starts, ends } = frames;
        // Only a row whose quote is still open takes in the break at the strip's end.
        if (cut && ends.at(-1) === bytes.length && [LF, CR].includes(bytes[bytes.length - 1]))
          throw longCell(file, cursor.offset + starts[starts.length - 1]);
        yield frames;
      }
    },
  };
}
