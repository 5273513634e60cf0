import { createPrivateKey, X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type * as NodeTls from 'node:tls';
import { FeedError, messageOf } from '../../errors';
import { aName, type Check, checkOptions, isPlainObject } from '../../util/checks';

/** Each certificate or key is PEM, as text or bytes, or the path of a PEM file. */
export interface TlsOptions {
  /** The authorities that servers' certificates must come from. Default: `clientCa`, or else the system's. */
  ca?: string | Uint8Array;
  /** This side's certificate, followed by its chain. A server needs one, and so does a client under mutual TLS. */
  cert?: string | Uint8Array;
  /** That certificate's private key, with no passphrase. */
  key?: string | Uint8Array;
  /** On a server, turns mutual TLS on: callers need a certificate from one of these authorities. */
  clientCa?: string | Uint8Array;
  /** The name to expect in every server's certificate. Default: the host of the address that is called. */
  serverName?: string;
}

/** TlsOptions with the files read. */
export type Tls = { [K in keyof TlsOptions]: string };

const PEM_START = '-----BEGIN ';
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

// No error here shows the value, which may be a key.
const refuse = (message: string): FeedError => new FeedError('INVALID_ARGUMENT', message);

function pemOf(value: unknown, subject: string): string {
  if (value instanceof Uint8Array) return Buffer.from(value).toString('utf8');
  if (typeof value !== 'string' || value === '') throw refuse(`Expected PEM or the path of a PEM file for ${subject}`);
  if (value.includes(PEM_START)) return value;
  try {
    return readFileSync(value, 'utf8');
  } catch (cause) {
    const file = /\.\w{2,4}$/.test(value) ? value : 'the file';
    throw refuse(`Could not read ${file} for ${subject} (${(cause as NodeJS.ErrnoException).code ?? 'no such file'})`);
  }
}

export const someCertificates: Check<string> = (value, subject) => {
  const blocks = pemOf(value, subject).match(CERTIFICATE) ?? [];
  try {
    if (blocks.map((block) => new X509Certificate(block)).length > 0) return `${blocks.join('\n')}\n`;
  } catch (cause) {
    throw refuse(`A certificate in ${subject} is damaged: ${messageOf(cause)}`);
  }
  throw refuse(`Expected certificates in PEM for ${subject}, and found none`);
};

export const aKey: Check<string> = (value, subject) => {
  const pem = pemOf(value, subject);
  try {
    // Without a passphrase, OpenSSL would ask for one on the terminal.
    createPrivateKey({ key: pem, passphrase: '' });
    return pem;
  } catch {
    throw refuse(`Expected a private key in PEM, with no passphrase, for ${subject}`);
  }
};

/** Follows "The certificate", unless it is valid now. */
export function whyOutOfDate({ validFrom, validTo }: X509Certificate): string | undefined {
  const [from, to] = [new Date(validFrom), new Date(validTo)];
  if (Date.now() > to.getTime()) return `expired on ${to.toISOString()}. Renew it`;
  if (Date.now() < from.getTime()) return `is not valid until ${from.toISOString()}. Check this machine's clock`;
  return undefined;
}

/** gRPC's OpenSSL asks for as much, and would not say why it cannot listen or connect. */
function checkStrength(cert: string, key: string, subject: string): void {
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- Most programs start sooner without it.
  const { createSecureContext } = require('node:tls') as typeof NodeTls;
  try {
    createSecureContext({ cert, key, ciphers: 'DEFAULT@SECLEVEL=2' });
  } catch (cause) {
    const fix = 'Use an elliptic curve or RSA of 2048 bits or more, and SHA-256';
    throw refuse(`The certificate in ${subject} is too weak (${messageOf(cause)}). ${fix}`);
  }
}

const TLS_CHECKS = {
  ca: someCertificates,
  cert: someCertificates,
  key: aKey,
  clientCa: someCertificates,
  serverName: aName,
};

export const aTls: Check<boolean | Tls> = (value, subject) => {
  if (typeof value === 'boolean') return value;
  if (!isPlainObject(value)) throw refuse(`Expected true, or an object such as { ca }, for ${subject}`);
  const tls = checkOptions(value, subject, TLS_CHECKS);
  const { cert, key } = tls;
  if (cert === undefined && key === undefined) return tls;
  if (cert === undefined || key === undefined)
    throw refuse(`Expected both a cert and its key (--tls-cert, --tls-key) for ${subject}, or neither`);
  const own = new X509Certificate(cert);
  if (!own.checkPrivateKey(createPrivateKey(key))) throw refuse(`The key in ${subject} is not that of its certificate`);
  const problem = whyOutOfDate(own);
  if (problem) throw refuse(`The certificate in ${subject} ${problem}`);
  checkStrength(cert, key, subject);
  return tls;
};

export function isSelfSigned(cert: string): boolean {
  const own = new X509Certificate(cert);
  return own.verify(own.publicKey);
}

/** One of the names that a certificate is good for. */
export function nameIn(cert: string): string | undefined {
  const { subjectAltName = '', subject } = new X509Certificate(cert);
  const match = /(?:DNS|IP Address):([^,]+)/.exec(subjectAltName) ?? /^CN=(.+)$/m.exec(subject);
  return match?.[1].replace('*', 'any');
}
