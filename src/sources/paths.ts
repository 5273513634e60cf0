import { existsSync, statSync } from 'node:fs';
import { dirname, join, relative, resolve, sep } from 'node:path';
import type * as Tinyglobby from 'tinyglobby';
import { FeedError, invalid } from '../errors';
import { aPath } from '../graph/file-url';
import {
  asFolder,
  globObjects,
  holdsObjects,
  isGlob,
  listObjects,
  lookUp,
  objectAt,
  objectExists,
} from '../storage/listing';
import { confined, isAllowed, outsideDataRoot } from '../util/confinement';
import { isUrl, isWebUrl, withoutQuery } from '../util/urls';

/** A path, a glob, the URL of a file or of objects in a store, or a list of them. */
export type Paths = string | URL | readonly (string | URL)[];

/** Each of the paths or globs, as text. */
export function patternsOf(paths: Paths, owner: string): string[] {
  const patterns: readonly unknown[] = Array.isArray(paths) ? paths : [paths];
  if (patterns.length === 0) throw invalid('at least one path', owner, paths);
  return patterns.map((pattern) => {
    const text = pattern instanceof URL ? pattern.href : pattern;
    if (typeof text !== 'string' || text === '')
      throw invalid('a path, a glob, a URL or a list of them', `the paths of ${owner}`, pattern);
    const url = text.replace(/^\w+:(?=\/\/)/, (scheme) => scheme.toLowerCase());
    if (/^(?!file:)[a-z][\w+.-]+:\/\//i.test(url) && !isUrl(url))
      throw new FeedError(
        'UNIMPLEMENTED',
        `${owner} cannot read ${text}. It takes paths, s3://, gs://, hf:// and http(s)://`,
      );
    // These would end a URL in a message, and leave the rest of its query to be seen.
    const path = isUrl(url)
      ? url.replace(/[\s"]/g, (char) => (isWebUrl(url) ? encodeURIComponent(char) : char))
      : aPath(text, `the paths of ${owner}`);
    confined(path);
    return path;
  });
}

export const isFolder = (path: string): boolean =>
  isUrl(path) ? holdsObjects(path) : existsSync(path) && statSync(path).isDirectory();

export const absolute = (path: string): string => (isUrl(path) ? path : resolve(path));

/** The path of a file in a folder. */
export const within = (folder: string, name: string): string =>
  isUrl(folder) ? asFolder(folder) + name : resolve(folder, name);

/** The files at any depth of a folder, sorted, each with the names that lead to it from there. Hidden ones may be among them. */
export function filesUnder(folder: string): [path: string, names: string[]][] {
  const root = isUrl(folder) ? asFolder(folder) : join(resolve(folder), sep);
  const paths = isUrl(folder) ? listObjects(root, true) : glob(join(root, '**'));
  return paths.map((path) => [path, path.slice(root.length).split(isUrl(folder) ? '/' : sep)]);
}

/** The absolute paths that match, sorted. Hidden files match only by name. */
export function glob(pattern: string, onlyDirectories = false): string[] {
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- Most threads never match a glob.
  const { globSync } = require('tinyglobby') as typeof Tinyglobby;
  // A folder that exists is meant as it is written, even one named "data (1)".
  let cwd = dirname(resolve(pattern));
  while (!existsSync(cwd)) cwd = dirname(cwd);
  const matches = globSync(relative(cwd, pattern), { cwd, absolute: true, expandDirectories: false, onlyDirectories });
  // Leaving them out would change the dataset in silence, and naming them would list a folder outside.
  if (!matches.every(isAllowed)) throw outsideDataRoot(`A match of ${pattern}`);
  return matches.sort();
}

const MAX_RANGE = 1_000_000;

/** What the first {008..011} or {a,b} stands for. A list beside a wildcard is left to the glob, which needs no match of each. */
function expandBraces(pattern: string): string[] | undefined {
  const name = withoutQuery(pattern);
  const range = /\{(\d+)\.\.(\d+)\}/.exec(name);
  const group = range ?? (/[*?[]/.test(name) ? null : /\{([^{}]*,[^{}]*)\}/.exec(name));
  if (!group) return undefined;
  const [whole, first, last] = group;
  const length = Number(last) - Number(first) + 1;
  if (range && !(length >= 1 && length <= MAX_RANGE))
    throw invalid('a rising range of up to a million', 'a path', whole);
  const items = range
    ? Array.from({ length }, (_, at) => String(Number(first) + at).padStart(first.length, '0'))
    : first.split(',');
  return items.map((item) => pattern.slice(0, group.index) + item + pattern.slice(group.index + whole.length));
}

function withoutBraces(pattern: string): string[] {
  const expanded = !isUrl(pattern) && existsSync(pattern) ? undefined : expandBraces(pattern);
  return expanded ? expanded.flatMap(withoutBraces) : [pattern];
}

/** Chooses the files of a folder, for a source that takes one. */
type FromFolder = (folder: string) => string[];

function matchesOf(pattern: string, owner: string, fromFolder?: FromFolder): string[] {
  const remote = isUrl(pattern);
  if (remote && !isGlob(pattern) && !pattern.endsWith('/') && objectExists(pattern)) return [pattern];
  let matches: string[];
  if (isFolder(pattern)) {
    if (!fromFolder) {
      throw new FeedError(
        'INVALID_ARGUMENT',
        `Expected files for ${owner}, received the folder ${pattern}. Name its files, as in ${within(pattern, '*')}`,
      );
    }
    matches = fromFolder(pattern);
  } else if (!remote) matches = existsSync(pattern) ? [resolve(pattern)] : glob(pattern);
  else if (isGlob(pattern)) matches = globObjects(pattern);
  else if (!withoutQuery(pattern).includes('*')) matches = [objectAt(pattern).url];
  else {
    const fix = 'Name the files, or a range such as part-{000..127}.tar';
    throw new FeedError('INVALID_ARGUMENT', `A web server cannot list what matches ${pattern}. ${fix}`);
  }
  if (matches.length === 0) throw new FeedError('NOT_FOUND', `${owner} found no file at ${absolute(pattern)}`);
  return matches;
}

/** Absolute paths: those of each pattern sorted, and the patterns in their order. */
export function expandPaths(paths: Paths, owner: string, fromFolder?: FromFolder): string[] {
  const patterns = patternsOf(paths, owner).flatMap(withoutBraces);
  lookUp(patterns.filter((pattern) => isUrl(pattern) && !isGlob(pattern) && !pattern.endsWith('/')));
  return patterns.flatMap((pattern) => matchesOf(pattern, owner, fromFolder));
}
