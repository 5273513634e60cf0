import { hostname } from 'node:os';
import { FeedError, hasCode } from '../errors';
import { aBoolean, aDuration, aName, aPort } from '../util/checks';
import { anAddress, explainListenFailure, isLoopback, joinAddress } from './address';
import type { Listener } from './network';

export interface EndpointOptions {
  /** Default: any free port. */
  port?: number;
  /** The address to listen on. Default: 127.0.0.1. */
  host?: string;
  /** Allows a `host` other than loopback. Whoever can reach the service can then run code on its workers. */
  insecure?: boolean;
  /** The `host:port` by which others reach this server, if not the one that it listens on. */
  advertise?: string;
  /** A peer that answers no ping for this long is taken for dead. Default: 6000. */
  livenessTimeoutMs?: number;
}

export const ENDPOINT_CHECKS = {
  port: aPort,
  host: aName,
  insecure: aBoolean,
  advertise: anAddress,
  livenessTimeoutMs: aDuration,
};

const DEFAULT_HOST = '127.0.0.1';

export function checkExposure({ host = DEFAULT_HOST, insecure }: EndpointOptions, role: string): void {
  if (insecure || isLoopback(host)) return;
  throw new FeedError(
    'INVALID_ARGUMENT',
    `The ${role} will not listen on ${host}, which is not loopback: whoever reached it could run code on the workers. ` +
      'On a network that you trust, set the option "insecure" (--insecure)',
  );
}

export function publicAddress({ host = DEFAULT_HOST, advertise }: EndpointOptions, port: number): string {
  return advertise ?? joinAddress(host === '0.0.0.0' || host === '::' ? hostname() : host, port);
}

/** Where this machine reaches a server, whatever it advertises. */
export function localAddress({ host = DEFAULT_HOST }: EndpointOptions, port: number): string {
  return joinAddress(host === '0.0.0.0' || host === '::' ? DEFAULT_HOST : host, port);
}

/** Calls `listen` with the address to listen on, and explains why if that fails. */
export async function listenAt(
  options: EndpointOptions,
  role: string,
  listen: (address: string) => Listener,
): Promise<Listener> {
  const { host = DEFAULT_HOST, port = 0 } = options;
  try {
    // gRPC counts a name as bound if any of its addresses is, which would hide a port in use.
    return listen(joinAddress(host === 'localhost' ? DEFAULT_HOST : host, port));
  } catch (error) {
    throw hasCode(error, 'UNAVAILABLE') ? await explainListenFailure(role, host, port) : error;
  }
}

/** A server that runs on the current thread. */
export interface RunningServer {
  port: number;
  stop(): void | Promise<void>;
}
