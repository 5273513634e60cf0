import { closeSync, constants, existsSync, fstatSync, openSync, readSync, type Stats } from 'node:fs';
import { type ErrorCode, FeedError, messageOf } from '../errors';
import { confined, hasDataRoot, isAllowed, outsideDataRoot } from '../util/confinement';
import type { ByteReader } from '../storage/byte-reader';
import { objectAt } from '../storage/listing';
import { openObject } from '../storage/object-reader';
import { isUrl } from '../util/urls';

export type { ByteReader };

const MAX_READ_BYTES = 1 << 30;
const CODES: Partial<Record<string, ErrorCode>> = {
  ENOENT: 'NOT_FOUND',
  ENOTDIR: 'NOT_FOUND',
  EACCES: 'PERMISSION_DENIED',
};

function reading<T>(path: string, act: () => T): T {
  try {
    return act();
  } catch (cause) {
    const code = CODES[(cause as NodeJS.ErrnoException).code ?? ''];
    const fix = code ? '. Every worker must be able to read the file at this path' : '';
    throw new FeedError(code ?? 'INTERNAL', `Could not read ${path}: ${messageOf(cause)}${fix}`, { cause });
  }
}

/** A link may have been put on the path since it was checked. Linux tells which file was opened. */
function hasStrayed(descriptor: number): boolean {
  const opened = `/proc/self/fd/${descriptor}`;
  return hasDataRoot() && existsSync(opened) && !isAllowed(opened);
}

export const stampOf = ({ size, mtimeMs }: Stats): string => `${size} ${mtimeMs}`;

export function openFile(path: string): ByteReader {
  if (isUrl(path)) return openObject(objectAt(path));
  const real = confined(path);
  // Opening a pipe would otherwise wait for its writer.
  const descriptor = reading(path, () => openSync(real, constants.O_RDONLY | constants.O_NONBLOCK));
  if (hasStrayed(descriptor)) {
    closeSync(descriptor);
    throw outsideDataRoot(path);
  }
  const stats = fstatSync(descriptor);
  let open = true;
  const file: ByteReader = {
    path,
    bytes: stats.size,
    version: `${stats.ino} ${stats.ctimeMs} ${stats.mtimeMs}`,
    stamp: stampOf(stats),
    stampNow: () => stampOf(reading(path, () => fstatSync(descriptor))),
    readInto(target, offset) {
      for (let done = 0; done < target.length;) {
        const length = Math.min(target.length - done, MAX_READ_BYTES);
        const count = reading(path, () => readSync(descriptor, target, done, length, offset + done));
        if (count === 0)
          throw new FeedError('ABORTED', `${path} ends at byte ${offset + done}: it was cut short while being read`);
        done += count;
      }
    },
    close() {
      if (open) closeSync(descriptor);
      open = false;
    },
  };
  if (stats.isFile()) return file;
  file.close();
  throw new FeedError('INVALID_ARGUMENT', `${path} is not a regular file. Save what it gives to one, and read that`);
}

const abandoned = new FinalizationRegistry<ByteReader>((file) => file.close());

/**
 * For a file that stays open while an iteration pauses, as that may be dropped half way. Others go without, because
 * what is registered outlives every collection but a full one.
 */
export function closedIfDropped(file: ByteReader): ByteReader {
  const held: ByteReader = {
    ...file,
    close() {
      abandoned.unregister(held);
      file.close();
    },
  };
  abandoned.register(held, file, held);
  return held;
}

export function withFile<T>(path: string, use: (file: ByteReader) => T): T {
  const file = openFile(path);
  try {
    return use(file);
  } finally {
    file.close();
  }
}

/** Up to `length` bytes: fewer at the end of the file. */
export function readBytes(file: ByteReader, offset: number, length: number): Buffer {
  const bytes = Buffer.allocUnsafe(Math.max(0, Math.min(length, file.bytes - offset)));
  file.readInto(bytes, offset);
  return bytes;
}

export function inMemory(path: string, content: Uint8Array): ByteReader {
  return {
    path,
    bytes: content.length,
    version: '',
    stamp: '',
    stampNow: () => '',
    readInto: (target, offset) => target.set(content.subarray(offset, offset + target.length)),
    close: () => undefined,
  };
}

export function damaged(place: string, reason: string, cause?: unknown): FeedError {
  return new FeedError('DATA_LOSS', `${place} is damaged: ${reason}. Get the file again`, { cause });
}

export function notOfFormat(path: string, format: string, reason: string): FeedError {
  return new FeedError('INVALID_ARGUMENT', `${path} is not ${format}: ${reason}`);
}

export const describeStart = (head: Buffer): string =>
  head.length === 0 ? 'it is empty' : `it starts with the bytes ${head.toString('hex', 0, 8)}`;

const MAX_ITEMS_SHOWN = 12;

export const listed = (items: readonly string[]): string =>
  (items.slice(0, MAX_ITEMS_SHOWN).join(', ') || 'none') + (items.length > MAX_ITEMS_SHOWN ? ', …' : '');
