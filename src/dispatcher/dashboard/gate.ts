// The status page lets in those whom the service lets in.
import { createHash, timingSafeEqual, X509Certificate } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { isIP } from 'node:net';
import { hostname } from 'node:os';
import { native } from '../../native/addon';
import { splitAddress } from '../../rpc/address';
import { type EndpointOptions, mayBeExposed, serverCredentials } from '../../rpc/endpoint';
import { isPrivateToken } from '../../rpc/security/credentials';

export type Refusal = [status: number, reason: string];

const digestOf = (text: string): Buffer => createHash('sha256').update(text).digest();

export class Gate {
  readonly #token: Buffer | undefined;
  readonly #sameUserOnly: boolean;
  readonly #names: Set<string>;
  readonly #certificate: X509Certificate | undefined;

  constructor(options: EndpointOptions) {
    const { token, tls } = serverCredentials(options);
    // No one knows the token that a process has made for its own servers.
    const isPrivate = token !== undefined && isPrivateToken(token);
    this.#token = token === undefined || isPrivate ? undefined : digestOf(`Bearer ${token}`);
    this.#sameUserOnly = isPrivate || !mayBeExposed({ token, tls, insecure: options.insecure });
    const advertised = options.advertise && splitAddress(options.advertise, 'option "advertise"').host;
    const names = ['localhost', hostname(), options.host, advertised];
    this.#names = new Set(names.flatMap((name) => name?.toLowerCase() ?? []));
    this.#certificate = tls?.cert === undefined ? undefined : new X509Certificate(tls.cert);
  }

  /** For any request. A client's certificate has been checked by then. */
  refusalOf({ headers, socket }: IncomingMessage): Refusal | undefined {
    if (!this.#isOwnName(headers.host ?? '')) {
      const fix = 'Use its IP address, or start the dispatcher with --advertise and this name';
      return [421, `The status page does not answer to this host name. ${fix}`];
    }
    if (!this.#sameUserOnly) return undefined;
    const { fd } = (socket as unknown as { _handle: { fd: number } })._handle;
    if (native.isOwnUser(fd)) return undefined;
    return [403, 'This service has no credentials to share, so its status page lets in only the user who started it'];
  }

  /** For the figures. The page itself has none, and asks for the token. */
  refusalOfToken({ headers }: IncomingMessage): Refusal | undefined {
    if (!this.#token || timingSafeEqual(this.#token, digestOf(headers.authorization ?? ''))) return undefined;
    return [401, headers.authorization === undefined ? 'A token is required' : 'The token is wrong'];
  }

  /** A web site could point a name of its own at this machine, and then read the page through its visitor's browser. */
  #isOwnName(header: string): boolean {
    const name = /^(\[[\da-f:.]+\]|[\w.-]+)(?::\d+)?$/.exec(header.toLowerCase())?.[1].replace(/[[\]]/g, '');
    if (name === undefined) return false;
    return isIP(name) !== 0 || this.#names.has(name) || this.#certificate?.checkHost(name) !== undefined;
  }
}
