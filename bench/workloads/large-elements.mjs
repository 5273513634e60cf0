import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import path from 'node:path';
import { release } from 'tensorfeed';
import { inRoot } from '../../scripts/lib/paths.mjs';
import { buildBareGrpc, overBareGrpc } from '../lib/bare-grpc.mjs';
import { expectEqual } from '../lib/expect.mjs';
import { noiseStream } from '../lib/noise-stream.mjs';
import { VARIANTS } from '../lib/noise.mjs';
import { PEAK_COLUMNS, peaks } from '../lib/proc.mjs';
import { overTcp } from '../lib/tcp.mjs';
import { rateOf, together } from '../lib/timing.mjs';
import { DEFAULT, GRPC, ratesAgainstTensorFlow, ratioOf, useTransport } from '../lib/transports.mjs';

const RELEASING = `${GRPC}, with release()`;
const TCP = 'Plain TCP';
const BARE = 'Bare gRPC';
const OF_TCP = 0.85;
const COLUMNS = { mbPerS: 'MB/s', ...PEAK_COLUMNS };

export async function read({ service, workerPid, megabytes, seconds, grpcOnly, releasing, liveObjects = 0, tls }) {
  useTransport({ grpcOnly });
  const heap = Array.from({ length: liveObjects }, (_, id) => ({ id }));
  const { dataset, check } = noiseStream(megabytes);
  const use = (element, position) => {
    check(element, position);
    if (releasing) release(element);
  };
  const rate = await rateOf(dataset.distribute({ service, tls: tls && { ca: tls.ca } }), use, seconds);
  // This keeps them alive until now.
  heap.forEach(({ id }, at) => expectEqual(id, at, at));
  return { rate, mbPerS: rate * megabytes, ...peaks(workerPid) };
}

/**
 * `stretch` lengthens both passes: with few elements a second, a runtime takes longer to warm up. There are `pairs`
 * workers, and as many readers that each read from all.
 */
const reading =
  ({ megabytes, stretch, pairs = 1 }, how) =>
  async (trial, { seconds }) => {
    const { target: service, workers } = await trial.cluster({ workers: pairs, tls: how?.tls });
    const args = { service, megabytes, seconds: seconds * stretch, ...how };
    const readers = workers.map(({ pid }) => trial.role(import.meta.url, 'read', { ...args, workerPid: pid }).next());
    return together(await Promise.all(readers));
  };

const streamsOf = ({ megabytes, stretch, pairs }, { seconds }) => ({
  streams: pairs,
  megabytes,
  seconds: seconds * stretch,
});
const overSockets = (size) => (trial, options) => overTcp(trial, trial, streamsOf(size, options));
const overGrpcAlone = (size) => (trial, options) => overBareGrpc(trial, streamsOf(size, options));

function workload({ name, allocators, atLeast, ...size }) {
  const { megabytes, stretch } = size;
  const peak = (whose, label, column) => ({
    what: `${whose} against TensorFlow's`,
    value: ratioOf(label, 'TensorFlow', column),
    atMost: 1,
  });
  return {
    name,
    title: `Random float32 arrays of ${megabytes} MB`,
    prepare: buildBareGrpc,
    cases: {
      [DEFAULT]: reading(size),
      [GRPC]: reading(size, { grpcOnly: true }),
      [RELEASING]: reading(size, { grpcOnly: true, releasing: true }),
      [BARE]: overGrpcAlone(size),
      [TCP]: overSockets(size),
    },
    peer: { kind: 'rate', pipeline: 'noise', elementMb: megabytes, variants: VARIANTS, stretch, allocators },
    columns: COLUMNS,
    targets: [
      ...ratesAgainstTensorFlow(atLeast),
      { what: 'Rate over gRPC with release() against plain TCP', value: ratioOf(RELEASING, TCP), atLeast: OF_TCP },
      { what: "Bare gRPC's rate against plain TCP", value: ratioOf(BARE, TCP) },
      peak("Reader's peak memory", DEFAULT, 'readerMb'),
      peak("Reader's peak memory over gRPC", GRPC, 'readerMb'),
      // With shared memory, the worker's figure counts the reader's pages again.
      peak("Worker's peak memory over gRPC", GRPC, 'workerMb'),
    ],
  };
}

const LARGE = { megabytes: 8, stretch: 3 };

export const large = workload({ name: 'large', ...LARGE, allocators: ['default', 'tuned'], atLeast: 2 });
export const huge = workload({ name: 'huge', megabytes: 256, stretch: 2, allocators: ['tuned'], atLeast: 3 });

const SHAPES = [1, 8, 64].flatMap((megabytes) =>
  [1, 2].map((pairs) => [`${megabytes} MB, ${pairs} to ${pairs}`, { ...LARGE, megabytes, pairs }]),
);

export const sizes = {
  name: 'sizes',
  title: 'Random arrays over gRPC with release(), from one worker to one reader, and from two workers to two readers',
  runs: 3,
  prepare: buildBareGrpc,
  cases: Object.fromEntries(
    SHAPES.flatMap(([label, shape]) => [
      [label, reading(shape, { grpcOnly: true, releasing: true })],
      [`${label}, bare gRPC`, overGrpcAlone(shape)],
      [`${label}, plain TCP`, overSockets(shape)],
    ]),
  ),
  columns: COLUMNS,
  targets: SHAPES.map(([label]) => ({
    what: `Rate against plain TCP: ${label}`,
    value: ratioOf(label, `${label}, plain TCP`),
    atLeast: OF_TCP,
  })),
};

const [cert, key] = ['cert.pem', 'key.pem'].map((name) => inRoot('.build/bench/tls', name));

function makeCertificate() {
  mkdirSync(path.dirname(cert), { recursive: true });
  const request = 'req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=bench -addext subjectAltName=IP:127.0.0.1';
  execFileSync('openssl', [...request.split(' '), '-out', cert, '-keyout', key], { stdio: 'pipe' });
}

const CONDITIONS = {
  'A million live objects': { liveObjects: 1e6 },
  TLS: { tls: { cert, key, ca: cert } },
};

export const conditions = {
  name: 'conditions',
  title: `The arrays of \`large\` over gRPC, to a reader with a full heap, and under TLS`,
  runs: 3,
  prepare: makeCertificate,
  cases: Object.fromEntries(
    Object.entries({ Plain: {}, ...CONDITIONS }).map(([label, how]) => [
      label,
      reading(LARGE, { grpcOnly: true, ...how }),
    ]),
  ),
  columns: COLUMNS,
  targets: Object.keys(CONDITIONS).map((label) => ({
    what: `${label}, against plain`,
    value: ratioOf(label, 'Plain'),
  })),
};
