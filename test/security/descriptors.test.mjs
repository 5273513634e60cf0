import { once } from 'node:events';
import { Agent, get } from 'node:http';
import { connect } from 'node:net';
import t from 'tap';
import { pickUnusedPort } from 'tensorfeed/testing';
import { listWorkers } from '../../dist/dispatcher/server.js';
import { openStream } from '../../dist/rpc/calls.js';
import {
  Health,
  HealthCheckResponse_ServingStatus as Status,
} from '../../dist/rpc/generated/grpc/health/v1/health_pb.js';
import { nativeEnvironment } from '../../dist/rpc/native-network.js';
import { keepingAlive } from '../../dist/util/event-loop.js';
import { launch, until } from '../servers/helpers.mjs';
import { COMMAND, fileWith, newAuthority, pemsOf, TOKEN } from './helpers.mjs';

const LIMIT = 128;

async function dispatcherWith(t, ...flags) {
  const metricsPort = await pickUnusedPort();
  const command = [process.execPath, COMMAND, 'dispatcher', '--metrics-port', String(metricsPort), ...flags];
  const { prints } = launch(t, ['-c', `ulimit -n ${LIMIT} && exec "$@"`, 'sh', ...command], 'sh');
  const [, address, port] = await prints(/ready at grpcs?:\/\/(.*:(\d+))\n/);
  const health = (agent = false) =>
    once(get({ host: '127.0.0.1', port: metricsPort, path: '/healthz', agent }), 'response').then(
      ([response]) => response.resume().statusCode,
      ({ code }) => code,
    );
  return { address, port: Number(port), prints, health };
}

function idleSockets(t, port, count) {
  const sockets = Array.from({ length: count }, () =>
    connect(port, '127.0.0.1')
      .on('error', () => {})
      .resume(),
  );
  t.teardown(() => sockets.forEach((socket) => socket.destroy()));
  return sockets;
}

function watchHealth(t, address, credentials) {
  const stream = openStream(nativeEnvironment(60_000, credentials).network, address, Health.method.watch);
  t.teardown(() => stream.close());
  stream.send({ service: '' });
  return { next: async () => (await keepingAlive(stream.expect())).status, call: stream.call };
}

const { ca, issue } = newAuthority('ours');
const { cert, key } = issue();

for (const [name, flags, credentials] of [
  ['plain', [], {}],
  ['with TLS', ['--tls-cert', cert, '--tls-key', key], { tls: pemsOf({ ca }) }],
]) {
  t.test(`a server without descriptors says so, is unhealthy, and recovers: ${name}`, async (t) => {
    const { address, port, prints, health } = await dispatcherWith(t, ...flags);
    const [kept, watch] = [new Agent({ keepAlive: true }), watchHealth(t, address, credentials)];
    t.teardown(() => kept.destroy());
    t.equal(await watch.next(), Status.SERVING);
    t.equal(await health(kept), 200);

    const sockets = idleSockets(t, port, LIMIT);
    await prints(/cannot accept connections.*Too many open files.*ulimit -n/, 'stderr');
    t.equal(await health(kept), 503, 'on a connection that it already had');
    t.not(await health(), 200, 'on a new one');
    t.equal(await watch.next(), Status.NOT_SERVING);

    for (const socket of sockets) socket.destroy();
    t.equal(await watch.next(), Status.SERVING);
    t.same(await listWorkers(address, credentials), []);
    t.equal(await health(), 200);
  });
}

for (const host of ['127.0.0.1', '::ffff:127.0.0.1']) {
  t.test(`connections that show no token give way to those that do, on ${host}`, async (t) => {
    const { port, health } = await dispatcherWith(t, '--token-file', fileWith(TOKEN), '--host', host);
    const [address, credentials] = [`127.0.0.1:${port}`, { token: TOKEN }];
    const watch = watchHealth(t, address, credentials);
    t.equal(await watch.next(), Status.SERVING);

    const sockets = idleSockets(t, port, LIMIT / 2);
    t.same(await listWorkers(address, credentials), []);
    await until('the older ones are dropped', () => sockets.slice(0, -LIMIT / 8).every(({ closed }) => closed));
    t.notOk(sockets.at(-1).closed, 'to make room, and not because their time was up');
    t.equal(await health(), 200);
    t.equal(watch.call.receive(), undefined, 'the older call is open, and has had no bad news');
  });
}
