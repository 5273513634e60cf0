import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { recycleElement } from '../../element/nest';
import type { Element } from '../../element/types';
import { type ErrorCode, FeedError, hasCode, messageOf } from '../../errors';
import { native } from '../../native/addon';
import { refuseIfPlanted } from '../../util/files/planted';
import type { Change } from './records';
import type { Storage } from './storage';

/** Version 1 lacks only the leases of outputs, so its records stand as they are. */
export const WORK_DIR_VERSION = 2;
const FORMAT_FILE = 'format.json';
const STORE_FILE = 'state.sqlite';
const BLOB_FOLDER = 'blobs';
const isBlobName = (name: string): boolean => /^[\da-f]{16,}$/.test(name);
/** In every store, so that one that has lost its records is not taken for a new one. */
const MARKER_KEY = 'marker';

const CODES_BY_ERRNO: Partial<Record<string, ErrorCode>> = {
  ENOSPC: 'RESOURCE_EXHAUSTED',
  EDQUOT: 'RESOURCE_EXHAUSTED',
  EFBIG: 'RESOURCE_EXHAUSTED',
  EACCES: 'PERMISSION_DENIED',
  EPERM: 'PERMISSION_DENIED',
  EROFS: 'PERMISSION_DENIED',
  EEXIST: 'INVALID_ARGUMENT',
  ENOTDIR: 'INVALID_ARGUMENT',
};

const ADVICE: Partial<Record<ErrorCode, string>> = {
  INVALID_ARGUMENT: 'is not a folder. Choose another path',
  RESOURCE_EXHAUSTED: 'is full. Nothing stored is lost. Free some space, and try again',
  PERMISSION_DENIED: 'cannot be used by this user. Give the dispatcher permission, or choose another',
  FAILED_PRECONDITION: 'is in use by another dispatcher. Stop that one, or choose another directory',
  DATA_LOSS: 'is damaged, and has been left as it is. Restore it from a copy, or move it away to start empty',
};

/** A dispatcher's records in SQLite, and its blobs in files beside them. docs/reference/servers.md lists the files. */
export class WorkDir implements Storage {
  readonly #path: string;
  readonly #store: number;
  #isCurrent = false;

  constructor(path: string) {
    this.#path = resolve(path);
    const version = this.#checkFormat();
    const isNew = version === undefined;
    this.#store = this.#guarded(() => {
      const storePath = join(this.#path, STORE_FILE);
      const blobFolder = join(this.#path, BLOB_FOLDER);
      const wasUsed = !isNew || (existsSync(blobFolder) && readdirSync(blobFolder).some(isBlobName));
      if (wasUsed && !statSync(storePath, { throwIfNoEntry: false })?.size)
        throw new FeedError('DATA_LOSS', `${STORE_FILE} is missing or empty`);
      mkdirSync(blobFolder, { recursive: true });
      refuseIfPlanted(storePath);
      return native.openStore(storePath, 'owned');
    });
    try {
      this.#guarded(() => {
        if (isNew) this.#initialize();
        else if (!native.readStore(this.#store, MARKER_KEY))
          throw new FeedError('DATA_LOSS', `${STORE_FILE} has lost its records`);
        this.#isCurrent = isNew || version === WORK_DIR_VERSION;
      });
    } catch (error) {
      this.close();
      throw error;
    }
  }

  load(): { records: Change[]; blobIds: string[] } {
    return this.#guarded(() => {
      const records = native
        .listStore(this.#store)
        .flatMap(({ key, value }) => (key === MARKER_KEY ? [] : [decodeRecord(key, value)]));
      const names = readdirSync(join(this.#path, BLOB_FOLDER));
      for (const name of names)
        if (isBlobName(name.replace(/\.partial$/, '')) && !isBlobName(name)) rmSync(this.#blobPath(name));
      return { records, blobIds: names.filter(isBlobName) };
    });
  }

  write(changes: Change[]): void {
    const entries = changes.map((change) => ({
      key: keyOf(change),
      value: change.value && native.packZstd(Buffer.from(JSON.stringify(change))),
    }));
    this.#guarded(() => {
      // An earlier release can go on using the directory until it holds something that one would misread.
      if (!this.#isCurrent && changes.some((change) => change.kind === 'job' && change.value?.outputs))
        this.#writeFormat();
      native.writeStore(this.#store, entries);
    });
  }

  putBlob(id: string, value: object): void {
    try {
      this.#guarded(() => native.saveFrame(this.#blobPath(id), value, 'lz4'));
    } finally {
      recycleElement(value as Element);
    }
  }

  readBlob(id: string, use: (value: object) => void): void {
    let value: unknown;
    try {
      value = native.loadFrame(this.#blobPath(id));
      if (native.fingerprint(value) !== id) throw new FeedError('DATA_LOSS', 'it holds another blob');
    } catch (cause) {
      recycleElement(value as Element);
      // Too many open files, say, is no reason to give the blob up.
      if (!hasCode(cause, 'DATA_LOSS', 'NOT_FOUND')) throw cause;
      throw new FeedError(
        'DATA_LOSS',
        `The dispatcher cannot read ${this.#blobPath(id)}: ${messageOf(cause)}. Register the dataset again`,
        { cause },
      );
    }
    use(value as object);
    recycleElement(value as Element);
  }

  deleteBlob(id: string): void {
    this.#guarded(() => rmSync(this.#blobPath(id), { force: true }));
  }

  close(): void {
    native.closeStore(this.#store);
  }

  #blobPath(id: string): string {
    return join(this.#path, BLOB_FOLDER, id);
  }

  /** Gives the version of a directory that has been used. Nothing opens a store of a later one. */
  #checkFormat(): number | undefined {
    const path = join(this.#path, FORMAT_FILE);
    if (!existsSync(path)) return undefined;
    const version = this.#guarded(() => {
      const found = /"version":\s*(\d+)/.exec(readFileSync(path, 'utf8'))?.[1];
      if (found === undefined) throw new FeedError('DATA_LOSS', `${FORMAT_FILE} names no version`);
      return Number(found);
    });
    if (version >= 1 && version <= WORK_DIR_VERSION) return version;
    throw new FeedError(
      'FAILED_PRECONDITION',
      `The work directory ${this.#path} has format version ${version}, and this tensorfeed reads versions 1 to ${WORK_DIR_VERSION}. Upgrade tensorfeed`,
    );
  }

  /** The format file comes last, so a kill leaves either a new directory or a whole one. */
  #initialize(): void {
    native.writeStore(this.#store, [{ key: MARKER_KEY, value: Uint8Array.of(WORK_DIR_VERSION) }]);
    this.#writeFormat();
  }

  #writeFormat(): void {
    const path = join(this.#path, FORMAT_FILE);
    writeFileSync(
      `${path}.partial`,
      `${JSON.stringify({ format: 'tensorfeed work directory', version: WORK_DIR_VERSION }, null, 2)}\n`,
      { flush: true },
    );
    renameSync(`${path}.partial`, path);
    this.#isCurrent = true;
  }

  #guarded<T>(action: () => T): T {
    try {
      return action();
    } catch (cause) {
      const code =
        cause instanceof FeedError
          ? cause.code
          : (CODES_BY_ERRNO[(cause as NodeJS.ErrnoException).code ?? ''] ?? 'INTERNAL');
      const advice = ADVICE[code] ?? 'cannot be used. Check that it is a folder on a working disk with free space';
      throw new FeedError(code, `The work directory ${this.#path} ${advice} (${messageOf(cause)})`, { cause });
    }
  }
}

const keyOf = ({ kind, id }: Change): string => `${kind}/${id}`;

/** A record holds its own key, under the checksum, so damage to either shows. */
function decodeRecord(key: string, stored: Uint8Array): Change {
  let record: Change | undefined;
  try {
    record = JSON.parse(native.unpackZstd(stored).toString()) as Change;
  } catch (cause) {
    throw new FeedError('DATA_LOSS', `record ${key} is unreadable: ${messageOf(cause)}`, { cause });
  }
  if (keyOf(record) !== key) throw new FeedError('DATA_LOSS', `record ${keyOf(record)} is stored as ${key}`);
  return record;
}
