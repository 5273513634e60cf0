import { once } from 'node:events';
import { connect, createServer } from 'node:net';

/** A loopback TCP proxy, through which a test can cut a live server off, or slow it to about `mbPerS`. */
export async function startProxy(t, targetPort, { mbPerS = Infinity } = {}) {
  const sockets = new Set();
  const proxy = {
    cut: false,
    /** Of both directions. */
    bytes: 0,
    /** Bytes stop, and nothing closes. */
    blackhole() {
      proxy.cut = true;
      for (const socket of sockets) socket.pause();
    },
    /** Every connection breaks, and new ones work. */
    reset() {
      proxy.cut = false;
      for (const socket of sockets) socket.destroy();
    },
  };
  const server = createServer((near) => {
    const far = connect(targetPort, '127.0.0.1');
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from.setNoDelay());
      let owedMs = 0;
      from.on('data', (bytes) => {
        proxy.bytes += bytes.length;
        to.write(bytes);
        owedMs += bytes.length / (1000 * mbPerS);
        if (owedMs < 5) return;
        from.pause();
        setTimeout(() => proxy.cut || from.resume(), owedMs);
        owedMs = 0;
      });
      from.on('error', () => to.destroy());
      from.on('close', () => sockets.delete(from) && to.destroy());
      if (proxy.cut) from.pause();
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => {
    server.close();
    proxy.reset();
  });
  return Object.assign(proxy, { address: `127.0.0.1:${server.address().port}` });
}
