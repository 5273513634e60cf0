import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';

/** Idle time that may be made up for, since timers fire late. */
const BURST_MS = 5;

/** A role: forwards connections to a loopback port, and holds all replies together to one rate. Gives its own port. */
export async function proxy({ port, mbPerS }) {
  let freeAt = 0;
  async function* throttle(chunks) {
    for await (const chunk of chunks) {
      freeAt = Math.max(freeAt, performance.now() - BURST_MS) + chunk.length / (mbPerS * 1000);
      const wait = freeAt - performance.now();
      if (wait > 1) await sleep(wait);
      yield chunk;
    }
  }
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ host: '127.0.0.1', port, noDelay: true });
    const close = () => [client, upstream].forEach((socket) => socket.destroy());
    pipeline(client, upstream, close);
    pipeline(upstream, throttle, client, close);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server.address().port;
}
