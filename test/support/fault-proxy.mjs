// An HTTP proxy on a thread of its own, as a source holds the thread that builds it.
import { once } from 'node:events';
import { Agent, createServer, request } from 'node:http';
import { setTimeout as delay } from 'node:timers/promises';
import { onThread, serveCalls } from './on-thread.mjs';

/** Each gets the request, the answer to it, and a function that gives the real answer. */
const FAULTS = {
  throttle: (_, response) => response.writeHead(429, { 'retry-after': '0' }).end(),
  'slow down': (_, response) => response.writeHead(503).end('<Error><Code>SlowDown</Code></Error>'),
  fail: (_, response) => response.writeHead(500).end(),
  reset: (incoming) => incoming.socket.resetAndDestroy(),
  stall: () => undefined,
  async 'stall in the body'(_, response, forward) {
    const answer = await forward();
    const body = Buffer.concat(await answer.toArray());
    response.writeHead(answer.statusCode, answer.headers).write(body.subarray(0, body.length / 2));
  },
  async 'short body'(incoming, response, forward) {
    const answer = await forward();
    const body = Buffer.concat(await answer.toArray());
    response
      .writeHead(answer.statusCode, answer.headers)
      .write(body.subarray(0, body.length / 3), () => incoming.socket.destroy());
  },
  /** A proxy on the way may end such a body cleanly. */
  async 'short body with no length'(incoming, response, forward) {
    const answer = await forward();
    const { 'content-length': _, ...headers } = answer.headers;
    const body = Buffer.concat(await answer.toArray());
    if (answer.statusCode === 206) response.writeHead(206, headers).end(body.subarray(0, body.length / 3));
    else response.writeHead(answer.statusCode, answer.headers).end(body);
  },
};

export const FAULT_NAMES = Object.keys(FAULTS);

/**
 * `set({ faults, every, delayMs })` gives every so many requests the next of some faults. With `delayedFromBytes`, only
 * larger uploads are delayed. `take()` gives the requests
 * since it was last called.
 */
export const startFaultProxy = (target) => onThread(import.meta.url, target);

await serveCalls(import.meta.url, async (target) => {
  const [log, agent] = [[], new Agent({ keepAlive: true })];
  let [settings, count] = [{}, 0];
  const server = createServer(async (incoming, response) => {
    const { faults = [], every = 1, delayMs = 0, delayedFromBytes = 0 } = settings;
    const fault = ++count % every === 0 ? faults[(count / every) % faults.length] : undefined;
    const entry = { method: incoming.method, url: incoming.url, fault, bytes: 0 };
    log.push(entry);
    if (delayMs > 0 && (incoming.headers['content-length'] ?? 0) >= delayedFromBytes) await delay(delayMs);
    const forward = async () => {
      const outgoing = request(target, {
        path: incoming.url,
        method: incoming.method,
        headers: incoming.headers,
        agent,
      });
      const [answer] = await once(incoming.pipe(outgoing.on('error', () => response.destroy())), 'response');
      if (incoming.method === 'GET') entry.bytes = Number(answer.headers['content-length'] ?? 0);
      return answer;
    };
    const pass = async () => {
      const answer = await forward();
      answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    };
    await Promise.resolve((FAULTS[fault] ?? pass)(incoming, response, forward)).catch(() => response.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    endpoint: `http://127.0.0.1:${server.address().port}`,
    set: (given) => void ([settings, count] = [given, 0]),
    take: () => log.splice(0),
  };
});
