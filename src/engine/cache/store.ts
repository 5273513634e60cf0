import { bytesOfElement, copyElement } from '../../element/nest';
import type { Element } from '../../element/types';
import { native } from '../../native/addon';

const MIN_VIEW_BYTES = 128 << 10;

/** Values by key. What it gives must not be written to. */
export interface Values {
  get(key: string): unknown;
  /**
   * Gives false if not all fitted. On disk, either all are stored or none. A key keeps the first value that it got.
   * Nothing will write to `frozen` values.
   */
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
