import { constants, gunzipSync } from 'node:zlib';
import { bytesPerValue, formatShape, type RealDType, sameShape, sizeOf } from '../element/dtype';
import { FeedError, messageOf } from '../errors';
import type { NodeOf } from '../graph/node';
import { type ByteReader, freeze, readBytes, withFile } from './files';

const DTYPES_BY_CODE: Partial<Record<number, RealDType>> = {
  8: 'uint8',
  9: 'int8',
  11: 'int16',
  12: 'int32',
  13: 'float32',
  14: 'float64',
};
const MAX_RANK = 32;
/** Enough compressed bytes for gzip's own header and ours. */
const HEAD_BYTES = 8 << 10;
/** Deflate cannot do better. */
const MAX_GZIP_RATIO = 1032;

export const headerBytes = (rank: number): number => 4 + 4 * rank;

export function isGzipped(file: ByteReader): boolean {
  return readBytes(file, 0, 2).equals(Buffer.of(0x1f, 0x8b));
}

export function damaged(path: string, reason: string, cause?: unknown): FeedError {
  return new FeedError('DATA_LOSS', `${path} is damaged: ${reason}. Get the file again`, { cause });
}

function readHeader(path: string, file: ByteReader): { dtype: RealDType; shape: number[] } {
  const gzipped = isGzipped(file);
  let head = readBytes(file, 0, HEAD_BYTES);
  try {
    if (gzipped) head = gunzipSync(head, { finishFlush: constants.Z_SYNC_FLUSH });
  } catch (cause) {
    throw damaged(path, `gzip says "${messageOf(cause)}"`, cause);
  }
  if (gzipped && head.length < headerBytes(0)) throw damaged(path, 'it ends inside its header');
  const dtype = DTYPES_BY_CODE[head[2]];
  const rank = head[3];
  if (head[0] !== 0 || head[1] !== 0 || !dtype || !(rank >= 1 && rank <= MAX_RANK)) {
    const found = head.length === 0 ? 'is empty' : `starts with the bytes ${head.toString('hex', 0, 4)}`;
    throw new FeedError(
      'INVALID_ARGUMENT',
      `${path} is not an IDX file: it ${found}. Expected two zero bytes, a type code and a rank, plain or gzipped`,
    );
  }
  if (head.length < headerBytes(rank)) throw damaged(path, 'it ends inside its header');
  const shape = Array.from({ length: rank }, (_, axis) => head.readUInt32BE(4 + 4 * axis));
  const expected = headerBytes(rank) + sizeOf(shape) * bytesPerValue(dtype);
  if (gzipped ? expected > file.bytes * MAX_GZIP_RATIO : expected !== file.bytes) {
    throw damaged(
      path,
      `${dtype} ${formatShape(shape)} takes ${expected} bytes, and it has ${file.bytes}${gzipped ? ' gzipped' : ''}`,
    );
  }
  return { dtype, shape };
}

/** Reads the headers of IDX files, and freezes the files. */
export function describeIdx(paths: string[]): Pick<NodeOf<'idx'>, 'args' | 'files'> {
  const found = paths.map((path) =>
    withFile(path, (file) => ({ ...readHeader(path, file), file: freeze(path, file) })),
  );
  const [first] = found;
  const other = found.find(
    ({ dtype, shape }) => dtype !== first.dtype || !sameShape(shape.slice(1), first.shape.slice(1)),
  );
  if (other) {
    const account = ({ file, dtype, shape }: typeof first): string =>
      `${file.path} holds ${dtype} ${formatShape(shape)}`;
    throw new FeedError(
      'INVALID_ARGUMENT',
      `The IDX files differ: ${account(first)}, and ${account(other)}. Read each kind with its own idx(), and zip() them`,
    );
  }
  return {
    args: { dtype: first.dtype, shape: first.shape.slice(1), counts: found.map(({ shape }) => shape[0]) },
    files: found.map(({ file }) => file),
  };
}
