import type { Element } from '../../element/types';
import { FeedError } from '../../errors';
import type { RecordLimits } from '../../graph/file-args';
import type { FrozenFile } from '../../graph/node';
import type { Cut, Rows } from '../source';
import type { ByteReader } from '../storage';
import type { Cursor } from './cursor';

/** Records that lie in one buffer. */
export interface Frames {
  bytes: Buffer;
  starts: number[];
  ends: number[];
  /** Nothing else has a view of the buffer, so whoever reads the records last may free it. */
  owned?: boolean;
}

/** For each record, also its file's number and its offset in that file's content. */
export interface Pieces extends Frames {
  files: number[];
  offsets: number[];
}

/** Finding records is apart from decoding them, so an index costs little. */
export interface Framing {
  /** Where a file's records begin, if not at 0. */
  start?(file: number): number;
  /**
   * Gives the records at the cursor, as places in `cursor.bytes`, and passes them when it is resumed. Damaged bytes
   * are a record too, which `decode` refuses. `cut` says that the stream ends before the file does.
   */
  frame(cursor: Cursor, file: number, cut: boolean): Generator<Frames>;
  /** About how many records `boundary` looks at. Default: 3. */
  searchedRecords?: number;
  /** How far it reads beside those. Default: 80 KiB. */
  searchedBytes?: number;
  /** Where a record begins, between `from` and `before`, if the bytes there can tell. */
  boundary(reader: ByteReader, file: number, from: number, before: number): number | undefined;
}

/** A kind of file that is a run of records. */
export interface RecordFormat extends Framing {
  decode(pieces: Pieces): Rows;
  /** Its boundaries are certain, and its records cost little each. So an epoch reads neighbouring splits as one, in large pieces. */
  inBulk?: boolean;
}

/** The files of one source. */
export interface RecordFiles extends RecordLimits {
  files: readonly FrozenFile[];
  /** Splits are short, or hundreds are open at once. */
  inStrips?: Cut;
}

export function placeOf({ files, wrappings }: RecordFiles, file: number, offset: number): string {
  const { packing, encoding } = wrappings[file];
  return `byte ${offset} of ${files[file].path}${packing ? ', unpacked' : ''}${encoding ? ', as UTF-8' : ''}`;
}

export function tooLong(source: RecordFiles, file: number, offset: number, doubt = ''): FeedError {
  return new FeedError(
    'RESOURCE_EXHAUSTED',
    `The record at ${placeOf(source, file, offset)} is longer than the limit of ${source.maxRecordBytes} bytes. ` +
      `${doubt}If it is meant to be, raise maxRecordBytes`,
  );
}

/** What looked like a boundary was inside a record. Reading on would give that record's insides as elements. */
export function falseBoundary(source: RecordFiles, file: number, offset: number): FeedError {
  return new FeedError(
    'FAILED_PRECONDITION',
    `The record at ${placeOf(source, file, offset)} holds records of its own format, so the file cannot be split ` +
      'by looking for them. Pass indexed: true, or splitBytes: Infinity',
  );
}

/** Makes an element of each record. Where `make` throws a FeedError, that record fails alone. */
export function decodeEach(pieces: Pieces, make: (at: number) => Element): Rows & { content: Element[] } {
  let errors: Rows['errors'];
  const content = pieces.starts.map((_, at) => {
    try {
      return make(at);
    } catch (error) {
      if (!(error instanceof FeedError)) throw error;
      (errors ??= [])[at] = error;
      return undefined;
    }
  });
  return { content, errors };
}

/** A Buffer would not do in an NDArray: its slice() does not copy. */
export const viewOf = (bytes: Buffer, start: number, end: number): Uint8Array =>
  new Uint8Array(bytes.buffer, bytes.byteOffset + start, end - start);
