import { randomUUID } from 'node:crypto';
import {
  closeSync,
  existsSync,
  fsyncSync,
  linkSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { FeedError, messageOf } from '../errors';
import { confined } from '../util/confinement';
import { isUrl } from '../util/urls';
import { ask } from './client';
import { asFolder, listObjects, objectAt, objectExists } from './listing';
import { openObject } from './object-reader';

/** Readers of a folder pass over a name that begins with a dot. */
export const DRAFT_PREFIX = '.tensorfeed-draft-';

/** A file that is being written, and that no reader can see yet. */
export interface Draft {
  write(bytes: Uint8Array): void;
  /** Gives it its name. With `ifAbsent`, that fails and gives false where there is such a file. */
  publish(ifAbsent?: boolean): Promise<boolean>;
  /** Must be called in any case. */
  close(): void;
}

const codeOf = (error: unknown): string => (error as NodeJS.ErrnoException).code ?? '';

function writing<T>(path: string, act: () => T): T {
  try {
    return act();
  } catch (cause) {
    if (cause instanceof FeedError) throw cause;
    const code = codeOf(cause);
    const status =
      code === 'ENOSPC' || code === 'EDQUOT'
        ? 'RESOURCE_EXHAUSTED'
        : code === 'ENOENT'
          ? 'NOT_FOUND'
          : 'PERMISSION_DENIED';
    throw new FeedError(status, `Could not write ${path}: ${messageOf(cause)}`, { cause });
  }
}

function moveIfAbsent(from: string, to: string): void {
  try {
    linkSync(from, to);
  } catch (error) {
    if (['EEXIST', 'ENOENT'].includes(codeOf(error))) throw error;
    // Mounted buckets have no hard links. There the name is taken first, and is empty for a moment.
    closeSync(openSync(to, 'wx'));
    renameSync(from, to);
  }
}

function syncFolder(path: string): void {
  const descriptor = openSync(path, 'r');
  try {
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/** A local folder or a prefix in a store, in which files appear whole or not at all. */
export class Folder {
  constructor(readonly path: string) {}

  pathOf(name: string): string {
    return isUrl(this.path) ? asFolder(this.path) + name : join(this.path, name);
  }

  /** Of all that it holds: in a store at any depth. */
  names(): string[] {
    if (isUrl(this.path))
      return listObjects(asFolder(this.path), true).map((url) => url.slice(asFolder(this.path).length));
    return existsSync(confined(this.path)) ? writing(this.path, () => readdirSync(confined(this.path))) : [];
  }

  has(name: string): boolean {
    const path = confined(this.pathOf(name));
    return isUrl(path) ? objectExists(path) : existsSync(path);
  }

  readText(name: string): string {
    const path = confined(this.pathOf(name));
    if (!isUrl(path)) return readFileSync(path, 'utf8');
    const file = openObject(objectAt(path));
    const bytes = Buffer.alloc(file.bytes);
    file.readInto(bytes, 0);
    return bytes.toString();
  }

  async writeText(name: string, text: string, ifAbsent = false): Promise<boolean> {
    if (!isUrl(this.path)) writing(this.path, () => mkdirSync(confined(this.path), { recursive: true }));
    const draft = this.draft(name);
    try {
      draft.write(Buffer.from(text));
      return await draft.publish(ifAbsent);
    } finally {
      draft.close();
    }
  }

  /** For a store it lies in the system's temporary folder, so that a failed upload can be tried again. */
  draft(name: string): Draft {
    const target = confined(this.pathOf(name));
    const file = isUrl(target)
      ? join(tmpdir(), DRAFT_PREFIX + randomUUID())
      : confined(this.pathOf(DRAFT_PREFIX + randomUUID()));
    const descriptor = writing(file, () => openSync(file, 'wx', isUrl(target) ? 0o600 : 0o666));
    const publishHere = (ifAbsent: boolean): boolean => {
      fsyncSync(descriptor);
      try {
        if (ifAbsent) moveIfAbsent(file, target);
        else renameSync(file, target);
      } catch (error) {
        // Another writer has been first. If it has finished the whole folder, it has also swept this draft away.
        if (['EEXIST', 'ENOENT'].includes(codeOf(error)) && existsSync(target)) return false;
        throw error;
      }
      syncFolder(confined(this.path));
      return true;
    };
    return {
      write: (bytes) => writing(file, () => writeFileSync(descriptor, bytes)),
      async publish(ifAbsent = false) {
        if (!isUrl(target)) return writing(target, () => publishHere(ifAbsent));
        const call = ask('write', { url: target, file, ifAbsent });
        await call.done;
        return call.wait();
      },
      close() {
        closeSync(descriptor);
        rmSync(file, { force: true });
      },
    };
  }

  remove(names: readonly string[]): void {
    const paths = names.map((name) => confined(this.pathOf(name)));
    if (isUrl(this.path)) for (const call of paths.map((url) => ask('remove', { url }))) call.wait();
    else for (const path of paths) writing(path, () => rmSync(path, { force: true }));
  }
}
