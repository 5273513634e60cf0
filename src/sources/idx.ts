import { createReadStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { singleColumn } from '../element/columns';
import { ARRAY_TYPES, bytesOf, bytesPerValue, type RealDType, sizeOf } from '../element/dtype';
import { allocate } from '../element/memory';
import { NDArray } from '../element/ndarray';
import { FeedError, messageOf } from '../errors';
import type { FrozenFile, NodeOf } from '../graph/node';
import { native } from '../native/addon';
import { checkUnchanged, withFile } from './files';
import { damaged, headerBytes, isGzipped } from './idx-header';
import type { Source } from './source';

/** Copies the rows at `positions` of one file into `out`. */
type RowReader = (positions: Float64Array, out: Uint8Array) => void;

async function inflate({ path }: FrozenFile, bytes: number): Promise<Uint8Array> {
  const whole = allocate('uint8', bytes);
  let filled = 0;
  try {
    await pipeline(
      createReadStream(path, { highWaterMark: 1 << 20 }),
      createGunzip({ chunkSize: 1 << 20 }),
      async (chunks: AsyncIterable<Buffer>) => {
        for await (const chunk of chunks) {
          if (filled + chunk.length > bytes)
            throw damaged(path, `it holds more than the ${bytes} bytes that its header says`);
          whole.set(chunk, filled);
          filled += chunk.length;
        }
      },
    );
  } catch (cause) {
    throw cause instanceof FeedError ? cause : damaged(path, `gzip says "${messageOf(cause)}"`, cause);
  }
  if (filled < bytes) throw damaged(path, `it holds ${filled} of the ${bytes} bytes that its header says`);
  return whole;
}

/** Gzip allows no seeking, so such a file is held in memory, once for all threads. */
async function gzippedRows(
  file: FrozenFile,
  first: number,
  rowBytes: number,
  count: number,
  space: string,
): Promise<RowReader> {
  if (native.findShared(space, file.path) === undefined) {
    const whole = await inflate(file, first + count * rowBytes);
    native.share(space, file.path, new NDArray('uint8', [whole.length], whole));
  }
  const rows = (native.findShared(space, file.path) as NDArray<'uint8'>).data.subarray(first);
  return (positions, out) => native.gather(rows, rowBytes, positions, out);
}

function plainRows(frozen: FrozenFile, first: number, rowBytes: number): RowReader {
  let checkedAt: number | undefined;
  return (positions, out) =>
    withFile(frozen.path, (file) => {
      checkUnchanged(frozen, file, file.modifiedMs !== checkedAt);
      checkedAt = file.modifiedMs;
      for (let at = 0, end = 1; at < positions.length; at = end++) {
        while (positions[end] === positions[end - 1] + 1) end++;
        file.readInto(out.subarray(at * rowBytes, end * rowBytes), first + positions[at] * rowBytes);
      }
    });
}

function fromBigEndian(bytes: Uint8Array, width: number): void {
  const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  if (width === 2) buffer.swap16();
  else if (width === 4) buffer.swap32();
  else if (width === 8) buffer.swap64();
}

export function idxSource({ args: { shape, counts, ...args }, files }: NodeOf<'idx'>): Source {
  const dtype = args.dtype as RealDType;
  const rowBytes = sizeOf(shape) * bytesPerValue(dtype);
  const first = headerBytes(shape.length + 1);
  let size = 0;
  const starts = counts.map((count) => (size += count) - count);

  const openAll = async (space: string): Promise<RowReader[]> => {
    const readers: RowReader[] = [];
    for (const [at, frozen] of files.entries()) {
      const gzipped = withFile(frozen.path, (file) => {
        checkUnchanged(frozen, file, true);
        return isGzipped(file);
      });
      readers.push(
        gzipped ? await gzippedRows(frozen, first, rowBytes, counts[at], space) : plainRows(frozen, first, rowBytes),
      );
    }
    return readers;
  };
  let opening: Promise<RowReader[]> | undefined;

  return {
    size,
    async open(space) {
      const readers = await (opening ??= openAll(space()).catch((error: unknown) => {
        opening = undefined;
        throw error;
      }));
      return {
        bytesPerRow: rowBytes,
        read(positions) {
          const data = allocate(dtype, positions.length * sizeOf(shape));
          const out = bytesOf(data);
          for (let at = 0, end = 1; at < positions.length; at = end++) {
            const file = starts.findLastIndex((start) => start <= positions[at]);
            const start = starts[file];
            while (positions[end] >= start && positions[end] < start + counts[file]) end++;
            readers[file](
              positions.subarray(at, end).map((position) => position - start),
              out.subarray(at * rowBytes, end * rowBytes),
            );
          }
          fromBigEndian(out, ARRAY_TYPES[dtype].BYTES_PER_ELEMENT);
          return { content: singleColumn(new NDArray(dtype, [positions.length, ...shape], data)), shared: false };
        },
      };
    },
  };
}
