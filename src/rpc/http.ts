import { once } from 'node:events';
import type { Server } from 'node:http';
import { explainListenFailure, listeningHost } from './address';

const MAX_CONNECTIONS = 64;
const SILENCE_MS = 10_000;

/** Starts a server that stands beside the service, and gives a function that stops it. */
export async function listenForHttp(
  server: Server,
  role: string,
  host: string | undefined,
  port: number,
): Promise<() => void> {
  server.maxConnections = MAX_CONNECTIONS;
  server.timeout = SILENCE_MS;
  try {
    await once(server.listen(port, listeningHost(host)), 'listening');
  } catch {
    throw await explainListenFailure(role, listeningHost(host), port);
  }
  // A connection that cannot be accepted is its caller's loss, and no reason to stop serving elements.
  server.on('error', () => undefined);
  return () => server.close().closeAllConnections();
}
