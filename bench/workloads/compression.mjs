import { setTimeout as sleep } from 'node:timers/promises';
import { pickUnusedPort } from 'tensorfeed/testing';
import { expectEqual } from '../lib/expect.mjs';
import { BATCH_BYTES, batches, withoutFashionMnist } from '../lib/fashion-mnist.mjs';
import { loopbackBytes } from '../lib/proc.mjs';
import { now } from '../lib/timing.mjs';

const PROXY = new URL('../lib/proxy.mjs', import.meta.url);
const DRAIN_MS = 250;
const FIXED = ['none', 'lz4', 'snappy', 'zstd'];
const LINKS = [
  { link: 'loopback', count: 256 },
  { link: '20 MB/s', count: 128, mbPerS: 20 },
];

export async function read({ service, files, compression, count, hops }) {
  const { dataset, check } = batches(files);
  const distributed = dataset.take(count).distribute({ service, compression });
  // The worker loads the files, and what it had sent ahead drains from the link.
  await distributed.take(1).toArray();
  await sleep(DRAIN_MS);

  // A whole epoch, so that every byte on the wire belongs to an element that is counted.
  const [start, before] = [now(), loopbackBytes()];
  let position = 0;
  for await (const batch of distributed) check(batch, position++);
  expectEqual(position, count, position);
  const [seconds, wireMb] = [(now() - start) / 1000, (loopbackBytes() - before) / hops / 1e6];
  const dataMb = (count * BATCH_BYTES) / 1e6;
  return { mbPerS: dataMb / seconds, dataMb, wireMb, share: wireMb / dataMb };
}

async function behindProxy(trial, mbPerS) {
  const port = await pickUnusedPort();
  return { port, advertise: `127.0.0.1:${await trial.role(PROXY, 'proxy', { port, mbPerS }).next()}` };
}

const over =
  ({ count, mbPerS }, compression) =>
  async (trial, { quick, fashionMnist: files }) => {
    const { target: service } = await trial.cluster(mbPerS ? await behindProxy(trial, mbPerS) : {});
    const args = { service, files, compression, count: quick ? count / 8 : count, hops: mbPerS ? 2 : 1 };
    return trial.role(import.meta.url, 'read', args).next();
  };

export const compression = {
  name: 'compression',
  title: 'Batches of Fashion-MNIST as float32, over loopback and through a proxy that limits the rate',
  runs: 3,
  skip: withoutFashionMnist,
  cases: Object.fromEntries(
    LINKS.flatMap((link) => ['auto', ...FIXED].map((codec) => [`${link.link}, ${codec}`, over(link, codec)])),
  ),
  columns: { mbPerS: 'Data, MB/s', dataMb: 'Data, MB', wireMb: 'On the wire, MB' },
  targets: LINKS.flatMap(({ link }) => [
    {
      what: `Rate of auto against the best fixed codec: ${link}`,
      value: ({ median }) =>
        median(`${link}, auto`, 'mbPerS') / Math.max(...FIXED.map((codec) => median(`${link}, ${codec}`, 'mbPerS'))),
    },
    { what: `Wire bytes of auto against the data: ${link}`, value: ({ median }) => median(`${link}, auto`, 'share') },
  ]),
};
