import { hostname } from 'node:os';
import { FeedError, hasCode } from '../errors';
import { aBoolean, aDuration, aName, aPort, aSize, integerIn } from '../util/checks';
import { anAddress, DEFAULT_HOST, explainListenFailure, isLoopback, joinAddress, listeningHost } from './address';
import { pathOf } from './calls';
import { DispatcherService, WorkerService } from './generated/tensorflow/data/service_pb';
import type { Monitor } from './monitor';
import { nativeEnvironment } from './native-network';
import type { Environment, Listener } from './network';
import { isSelfSigned, nameIn } from './security/certificates';
import { CREDENTIAL_CHECKS, type CredentialOptions, type Credentials, credentialsOf } from './security/credentials';

/** Whom a server answers. It presents the same credentials to the servers that it calls. */
export interface GateOptions extends CredentialOptions {
  /** Lets in other users, and allows a `host` other than loopback, with no token or mutual TLS. Whoever reaches it can then run code on the workers. */
  insecure?: boolean;
  /** Lets TensorFlow's client, which sends no token and has no TLS, read registered datasets. It can never register. */
  allowTensorflowReaders?: boolean;
  /** How many connections may have calls open. Default: 10,000. */
  maxConnections?: number;
}

export const GATE_CHECKS = {
  ...CREDENTIAL_CHECKS,
  insecure: aBoolean,
  allowTensorflowReaders: aBoolean,
  maxConnections: aSize,
};

export interface EndpointOptions extends GateOptions {
  /** Default: any free port. */
  port?: number;
  /** The address to listen on. Default: 127.0.0.1. */
  host?: string;
  /** The `host:port` by which others reach this server, if not the one that it listens on. */
  advertise?: string;
  /** A peer that answers no ping for this long is taken for dead. Default: 6000. */
  livenessTimeoutMs?: number;
  /** Serves /metrics, /healthz and /livez on this port of `host`, over plain HTTP. Default: none. */
  metricsPort?: number;
}

export const ENDPOINT_CHECKS = {
  port: aPort,
  host: aName,
  ...GATE_CHECKS,
  advertise: anAddress,
  livenessTimeoutMs: aDuration,
  metricsPort: integerIn(1, 65535),
};

/** Named one by one, so that a method that is added later stays closed. */
const TENSORFLOW_READS = [
  DispatcherService.method.getVersion,
  DispatcherService.method.getDataServiceConfig,
  DispatcherService.method.getDataServiceMetadata,
  DispatcherService.method.disableCompressionAtRuntime,
  DispatcherService.method.getOrCreateJob,
  DispatcherService.method.getOrCreateIteration,
  DispatcherService.method.clientHeartbeat,
  DispatcherService.method.maybeRemoveTask,
  DispatcherService.method.releaseIterationClient,
  WorkerService.method.getElement,
].map(pathOf);

/** A server's own certificate, if it is self-signed, stands for those of its peers too. */
export function serverCredentials(options: CredentialOptions): Credentials {
  const { token, tls } = credentialsOf(options);
  const trustsItself = tls?.ca === undefined && tls?.cert !== undefined && isSelfSigned(tls.cert);
  return { token, tls: trustsItself ? { ...tls, ca: tls.cert } : tls };
}

/** Whether a server may be reached by anyone but its own user. */
export const mayBeExposed = ({ insecure, token, tls }: Credentials): boolean =>
  insecure === true || token !== undefined || tls?.clientCa !== undefined;

/** Gives checked options with their credentials filled in, unless they leave the server open to a network. */
export function secured<T extends EndpointOptions>(options: T, role: string): T & Credentials {
  const { host = DEFAULT_HOST, insecure, allowTensorflowReaders } = options;
  const { token, tls } = serverCredentials(options);
  const refuse = (problem: string): never => {
    throw new FeedError('INVALID_ARGUMENT', `The ${role} ${problem}`);
  };
  if (tls && tls.cert === undefined)
    refuse('needs a certificate to use TLS. Give it as cert and key of the option "tls" (--tls-cert, --tls-key)');
  if (tls && allowTensorflowReaders)
    refuse("cannot use TLS with allowTensorflowReaders, as TensorFlow's client has no TLS. Use a token alone");
  if (!isLoopback(host) && !mayBeExposed({ insecure, token, tls })) {
    refuse(
      `will not listen on ${host}, which is not loopback: whoever reached it could run code on the workers. Give it ` +
        'a token (--token-file, TENSORFEED_TOKEN) or mutual TLS (--tls-client-ca). On a network that you trust, set ' +
        'the option "insecure" (--insecure)',
    );
  }
  return { ...options, token, tls };
}

export function serverEnvironment(options: EndpointOptions): Environment {
  const { livenessTimeoutMs, insecure, allowTensorflowReaders, maxConnections } = options;
  const openMethods = allowTensorflowReaders ? TENSORFLOW_READS : [];
  const credentials = { ...serverCredentials(options), insecure };
  const sameUserOnly = !mayBeExposed(credentials);
  return nativeEnvironment(livenessTimeoutMs, credentials, { openMethods, maxConnections, sameUserOnly });
}

export function publicAddress({ host = DEFAULT_HOST, advertise }: EndpointOptions, port: number): string {
  return advertise ?? joinAddress(host === '0.0.0.0' || host === '::' ? hostname() : host, port);
}

/** Where this machine reaches a server, whatever it advertises. */
export function localAddress({ host = DEFAULT_HOST }: EndpointOptions, port: number): string {
  return joinAddress(host === '0.0.0.0' || host === '::' ? DEFAULT_HOST : host, port);
}

/** For calls to a server at its `localAddress`, which its certificate need not name. */
export function localCredentials(options: CredentialOptions): Credentials {
  const { token, tls } = serverCredentials(options);
  return { token, tls: tls && { ...tls, serverName: nameIn(tls.cert ?? '') } };
}

/** Calls `listen` with the address to listen on, and explains why if that fails. */
export async function listenAt(
  options: EndpointOptions,
  role: string,
  listen: (address: string) => Listener,
): Promise<Listener> {
  const { host = DEFAULT_HOST, port = 0 } = secured(options, role);
  try {
    return listen(joinAddress(listeningHost(host), port));
  } catch (error) {
    throw hasCode(error, 'UNAVAILABLE') ? await explainListenFailure(role, host, port) : error;
  }
}

/** Opens the metrics port, if there is one, and gives a function that closes it. */
export async function listenForScrapes(options: EndpointOptions, monitor: Monitor): Promise<() => void> {
  const { host, metricsPort } = options;
  if (metricsPort === undefined) return () => undefined;
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- Other servers start sooner without prom-client.
  const { serveMetrics } = require('./metrics-server') as typeof import('./metrics-server');
  return serveMetrics(monitor, host, metricsPort);
}

/** A server that runs on the current thread. */
export interface RunningServer {
  port: number;
  stop(): void | Promise<void>;
  /** Resolves if it has had to stop by itself. */
  failure?: Promise<FeedError>;
}
