import type { MessagePort } from 'node:worker_threads';
import type { ErrorData } from '../util/error-data';

/** One version of an object in a store. */
export interface StoredObject {
  url: string;
  bytes: number;
  /** Its ETag, generation or commit. Empty where the server gives none. */
  version: string;
}

/** What the storage thread does for the others: each request, with its result. */
export interface Operations {
  /** All objects whose URLs begin with `url`. Unless `deep`, only those with no further slash. */
  list: [{ url: string; deep: boolean; firstPage?: boolean }, StoredObject[]];
  stat: [{ url: string }, StoredObject];
  read: [StoredObject & { start: number; end: number }, Uint8Array];
  /** Uploads a local file. With `ifAbsent`, it gives false for an object that is there already. */
  write: [{ url: string; file: string; ifAbsent: boolean }, boolean];
  remove: [{ url: string }, undefined];
}

export type Operation = keyof Operations;

export type Request = { [O in Operation]: { operation: O; args: Operations[O][0] } }[Operation] & {
  id: number;
  /** The caller's data root, out of which no redirect may lead. */
  roots: readonly string[] | undefined;
};

export interface Answer {
  id: number;
  result?: unknown;
  error?: ErrorData;
}

/** A thread's way to the storage thread. That raises `bell` with each answer, and every second while one is due. */
export interface Link {
  port: MessagePort;
  bell: Int32Array;
}

export interface ObjectCacheOptions {
  /** A folder in which to keep what is read from object stores, for later epochs. Each worker needs its own. Default: none. */
  objectCacheDir?: string;
  /** The most that this folder holds. Default: 10 GB. */
  objectCacheBytes?: number;
}
