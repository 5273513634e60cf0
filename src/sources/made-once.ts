import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { NDArray } from '../element/ndarray';
import { native } from '../native/addon';

const POLL_MS = 10;
/** A thread may be ended, or held by a user's function, without a word to those that wait for it. */
const MAX_SILENCE_MS = 500;
const MAKER_KEY = 'maker';

/** Resolves when `isMade`, or when it falls to this caller to make the array. */
async function awaitTurn(claim: string, isMade: () => boolean): Promise<void> {
  const self = randomUUID();
  for (let steps = 0, heardAt = performance.now(); performance.now() - heardAt < MAX_SILENCE_MS && !isMade();) {
    native.share(claim, MAKER_KEY, self);
    if (native.findShared(claim, MAKER_KEY) === self) return;
    await sleep(POLL_MS);
    for (; native.findShared(claim, String(steps)) !== undefined; steps++) heardAt = performance.now();
  }
}

/**
 * An array in shared memory, which one thread makes while the others wait: each would otherwise hold a copy until the
 * first was done. `make` calls `onStep` often, to show that it is worth waiting for.
 */
export async function madeOnce(
  space: string,
  key: string,
  make: (onStep: () => void) => Promise<NDArray>,
): Promise<NDArray> {
  const claim = `${space}making ${key}/`;
  const isMade = (): boolean => native.findShared(space, key) !== undefined;
  await awaitTurn(claim, isMade);
  if (!isMade()) {
    let steps = 0;
    try {
      native.share(space, key, await make(() => native.share(claim, String(steps++), true)));
    } finally {
      native.dropShared(claim);
    }
  }
  return native.findShared(space, key) as NDArray;
}
