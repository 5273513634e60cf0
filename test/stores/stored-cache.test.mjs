// What version 1 wrote. A failure here empties users' object caches: do not make the fixture again.
import { cpSync } from 'node:fs';
import t from 'tap';
import { DiskCache } from '../../dist/storage/stores/disk-cache.js';
import { temporaryFolder } from '../support/service.mjs';
import { bytesOf, OBJECT, TAIL } from './fixtures/cached-object.mjs';

t.test('an object cache of version 1 gives its bytes, for that version of the object only', async (t) => {
  const folder = temporaryFolder(t);
  cpSync(new URL('fixtures/object-cache-v1', import.meta.url), folder, { recursive: true });
  const cache = new DiskCache(folder, Infinity);
  const fetch = () => Promise.reject(new Error('fetched'));
  t.strictSame(await cache.read(OBJECT, ...TAIL, fetch), bytesOf(...TAIL));
  await t.rejects(cache.read({ ...OBJECT, version: '"other"' }, ...TAIL, fetch), /fetched/);
});
