import type { DispatcherLocator } from '../rpc/dispatcher-locator';
import type { Credentials } from '../rpc/security/credentials';

/** The part of a service's options that is not data. Only the address travels, and which kinds of credentials it needs. */
export interface ServiceLink {
  /** Gives `host:port`. `signal` gives up the wait for a resolver. */
  resolve(signal?: AbortSignal): Promise<string>;
  /** For a service that can move, once `resolve` has found it. */
  readonly locator?: DispatcherLocator;
  /** Default: those of the server that reads the service. A function, so that printing an iterator shows no secret. */
  credentials?: () => Credentials;
  signal?: AbortSignal;
  onNotice?: (message: string) => void;
}
