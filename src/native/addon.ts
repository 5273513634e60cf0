import { join } from 'node:path';
import { codeOfStatus, FeedError, messageOf } from '../errors';
import type { Addon } from './types';

const ADDON_PATH = join(__dirname, '../../.build/release/tensorfeed.node');

function load(): Addon {
  const module = { exports: {} };
  try {
    process.dlopen(module, ADDON_PATH);
  } catch (cause) {
    throw new FeedError(
      'FAILED_PRECONDITION',
      `tensorfeed's native core did not load: ${messageOf(cause)}. ` +
        'Build it with `npm rebuild tensorfeed`, or with `npm run build` in a clone',
      { cause },
    );
  }
  return module.exports as Addon;
}

export const native = load();

const wakeups = new Map<number, () => void>();
let lastToken = 0;

native.initialize(
  (status, message) => new FeedError(codeOfStatus(status), message),
  (tokens) => {
    for (const token of tokens) {
      const wake = wakeups.get(token);
      wakeups.delete(token);
      wake?.();
    }
  },
);

/** A token for a native thread to hand back, which runs `wake` once on this thread. */
export function wakeToken(wake: () => void): number {
  wakeups.set(++lastToken, wake);
  return lastToken;
}

export function dropWakeToken(token: number): void {
  wakeups.delete(token);
}
