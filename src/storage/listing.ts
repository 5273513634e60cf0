import type Picomatch from 'picomatch';
import { hasCode } from '../errors';
import { stampUrlsWith } from '../util/files/stamps';
import { isWebUrl } from '../util/urls';
import { ask, type Call } from './client';
import type { StoredObject } from './messages';

/** What has been found while the present dataset is built, which takes no `await`. */
const found = new Map<string, StoredObject | Call<StoredObject>>();

function remember(url: string, object: StoredObject | Call<StoredObject>): void {
  if (found.size === 0) queueMicrotask(() => found.clear());
  found.set(url, object);
}

/** Asks about all of them at once, so that `objectAt` need not wait for each in turn. */
export function lookUp(urls: readonly string[]): void {
  for (const url of urls) remember(url, ask('stat', { url }));
}

export function objectAt(url: string): StoredObject {
  const object = found.get(url) ?? ask('stat', { url });
  return 'wait' in object ? object.wait() : object;
}

export function objectExists(url: string): boolean {
  try {
    objectAt(url);
    return true;
  } catch (error) {
    if (hasCode(error, 'NOT_FOUND')) return false;
    throw error;
  }
}

/** The sorted URLs of the objects that begin with `prefix`. */
export function listObjects(prefix: string, deep: boolean): string[] {
  // Some tools mark a folder with an empty object.
  const objects = ask('list', { url: prefix, deep })
    .wait()
    .filter(({ url }) => !url.endsWith('/'));
  for (const object of objects) remember(object.url, object);
  return objects.map(({ url }) => url).sort();
}

export const asFolder = (url: string): string => url.replace(/\/?$/, '/');

/** The web has no folders that a program could list. */
export function holdsObjects(url: string): boolean {
  if (isWebUrl(url) || isGlob(url)) return false;
  return ask('list', { url: asFolder(url), deep: true, firstPage: true }).wait().length > 0;
}

const WILDCARD = /[*?[{]/;

export const isGlob = (url: string): boolean => !isWebUrl(url) && WILDCARD.test(url);

/** The store lists what begins as the pattern does. Hidden objects match only by name. */
export function globObjects(pattern: string): string[] {
  const prefix = pattern.slice(0, pattern.search(WILDCARD));
  const base = prefix.lastIndexOf('/') + 1;
  const rest = pattern.slice(base);
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- Most threads never match a glob.
  const matches = (require('picomatch') as typeof Picomatch)(rest);
  const urls = listObjects(prefix, /\/|\*\*/.test(rest));
  // A name that exists is meant as it is written.
  return urls.includes(pattern) ? [pattern] : urls.filter((url) => matches(url.slice(base)));
}

stampUrlsWith((url) => {
  const { bytes, version } = ask('stat', { url }).wait();
  return `${bytes} ${version}`;
});
