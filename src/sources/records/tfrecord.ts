import { NDArray } from '../../element/ndarray';
import { FeedError, hasCode } from '../../errors';
import type { Wrapping } from '../../graph/file-args';
import { native } from '../../native/addon';
import type { PackedRecords } from '../../native/kernel-types';
import { type ByteReader, describeStart, notOfFormat, readBytes } from '../storage';
import { contentOf, headOf, packingOf } from '../streams';
import type { Cursor } from './cursor';
import {
  decodeEach,
  falseBoundary,
  type Frames,
  placeOf,
  type RecordFiles,
  type RecordFormat,
  tooLong,
  viewOf,
} from './format';

const HEADER_BYTES = 12;
export const RECORD_OVERHEAD_BYTES = 16;
const SEARCH_BYTES = 64 << 10;
/** A record may hold records, so a header counts as a boundary only if this many follow it. */
const CHAIN_LENGTH = 64;

const FAULTS = [
  '',
  'its header does not match its checksum',
  'it is cut short',
  'its data does not match its checksum',
];

/** Every search reads into this, as a split's two would leave much to collect. */
let searched: Buffer | undefined;

const startsWithRecord = (bytes: Buffer): boolean => native.recordLength(bytes) >= 0;

/** TensorFlow's files say nothing of their compression, so each way is tried until a header is sound. */
export function tfRecordWrapping(file: ByteReader): Wrapping {
  const head = readBytes(file, 0, SEARCH_BYTES);
  if (head.length === 0 || startsWithRecord(head)) return {};
  const isZlib = head.length > 1 && (head[0] & 0x8f) === 8 && head.readUInt16BE(0) % 31 === 0;
  const packing = packingOf(file) ?? (isZlib ? 'zlib' : undefined);
  let content = head;
  try {
    if (packing) content = headOf(contentOf(file, packing), HEADER_BYTES);
  } catch (error) {
    // Damage is for the iteration to report, where ignoreErrors() can drop it.
    if (hasCode(error, 'DATA_LOSS')) return { packing };
    throw error;
  }
  if (content.length === 0 || native.findRecord(content) >= 0) return { packing };
  throw notOfFormat(file.path, 'a TFRecord file', `${describeStart(content)}, which are no record's header`);
}

/** `known` are the bytes from `start` on that have been read already. */
function startsChain(reader: ByteReader, start: number, known: Buffer): boolean {
  const ends = native.recordEnds(known, known.length);
  for (let links = ends.length, at = start + (ends.at(-1) ?? 0); links < CHAIN_LENGTH && at !== reader.bytes; links++) {
    const length = native.recordLength(readBytes(reader, at, HEADER_BYTES));
    if (length < 0) return false;
    at += length + RECORD_OVERHEAD_BYTES;
  }
  return true;
}

/** Passes the bytes before the next sound header. */
function passDamage(cursor: Cursor): void {
  cursor.pass(1);
  let found: number;
  while ((found = native.findRecord(cursor.bytes)) < 0) {
    cursor.pass(Math.max(0, cursor.bytes.length - HEADER_BYTES));
    if (!cursor.more()) break;
  }
  cursor.pass(found < 0 ? cursor.bytes.length : found);
}

function framesEndingAt(bytes: Buffer, found: Float64Array): Frames {
  const [starts, ends] = [new Array<number>(found.length), new Array<number>(found.length)];
  for (let at = 0, start = 0; at < found.length; start = found[at++]) {
    starts[at] = start;
    ends[at] = found[at];
  }
  return { bytes, starts, ends };
}

/** Narrows records to their data. */
function stripFraming({ starts, ends }: PackedRecords): void {
  for (let at = 0; at < starts.length; at++) {
    starts[at] += HEADER_BYTES;
    ends[at] -= RECORD_OVERHEAD_BYTES - HEADER_BYTES;
  }
}

export function tfRecordFormat(source: RecordFiles): RecordFormat {
  return {
    *frame(cursor, file, cut) {
      const faulty = (): Frames => ({
        bytes: cursor.bytes,
        starts: [0],
        ends: [Math.min(HEADER_BYTES, cursor.bytes.length)],
      });
      cursor.readInLargePieces();
      while (cursor.reach(1)) {
        const found = native.recordEnds(cursor.bytes, source.maxRecordBytes);
        if (found.length > 0) {
          const frames = framesEndingAt(cursor.bytes, found);
          for (const owned of cursor.handOver(found[found.length - 1])) yield { ...frames, owned };
          continue;
        }
        cursor.reach(HEADER_BYTES);
        const length = native.recordLength(cursor.bytes);
        if (length < 0) {
          yield faulty();
          passDamage(cursor);
          continue;
        }
        if (length > source.maxRecordBytes) throw tooLong(source, file, cursor.offset);
        const whole = length + RECORD_OVERHEAD_BYTES;
        if (cursor.offset + whole <= (cursor.end ?? Infinity) && cursor.reach(whole)) continue;
        if (cut) throw falseBoundary(source, file, cursor.offset);
        yield faulty();
        return;
      }
    },

    searchedRecords: CHAIN_LENGTH,
    boundary(reader, _file, from, before) {
      for (let at = from; at < before;) {
        const length = Math.min(SEARCH_BYTES, before - at) + HEADER_BYTES - 1;
        searched ??= Buffer.allocUnsafeSlow(SEARCH_BYTES + HEADER_BYTES);
        const window = searched.subarray(0, Math.max(0, Math.min(length, reader.bytes - at)));
        reader.readInto(window, at);
        const found = native.findRecord(window);
        if (found >= 0 && startsChain(reader, at + found, window.subarray(found))) return at + found;
        at += found < 0 ? SEARCH_BYTES : found + 1;
      }
      return undefined;
    },

    decode(pieces) {
      const { bytes, starts, ends, files, offsets, owned } = pieces;
      const records = { bytes, starts: new Float64Array(starts), ends: new Float64Array(ends) };
      const verdicts = native.checkRecords(bytes, records.starts, records.ends);
      stripFraming(records);
      if (verdicts.every((verdict) => verdict === 0)) return { content: { records, owned } };
      const decoded = decodeEach(pieces, (at) => {
        if (verdicts[at] !== 0) {
          throw new FeedError(
            'DATA_LOSS',
            `The record at ${placeOf(source, files[at], offsets[at])} is damaged: ${FAULTS[verdicts[at]]}. ` +
              'Get the file again, or drop such records with ignoreErrors()',
          );
        }
        const data = viewOf(bytes, records.starts[at], records.ends[at]);
        return new NDArray('uint8', [data.length], data);
      });
      return { ...decoded, shared: true };
    },
  };
}
