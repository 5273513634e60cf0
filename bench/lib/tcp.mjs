// The ceiling for large elements: the same bytes over a bare socket, with no framing, into one reused buffer.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { checkNoise, noise, VARIANTS } from './noise.mjs';
import { peaks } from './proc.mjs';

export async function send({ megabytes }) {
  const elements = Array.from({ length: VARIANTS }, (_, seed) => new Uint8Array(noise(seed, megabytes).buffer));
  const server = createServer((socket) => {
    let position = 0;
    const write = (error) => error || socket.write(elements[position++ % VARIANTS], write);
    // The reader ends the stream by leaving.
    socket.on('error', () => socket.destroy());
    write();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server.address().port;
}

export function receive({ port, senderPid, megabytes, seconds }) {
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
    const socket = connect({ host: '127.0.0.1', port, onread: { buffer: () => bytes.subarray(filled), callback } });
    socket.on('error', reject).on('end', () => reject(new Error('the sender left')));
  });
}
