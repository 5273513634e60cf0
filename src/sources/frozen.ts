import { createHash } from 'node:crypto';
import { statSync } from 'node:fs';
import { extname } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { FeedError } from '../errors';
import type { FrozenFile } from '../graph/node';
import { objectAt } from '../storage/listing';
import { openObject } from '../storage/object-reader';
import { readingFor } from '../util/files/trace';
import { isUrl, withoutQuery } from '../util/urls';
import { isRemote, type Look, lookInTurns, mapAhead, type Range } from './ahead';
import { type ByteReader, closedIfDropped, openFile, readBytes, stampOf, withFile } from './storage';

const DIGEST_END_BYTES = 64 << 10;
const MAX_WHOLE_DIGEST_BYTES = 8 << 20;
const MAX_FILES_READ = 32;

const strideOf = (count: number): number => Math.ceil(count / MAX_FILES_READ);

/** Marks the digest of a file's end alone, for a format whose footer describes all the rest. */
const OF_FOOTER = 'end:';

function digestOf(file: ByteReader, ofFooter = false): string {
  const hash = createHash('sha256');
  if (!ofFooter) hash.update(readBytes(file, 0, DIGEST_END_BYTES));
  hash.update(readBytes(file, Math.max(0, file.bytes - DIGEST_END_BYTES), DIGEST_END_BYTES));
  if (file.bytes <= MAX_WHOLE_DIGEST_BYTES && !ofFooter)
    hash.update(readBytes(file, DIGEST_END_BYTES, file.bytes - 2 * DIGEST_END_BYTES));
  return (ofFooter ? OF_FOOTER : '') + hash.digest('hex').slice(0, 16);
}

export const headRange = (file: FrozenFile): Range => [file, 0, DIGEST_END_BYTES];
const tailRange = (file: FrozenFile): Range => [file, Math.max(0, file.bytes - DIGEST_END_BYTES), file.bytes];

/** As far as a listing tells. A local file shows its size only when it is opened. */
function asListed(path: string): FrozenFile {
  if (!isUrl(path)) return { path, bytes: 0, digest: '' };
  const { bytes, version } = objectAt(path);
  return { path, bytes, digest: '', version };
}

function freeze(frozen: FrozenFile, file: ByteReader, digest: string): void {
  Object.assign(frozen, { bytes: file.bytes, digest }, !isRemote(frozen) && { stamp: file.stamp });
}

const endingOf = ({ path }: FrozenFile): string => extname(withoutQuery(path));

/**
 * Opens each file in turn for `look`. A spread of them are known by their contents, and the rest by their sizes. Of a
 * store's objects the rest are not opened, if all of the spread that have their ending agree, and that `mayBeAssumed`.
 */
export function freezeEach<T>(
  paths: string[],
  look: (file: ByteReader) => T,
  mayBeAssumed: (found: T) => boolean = () => false,
): { files: FrozenFile[]; found: T[] } {
  const [files, found, stride] = [paths.map(asListed), new Array<T>(paths.length), strideOf(paths.length)];
  const isDigested = (at: number): boolean => at % stride === 0;
  const open = (places: number[]): unknown =>
    mapAhead(
      places,
      (at) => (isDigested(at) ? [headRange(files[at]), tailRange(files[at])] : [headRange(files[at])]),
      (at) =>
        withFile(paths[at], (file) => {
          freeze(files[at], file, isDigested(at) ? digestOf(file) : '');
          found[at] = look(file);
        }),
    );
  const [first, rest] = [true, false].map((side) =>
    [...files.keys()].filter((at) => (isDigested(at) || !isRemote(files[at])) === side),
  );
  open(first);

  const usual = new Map<string, T | undefined>();
  for (const at of first.filter((place) => isRemote(files[place]) && files[place].bytes > 0)) {
    const ending = endingOf(files[at]);
    const agrees = !usual.has(ending) || isDeepStrictEqual(usual.get(ending), found[at]);
    usual.set(ending, agrees && mayBeAssumed(found[at]) ? found[at] : undefined);
  }
  open(
    rest.filter((at) => {
      const assumed = files[at].bytes > 0 ? usual.get(endingOf(files[at])) : undefined;
      if (assumed !== undefined) found[at] = assumed;
      return assumed === undefined;
    }),
  );
  return { files, found };
}

/** As `freezeEach`, for files that are known by their footers. `look` may read the last 64 KiB unannounced. */
export function freezeByFooters<T>(
  paths: string[],
  look?: (file: ByteReader) => Look<T>,
): { files: FrozenFile[]; found: T[] } {
  const files = paths.map(asListed);
  const digested = new Set(files.filter((_, at) => at % strideOf(files.length) === 0));
  const found = lookInTurns(files, function* (frozen) {
    if (!look && isRemote(frozen) && !digested.has(frozen)) return undefined as T;
    const file = openFile(frozen.path);
    try {
      yield [Math.max(0, file.bytes - DIGEST_END_BYTES), file.bytes];
      freeze(frozen, file, digested.has(frozen) ? digestOf(file, true) : '');
      return look ? yield* look(file) : (undefined as T);
    } finally {
      file.close();
    }
  });
  return { files, found };
}

export const sizesOf = (paths: string[]): Float64Array =>
  Float64Array.from(paths, (path) =>
    isUrl(path) ? objectAt(path).bytes : (statSync(path, { throwIfNoEntry: false })?.size ?? 0),
  );

/** Tells one state of listed files from another: a spread of them by their contents, and then all their sizes as one. */
export function freezeListing(paths: string[], sizes = sizesOf(paths)): FrozenFile[] {
  const stride = strideOf(paths.length);
  const frozen = paths.flatMap((path, at) => (at % stride === 0 ? [{ ...asListed(path), bytes: sizes[at] }] : []));
  mapAhead(
    frozen,
    (file) => [headRange(file), tailRange(file)],
    (file) => {
      try {
        if (isRemote(file) || statSync(file.path).isFile()) file.digest = withFile(file.path, digestOf);
      } catch {
        // Whoever reads the file will report that, and may have other rights.
      }
    },
  );
  if (stride === 1) return frozen;
  const hashOf = (data: Float64Array | string): string => createHash('sha256').update(data).digest('hex').slice(0, 16);
  const versions = paths.filter(isUrl).map((url) => objectAt(url).version);
  const all = { path: `among the ${paths.length} listed`, bytes: 0, digest: hashOf(sizes) };
  return [...frozen, versions.length > 0 ? { ...all, version: hashOf(versions.join('\n')) } : all];
}

/** Whether its digest covers every byte. Any other file is known to be unchanged only by its stamp. */
export const isWhollyDigested = ({ bytes, digest }: FrozenFile): boolean =>
  digest !== '' && !digest.startsWith(OF_FOOTER) && bytes <= MAX_WHOLE_DIGEST_BYTES;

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
    if (digestOf(file, frozen.digest.startsWith(OF_FOOTER)) !== frozen.digest)
      throw changed(frozen, 'its contents differ');
    checkedVersions.set(frozen, file.version);
  }
  if ((frozen.stamp ??= file.stamp) !== file.stamp && !isWhollyDigested(frozen)) throw changed(frozen, WRITTEN);
}

/** Opens a file, unless it has changed since the dataset was built. `check` throws if it has changed since. */
function openUnchanged(frozen: FrozenFile): { file: ByteReader; check: () => void } {
  const { path, bytes, version } = frozen;
  // The store checks an object's version with every request.
  if (version !== undefined)
    return { file: readingFor(frozen, () => openObject({ url: path, bytes, version })), check: () => undefined };
  const file = readingFor(frozen, () => openFile(path));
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
