import { once } from 'node:events';
import * as http from 'node:http';
import * as https from 'node:https';
import type { Readable } from 'node:stream';
import { json } from 'node:stream/consumers';
import { FeedError } from '../../errors';
import type { StoredObject } from '../messages';
import { type Attempt, REPLACED, StatusError } from './store';

const MAX_REDIRECTS = 10;

export interface HttpRequest {
  method?: string;
  headers?: Record<string, string>;
  body?: Readable;
  /** Statuses beside 2xx that are an answer. */
  accepts?: number[];
}

export type Response = http.IncomingMessage & { finalUrl: string };

async function send(url: URL, { method, headers, body }: HttpRequest, attempt: Attempt): Promise<http.IncomingMessage> {
  const { signal, onProgress } = attempt;
  const outgoing = (url.protocol === 'https:' ? https : http).request(url, { method, headers, signal });
  // Once the answer has begun, its stream reports the failure.
  outgoing.on('error', () => undefined).on('close', () => body?.destroy());
  body?.on('error', (error) => outgoing.destroy(error));
  if (body) body.on('data', () => onProgress()).pipe(outgoing);
  else outgoing.end();
  const [response] = (await once(outgoing, 'response')) as [http.IncomingMessage];
  return response.on('error', () => undefined);
}

/** Follows redirects, and takes credentials to no other origin. It is not fetch(), which would unpack a stored gzip. */
export async function request(address: string, options: HttpRequest, attempt: Attempt): Promise<Response> {
  let [url, { headers }] = [new URL(address), options];
  for (let redirects = 0; ; redirects++) {
    const response = await send(url, { ...options, headers }, attempt);
    const { statusCode: status = 0, statusMessage, headers: answered } = response;
    if ((status >= 200 && status < 300) || options.accepts?.includes(status))
      return Object.assign(response, { finalUrl: url.href });
    response.resume();
    if (status >= 400 || answered.location === undefined || options.body)
      throw new StatusError(status, statusMessage, 1000 * Number(answered['retry-after']) || 0);
    const next = new URL(answered.location, url);
    if (redirects === MAX_REDIRECTS || !/^https?:$/.test(next.protocol))
      throw new FeedError('FAILED_PRECONDITION', `its redirects lead nowhere, at last to ${next.href}. Check the URL`);
    if (!attempt.allows(next.href))
      throw new FeedError(
        'PERMISSION_DENIED',
        `it redirects to ${next.href}, which is not inside this server's dataRoot (--data-root)`,
      );
    if (next.origin !== url.origin)
      headers = Object.fromEntries(Object.entries(headers ?? {}).filter(([name]) => name !== 'authorization'));
    url = next;
  }
}

export async function requestJson(
  address: string,
  headers: HttpRequest['headers'],
  attempt: Attempt,
): Promise<[body: unknown, response: Response]> {
  const response = await request(address, { headers }, attempt);
  return [await json(response), response];
}

function withoutRanges(): FeedError {
  return new FeedError(
    'FAILED_PRECONDITION',
    'the server does not answer requests for a range of bytes. Put the file on one that does, such as nginx or an ' +
      'object store, or download it',
  );
}

/** Throws unless a Content-Range header begins at `start` of this very object. A whole body has none. */
export function checkRange(header: string | undefined, { bytes }: StoredObject, start: number): void {
  const [, first, total] = /^bytes (\d+)-\d+\/(\d+)$/.exec(header ?? '') ?? [];
  if (header === undefined || Number(first) !== start) throw withoutRanges();
  if (Number(total) !== bytes) throw new StatusError(REPLACED);
}

export const rangeHeader = (start: number, end: number): string => `bytes=${start}-${end - 1}`;

export async function requestRange(
  address: string,
  headers: HttpRequest['headers'],
  [object, start, end]: [StoredObject, number, number],
  attempt: Attempt,
): Promise<Response> {
  const response = await request(address, { headers: { ...headers, range: rangeHeader(start, end) } }, attempt);
  // A server may answer a request for everything as if it had no range.
  const isWhole = response.statusCode === 200 && start === 0;
  if (!(isWhole && Number(response.headers['content-length']) === object.bytes))
    checkRange(response.headers['content-range'], object, start);
  return response;
}

/** Asks for the first byte, as a signed URL is good for GET alone. */
export async function requestSize(
  address: string,
  headers: HttpRequest['headers'],
  attempt: Attempt,
): Promise<[bytes: number, response: Response]> {
  const response = await request(
    address,
    { headers: { ...headers, range: rangeHeader(0, 1) }, accepts: [416] },
    attempt,
  );
  const { 'content-range': range = '', 'content-length': length } = response.headers;
  const isEmpty = response.statusCode === 416 || length === '0';
  const bytes = isEmpty ? 0 : length === '1' && range === '' ? 1 : Number(/\/(\d+)$/.exec(range)?.[1]);
  if (Number.isNaN(bytes)) throw withoutRanges();
  response.resume();
  return [bytes, response];
}
