import { FeedError } from '../errors';
import { confined } from '../util/confinement';
import { notePath } from '../util/files/trace';
import type { ByteReader } from './byte-reader';
import { copyOut, Hold } from './extents';
import type { StoredObject } from './messages';

/** A request costs as much as this many bytes at least, so a read that was not announced fetches them too. */
const LEAST_FETCH_BYTES = 64 << 10;
const MOST_EXTRA_BYTES = 2 << 20;
const COPY_BYTES = 24 << 20;

/** Reads one version of an object. If another has replaced it, reading fails. */
export function openObject(object: StoredObject): ByteReader {
  const { url, bytes, version } = object;
  confined(url);
  notePath(url);
  let [fetchBytes, fetchedTo] = [LEAST_FETCH_BYTES, -Infinity];
  return {
    path: url,
    bytes,
    version,
    stamp: version,
    stampNow: () => version,
    hold: (start, end) => new Hold(object, start, end),
    readInto(target, offset) {
      if (target.length > 0 && offset + target.length > bytes)
        throw new FeedError('DATA_LOSS', `${url} ends at byte ${bytes}, too early`);
      for (let done = 0; done < target.length; done += COPY_BYTES) {
        const from = offset + done;
        // A reader that hops forward, as from header to header, gets more each time.
        const hops = from >= fetchedTo - fetchBytes && from - fetchedTo < MOST_EXTRA_BYTES;
        const wanted = hops ? Math.min(2 * fetchBytes, MOST_EXTRA_BYTES) : LEAST_FETCH_BYTES;
        const askedTo = copyOut(object, target.subarray(done, done + COPY_BYTES), from, from + wanted);
        if (askedTo > 0) [fetchBytes, fetchedTo] = [wanted, askedTo];
      }
    },
    close: () => undefined,
  };
}
