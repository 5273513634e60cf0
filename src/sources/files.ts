import { createHash } from 'node:crypto';
import { closeSync, existsSync, fstatSync, openSync, readSync, statSync } from 'node:fs';
import { dirname, relative, resolve } from 'node:path';
import type * as Tinyglobby from 'tinyglobby';
import { type ErrorCode, FeedError, invalid, messageOf } from '../errors';
import { pathOfUrl } from '../graph/file-url';
import type { FrozenFile } from '../graph/node';

/** A path, a glob, a file URL, or a list of them. */
export type Paths = string | URL | readonly (string | URL)[];

const DIGEST_END_BYTES = 64 << 10;
const MAX_LISTED_FILES_READ = 32;
const MAX_READ_BYTES = 1 << 30;

function matchesOf(pattern: unknown, owner: string): string[] {
  const text = pattern instanceof URL ? pattern.href : pattern;
  if (typeof text !== 'string' || text === '')
    throw invalid('a path, a glob, a file URL or a list of them', `the paths of ${owner}`, pattern);
  if (/^(?!file:)[a-z][\w+.-]+:\/\//i.test(text))
    throw new FeedError('UNIMPLEMENTED', `${owner} reads only local files, and ${text} is not one`);
  const path = text.startsWith('file:') ? pathOfUrl(text, `the paths of ${owner}`) : text;
  if (existsSync(path)) {
    if (!statSync(path).isDirectory()) return [resolve(path)];
    throw new FeedError(
      'INVALID_ARGUMENT',
      `Expected files for ${owner}, received the folder ${path}. Name its files, as in ${resolve(path, '*')}`,
    );
  }
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- Most threads never match a glob.
  const { globSync } = require('tinyglobby') as typeof Tinyglobby;
  // A folder that exists is meant as it is written, even one named "data (1)".
  let cwd = dirname(resolve(path));
  while (!existsSync(cwd)) cwd = dirname(cwd);
  const matches = globSync(relative(cwd, path), { cwd, absolute: true, expandDirectories: false });
  if (matches.length === 0) throw new FeedError('NOT_FOUND', `${owner} found no file at ${resolve(path)}`);
  return matches.sort();
}

/** Absolute paths: those of each pattern sorted, and the patterns in their order. */
export function expandPaths(paths: Paths, owner: string): string[] {
  const patterns: readonly unknown[] = Array.isArray(paths) ? paths : [paths];
  if (patterns.length === 0) throw invalid('at least one path', owner, paths);
  return patterns.flatMap((pattern) => matchesOf(pattern, owner));
}

/** An open file. */
export interface ByteReader {
  readonly bytes: number;
  readonly modifiedMs: number;
  /** Fills `target`, or throws. */
  readInto(target: Uint8Array, offset: number): void;
}

export function readBytes(file: ByteReader, offset: number, length: number): Buffer {
  const bytes = Buffer.allocUnsafe(Math.min(length, file.bytes - offset));
  file.readInto(bytes, offset);
  return bytes;
}

export function withFile<T>(path: string, use: (file: ByteReader) => T): T {
  let descriptor: number | undefined;
  try {
    const opened = (descriptor = openSync(path, 'r'));
    const { size, mtimeMs } = fstatSync(opened);
    return use({
      bytes: size,
      modifiedMs: mtimeMs,
      readInto(target, offset) {
        for (let done = 0; done < target.length;) {
          const count = readSync(opened, target, done, Math.min(target.length - done, MAX_READ_BYTES), offset + done);
          if (count === 0)
            throw new FeedError(
              'DATA_LOSS',
              `${path} ends at byte ${offset + done}: it was cut short while being read`,
            );
          done += count;
        }
      },
    });
  } catch (cause) {
    if (cause instanceof FeedError) throw cause;
    const codes: Partial<Record<string, ErrorCode>> = { ENOENT: 'NOT_FOUND', EACCES: 'PERMISSION_DENIED' };
    const code = codes[(cause as NodeJS.ErrnoException).code ?? ''];
    const fix = code ? '. Every worker must be able to read the file at this path' : '';
    throw new FeedError(code ?? 'INTERNAL', `Could not read ${path}: ${messageOf(cause)}${fix}`, { cause });
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

export function freeze(path: string, file: ByteReader): FrozenFile {
  const hash = createHash('sha256').update(readBytes(file, 0, DIGEST_END_BYTES));
  hash.update(readBytes(file, Math.max(0, file.bytes - DIGEST_END_BYTES), DIGEST_END_BYTES));
  return { path, bytes: file.bytes, digest: hash.digest('hex').slice(0, 16) };
}

/** Tells one state of listed files from another: a spread of them as `freeze` does, and then all their sizes as one. */
export function freezeListing(paths: string[]): FrozenFile[] {
  const stats = paths.map((path) => statSync(path, { throwIfNoEntry: false }));
  const sizes = Float64Array.from(stats, (stat) => stat?.size ?? 0);
  const stride = Math.ceil(paths.length / MAX_LISTED_FILES_READ);
  const frozen: FrozenFile[] = [];
  for (let at = 0; at < paths.length; at += stride) {
    const path = paths[at];
    frozen.push({ path, bytes: sizes[at], digest: '' });
    try {
      if (stats[at]?.isFile()) frozen[frozen.length - 1] = withFile(path, (file) => freeze(path, file));
    } catch {
      // Whoever reads the file will report that, and may have other rights.
    }
  }
  if (stride === 1) return frozen;
  const digest = createHash('sha256').update(sizes).digest('hex').slice(0, 16);
  return [...frozen, { path: `among the ${paths.length} listed`, bytes: 0, digest }];
}

/** Throws unless the file is as it was when the dataset was built. Its size alone is checked unless `thorough`. */
export function checkUnchanged(frozen: FrozenFile, file: ByteReader, thorough: boolean): void {
  if (file.bytes === frozen.bytes && (!thorough || freeze(frozen.path, file).digest === frozen.digest)) return;
  const difference =
    file.bytes === frozen.bytes ? 'its contents differ' : `it had ${frozen.bytes} bytes and has ${file.bytes}`;
  throw new FeedError(
    'FAILED_PRECONDITION',
    `${frozen.path} has changed since the dataset was built: ${difference}. Build the dataset again`,
  );
}
