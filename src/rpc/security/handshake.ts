import { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import type * as NodeTls from 'node:tls';
import { FeedError } from '../../errors';
import { splitAddress } from '../address';
import { type Tls, whyOutOfDate } from './certificates';

const PROBE_TIMEOUT_MS = 3000;
const NOT_CONNECTED = /^failed to connect to all addresses/;
const NO_ONE_THERE = /refused|timed out|timeout|deadline|unreachable|no route/i;
const DISTRUSTED = /certificate verify failed|CERTIFICATE_VERIFY_FAILED|is not in peer certificate/;

/** How far a TLS connection got. */
interface Probe {
  ending: 'served' | 'dropped' | 'plain' | 'denied' | 'failed';
  certificate?: X509Certificate;
  /** Why this side does not trust the certificate, as a code of Node's. */
  distrust?: string;
}

function probe(address: string, { ca, cert, key, serverName }: Tls): Promise<Probe> {
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- Only a failure needs it.
  const { connect, checkServerIdentity } = require('node:tls') as typeof NodeTls;
  const { host, port } = splitAddress(address, 'the address');
  const name = serverName ?? host;
  return new Promise((resolve) => {
    const seen: Omit<Probe, 'ending'> = {};
    // Nothing is sent on this connection, so it may look at a server that it does not trust.
    const socket = connect({
      ...{ host, port, ca, cert, key, rejectUnauthorized: false, ALPNProtocols: ['h2'] },
      servername: isIP(name) ? undefined : name,
      checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
    }).unref();
    const end = (ending: Probe['ending']): void => {
      resolve({ ...seen, ending });
      socket.destroy();
    };
    const broken = (): void => end(seen.certificate ? 'dropped' : 'failed');
    socket.setTimeout(PROBE_TIMEOUT_MS, () => end('failed'));
    socket.on('secureConnect', () => {
      seen.certificate = socket.getPeerX509Certificate();
      seen.distrust = socket.authorized ? undefined : String(socket.authorizationError);
    });
    // An HTTP/2 server that accepts a connection speaks first.
    socket.on('data', () => end('served'));
    socket.on('error', ({ message }: Error) => {
      if (/wrong version number|packet length/.test(message)) end('plain');
      else if (/alert access denied/.test(message)) end('denied');
      else broken();
    });
    socket.on('close', broken);
  });
}

function whyDistrusted(address: string, tls: Tls, { certificate, distrust }: Probe): string {
  const subject = `The certificate of the server at ${address}`;
  if (!certificate) return `${subject} is not trusted. Check its authority, dates and names`;
  const dates = whyOutOfDate(certificate);
  if (dates) return `${subject} ${dates}`;
  if (distrust === undefined || distrust === 'ERR_TLS_CERT_ALTNAME_INVALID') {
    const name = tls.serverName ?? splitAddress(address, 'the address').host;
    return (
      `${subject} is for ${certificate.subjectAltName ?? certificate.subject}, and not for ${name}. Add that name to ` +
      'it, or give one that it has as serverName of the option "tls" (--tls-server-name)'
    );
  }
  const issuer = certificate.issuer.replaceAll('\n', ', ');
  if (distrust === 'CERT_HAS_EXPIRED') return `${subject} comes from a CA (${issuer}) that has expired. Renew it`;
  return (
    `${subject} comes from a CA (${issuer}) that this side does not trust (${distrust}). Give that CA's certificate ` +
    'as ca of the option "tls" (--tls-ca)'
  );
}

async function findCause(address: string, tls: Tls | undefined, failure: string): Promise<string | undefined> {
  const first = await probe(address, tls ?? {});
  if (tls && first.ending === 'denied') {
    return (
      `The server at ${address} lets in only its own user, as TLS alone does not say who is calling. Give the service ` +
      'a token (--token-file, TENSORFEED_TOKEN) or mutual TLS (--tls-client-ca)'
    );
  }
  if (!tls) {
    const advice = 'Write its address as grpcs://, or set the option "tls" (--tls-ca)';
    return first.certificate && `The server at ${address} speaks only TLS. ${advice}`;
  }
  if (DISTRUSTED.test(failure)) return whyDistrusted(address, tls, first);
  if (first.ending === 'plain')
    return `The server at ${address} does not speak TLS. Give it a certificate, or use grpc:// and no option "tls"`;
  if (tls.cert === undefined || first.ending === 'served') return undefined;
  // A server hangs up on a certificate as it does when it dies, so that must be seen on both sides of a success.
  if ((await probe(address, { ...tls, cert: undefined, key: undefined })).ending !== 'served') return undefined;
  if ((await probe(address, tls)).ending === 'served') return undefined;
  const reason =
    whyOutOfDate(new X509Certificate(tls.cert)) ??
    "must come from a CA in the server's clientCa (--tls-client-ca), and allow client authentication";
  return `The server at ${address} refused this side's certificate, which ${reason}`;
}

/** The calls on one connection fail together, and share one inquiry. */
const inquiries = new Map<string, Promise<FeedError | undefined>>();

/**
 * gRPC reports a failed handshake as it does an absent server, which callers wait for. If someone did answer, this
 * connects again by itself, and resolves with the cause if it is one that waiting will not mend.
 */
export function inquire(
  address: string,
  tls: Tls | undefined,
  failure: string,
): Promise<FeedError | undefined> | undefined {
  if (!NOT_CONNECTED.test(failure) || (NO_ONE_THERE.test(failure) && !DISTRUSTED.test(failure))) return undefined;
  const key = JSON.stringify([address, tls?.ca, tls?.cert, tls?.serverName, tls === undefined]);
  const inquiry =
    inquiries.get(key) ??
    findCause(address, tls, failure)
      .then(
        (cause) => (cause === undefined ? undefined : new FeedError('UNAUTHENTICATED', cause)),
        () => undefined,
      )
      .finally(() => inquiries.delete(key));
  inquiries.set(key, inquiry);
  return inquiry;
}
