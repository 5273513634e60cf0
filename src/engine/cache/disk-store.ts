import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, rmSync, statfsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { FeedError, hasCode, messageOf, toFeedError } from '../../errors';
import { native } from '../../native/addon';
import { confined } from '../../util/confinement';
import { refuseIfPlanted } from '../../util/files/planted';
import { CACHE_FILE_PREFIX } from '../../util/files/stamps';
import type { CacheStore, Values } from './store';

/** In the name of each file. A release that raises it must still find and read the files of every earlier version. */
export const CACHE_VERSION = 2;
/** Long enough to span the pause between two splits. An open file would outlive its deletion, and keep its space. */
const IDLE_MS = 500;

export const cacheFileOf = (directory: string, name: string, version = CACHE_VERSION): string =>
  confined(join(directory, `${CACHE_FILE_PREFIX}v${version}-${name}.sqlite`));

/** The types of NFS, SMB, CIFS, SMB2, Lustre, GPFS, Ceph, BeeGFS, 9p and FUSE. */
const NETWORK_FILE_SYSTEMS = new Set([
  0x6969, 0x517b, 0xff534d42, 0xfe534d42, 0x0bd00bd0, 0x47504653, 0x00c36400, 0x19830326, 0x01021997, 0x65735546,
]);

/** Whether other machines may see this folder, or will once it is made. A write-ahead log works only within one. */
export function isOnNetwork(directory: string): boolean {
  let folder = confined(directory);
  while (!existsSync(folder)) folder = dirname(folder);
  return NETWORK_FILE_SYSTEMS.has(statfsSync(folder).type);
}

const abandoned = new FinalizationRegistry<number>((id) => native.closeStore(id));

/** One SQLite file, which any number of threads and processes may fill at once. */
export class DiskStore implements CacheStore {
  readonly #id: number;

  constructor(readonly path: string) {
    this.#guarded(() => mkdirSync(dirname(path), { recursive: true }));
    refuseIfPlanted(path);
    this.#id = this.#guarded(() => native.openStore(path, 'shared'));
    abandoned.register(this, this.#id);
  }

  /** One that takes space in `directory` but has no name there, so it ends with its process, however that ends. */
  static unnamed(directory: string): DiskStore {
    const store = new DiskStore(cacheFileOf(directory, randomUUID()));
    for (const suffix of ['', '-wal', '-shm']) rmSync(store.path + suffix, { force: true });
    return store;
  }

  get(key: string): unknown {
    return this.#guarded(() => {
      const frame = native.readStore(this.#id, key);
      return frame && native.decodeFrame(frame);
    });
  }

  put(entries: [string, unknown][]): boolean {
    this.#guarded(() =>
      native.writeStore(
        this.#id,
        entries.map(([key, value]) => ({ key, value: native.encodeFrame(value, 'lz4'), ifAbsent: true })),
      ),
    );
    return true;
  }

  draft(): Values & { discard(): void } {
    const written: { key: string }[] = [];
    return {
      get: (key) => this.get(key),
      put: (entries) => {
        for (const [key] of entries) written.push({ key });
        return this.put(entries);
      },
      discard: () => this.#guarded(() => native.writeStore(this.#id, written)),
    };
  }

  close(): void {
    native.closeStore(this.#id);
  }

  #guarded<T>(action: () => T): T {
    try {
      return action();
    } catch (cause) {
      const fix = hasCode(cause, 'DATA_LOSS')
        ? 'It is damaged: delete it, and it is made again'
        : 'Check its folder for space and permission';
      throw new FeedError(
        toFeedError(cause, 'FAILED_PRECONDITION').code,
        `Could not use the cache ${this.path}: ${messageOf(cause)}. ${fix}`,
        { cause },
      );
    }
  }
}

const idleByPath = new Map<string, { store: DiskStore; iteration: unknown; timer: NodeJS.Timeout }>();

function takeIdle(path: string): { store: DiskStore; iteration: unknown } | undefined {
  const idle = idleByPath.get(path);
  idleByPath.delete(path);
  clearTimeout(idle?.timer);
  return idle;
}

/** Each iteration opens the file anew, so it never goes on with one that has been deleted. */
export function borrowStore(path: string, iteration: unknown): DiskStore {
  const idle = takeIdle(path);
  if (idle && idle.iteration === iteration) return idle.store;
  idle?.store.close();
  return new DiskStore(path);
}

export function returnStore(store: DiskStore, iteration: unknown): void {
  const closeIdle = (): void => takeIdle(store.path)?.store.close();
  closeIdle();
  idleByPath.set(store.path, { store, iteration, timer: setTimeout(closeIdle, IDLE_MS).unref() });
}
