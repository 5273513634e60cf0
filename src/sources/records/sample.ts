import { hasCode } from '../../errors';
import { eachAhead, type Range } from '../ahead';
import type { Pieces, RecordFiles, Framing } from './format';
import { isSeekable, piecesOf } from './read';

const SAMPLE_BYTES = 8 << 20;
const PLACES = 32;
/** About how far past a place the search for its last record reads. */
const SEARCH_BYTES = 80 << 10;

/** The bytes from the first record's start to the last one's end. */
export const spanOf = ({ starts, ends }: Pieces): number => ends[ends.length - 1] - starts[0];

/** Whole buffers of records, until they make `bytes`. Damage is left for the iteration to report. */
export function* firstOf(pieces: Iterable<Pieces>, bytes: number): Generator<Pieces> {
  let left = bytes;
  try {
    for (const part of pieces) {
      yield part;
      if ((left -= spanOf(part)) < 0) return;
    }
  } catch (error) {
    if (!hasCode(error, 'DATA_LOSS')) throw error;
  }
}

/** The first `bytes` of a file, or one of its splits of that size. */
interface Place {
  file: number;
  bytes: number;
  split?: number;
}

function placesOf(source: RecordFiles): Place[] {
  const { files } = source;
  const total = files.reduce((sum, { bytes }) => sum + bytes, 0);
  const whole = total <= SAMPLE_BYTES;
  const stride = whole ? 1 : Math.max(1, (files.length - 1) / (PLACES - 1));
  const count = whole ? files.length : Math.min(files.length, PLACES);
  return Array.from({ length: count }, (_, turn) => Math.round(turn * stride)).flatMap((file): Place[] => {
    const { bytes } = files[file];
    const share = whole ? Math.max(bytes, SAMPLE_BYTES / count) : SAMPLE_BYTES / count;
    if (bytes <= share || !isSeekable(source, file)) return [{ file, bytes: share }];
    const places = Math.max(2, Math.floor(PLACES / count));
    const splitBytes = Math.ceil(share / places);
    const last = Math.ceil(bytes / splitBytes) - 1;
    const splits = Array.from({ length: places }, (_, place) => Math.round((place * last) / (places - 1)));
    // The last split may be too short to have a boundary.
    return [...new Set([...splits, last - 1])].map((split) => ({ file, bytes: splitBytes, split }));
  });
}

/** All records of files that make 8 MiB or less. Of more, that much: from the start, the end, and places between. */
export function* sampleOf(source: RecordFiles, framing: Framing): Generator<Pieces> {
  const rangesOf = ({ file, bytes, split = 0 }: Place): Range[] => [
    [source.files[file], split * bytes, Math.ceil((split + 1) * bytes) + SEARCH_BYTES],
  ];
  for (const { file, bytes, split } of eachAhead(placesOf(source), rangesOf))
    yield* split === undefined
      ? firstOf(piecesOf(source, framing, file), bytes)
      : piecesOf(source, framing, file, { first: split, count: 1, splitBytes: bytes });
}
