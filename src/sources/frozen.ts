import { createHash } from 'node:crypto';
import { statSync } from 'node:fs';
import { FeedError } from '../errors';
import type { FrozenFile } from '../graph/node';
import { readingFor } from '../util/files/trace';
import { type ByteReader, closedIfDropped, openFile, readBytes, stampOf, withFile } from './storage';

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
      const digest = at % strideOf(paths.length) === 0 ? digestOf(file) : '';
      files.push({ path, bytes: file.bytes, digest, stamp: file.stamp });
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

/** Whether its digest covers every byte. Any other file is known to be unchanged only by its stamp. */
export const isWhollyDigested = ({ bytes, digest }: FrozenFile): boolean =>
  digest !== '' && bytes <= MAX_WHOLE_DIGEST_BYTES;

function changed({ path }: FrozenFile, difference: string): FeedError {
  return new FeedError(
    'FAILED_PRECONDITION',
    `${path} has changed since the dataset was built: ${difference}. Build the dataset again`,
  );
}

const WRITTEN = 'it has been written to';
const checkedVersions = new WeakMap<FrozenFile, string>();

function checkOpened(frozen: FrozenFile, file: ByteReader): void {
  if (file.bytes !== frozen.bytes) throw changed(frozen, `it had ${frozen.bytes} bytes and has ${file.bytes}`);
  if (frozen.digest !== '' && checkedVersions.get(frozen) !== file.version) {
    if (digestOf(file) !== frozen.digest) throw changed(frozen, 'its contents differ');
    checkedVersions.set(frozen, file.version);
  }
  if ((frozen.stamp ??= file.stamp) !== file.stamp && !isWhollyDigested(frozen)) throw changed(frozen, WRITTEN);
}

/** Opens a file, unless it has changed since the dataset was built. `check` throws if it has changed since. */
function openUnchanged(frozen: FrozenFile): { file: ByteReader; check: () => void } {
  const file = readingFor(frozen, () => openFile(frozen.path));
  try {
    checkOpened(frozen, file);
  } catch (error) {
    file.close();
    throw error;
  }
  let { stamp } = file;
  const check = (): void => {
    const now = file.stampNow();
    if (now === stamp) return;
    const onlyTouched = isWhollyDigested(frozen) && parseInt(now) === frozen.bytes && digestOf(file) === frozen.digest;
    if (!onlyTouched) throw changed(frozen, `${WRITTEN} while it was being read`);
    stamp = now;
  };
  return { file, check };
}

/** A write shows in a file's stamp before it does in its bytes, so each read is checked when it is done. */
export function openFrozen(frozen: FrozenFile): ByteReader {
  const { file, check } = openUnchanged(frozen);
  return closedIfDropped({
    ...file,
    readInto(target, offset) {
      try {
        file.readInto(target, offset);
      } finally {
        check();
      }
    },
  });
}

/** A change of the file comes before any error of `use`, which it may have caused. */
export function withFrozen<T>(frozen: FrozenFile, use: (file: ByteReader) => T): T {
  const { file, check } = openUnchanged(frozen);
  try {
    return use(file);
  } finally {
    try {
      check();
    } finally {
      file.close();
    }
  }
}

/** For files that other machines read. They cannot tell a changed file from a copy, but this machine can. */
export function checkStamps(files: readonly FrozenFile[]): void {
  for (const frozen of files) {
    if (frozen.stamp === undefined || isWhollyDigested(frozen)) continue;
    const stats = statSync(frozen.path, { throwIfNoEntry: false });
    if (stats && stampOf(stats) !== frozen.stamp) throw changed(frozen, WRITTEN);
  }
}

const jobsByFiles = new WeakMap<readonly FrozenFile[], string>();

/** A worker's graph also serves a dataset that was built again, so its files may change between jobs. */
export function stampAnewFor(jobId: string | undefined, files?: readonly FrozenFile[]): void {
  if (jobId === undefined || !files || jobsByFiles.get(files) === jobId) return;
  jobsByFiles.set(files, jobId);
  for (const frozen of files) frozen.stamp = undefined;
}
