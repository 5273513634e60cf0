import type { Readable } from 'node:stream';
import type { StoredObject } from '../messages';

/** One try at a request. */
export interface Attempt {
  /** Aborts when nothing has moved for too long. */
  signal: AbortSignal;
  /** Says that something has. Where no more will show until some bytes have been sent, it gives their number. */
  onProgress: (unseenBytes?: number) => void;
  /** Whether a redirect may lead there. */
  allows: (url: string) => boolean;
}

export interface Page {
  objects: StoredObject[];
  next?: string;
}

/** One kind of store. Each call is a single try, and throws a `StatusError` for an answer that is no success. */
export interface Store {
  list?(prefix: string, deep: boolean, page: string | undefined, attempt: Attempt): Promise<Page>;
  stat(url: string, attempt: Attempt): Promise<StoredObject>;
  /** It may end early. For an object that has been replaced, the status is 412. */
  read(object: StoredObject, start: number, end: number, attempt: Attempt): Promise<Readable>;
  /** With `ifAbsent`, the status for an object that exists is 412. */
  write?(url: string, file: string, ifAbsent: boolean, attempt: Attempt): Promise<void>;
  remove?(url: string, attempt: Attempt): Promise<void>;
  /** Says what to do about a refusal, and forgets the credentials so that the next request finds new ones. */
  onRefused(): string;
}

export class StatusError extends Error {
  constructor(
    readonly status: number,
    detail = '',
    /** How long the server has asked us to wait. */
    readonly retryAfterMs = 0,
  ) {
    super(`the server answered ${status}${detail && ` (${detail})`}`);
  }
}

export const REPLACED = 412;

/** A bucket's name and a key. */
export function bucketAndKey(url: string): [bucket: string, key: string] {
  const [, bucket = '', key = ''] = /^\w+:\/\/([^/]*)\/?(.*)$/s.exec(url) ?? [];
  return [bucket, key];
}
