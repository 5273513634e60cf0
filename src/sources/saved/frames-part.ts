// A part in tensorfeed's own format: frames of a few elements each, a frame that indexes them, and a trailer.
import type { Columns } from '../../element/columns';
import { giveBack } from '../../element/garbage';
import { NDArray } from '../../element/ndarray';
import { bytesOfElement, copyElement } from '../../element/nest';
import { tryStack } from '../../element/stack';
import type { Element } from '../../element/types';
import { type FeedError, hasCode, messageOf } from '../../errors';
import { native } from '../../native/addon';
import { type ByteReader, damaged, readBytes } from '../storage';

/** A shuffle reads a whole frame for one element. */
const FRAME_BYTES = 16 << 10;
/** The trailer has the index's length in eight bytes, and then this. The digit is the format's version. */
const MAGIC = 'TFEEDSV1';
const TRAILER_BYTES = 8 + MAGIC.length;

/** Takes a part's elements one by one. They need last only until the next `settle`. */
export interface PartWriter {
  add(element: Element): void;
  /** Ceases to depend on the elements so far. */
  settle(): void;
  finish(): void;
}

/** Each has an entry for each frame, and one for the end. */
export interface FrameIndex {
  offsets: NDArray<'float64'>;
  firsts: NDArray<'float64'>;
}

export function framesWriter(write: (bytes: Uint8Array) => void): PartWriter {
  const [offsets, firsts] = [[0], [0]];
  let [rows, bytes, settled] = [[] as Element[], 0, 0];
  const put = (value: unknown): number => {
    const frame = native.encodeFrame(value, 'lz4');
    const { length } = frame;
    write(frame);
    giveBack(frame.buffer);
    return length;
  };
  const flush = (): void => {
    if (rows.length === 0) return;
    offsets.push(offsets[offsets.length - 1] + put((rows.length > 1 ? tryStack(rows) : undefined) ?? rows));
    firsts.push(firsts[firsts.length - 1] + rows.length);
    [rows, bytes, settled] = [[], 0, 0];
  };
  return {
    add(element) {
      rows.push(element);
      if ((bytes += 8 + bytesOfElement(element)) >= FRAME_BYTES) flush();
    },
    settle() {
      for (; settled < rows.length; settled++) rows[settled] = copyElement(rows[settled]);
    },
    finish() {
      flush();
      const array = (numbers: number[]): NDArray<'float64'> =>
        new NDArray('float64', [numbers.length], Float64Array.from(numbers));
      const trailer = Buffer.alloc(TRAILER_BYTES);
      trailer.writeBigUInt64LE(BigInt(put({ offsets: array(offsets), firsts: array(firsts) } satisfies FrameIndex)));
      trailer.write(MAGIC, 8, 'latin1');
      write(trailer);
    },
  };
}

function frameAt(file: ByteReader, start: number, end: number): unknown {
  const frame = readBytes(file, start, end - start);
  try {
    return native.decodeFrame(frame);
  } catch (error) {
    throw hasCode(error, 'RESOURCE_EXHAUSTED')
      ? (error as FeedError)
      : damaged(file.path, `at byte ${start}, ${messageOf(error)}`, error);
  }
}

export function readIndex(file: ByteReader): FrameIndex {
  const end = Math.max(0, file.bytes - TRAILER_BYTES);
  const trailer = readBytes(file, end, TRAILER_BYTES);
  if (trailer.toString('latin1', 8) !== MAGIC || trailer.readBigUInt64LE() > end)
    throw damaged(file.path, 'it is cut short');
  return frameAt(file, end - Number(trailer.readBigUInt64LE()), end) as FrameIndex;
}

export const countOf = ({ firsts }: FrameIndex): number => firsts.data[firsts.data.length - 1];

export function readFrame(file: ByteReader, { offsets }: FrameIndex, frame: number): Columns | Element[] {
  return frameAt(file, offsets.data[frame], offsets.data[frame + 1]) as Columns | Element[];
}
