import { crc32 } from 'node:zlib';
import { FeedError, hasCode, messageOf } from '../errors';
import { native } from '../native/addon';
import type { Packing } from '../native/format-types';
import { ReadAhead } from '../storage/byte-reader';
import { type ByteReader, damaged, readBytes } from './storage';

/** Bytes from front to back. */
export interface ByteStream {
  /** How many it has in all, where that is known. */
  readonly bytes?: number;
  /** Puts one or more bytes into `target`, which has room, or none at the end. */
  read(target: Uint8Array): number;
  /** Leaves the file open. */
  close(): void;
}

const PACKED_READ_BYTES = 128 << 10;
const AHEAD_BYTES = 8 << 20;

const MAGICS: [pattern: RegExp, name: string][] = [
  [/^1f8b08/, 'gzip'],
  // The second is a frame to skip, with which pzstd begins.
  [/^(28b52ffd|5.2a4d18)/, 'zstd'],
  [/^425a683[1-9]314159/, 'bzip2'],
  [/^fd377a585a00/, 'xz'],
  [/^04224d18/, 'lz4'],
];

/** Goes by the file's first bytes, whatever its name. */
export function packingOf(file: ByteReader): Packing | undefined {
  const head = readBytes(file, 0, 8).toString('hex');
  const name = MAGICS.find(([pattern]) => pattern.test(head))?.[1];
  if (name === undefined || name === 'gzip' || name === 'zstd') return name;
  throw new FeedError('UNIMPLEMENTED', `${file.path} is compressed with ${name}. Unpack it, or use gzip or zstd`);
}

export function rangeOf(file: ByteReader, start = 0, end = file.bytes, aheadBytes = AHEAD_BYTES): ByteStream {
  let at = start;
  const ahead = new ReadAhead(file, start, end, { least: 0, most: aheadBytes });
  return {
    bytes: end - start,
    read(target) {
      const count = Math.min(target.length, end - at);
      file.readInto(target.subarray(0, count), at);
      ahead.reach((at += count));
      return count;
    },
    close: () => ahead.close(),
  };
}

export function unpacked(source: ByteStream, packing: Packing, path: string): ByteStream {
  const unpacker = native.openUnpacker(packing);
  const buffer = Buffer.allocUnsafe(Math.max(1, Math.min(PACKED_READ_BYTES, source.bytes ?? Infinity)));
  let input = buffer.subarray(0, 0);
  let offset = 0;
  const step = (target: Uint8Array): ReturnType<typeof native.unpack> => {
    try {
      return native.unpack(unpacker, input, target);
    } catch (cause) {
      if (hasCode(cause, 'RESOURCE_EXHAUSTED')) {
        const fix = 'Compress it again without --long';
        throw new FeedError('RESOURCE_EXHAUSTED', `Could not unpack ${path}: ${messageOf(cause)}. ${fix}`, { cause });
      }
      throw damaged(path, `after ${offset} compressed bytes, ${packing} says "${messageOf(cause)}"`, cause);
    }
  };
  return {
    read(target) {
      for (;;) {
        if (input.length === 0) input = buffer.subarray(0, source.read(buffer));
        const ended = input.length === 0;
        const { consumed, produced, whole } = step(target);
        input = input.subarray(consumed);
        offset += consumed;
        if (produced > 0 || (ended && whole)) return produced;
        if (ended) throw damaged(path, `it is cut short after ${offset} compressed bytes`);
      }
    },
    close() {
      native.closeUnpacker(unpacker);
      source.close();
    },
  };
}

/** What the file holds, decompressed. */
export function contentOf(file: ByteReader, packing?: Packing, aheadBytes?: number): ByteStream {
  const stored = rangeOf(file, 0, file.bytes, aheadBytes);
  return packing ? unpacked(stored, packing, file.path) : stored;
}

/** The next `length` bytes after the next `skip`. */
export function partOf(source: ByteStream, skip: number, length = Infinity): ByteStream {
  let [toSkip, left] = [skip, length];
  return {
    read(target) {
      const scrap = toSkip > 0 ? Buffer.allocUnsafe(Math.min(toSkip, PACKED_READ_BYTES)) : target;
      while (toSkip > 0) {
        const count = source.read(scrap.subarray(0, toSkip));
        if (count === 0) return 0;
        toSkip -= count;
      }
      const count = left > 0 ? source.read(target.subarray(0, left)) : 0;
      left -= count;
      return count;
    },
    close: () => source.close(),
  };
}

/** Fails at its end unless the bytes have this CRC-32. */
export function verified(source: ByteStream, expected: number, path: string): ByteStream {
  let crc = 0;
  return {
    read(target) {
      const count = source.read(target);
      if (count > 0) crc = crc32(target.subarray(0, count), crc);
      else if (crc !== expected) throw damaged(path, 'a member does not match its checksum');
      return count;
    },
    close: () => source.close(),
  };
}

/** Gives how much of `target` the stream could fill. */
export function fill(stream: ByteStream, target: Uint8Array): number {
  let filled = 0;
  for (let count = 1; count > 0 && filled < target.length; filled += count)
    count = stream.read(target.subarray(filled));
  return filled;
}

/** Up to `most` of the first bytes, taking memory only for those that come. It closes the stream. */
export function headOf(stream: ByteStream, most: number): Buffer {
  try {
    const parts: Buffer[] = [];
    for (let length = 0; length < most;) {
      const part = Buffer.allocUnsafe(Math.min(most - length, Math.max(PACKED_READ_BYTES, length)));
      const count = fill(stream, part);
      parts.push(part.subarray(0, count));
      length += count;
      if (count < part.length) break;
    }
    return parts.length === 1 ? parts[0] : Buffer.concat(parts);
  } finally {
    stream.close();
  }
}
