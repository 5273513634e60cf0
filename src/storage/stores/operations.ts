import { addAbortSignal } from 'node:stream';
import { FeedError, hasCode } from '../../errors';
import { isUnder, isWebUrl } from '../../util/urls';
import type { ObjectCacheOptions, Operations, Request, StoredObject } from '../messages';
import { DiskCache } from './disk-cache';
import { type Errand, persistently } from './retry';
import type { Store } from './store';

const DEFAULT_CACHE_BYTES = 10e9;

/** Each is loaded when it is first named. */
const LOADERS: Record<string, () => Promise<Store>> = {
  s3: async () => (await import('./s3.js')).s3Store(),
  gs: async () => (await import('./google.js')).googleStore(),
  hf: async () => (await import('./hub.js')).hubStore(),
  http: async () => (await import('./web.js')).webStore(),
};

function lacking(verb: string, url: string, fix: string): FeedError {
  return new FeedError('UNIMPLEMENTED', `Could not ${verb} ${url}: that kind of store does not allow it. ${fix}`);
}

async function list(errand: Errand, { url, deep, firstPage }: Operations['list'][0]): Promise<StoredObject[]> {
  const listPage = errand.store.list?.bind(errand.store);
  if (!listPage) throw lacking('list', url, 'Name the files, or a range such as part-{000..127}.tar');
  const objects: StoredObject[] = [];
  let page: string | undefined;
  do {
    const listed = await persistently(errand, (attempt) => listPage(url, deep, page, attempt));
    for (const object of listed.objects) objects.push(object);
    page = listed.next;
  } while (page && !(firstPage && objects.length > 0));
  return objects;
}

/** A body that breaks off is asked for again from there. */
async function fetchRange(errand: Errand, object: StoredObject, start: number, end: number): Promise<Uint8Array> {
  const bytes = new Uint8Array(Buffer.allocUnsafeSlow(end - start).buffer);
  let filled = 0;
  await persistently({ ...errand, patience: 'long', done: () => filled }, async (attempt) => {
    const body = addAbortSignal(attempt.signal, await errand.store.read(object, start + filled, end, attempt));
    for await (const chunk of body as AsyncIterable<Buffer>) {
      attempt.signal.throwIfAborted();
      attempt.onProgress();
      const wanted = chunk.subarray(0, bytes.length - filled);
      bytes.set(wanted, filled);
      filled += wanted.length;
      if (wanted.length < chunk.length) break;
    }
    if (filled < bytes.length) throw new Error('the answer broke off');
  });
  return bytes;
}

/** Carries out requests to stores. It runs on the storage thread. */
export class StoreOperations {
  readonly #stores = new Map<string, Promise<Store>>();
  #cache: DiskCache | undefined;

  constructor(private readonly options: ObjectCacheOptions) {}

  async run({ operation, args, roots }: Request): Promise<unknown> {
    const { url } = args;
    const scheme = isWebUrl(url) ? 'http' : url.slice(0, url.indexOf(':'));
    if (!this.#stores.has(scheme)) this.#stores.set(scheme, LOADERS[scheme]());
    const store = await (this.#stores.get(scheme) as Promise<Store>);
    // The other stores are at addresses that the server's operator has chosen, and may send it where they like.
    const allows = (target: string): boolean =>
      scheme !== 'http' || !roots || roots.some((root) => isUnder(target, root));
    const errand: Errand = { verb: operation === 'stat' ? 'read' : operation, url, store, patience: 'brief', allows };
    const readOnly = (): FeedError => lacking('write to', url, 'Use a folder, s3:// or gs://');

    switch (operation) {
      case 'list':
        return list(errand, args);
      case 'stat':
        return persistently(errand, (attempt) => store.stat(url, attempt));
      case 'read':
        return this.#read(errand, args);
      case 'write':
        if (!store.write) throw readOnly();
        return persistently({ ...errand, patience: 'long' }, async (attempt) =>
          store.write?.(url, args.file, args.ifAbsent, attempt),
        ).then(
          () => true,
          (error: unknown) => (hasCode(error, 'ALREADY_EXISTS') ? false : Promise.reject(error as Error)),
        );
      case 'remove':
        if (!store.remove) throw readOnly();
        return persistently(errand, async (attempt) => store.remove?.(url, attempt));
    }
  }

  #read(errand: Errand, { start, end, ...object }: Operations['read'][0]): Promise<Uint8Array> {
    const fetch = (from: number, to: number): Promise<Uint8Array> => fetchRange(errand, object, from, to);
    const { objectCacheDir, objectCacheBytes = DEFAULT_CACHE_BYTES } = this.options;
    // Without a version, nothing would tell that a copy is out of date.
    if (objectCacheDir === undefined || object.version === '') return fetch(start, end);
    return (this.#cache ??= new DiskCache(objectCacheDir, objectCacheBytes)).read(object, start, end, fetch);
  }
}
