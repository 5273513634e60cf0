import { createHash } from 'node:crypto';
import { lstatSync, readdirSync, realpathSync, type Stats, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { isUrl } from '../urls';

/** How a disk cache's files are named. They may lie among the data, and are no part of it. */
export const CACHE_FILE_PREFIX = 'tensorfeed-cache-';
/** The stamp of what is not there, or may not be looked at. */
export const ABSENT = 'absent';

// A file's times move in ticks, so a second write in the tick of the first would not show.
export const TICK_MS = 20;
const WHOLE_SECONDS_TICK_MS = 2000;

export interface FileStamp {
  /** With links resolved. */
  path: string;
  /** Differs once a file has been written to or replaced, or a folder has other names in it. */
  stamp: string;
  /** When that last happened. */
  changedMs: number;
}

const hashOf = (text: string): string => createHash('sha256').update(text).digest('base64url').slice(0, 22);

let stampOfUrl: ((url: string) => string) | undefined;

/** Lets the stores say what tells one state of an object from another. */
export function stampUrlsWith(stamp: (url: string) => string): void {
  stampOfUrl = stamp;
}

/** Tells one state of a file from another by its stat, as build tools do. Use one for each pass over some files. */
export class Stamper {
  readonly startedMs = Date.now();
  #lastFolder: [given: string, real: string] | undefined;

  /** Without `lists`, a folder's stamp says only that it is there. */
  stamp(given: string, lists = true): FileStamp {
    try {
      if (stampOfUrl && isUrl(given)) return { path: given, stamp: stampOfUrl(given), changedMs: 0 };
      const [path, stats] = this.#resolve(given);
      if (stats.isDirectory()) {
        const names = lists ? readdirSync(path).filter((name) => !name.startsWith(CACHE_FILE_PREFIX)) : [];
        return { path, stamp: hashOf(names.sort().join('/')), changedMs: stats.ctimeMs };
      }
      if (!stats.isFile()) return { path, stamp: 'special', changedMs: 0 };
      const { size, mtimeMs, ctimeMs } = this.#awaitTick(stats) ? statSync(path) : stats;
      // The path stands in for the inode, whose number does not last on a mounted bucket.
      return { path, stamp: `${size} ${mtimeMs} ${ctimeMs} ${path}`, changedMs: ctimeMs };
    } catch {
      return { path: given, stamp: ABSENT, changedMs: 0 };
    }
  }

  #resolve(given: string): [path: string, stats: Stats] {
    const folder = dirname(given);
    if (this.#lastFolder?.[0] !== folder) this.#lastFolder = [folder, realpathSync.native(folder)];
    const path = join(this.#lastFolder[1], basename(given));
    const stats = lstatSync(path);
    return stats.isSymbolicLink() ? [realpathSync.native(path), statSync(path)] : [path, stats];
  }

  /** Gives true if it had to wait. All calls together wait one tick at most. */
  #awaitTick({ ctimeMs }: Stats): boolean {
    const tickMs = ctimeMs % 1000 === 0 ? WHOLE_SECONDS_TICK_MS : TICK_MS;
    const waitMs = Math.min(ctimeMs, this.startedMs) + tickMs - Date.now();
    if (waitMs > 0) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, Math.min(waitMs, tickMs));
    return waitMs > 0;
  }
}
