import { FeedError, hasCode } from '../../errors';
import type { Constant } from '../../graph/constant';
import type { RecordArgs, RecordFormatArgs, RecordIndex } from '../../graph/file-args';
import type { FrozenFile } from '../../graph/node';
import type { PackedRecords } from '../../native/kernel-types';
import { isRemote, type Range, scattered } from '../ahead';
import { csvFormat } from '../csv/format';
import { lastAtMost, type PlacedRows, type Rows, runStarts, type Source, type SplitSource } from '../source';
import { jsonLinesFormat } from '../text/json-lines';
import { linesFormat } from '../text/lines';
import { type Framing, type Pieces, placeOf, type RecordFiles, type RecordFormat } from './format';
import {
  inLargePieces,
  inWholePieces,
  isSeekable,
  piecesAt,
  piecesOf,
  recallingBoundary,
  splitCount,
  type Splits,
  STRIP_AHEAD_BYTES,
} from './read';
import { tfRecordFormat } from './tfrecord';
import { webDatasetFormat } from './webdataset';

/** The rest of a longer split is fetched as it is read. */
const FIRST_FETCH_BYTES = 4 << 20;
/** The search for a split's last record reads this far past its end, and some records more. */
const SEARCH_BYTES = 80 << 10;

export function formatOf(source: RecordFiles, args: RecordFormatArgs): RecordFormat {
  switch (args.format) {
    case 'tfRecord':
      return tfRecordFormat(source);
    case 'textLines':
      return linesFormat(source, (text) => text);
    case 'csv':
      return csvFormat(source, args);
    case 'jsonLines':
      return jsonLinesFormat(source, args);
    case 'webDataset':
      return webDatasetFormat(source, args);
    default:
      throw new FeedError(
        'UNIMPLEMENTED',
        'This version of tensorfeed lacks a file format. Run one version everywhere',
      );
  }
}

/** An element's position is its number. */
export function indexedRecords(
  args: RecordArgs & { count: number },
  files: FrozenFile[],
  data: Constant<RecordIndex>,
): Source {
  const source = { ...args, files };
  const format = formatOf(source, args);
  const bytesPerRow = files.reduce((sum, { bytes }) => sum + bytes, 0) / args.count;
  return {
    size: args.count,
    async open() {
      const index = await data.load();
      const rangeOf = (at: number): Range =>
        scattered(files[lastAtMost(index.firsts, at)], index.starts.data[at], index.ends.data[at]);
      return {
        bytesPerRow,
        read: (positions) => format.decode(piecesAt(source, index, positions)),
        rangesOf: files.some(isRemote) ? (positions) => Array.from(positions, rangeOf) : undefined,
      };
    },
    placeOf(position) {
      const index = data.atHand;
      if (!index || position >= args.count) return undefined;
      return placeOf(source, lastAtMost(index.firsts, position), index.starts.data[position]);
    },
  };
}

function shifted(numbers: number[], by: number): Float64Array {
  const sums = new Float64Array(numbers.length);
  for (let at = 0; at < sums.length; at++) sums[at] = numbers[at] + by;
  return sums;
}

export const positionsPerFile = (files: readonly FrozenFile[]): number =>
  Math.floor(Number.MAX_SAFE_INTEGER / files.length);

export type StreamedArgs = RecordArgs & Pick<RecordFiles, 'inStrips'> & { count?: undefined };

/**
 * An element's number is not known without reading all before it, so its position is its file and offset in one.
 * `decode` stands in for the format's, for records that are decoded later.
 */
export function streamedRecords(args: StreamedArgs, files: FrozenFile[], decode?: RecordFormat['decode']): SplitSource {
  const source = { ...args, files };
  const format = formatOf(source, args);
  const firstSplits = runStarts(files.map((_, file) => splitCount(source, file, args.splitBytes)));
  const stride = positionsPerFile(files);

  const inBulk = format.inBulk === true && !args.inStrips;
  const inPieces = inBulk ? inLargePieces(format) : decode ? inWholePieces(format) : format;

  function* readSplits(file: number, splits: Splits, framing: Framing): Generator<PlacedRows> {
    let next = 0;
    try {
      for (const pieces of piecesOf(source, framing, file, splits)) {
        const positions = shifted(pieces.offsets, file * stride);
        next = pieces.offsets[positions.length - 1] + 1;
        yield { ...(decode ?? format.decode)(pieces), positions };
      }
    } catch (error) {
      // Nothing after the damage in a compressed file can be read.
      if (!hasCode(error, 'DATA_LOSS')) throw error;
      yield { content: [undefined], errors: [error as FeedError], positions: Float64Array.of(file * stride + next) };
    }
  }

  const recordBytes = files.reduce((sum, { bytes }) => sum + bytes, 0) / firstSplits[files.length] / args.rowsPerSplit;
  function rangesOf(split: number): Range[] {
    const file = lastAtMost(firstSplits, split);
    if (!isSeekable(source, file)) return [[files[file], 0, args.inStrips ? STRIP_AHEAD_BYTES : FIRST_FETCH_BYTES]];
    const start = (split - firstSplits[file]) * args.splitBytes;
    const end = start + args.splitBytes;
    const { searchedBytes = SEARCH_BYTES, searchedRecords = 3 } = format;
    const search = Math.min(FIRST_FETCH_BYTES, searchedBytes + searchedRecords * recordBytes);
    return [
      [files[file], start, Math.min(end, start + FIRST_FETCH_BYTES)],
      [files[file], end, end + Math.ceil(search)],
    ];
  }

  return {
    rangesOf: files.some(isRemote) ? () => Promise.resolve(rangesOf) : undefined,
    splits: firstSplits[files.length],
    rowsPerSplit: args.rowsPerSplit,
    size: null,
    *read(start, end) {
      const framing = recallingBoundary(inPieces);
      for (let split = start; split < end;) {
        const file = lastAtMost(firstSplits, split);
        const count = inBulk ? Math.min(end, firstSplits[file + 1]) - split : 1;
        yield* readSplits(file, { first: split - firstSplits[file], count, splitBytes: args.splitBytes }, framing);
        split += count;
      }
    },
    placeOf: (position) => placeOf(source, Math.floor(position / stride), position % stride),
  };
}

/** The same splits, with each record's bytes in place of its element. */
export function undecodedRecords(args: StreamedArgs, files: FrozenFile[]): SplitSource {
  return streamedRecords(args, files, ({ bytes, starts, ends, owned }) => ({
    content: { records: { bytes, starts: new Float64Array(starts), ends: new Float64Array(ends) }, owned },
  }));
}

/** Makes the elements of undecoded records, which lie in order in their buffer. */
export function recordDecoder(
  args: RecordArgs,
  files: FrozenFile[],
): (records: PackedRecords, positions: Float64Array, owned: boolean) => Rows {
  const [format, stride] = [formatOf({ ...args, files }, args), positionsPerFile(files)];
  return ({ bytes, starts, ends }, positions, owned) => {
    const pieces: Pieces = {
      bytes: Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length),
      starts: [],
      ends: [],
      files: [],
      offsets: [],
      owned,
    };
    for (let at = 0; at < positions.length; at++) {
      const offset = positions[at] % stride;
      pieces.starts.push(starts[at]);
      pieces.ends.push(ends[at]);
      pieces.files.push((positions[at] - offset) / stride);
      pieces.offsets.push(offset);
    }
    return format.decode(pieces);
  };
}
