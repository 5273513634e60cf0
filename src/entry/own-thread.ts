// What an executor's thread can find out about itself, and its server cannot.
import { readlinkSync } from 'node:fs';
import type { Session } from 'node:inspector';
import { basename } from 'node:path';

/** The system's number for this thread, or 0 where it does not tell. */
export function systemThreadId(): number {
  try {
    return Number(basename(readlinkSync('/proc/thread-self')));
  } catch {
    return 0;
  }
}

function heldBytes(): number {
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

/** Arrays that a function has returned stay until V8 next collects, which an idle thread never does. */
const MAX_IDLE_GARBAGE_BYTES = 128 << 20;

/** Node's, and those that tfjs sets for itself. */
const harmlessGlobals = new Set([...Object.keys(globalThis), '_tfGlobals', '_tfengine', 'proto']);

let session: Session | undefined;
let collecting = false;
let keptBytes = 0;

function collect(then?: () => void): void {
  if (collecting) return;
  if (!session) {
    // eslint-disable-next-line @typescript-eslint/no-require-imports -- Few threads come this far.
    session = new (require('node:inspector') as typeof import('node:inspector')).Session();
    session.connect();
  }
  collecting = true;
  // The one way to collect that needs no flag for the whole process.
  session.post('HeapProfiler.collectGarbage', () => {
    collecting = false;
    keptBytes = heldBytes();
    then?.();
  });
}

/** Calls `onExcess` if this thread holds more than `limitBytes`, not counting garbage. Gives what it holds with that. */
export function checkMemory(limitBytes: number, onExcess: () => void): number {
  const bytes = heldBytes();
  if (bytes > limitBytes) collect(() => (keptBytes > limitBytes ? onExcess() : undefined));
  return bytes;
}

/**
 * For when nothing runs. Gives whether another job could come to harm here: from the callback of a live timer or
 * socket, from a global that its functions would take for their own, or for want of memory.
 */
export function hasLeftovers(limitBytes: number): boolean {
  const alive = process.getActiveResourcesInfo().some((kind) => kind !== 'MessagePort' && kind !== 'Immediate');
  const bytes = heldBytes();
  keptBytes = Math.min(keptBytes, bytes);
  if (bytes - keptBytes > MAX_IDLE_GARBAGE_BYTES) collect();
  return alive || bytes > limitBytes / 4 || Object.keys(globalThis).some((name) => !harmlessGlobals.has(name));
}
