// The ceiling for large elements: the same bytes over a bare socket, with no framing, into one reused buffer.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { checkNoise, noise, VARIANTS } from './noise.mjs';
import { peaks } from './proc.mjs';
import { together } from './timing.mjs';

export async function send({ host, megabytes }) {
  const elements = Array.from({ length: VARIANTS }, (_, seed) => new Uint8Array(noise(seed, megabytes).buffer));
  const server = createServer((socket) => {
    let position = 0;
    const write = (error) => error || socket.write(elements[position++ % VARIANTS], write);
    // The reader ends the stream by leaving.
    socket.on('error', () => socket.destroy());
    write();
  });
  await once(server.listen(0, host), 'listening');
  return server.address().port;
}

export function receive({ host, port, senderPid, megabytes, seconds }) {
  const bytes = new Uint8Array(megabytes * 1e6);
  const data = new Float32Array(bytes.buffer);
  let [filled, position] = [0, 0];
  let warmUntil, timed;

  /** Gives the rate once it is known. The passes are those of Meter. */
  function onElement() {
    checkNoise(data, { seed: position % VARIANTS, megabytes, position: position++ });
    const time = performance.now() / 1000;
    warmUntil ??= time + seconds / 2;
    if (time >= warmUntil) timed ??= { time, position };
    return timed && time - timed.time >= seconds ? (position - timed.position) / (time - timed.time) : undefined;
  }

  return new Promise((resolve, reject) => {
    const callback = (length) => {
      filled = (filled + length) % bytes.length;
      try {
        const rate = filled === 0 && onElement();
        if (!rate) return;
        resolve({ rate, mbPerS: rate * megabytes, ...peaks(senderPid) });
        socket.destroy();
      } catch (error) {
        socket.destroy(error);
      }
    };
    const socket = connect({ host, port, onread: { buffer: () => bytes.subarray(filled), callback } });
    socket.on('error', reject).on('end', () => reject(new Error('the sender left')));
  });
}

/** Measures `streams` connections at once. `from` and `to` are each a trial or an end of a link. */
export async function overTcp(from, to, { streams = 1, megabytes, seconds }) {
  const host = from.address ?? '127.0.0.1';
  const senders = Array.from({ length: streams }, () => from.role(import.meta.url, 'send', { host, megabytes }));
  const ports = await Promise.all(senders.map((sender) => sender.next()));
  const receiving = senders.map(({ pid }, at) =>
    to.role(import.meta.url, 'receive', { host, port: ports[at], senderPid: pid, megabytes, seconds }).next(),
  );
  return together(await Promise.all(receiving));
}
