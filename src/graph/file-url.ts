import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { invalid } from '../errors';
import { aName, type Check } from '../util/checks';

/** tfjs writes a relative path as file://./a or file://data/a, where a URL has its host. That path stays relative. */
export function pathOfUrl(url: string, subject: string): string {
  const relative = /^file:(?:\/\/)?(?!\/|localhost\/)(.+)/is.exec(url)?.[1];
  if (relative !== undefined && (!relative.includes('/') || existsSync(relative.split('/')[0]))) return relative;
  try {
    if (relative === undefined) return fileURLToPath(url);
  } catch {
    // Refused below.
  }
  throw invalid('the URL of a local file, such as file:///data/a or file://./a,', subject, url);
}

/** A path or a file URL, as a path. */
export const aPath: Check<string> = (value, subject) => {
  const text = aName(value instanceof URL ? value.href : value, subject);
  if (/^(?!file:)[a-z][\w+.-]+:\/\//i.test(text)) throw invalid('a local path or a file URL', subject, text);
  return /^file:/i.test(text) ? pathOfUrl(text, subject) : text;
};
