import { recycleElement } from '../../element/nest';
import type { Element } from '../../element/types';
import type { Change } from './records';

/** Where a dispatcher keeps what must last. Each write is whole and durable when it returns, or it throws. */
export interface Storage {
  load(): { records: Change[]; blobIds: string[] };
  write(changes: Change[]): void;
  putBlob(id: string, value: object): void;
  /** Lends a blob to `use`. */
  readBlob(id: string, use: (value: object) => void): void;
  deleteBlob(id: string): void;
  close(): void;
}

/** Keeps blobs, and nothing across a restart. */
export function memoryStorage(): Storage {
  const blobs = new Map<string, object>();
  // An idle thread may not collect its garbage for a long time.
  const deleteBlob = (id: string): void => {
    recycleElement(blobs.get(id) as Element);
    blobs.delete(id);
  };
  return {
    load: () => ({ records: [], blobIds: [] }),
    write: () => undefined,
    putBlob: (id, value) => void blobs.set(id, value),
    readBlob: (id, use) => use(blobs.get(id) as object),
    deleteBlob,
    close: () => [...blobs.keys()].forEach(deleteBlob),
  };
}
