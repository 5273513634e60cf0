// Loaded only by a dispatcher that has a dashboardPort.
import { readFileSync } from 'node:fs';
import { createServer, type IncomingMessage, type RequestListener } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { messageOf } from '../../errors';
import { joinAddress, splitAddress } from '../../rpc/address';
import { type EndpointOptions, publicAddress, serverCredentials } from '../../rpc/endpoint';
import { listenForHttp } from '../../rpc/http';
import { Gate } from './gate';
import type { ServiceView } from './view';

const FOLDER = join(__dirname, '../../dashboard');
const FILES = [
  ['/', 'index.html', 'text/html'],
  ['/page.mjs', 'page.mjs', 'text/javascript'],
  ['/page.css', 'page.css', 'text/css'],
] as const;
/** However many people watch, the figures are gathered no more often. */
const FRESH_MS = 500;

const HEADERS = {
  'content-security-policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  'cross-origin-resource-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'no-referrer',
  'cache-control': 'no-store',
  allow: 'GET, HEAD',
};

type Answer = [status: number, body: string | Buffer, type?: string];

function answerer(gate: Gate, view: () => ServiceView): (request: IncomingMessage) => Answer {
  const files = new Map<string, Answer>(
    FILES.map(([path, name, type]) => [path, [200, readFileSync(join(FOLDER, name)), type]]),
  );
  let figures = { at: -Infinity, json: '' };
  return (request) => {
    const refusal = gate.refusalOf(request);
    if (refusal) return refusal;
    if (request.method !== 'GET' && request.method !== 'HEAD') return [405, 'The status page is read-only'];
    const [path] = (request.url ?? '').split('?');
    if (path !== '/status.json') return files.get(path) ?? [404, 'The status page is at /'];
    const unknown = gate.refusalOfToken(request);
    if (unknown) return unknown;
    if (performance.now() - figures.at >= FRESH_MS) figures = { at: performance.now(), json: JSON.stringify(view()) };
    return [200, figures.json, 'application/json'];
  };
}

/** Serves the status page, and gives its address. */
export async function serveDashboard(
  options: EndpointOptions,
  port: number,
  view: () => ServiceView,
): Promise<{ url: string; stop: () => void }> {
  const answerTo = answerer(new Gate(options), view);
  const listener: RequestListener = (request, response) => {
    let answer: Answer;
    try {
      answer = answerTo(request);
    } catch (error) {
      answer = [500, messageOf(error)];
    }
    const [status, body, type = 'text/plain'] = answer;
    response.writeHead(status, { ...HEADERS, 'content-type': `${type}; charset=utf-8` }).end(body);
  };
  const { tls } = serverCredentials(options);
  const mutual = tls?.clientCa === undefined ? {} : { ca: tls.clientCa, requestCert: true };
  const server = tls
    ? createTlsServer({ cert: tls.cert, key: tls.key, handshakeTimeout: 10_000, ...mutual }, listener)
    : createServer(listener);
  const stop = await listenForHttp(server, 'status page', options.host, port);
  const { host } = splitAddress(publicAddress(options, 1), 'option "advertise"');
  return { url: `${tls ? 'https' : 'http'}://${joinAddress(host, (server.address() as AddressInfo).port)}/`, stop };
}
