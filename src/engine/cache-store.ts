import { mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { bytesOfElement, copyElement } from '../element/nest';
import type { Element } from '../element/types';
import { FeedError, hasCode, messageOf, toFeedError } from '../errors';
import { native } from '../native/addon';
import { confined } from '../util/confinement';

/** In the name of each file. A release that raises it must still find and read the files of every earlier version. */
export const CACHE_VERSION = 1;
const MIN_VIEW_BYTES = 128 << 10;

/** Values by key. What it gives must not be written to. */
export interface Values {
  get(key: string): unknown;
  /** Gives false if not all fitted. On disk, either all are stored or none. Nothing will write to `frozen` values. */
  put(entries: [key: string, value: unknown][], frozen?: boolean): boolean;
}

export interface CacheStore extends Values {
  /** A part of the store that can be given up: `discard` frees what was put through it. */
  draft(name: string): Values & { discard(): void };
}

/**
 * Keeps what comes first. Under a shuffle, evicting would gain nothing; in order, it would lose everything.
 * `views` holds this thread's views of large values: V8 counts each new view as new memory, and collects accordingly.
 */
export function memoryStore(space: string, prefix: string, maxBytes: number, views: Map<string, unknown>): CacheStore {
  return {
    get(key) {
      const known = views.get(prefix + key);
      if (known !== undefined) return known;
      const value = native.findShared(space, prefix + key);
      if (bytesOfElement(value as Element) >= MIN_VIEW_BYTES) views.set(prefix + key, value);
      return value;
    },
    put: (entries, frozen) =>
      entries.every(([key, value]) =>
        native.share(space, prefix + key, frozen ? value : copyElement(value as Element), maxBytes),
      ),
    draft: (name) => ({
      ...memoryStore(space + name, prefix, maxBytes, new Map()),
      discard: () => native.dropShared(space + name),
    }),
  };
}

const unused = new FinalizationRegistry<number>((store) => native.closeStore(store));

/** One SQLite file for each pipeline, which any number of threads and processes may fill at once. */
export function diskStore(directory: string, pipelineId: string): CacheStore {
  const path = confined(join(directory, `tensorfeed-cache-v${CACHE_VERSION}-${pipelineId}.sqlite`));
  const guarded = <T>(action: () => T): T => {
    try {
      return action();
    } catch (cause) {
      const fix = hasCode(cause, 'DATA_LOSS')
        ? 'It is damaged: delete it, and it is made again'
        : 'Check its folder for space and permission';
      throw new FeedError(
        toFeedError(cause, 'FAILED_PRECONDITION').code,
        `Could not use the cache ${path}: ${messageOf(cause)}. ${fix}`,
        { cause },
      );
    }
  };
  const id = guarded(() => {
    mkdirSync(dirname(path), { recursive: true });
    return native.openStore(path, 'shared');
  });
  const store: CacheStore = {
    get: (key) =>
      guarded(() => {
        const frame = native.readStore(id, key);
        return frame && native.decodeFrame(frame);
      }),
    put(entries) {
      guarded(() =>
        native.writeStore(
          id,
          entries.map(([key, value]) => ({ key, value: native.encodeFrame(value, 'lz4') })),
        ),
      );
      return true;
    },
    draft() {
      const written: { key: string }[] = [];
      return {
        get: (key) => store.get(key),
        put(entries) {
          written.push(...entries.map(([key]) => ({ key })));
          return store.put(entries);
        },
        discard: () => guarded(() => native.writeStore(id, written)),
      };
    },
  };
  unused.register(store, id);
  return store;
}
