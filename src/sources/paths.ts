import { existsSync, statSync } from 'node:fs';
import { dirname, relative, resolve } from 'node:path';
import type * as Tinyglobby from 'tinyglobby';
import { FeedError, invalid } from '../errors';
import { aPath } from '../graph/file-url';
import { confined, isAllowed, outsideDataRoot } from '../util/confinement';

/** A path, a glob, a file URL, or a list of them. */
export type Paths = string | URL | readonly (string | URL)[];

/** Each of the paths or globs, as text. */
export function patternsOf(paths: Paths, owner: string): string[] {
  const patterns: readonly unknown[] = Array.isArray(paths) ? paths : [paths];
  if (patterns.length === 0) throw invalid('at least one path', owner, paths);
  return patterns.map((pattern) => {
    const text = pattern instanceof URL ? pattern.href : pattern;
    if (typeof text !== 'string' || text === '')
      throw invalid('a path, a glob, a file URL or a list of them', `the paths of ${owner}`, pattern);
    if (/^(?!file:)[a-z][\w+.-]+:\/\//i.test(text))
      throw new FeedError('UNIMPLEMENTED', `${owner} takes only local files, and ${text} is not one`);
    const path = aPath(text, `the paths of ${owner}`);
    confined(path);
    return path;
  });
}

export const isFolder = (path: string): boolean => existsSync(path) && statSync(path).isDirectory();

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
  const range = /\{(\d+)\.\.(\d+)\}/.exec(pattern);
  const group = range ?? (/[*?[]/.test(pattern) ? null : /\{([^{}]*,[^{}]*)\}/.exec(pattern));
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

export function matchesOf(pattern: string, owner: string): string[] {
  const expanded = existsSync(pattern) ? undefined : expandBraces(pattern);
  if (expanded) return expanded.flatMap((one) => matchesOf(one, owner));
  if (isFolder(pattern)) {
    throw new FeedError(
      'INVALID_ARGUMENT',
      `Expected files for ${owner}, received the folder ${pattern}. Name its files, as in ${resolve(pattern, '*')}`,
    );
  }
  const matches = existsSync(pattern) ? [resolve(pattern)] : glob(pattern);
  if (matches.length === 0) throw new FeedError('NOT_FOUND', `${owner} found no file at ${resolve(pattern)}`);
  return matches;
}

/** Absolute paths: those of each pattern sorted, and the patterns in their order. */
export function expandPaths(paths: Paths, owner: string): string[] {
  return patternsOf(paths, owner).flatMap((pattern) => matchesOf(pattern, owner));
}
