import { BlockList, createServer, isIP } from 'node:net';
import { FeedError, invalid, messageOf } from '../errors';

const ADDRESS = /^(?:(\w+):\/\/)?(\[[\da-fA-F:.]+\]|[\w.-]+):(\d{1,5})\/?$/;

/** Checks `host:port` or `grpc://host:port`, and gives `host:port`. */
export function anAddress(value: unknown, subject: string): string {
  const match = typeof value === 'string' ? ADDRESS.exec(value) : null;
  const [, scheme = 'grpc', host = '', port = ''] = match ?? [];
  if (scheme === 'grpcs')
    throw new FeedError('INVALID_ARGUMENT', `Expected no grpcs:// in ${subject}. The option "tls" turns TLS on`);
  if (scheme !== 'grpc' || Number(port) < 1 || Number(port) > 65535)
    throw invalid('host:port or grpc://host:port', subject, value);
  return `${host}:${port}`;
}

export const asksForTls = (target: string): boolean => target.startsWith('grpcs://');
export const withoutScheme = (target: string): string => target.replace(/^grpcs:\/\//, '');

/** Like `anAddress`, but it also takes `grpcs://host:port`, and keeps that scheme. */
export function aTarget(value: unknown, subject: string): string {
  if (typeof value !== 'string' || !asksForTls(value)) return anAddress(value, subject);
  return `grpcs://${anAddress(value.replace('grpcs', 'grpc'), subject)}`;
}

/** The parts of `host:port`, whose port may be 0 here. */
export function splitAddress(address: string, subject: string): { host: string; port: number } {
  const [, , host = '', port = ''] = ADDRESS.exec(address) ?? [];
  anAddress(port === '0' ? address.replace(/0(\/?)$/, '1$1') : address, subject);
  return { host: host.replace(/^\[|\]$/g, ''), port: Number(port) };
}

export function joinAddress(host: string, port: number): string {
  return isIP(host) === 6 ? `[${host}]:${port}` : `${host}:${port}`;
}

export const DEFAULT_HOST = '127.0.0.1';

/** gRPC counts a name as bound if any of its addresses is, which would hide a port in use. */
export const listeningHost = (host = DEFAULT_HOST): string => (host === 'localhost' ? DEFAULT_HOST : host);

export function isLoopback(host: string): boolean {
  const loopback = new BlockList();
  loopback.addSubnet('127.0.0.0', 8);
  loopback.addAddress('::1', 'ipv6');
  return host === 'localhost' || (isIP(host) !== 0 && loopback.check(host, isIP(host) === 6 ? 'ipv6' : 'ipv4'));
}

/** gRPC does not say why it could not listen, so this asks the system. */
export async function explainListenFailure(role: string, host: string, port: number): Promise<FeedError> {
  const cause = await new Promise<NodeJS.ErrnoException | undefined>((resolve) => {
    const probe = createServer().once('error', resolve);
    probe.listen(port, host, () => probe.close(() => resolve(undefined)));
  });
  const inUse = !cause || cause.code === 'EADDRINUSE';
  const reason = inUse ? 'the port is in use. Choose another, or 0 for any free port' : messageOf(cause);
  return new FeedError('UNAVAILABLE', `The ${role} could not listen on ${joinAddress(host, port)}: ${reason}`, {
    cause,
  });
}
