import { setTimeout as sleep } from 'node:timers/promises';
import { pickUnusedPort } from 'tensorfeed/testing';
import { expectEqual } from '../lib/expect.mjs';
import { BATCH_BYTES, batches, withoutFashionMnist } from '../lib/fashion-mnist.mjs';
import { noiseStream } from '../lib/noise-stream.mjs';
import { loopbackBytes } from '../lib/proc.mjs';
import { now } from '../lib/timing.mjs';
import { useTransport } from '../lib/transports.mjs';

const PROXY = new URL('../lib/proxy.mjs', import.meta.url);
const DRAIN_MS = 250;
const LARGE_MB = 8;
const FIXED = ['none', 'lz4', 'snappy', 'zstd'];
const GIGABIT = { link: '1 Gbit/s, 20 ms', count: 512, mbPerS: 125, delayMs: 20 };
const LINKS = [
  { link: 'loopback', count: 1024, atLeast: 0.9 },
  { ...GIGABIT, atLeast: 0.9 },
  { link: '20 MB/s', count: 128, mbPerS: 20 },
];

/** Each gives an endless dataset, a check, and the size of an element. */
const DATA = {
  batches: (files) => ({ ...batches(files), elementMb: BATCH_BYTES / 1e6 }),
  large: () => ({ ...noiseStream(LARGE_MB), elementMb: LARGE_MB }),
};

export async function read({ service, data, files, compression, count, hops }) {
  // Shared memory would go around the proxy, and around every codec.
  useTransport({ grpcOnly: true });
  const { dataset, check, elementMb } = DATA[data](files);
  const distributed = dataset.take(count).distribute({ service, compression });
  // The worker loads its data, and what it had sent ahead drains from the link.
  await distributed.take(1).toArray();
  await sleep(DRAIN_MS);

  // A whole epoch, so that every byte on the wire belongs to an element that is counted.
  const [start, before] = [now(), loopbackBytes()];
  let position = 0;
  for await (const element of distributed) check(element, position++);
  expectEqual(position, count, position);
  const [seconds, wireMb] = [(now() - start) / 1000, (loopbackBytes() - before) / hops / 1e6];
  const dataMb = count * elementMb;
  return { mbPerS: dataMb / seconds, dataMb, wireMb, share: wireMb / dataMb };
}

async function behindProxy(trial, { mbPerS, delayMs }) {
  const port = await pickUnusedPort();
  return { port, advertise: `127.0.0.1:${await trial.role(PROXY, 'proxy', { port, mbPerS, delayMs }).next()}` };
}

const over =
  ({ data = 'batches', count, ...link }, compression) =>
  async (trial, { quick, fashionMnist: files }) => {
    const { target: service } = await trial.cluster(link.mbPerS ? await behindProxy(trial, link) : {});
    const args = { service, data, files, compression, count: quick ? count / 8 : count, hops: link.mbPerS ? 2 : 1 };
    return trial.role(import.meta.url, 'read', args).next();
  };

const LARGE_CASE = `${GIGABIT.link}, auto, random arrays of ${LARGE_MB} MB`;

export const compression = {
  name: 'compression',
  title: 'Batches of Fashion-MNIST as float32, over loopback and through a proxy that limits the rate',
  runs: 3,
  skip: withoutFashionMnist,
  cases: {
    ...Object.fromEntries(
      LINKS.flatMap((link) => ['auto', ...FIXED].map((codec) => [`${link.link}, ${codec}`, over(link, codec)])),
    ),
    [LARGE_CASE]: over({ ...GIGABIT, data: 'large', count: 48 }, 'auto'),
  },
  columns: { mbPerS: 'Data, MB/s', dataMb: 'Data, MB', wireMb: 'On the wire, MB' },
  targets: [
    ...LINKS.flatMap(({ link, atLeast }) => [
      {
        what: `Rate of auto against the best fixed codec: ${link}`,
        value: ({ median }) =>
          median(`${link}, auto`, 'mbPerS') / Math.max(...FIXED.map((codec) => median(`${link}, ${codec}`, 'mbPerS'))),
        atLeast,
      },
      { what: `Wire bytes of auto against the data: ${link}`, value: ({ median }) => median(`${link}, auto`, 'share') },
    ]),
    ...[`${GIGABIT.link}, none`, LARGE_CASE].map((label) => ({
      what: `Rate against the link's: ${label}`,
      value: ({ median }) => median(label, 'mbPerS') / GIGABIT.mbPerS,
      atLeast: 0.9,
    })),
  ],
};
