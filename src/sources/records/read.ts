import { allocateBuffer } from '../../element/memory';
import { FeedError } from '../../errors';
import type { RecordIndex } from '../../graph/file-args';
import { type ReportProgress, withProgress } from '../../util/progress';
import { isRemote, mapAhead } from '../ahead';
import { openFrozen, withFrozen } from '../frozen';
import { lastAtMost } from '../source';
import type { ByteReader } from '../storage';
import { type ByteStream, contentOf, packingOf, partOf, rangeOf } from '../streams';
import { asUtf8 } from '../text/encoding';
import { Cursor } from './cursor';
import type { Pieces, RecordFiles, Framing } from './format';
import { NumberList } from './number-list';

/** Whether reading can begin anywhere in a file. */
export const isSeekable = ({ wrappings }: RecordFiles, file: number): boolean =>
  wrappings[file].packing === undefined && wrappings[file].encoding === undefined;

/** How far each of a shuffle's many open streams reads ahead in a store. */
export const STRIP_AHEAD_BYTES = 512 << 10;

const aheadOf = ({ inStrips }: RecordFiles): number | undefined => (inStrips ? STRIP_AHEAD_BYTES : undefined);

/** A file's content, decompressed and in UTF-8. */
export function openContent(source: RecordFiles, file: number, reader: ByteReader): ByteStream {
  const { packing, encoding } = source.wrappings[file];
  const stream = contentOf(reader, packing, aheadOf(source));
  return encoding === undefined ? stream : asUtf8(stream, encoding, reader.path);
}

export function splitCount(source: RecordFiles, file: number, splitBytes: number): number {
  return isSeekable(source, file) ? Math.max(1, Math.ceil(source.files[file].bytes / splitBytes)) : 1;
}

export const totalSplits = (source: RecordFiles, splitBytes: number): number =>
  source.files.reduce((sum, _, file) => sum + splitCount(source, file, splitBytes), 0);

/** Some consecutive splits of one file. */
export interface Splits {
  first: number;
  count: number;
  splitBytes: number;
}

const WHOLE_FILE: Splits = { first: 0, count: 1, splitBytes: Infinity };

/** Each split begins at the boundary that is found in it. One with none belongs to the split before. */
function boundsOf(framing: Framing, reader: ByteReader, file: number, { first, count, splitBytes }: Splits): number[] {
  const start = framing.start?.(file) ?? 0;
  const boundaryIn = (at: number): number | undefined => {
    const before = Math.min((at + 1) * splitBytes, reader.bytes);
    return before > start ? framing.boundary(reader, file, Math.max(start, at * splitBytes), before) : undefined;
  };
  let from = first === 0 ? start : boundaryIn(first);
  for (let next = first + 1; from === undefined && next < first + count; next++) from = boundaryIn(next);
  if (from === undefined) return [0, 0];
  for (let next = first + count; next * splitBytes < reader.bytes; next++) {
    const to = boundaryIn(next);
    if (to !== undefined) return [from, to];
  }
  return [from, reader.bytes];
}

/** For splits that are read one after another: each begins at the boundary that was found for the last one's end. */
export function recallingBoundary(framing: Framing): Framing {
  let last: { file: number; from: number; found: number | undefined } | undefined;
  return {
    ...framing,
    boundary(reader, file, from, before) {
      if (last?.file !== file || last.from !== from)
        last = { file, from, found: framing.boundary(reader, file, from, before) };
      return last.found;
    },
  };
}

/** Only for an epoch. A sample is of pieces, so what is inferred depends on their size. */
function withCursor(framing: Framing, prepare: (cursor: Cursor) => void): Framing {
  return {
    ...framing,
    frame(cursor, file, cut) {
      prepare(cursor);
      return framing.frame(cursor, file, cut);
    },
  };
}

export const inLargePieces = (framing: Framing): Framing => withCursor(framing, (cursor) => cursor.readInLargePieces());
export const inWholePieces = (framing: Framing): Framing => withCursor(framing, (cursor) => cursor.readInWholePieces());

/** The records of a file, or of some of its splits, a buffer at a time. */
export function* piecesOf(source: RecordFiles, framing: Framing, file: number, splits?: Splits): Generator<Pieces> {
  const reader = openFrozen(source.files[file]);
  try {
    yield* piecesIn(reader, source, framing, file, splits);
  } finally {
    reader.close();
  }
}

/** Of many objects in a store only some were opened, and the others taken to be like them. */
function checkPacking({ files, wrappings }: RecordFiles, file: number, reader: ByteReader): void {
  const { packing } = wrappings[file];
  if (!isRemote(files[file]) || files[file].digest !== '' || packing === 'zlib' || packingOf(reader) === packing)
    return;
  throw new FeedError(
    'FAILED_PRECONDITION',
    `${reader.path} is not compressed as the other objects with its ending are. Give each kind its own ending`,
  );
}

function* piecesIn(
  reader: ByteReader,
  source: RecordFiles,
  framing: Framing,
  file: number,
  splits = WHOLE_FILE,
): Generator<Pieces> {
  let stream: ByteStream | undefined;
  try {
    if (splits.first === 0) checkPacking(source, file, reader);
    const seekable = isSeekable(source, file);
    const [start, end] = seekable ? boundsOf(framing, reader, file, splits) : [framing.start?.(file) ?? 0, Infinity];
    stream = seekable ? rangeOf(reader, start, end, aheadOf(source)) : partOf(openContent(source, file, reader), start);
    const cursor = new Cursor(stream, start);
    for (const frames of framing.frame(cursor, file, end < reader.bytes)) {
      const { starts } = frames;
      if (starts.length === 0) continue;
      const { offset } = cursor;
      yield { ...frames, files: starts.slice().fill(file), offsets: starts.map((at) => offset + at) };
    }
  } finally {
    stream?.close();
  }
}

const INDEX_FETCH_BYTES = 512 << 10;

export function buildIndex(source: RecordFiles, framing: Framing): RecordIndex {
  return withProgress('Indexing', 'record', (report) => findRecords(source, framing, report));
}

function findRecords(source: RecordFiles, framing: Framing, report: ReportProgress): RecordIndex {
  const totalBytes = source.files.reduce((sum, { bytes }) => sum + bytes, 0);
  let earlierBytes = 0;
  const [starts, ends] = [new NumberList(), new NumberList()];
  const firsts = mapAhead(
    source.files,
    (frozen) => [[frozen, 0, INDEX_FETCH_BYTES]],
    (frozen, file) => {
      const first = starts.length;
      withFrozen(frozen, (reader) => {
        for (const pieces of piecesIn(reader, source, framing, file)) {
          pieces.offsets.forEach((offset, at) => {
            starts.push(offset);
            ends.push(offset + pieces.ends[at] - pieces.starts[at]);
          });
          report(starts.length, (earlierBytes + pieces.offsets[pieces.offsets.length - 1]) / totalBytes);
        }
      });
      earlierBytes += frozen.bytes;
      return first;
    },
  );
  return { firsts, starts: starts.take(), ends: ends.take() };
}

/** Records this near each other are read at one go, with what lies between. */
const MAX_GAP_BYTES = 1024;

/** The records with these numbers. */
export function piecesAt(source: RecordFiles, index: RecordIndex, positions: Float64Array): Pieces {
  const readsByFile = new Map<number, { from: number; to: number; into: number }[]>();
  const [starts, ends, files, offsets]: number[][] = [[], [], [], []];
  let length = 0;
  let read = { from: 0, to: 0, into: 0 };
  for (const position of positions) {
    const file = lastAtMost(index.firsts, position);
    const [from, to] = [index.starts.data[position], index.ends.data[position]];
    if (file !== files.at(-1) || from < read.to || from > read.to + MAX_GAP_BYTES) {
      read = { from, to, into: length };
      if (!readsByFile.get(file)?.push(read)) readsByFile.set(file, [read]);
    }
    read.to = to;
    length = read.into + to - read.from;
    starts.push(length - (to - from));
    ends.push(length);
    files.push(file);
    offsets.push(from);
  }
  const bytes = allocateBuffer(length);
  for (const [file, reads] of readsByFile) {
    withFrozen(source.files[file], (reader) => {
      for (const { from, to, into } of reads) reader.readInto(bytes.subarray(into, into + to - from), from);
    });
  }
  return { bytes, starts, ends, files, offsets, owned: true };
}
