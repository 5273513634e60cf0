// Reads epochs from real servers while they are killed, frozen and restarted, and compares with local iteration.
import { createHash } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { Dataset, ndarray } from 'tensorfeed';
import { TestCluster } from 'tensorfeed/testing';
import { seededRandom } from '../support/random.mjs';

const WORKERS = 3;

/** Each element carries an id, so that a loss can be told from a repeat or a change of order. */
export const PIPELINES = {
  'shuffle-map-batch': Dataset.range(40_000)
    .shuffle()
    .map((id, { random }) => {
      const [brightness, shift] = [0.5 + random(), Math.floor(random() * 16)];
      const image = Float32Array.from({ length: 256 }, (_, at) => Math.sin(id + ((at + shift) % 256)) * brightness);
      return { id, image: ndarray(image, [16, 16]) };
    })
    .batch(32),
  'filter-flatMap-batch': Dataset.range(24_000)
    .filter((x, { random }) => x % 7 > 0 && random() < 0.9)
    .flatMap((x, { random }) =>
      Array.from({ length: x % 5 }, (_, part) => ({ id: 5 * x + part, image: new Float32Array(256).fill(random()) })),
    )
    .batch(32),
  'shuffle-map-filter-buckets-shard': Dataset.range(4000)
    .flatMap((x) => Dataset.range(10 * x, 10 * x + 10))
    .shuffle(64)
    .map((id, { random }) => ({ id, image: new Float32Array(192 + (id % 128)).fill(random()) }))
    .filter(({ id }) => id % 9 > 0)
    .bucketByLength({ boundaries: [224, 288], batchSize: 32 })
    .shard(2, 1),
};

/** Kills that strike every try of one unit fail an iteration, which then resumes: see docs/reference/guarantees.md. */
async function* resuming(dataset, epoch, onResume) {
  for (let iterator = dataset.iterator({ epoch }); ; iterator = dataset.iterator({ resume: iterator.state() })) {
    try {
      return yield* iterator;
    } catch (error) {
      if (!/crashed \d+ workers/.test(error.message)) throw error;
      onResume();
    }
  }
}

async function summarize(iterator, onBatch) {
  const ids = [];
  const hash = createHash('sha256');
  for await (const { id, image } of iterator) {
    ids.push(...id.data);
    hash.update(id.data).update(image.data);
    await onBatch?.();
  }
  return { ids, digest: hash.digest('hex') };
}

function compare(got, expected) {
  const seen = new Set(got.ids);
  return {
    elements: expected.ids.length,
    lost: expected.ids.filter((id) => !seen.has(id)).length,
    repeated: got.ids.length - seen.size,
    misplaced: expected.ids.filter((id, at) => got.ids[at] !== id).length,
    epochsThatDiffer: Number(got.digest !== expected.digest),
  };
}

/** Strikes `count` times. Several servers may be down at once, and all workers too. */
async function strike(cluster, random, count, struck, signal) {
  const down = new Map();
  const faults = {
    SIGKILL: (server) =>
      server
        .kill()
        .then(() => delay(random.between(0, 500)))
        .then(() => server.restart({ samePort: server === cluster.dispatcher || random.chance(0.5) })),
    SIGSTOP(server) {
      server.freeze();
      return delay(random.pick([100, 300, 1000, 2500])).then(() => server.thaw());
    },
    restart: (server) => server.restart(),
  };
  for (let left = count; left > 0 && !signal.aborted; left--) {
    await delay(random.between(50, 600));
    const server = random.pick([cluster.dispatcher, ...cluster.workers]);
    const fault = random.pick(['SIGKILL', 'SIGKILL', 'SIGSTOP', 'restart']);
    await down.get(server);
    const name = `${fault} of ${server === cluster.dispatcher ? 'the dispatcher' : 'a worker'}`;
    struck[name] = (struck[name] ?? 0) + 1;
    down.set(
      server,
      faults[fault](server).then(() => down.delete(server)),
    );
  }
  await Promise.all(down.values());
}

/** The seed fixes the data and the draws; the timing is the machine's. */
export async function runChaos({ pipeline, seed, faults, faultTolerantMode }) {
  // Short enough that the longer freezes outlast it.
  const liveness = { livenessTimeoutMs: 2000 };
  const cluster = await TestCluster.start({
    workers: WORKERS,
    faultTolerantMode,
    dispatcher: liveness,
    worker: liveness,
  });
  try {
    const local = PIPELINES[pipeline].withOptions({ seed });
    // A small budget and a trainer's pace keep work in flight whenever a fault strikes.
    const distributed = local.distribute({
      service: cluster.target,
      ...liveness,
      maxBufferedBytes: 2 << 20,
      onNotice() {},
    });
    const struck = {};
    let striking = true;
    const failed = new AbortController();
    const strikes = strike(cluster, seededRandom(seed), faults, struck, failed.signal).finally(
      () => (striking = false),
    );
    const read = [];
    let killsTakenForCrashes = 0;
    const reading = (async () => {
      while (striking)
        read.push(
          await summarize(
            resuming(distributed, read.length, () => killsTakenForCrashes++),
            () => striking && delay(1),
          ),
        );
    })();
    // The faults under way end first, or stopping the cluster would fail them and hide the reader's error.
    reading.catch(() => failed.abort());
    await strikes;
    await reading;

    const total = { epochs: read.length, killsTakenForCrashes };
    for (const [epoch, got] of read.entries()) {
      for (const [name, value] of Object.entries(compare(got, await summarize(local.iterator({ epoch })))))
        total[name] = (total[name] ?? 0) + value;
    }
    return { ...total, struck };
  } finally {
    await cluster.stop();
  }
}
