import type { Element } from '../../element/types';
import type { FeedError } from '../../errors';
import { withFrozen } from '../frozen';
import type { Cursor } from '../records/cursor';
import { decodeEach, type Frames, placeOf, type RecordFiles, type RecordFormat, tooLong } from '../records/format';
import { openContent } from '../records/read';
import { type ByteReader, readBytes } from '../storage';
import { headOf } from '../streams';
import { textAt } from './encoding';

const LF = 0x0a;
const CR = 0x0d;
const END_OF_DOS_FILE = 0x1a;
/** The strings of so few lines die young, which costs the collector little. */
const FRAME_LINES = 1024;
/** Those that are read in whole pieces go into columns, or are decoded later. */
const WHOLE_FRAME_LINES = 1 << 14;
const SEARCH_BYTES = 16 << 10;
const MAX_COUNTED_BYTES = 32 << 20;

export const isMarkAt = (bytes: Buffer, at: number): boolean =>
  bytes[at] === 0xef && bytes[at + 1] === 0xbb && bytes[at + 2] === 0xbf;

/** Finds each next place of one byte, and looks at no part of the buffer twice. Gives the length after the last. */
export function finder(bytes: Buffer, byte: number): (from: number) => number {
  let found = -1;
  return (from) => {
    if (found < from && (found = bytes.indexOf(byte, from)) < 0) found = bytes.length;
    return found;
  };
}

/** Makes a function that gives where the line from `start` ends, or the length. A line ends at LF, CRLF or CR. */
export type LineEnds = (bytes: Buffer) => (start: number) => number;

export const plainLineEnds: LineEnds = (bytes) => {
  const [nextLf, nextCr] = [finder(bytes, LF), finder(bytes, CR)];
  return (start) => Math.min(nextLf(start), nextCr(start));
};

export const afterBreak = (bytes: Buffer, at: number): number =>
  at + (bytes[at] === CR && bytes[at + 1] === LF ? 2 : 1);

export interface LineRules {
  lineEnds: LineEnds;
  maxBytes: number;
  tooLong: (offset: number) => FeedError;
  skips?: (bytes: Buffer, start: number, end: number) => boolean;
}

/** Finds the lines of one buffer, some at a time. */
class LineScanner {
  /** Where the lines that it has found end. */
  at = 0;
  /** Why it has stopped for good. */
  stop: 'end' | 'overlong' | undefined;
  readonly #endOf: ReturnType<LineEnds>;

  /** `more` says that the stream may go on after these bytes. */
  constructor(
    private readonly bytes: Buffer,
    private readonly more: boolean,
    private readonly rules: LineRules,
  ) {
    this.#endOf = rules.lineEnds(bytes);
  }

  next(most: number): Frames {
    const [{ bytes, more }, { maxBytes, skips }] = [this, this.rules];
    const [starts, ends]: number[][] = [[], []];
    let { at } = this;
    let isOverlong = false;
    while (at < bytes.length && starts.length < most) {
      const end = this.#endOf(at);
      isOverlong = end - at > maxBytes;
      // A last CR may be half of a CRLF.
      const isLast = end >= bytes.length - 1;
      if (isOverlong || (isLast && more && (end === bytes.length || bytes[end] === CR))) break;
      const isLoneMark = isLast && end === bytes.length && end === at + 3 && isMarkAt(bytes, at);
      if (!isLoneMark && !skips?.(bytes, at, end)) {
        starts.push(at);
        ends.push(end);
      }
      at = afterBreak(bytes, end);
    }
    this.at = Math.min(at, bytes.length);
    if (starts.length < most) this.stop = isOverlong ? 'overlong' : 'end';
    return { bytes, starts, ends };
  }
}

/** The lines at the cursor, without their breaks. */
export function* frameLines(cursor: Cursor, rules: LineRules): Generator<Frames> {
  const isWhole = cursor.readsWholePieces;
  for (let more = true; more;) {
    more = cursor.more();
    const lines = new LineScanner(cursor.bytes, more, rules);
    const next = (): Frames => lines.next(isWhole ? WHOLE_FRAME_LINES : FRAME_LINES);
    let frames = next();
    if (isWhole && lines.stop === 'end') {
      for (const owned of cursor.handOver(lines.at)) yield { ...frames, owned };
      continue;
    }
    for (; !lines.stop; frames = next()) yield frames;
    yield frames;
    if (lines.stop === 'overlong') throw rules.tooLong(cursor.offset + lines.at);
    cursor.pass(lines.at);
  }
}

/** Where the first line begins whose break lies between `from` and `before`. */
export function lineBoundary(reader: ByteReader, from: number, before: number): number | undefined {
  for (let offset = from; offset < before; offset += SEARCH_BYTES) {
    const length = Math.min(SEARCH_BYTES, before - offset);
    const window = readBytes(reader, offset, length + 1);
    const end = plainLineEnds(window)(0);
    if (end < length) return offset + afterBreak(window, end);
  }
  return undefined;
}

/** As placeOf(), with the number of the line if that is quick to count. */
export function lineOf(source: RecordFiles, file: number, offset: number): string {
  const place = placeOf(source, file, offset);
  if (offset > MAX_COUNTED_BYTES) return place;
  const head = withFrozen(source.files[file], (reader) => headOf(openContent(source, file, reader), offset));
  const endOf = plainLineEnds(head);
  let line = 1;
  for (let at = 0; at < head.length; at = afterBreak(head, endOf(at))) line++;
  return `line ${line}, ${place}`;
}

/** A format with a record on each line. */
export function linesFormat(
  source: RecordFiles,
  parse: (text: string, place: () => string) => Element,
  skips?: LineRules['skips'],
): RecordFormat {
  return {
    frame: (cursor, file) =>
      frameLines(cursor, {
        lineEnds: plainLineEnds,
        maxBytes: source.maxRecordBytes,
        tooLong: (offset) => tooLong(source, file, offset),
        skips,
      }),
    searchedBytes: SEARCH_BYTES + 1,
    boundary: (reader, _file, from, before) => lineBoundary(reader, from, before),
    decode: (pieces) =>
      decodeEach(pieces, (at) => {
        const place = (): string => placeOf(source, pieces.files[at], pieces.offsets[at]);
        return parse(textAt(pieces.bytes, pieces.starts[at], pieces.ends[at], place), place);
      }),
  };
}

/** Whether a line has nothing but white space, byte order marks, and `filler`. */
export function isBlank(bytes: Buffer, start: number, end: number, filler = 0x20): boolean {
  for (let at = start; at < end; at++) {
    const byte = bytes[at];
    if (isMarkAt(bytes, at)) at += 2;
    else if (byte !== 0x20 && byte !== 0x09 && byte !== END_OF_DOS_FILE && byte !== filler) return false;
  }
  return true;
}
