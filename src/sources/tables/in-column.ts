import { FeedError, hasCode, messageOf } from '../../errors';
import { damaged } from '../storage';

/** Says in which column a format's own failure lies. */
export function inColumn<T>(name: string, read: () => T): T {
  try {
    return read();
  } catch (cause) {
    if (cause instanceof FeedError && !hasCode(cause, 'DATA_LOSS', 'UNIMPLEMENTED')) throw cause;
    const message = `in column "${name}", ${messageOf(cause)}`;
    throw hasCode(cause, 'UNIMPLEMENTED') ? new FeedError('UNIMPLEMENTED', message) : new Error(message, { cause });
  }
}

/** A library's error on a file means that the file is not what it says. */
export const asDamage = (path: string, error: unknown): FeedError =>
  error instanceof FeedError ? error : damaged(path, messageOf(error), error);
