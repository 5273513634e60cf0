import { createHash } from 'node:crypto';
import { statSync } from 'node:fs';
import { FeedError } from '../errors';
import type { FrozenFile } from '../graph/node';
import { type ByteReader, closedIfDropped, openFile, readBytes, withFile } from './storage';

const DIGEST_END_BYTES = 64 << 10;
const MAX_WHOLE_DIGEST_BYTES = 8 << 20;
const MAX_FILES_READ = 32;

const strideOf = (count: number): number => Math.ceil(count / MAX_FILES_READ);

function digestOf(file: ByteReader): string {
  const hash = createHash('sha256').update(readBytes(file, 0, DIGEST_END_BYTES));
  hash.update(readBytes(file, Math.max(0, file.bytes - DIGEST_END_BYTES), DIGEST_END_BYTES));
  if (file.bytes <= MAX_WHOLE_DIGEST_BYTES)
    hash.update(readBytes(file, DIGEST_END_BYTES, file.bytes - 2 * DIGEST_END_BYTES));
  return hash.digest('hex').slice(0, 16);
}

/** Opens each file in turn for `look`. A spread of them are known by their contents, and the rest by their sizes. */
export function freezeEach<T>(paths: string[], look: (file: ByteReader) => T): { files: FrozenFile[]; found: T[] } {
  const files: FrozenFile[] = [];
  const found = paths.map((path, at) =>
    withFile(path, (file) => {
      files.push({ path, bytes: file.bytes, digest: at % strideOf(paths.length) === 0 ? digestOf(file) : '' });
      return look(file);
    }),
  );
  return { files, found };
}

export const sizesOf = (paths: string[]): Float64Array =>
  Float64Array.from(paths, (path) => statSync(path, { throwIfNoEntry: false })?.size ?? 0);

/** Tells one state of listed files from another: a spread of them by their contents, and then all their sizes as one. */
export function freezeListing(paths: string[], sizes = sizesOf(paths)): FrozenFile[] {
  const stride = strideOf(paths.length);
  const frozen: FrozenFile[] = [];
  for (let at = 0; at < paths.length; at += stride) {
    const path = paths[at];
    frozen.push({ path, bytes: sizes[at], digest: '' });
    try {
      if (statSync(path).isFile()) frozen[frozen.length - 1].digest = withFile(path, digestOf);
    } catch {
      // Whoever reads the file will report that, and may have other rights.
    }
  }
  if (stride === 1) return frozen;
  const digest = createHash('sha256').update(sizes).digest('hex').slice(0, 16);
  return [...frozen, { path: `among the ${paths.length} listed`, bytes: 0, digest }];
}

const checkedVersions = new WeakMap<FrozenFile, string>();

/** Opens a file, unless it has changed since the dataset was built. */
function openUnchanged(frozen: FrozenFile): ByteReader {
  const file = openFile(frozen.path);
  try {
    const known = frozen.digest === '' || checkedVersions.get(frozen) === file.version;
    if (file.bytes !== frozen.bytes || (!known && digestOf(file) !== frozen.digest)) {
      const difference =
        file.bytes === frozen.bytes ? 'its contents differ' : `it had ${frozen.bytes} bytes and has ${file.bytes}`;
      throw new FeedError(
        'FAILED_PRECONDITION',
        `${frozen.path} has changed since the dataset was built: ${difference}. Build the dataset again`,
      );
    }
    if (!known) checkedVersions.set(frozen, file.version);
    return file;
  } catch (error) {
    file.close();
    throw error;
  }
}

export const openFrozen = (frozen: FrozenFile): ByteReader => closedIfDropped(openUnchanged(frozen));

export function withFrozen<T>(frozen: FrozenFile, use: (file: ByteReader) => T): T {
  const file = openUnchanged(frozen);
  try {
    return use(file);
  } finally {
    file.close();
  }
}
