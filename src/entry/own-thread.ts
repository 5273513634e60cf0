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

/** Whether a timer, socket or child process is alive, whose callback could run at any later time. */
export function hasLeftovers(): boolean {
  return process.getActiveResourcesInfo().some((kind) => kind !== 'MessagePort' && kind !== 'Immediate');
}

function heldBytes(): number {
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

let session: Session | undefined;
let collecting = false;

/** Calls `onExcess` if this thread holds more than `limitBytes`, not counting garbage. */
export function checkMemory(limitBytes: number, onExcess: () => void): void {
  if (collecting || heldBytes() <= limitBytes) return;
  if (!session) {
    // eslint-disable-next-line @typescript-eslint/no-require-imports -- Few threads come this far.
    session = new (require('node:inspector') as typeof import('node:inspector')).Session();
    session.connect();
  }
  collecting = true;
  // The one way to collect that needs no flag for the whole process.
  session.post('HeapProfiler.collectGarbage', () => {
    collecting = false;
    if (heldBytes() > limitBytes) onExcess();
  });
}
