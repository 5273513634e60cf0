import { writeSync } from 'node:fs';

/** Tells the user something now: a trainer that holds the event loop would hold back an asynchronous write. */
export function notice(message: string): void {
  try {
    writeSync(2, `tensorfeed: ${message}\n`);
  } catch {
    // A closed or full standard error is no reason to stop reading.
  }
}
