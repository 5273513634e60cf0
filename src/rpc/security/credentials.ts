import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { FeedError, messageOf } from '../../errors';
import type { Check } from '../../util/checks';
import { asksForTls, withoutScheme } from '../address';
import { aTls, type Tls, type TlsOptions } from './certificates';

export interface CredentialOptions {
  /** The secret that all servers and readers of a service share. Default: from TENSORFEED_TOKEN_FILE or TENSORFEED_TOKEN. */
  token?: string;
  /** Encrypts, and checks servers' certificates. `true`, which grpcs:// implies, takes the files from TENSORFEED_TLS_*. */
  tls?: boolean | TlsOptions;
}

/** What one side presents and trusts. It is never logged, stored or put in a graph. */
export interface Credentials {
  token?: string;
  tls?: Tls;
  /** This side may call the servers of other users with no credentials. */
  insecure?: boolean;
}

/** It must fit in a header, and its errors must not show it. */
export const aToken: Check<string> = (value, subject) => {
  if (typeof value === 'string' && /^[!-~]{1,4096}$/.test(value)) return value;
  throw new FeedError('INVALID_ARGUMENT', `Expected 1 to 4096 ASCII characters, with no spaces, for ${subject}`);
};

export const CREDENTIAL_CHECKS = { token: aToken, tls: aTls };

const PRIVATE_TOKEN = 'same-user-';

/** For servers that a process starts for itself. It is never sent to another user's. */
export const newToken = (): string => PRIVATE_TOKEN + randomBytes(32).toString('hex');

export const isPrivateToken = (token: string): boolean => token.startsWith(PRIVATE_TOKEN);

/** Whether calls may go to a server that another user runs on this machine. */
export function mayCallOthers({ insecure, token, tls }: Credentials): boolean {
  if (token !== undefined) return !isPrivateToken(token);
  return insecure === true || tls !== undefined || /^(true|yes|on|1)$/i.test(process.env.TENSORFEED_INSECURE ?? '');
}

export function readToken(file: string, subject: string): string {
  let text: string;
  try {
    text = readFileSync(file, 'utf8');
  } catch (cause) {
    // The path is left out, in case it is the token itself.
    const reason = (cause as NodeJS.ErrnoException).code ?? messageOf(cause);
    throw new FeedError('INVALID_ARGUMENT', `Could not read the file that ${subject} names (${reason})`);
  }
  return aToken(text.trim(), `the token in the file that ${subject} names`);
}

function tokenInEnvironment(): string | undefined {
  const { TENSORFEED_TOKEN_FILE: file, TENSORFEED_TOKEN: token } = process.env;
  if (file) return readToken(file, 'TENSORFEED_TOKEN_FILE');
  return token ? aToken(token.trim(), 'TENSORFEED_TOKEN') : undefined;
}

function tlsInEnvironment(): Tls {
  const variable = (name: string): string | undefined => process.env[`TENSORFEED_TLS_${name}`] || undefined;
  const [ca, cert, key, clientCa, serverName] = ['CA', 'CERT', 'KEY', 'CLIENT_CA', 'SERVER_NAME'].map(variable);
  return aTls({ ca, cert, key, clientCa, serverName }, 'the TENSORFEED_TLS_* variables') as Tls;
}

/** Fills checked options in from the environment. */
export function credentialsOf({ token = tokenInEnvironment(), tls }: CredentialOptions = {}): Credentials {
  const given = tls === true ? tlsInEnvironment() : ((tls || undefined) as Tls | undefined);
  return { token, tls: given && { ...given, ca: given.ca ?? given.clientCa } };
}

/** Checked options, with TLS on if `target`, which `aTarget` gave, asks for it. */
export function optionsFor<T extends CredentialOptions>(target: string, options: T): T {
  return asksForTls(target) && !options.tls ? { ...options, tls: true } : options;
}

/** `target` is what `aTarget` gave. */
export function connectionTo(
  target: string,
  options: CredentialOptions,
): { address: string; credentials: Credentials } {
  return { address: withoutScheme(target), credentials: credentialsOf(optionsFor(target, options)) };
}

export const targetOf = (address: string, { tls }: CredentialOptions): string =>
  `${tls ? 'grpcs' : 'grpc'}://${address}`;
