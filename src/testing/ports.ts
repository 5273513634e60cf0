import { randomInt } from 'node:crypto';
import { createServer } from 'node:net';
import { FeedError } from '../errors';

// Below Linux's range for outgoing connections, one of which could otherwise take the port before its server does.
const FIRST_PORT = 10_001;
const END_PORT = 32_768;

const tried = new Set<number>();

function isFree(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const probe = createServer().once('error', () => resolve(false));
    probe.listen(port, '127.0.0.1', () => probe.close(() => resolve(true)));
  });
}

/** A loopback port that is free now, above 10000, and that this thread has not been given before. */
export async function pickUnusedPort(): Promise<number> {
  while (tried.size < END_PORT - FIRST_PORT) {
    const port = randomInt(FIRST_PORT, END_PORT);
    if (tried.has(port)) continue;
    tried.add(port);
    if (await isFree(port)) return port;
  }
  throw new FeedError(
    'RESOURCE_EXHAUSTED',
    `Every port from ${FIRST_PORT} to ${END_PORT - 1} is in use or has been picked`,
  );
}
