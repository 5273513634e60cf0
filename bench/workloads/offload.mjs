// What a pipeline that filters, maps and batches costs the trainers and the workers, on files far past any buffer.
import path from 'node:path';
import { Dataset, ops } from 'tensorfeed';
import { inRoot } from '../../scripts/lib/paths.mjs';
import { note } from '../../scripts/lib/run.mjs';
import { unlessFresh } from '../../scripts/lib/stamp.mjs';
import { corpusIn, isDamaged, isKept, SHARDS, writeJsonLines, writeTarShards } from '../lib/corpora.mjs';
import { expectEqual, wrongData } from '../lib/expect.mjs';
import { cpuMs, peakMb, receivedBytesByPort } from '../lib/proc.mjs';
import { now } from '../lib/timing.mjs';
import { ratioOf } from '../lib/transports.mjs';
import { images, PHOTOS_FOLDER } from './kernels.mjs';

const WORKERS = 4;
const TRAINERS = 8;
const BATCH = 64;
const TOKENS = 256;
const sizeMb = ({ quick }) => (quick ? 40 : 1000);

/** Stands in for a tokenizer: a hash of each word. */
function tokenize({ id, text }) {
  const tokens = new Int32Array(TOKENS);
  for (let [at, word] = [0, 0]; at < text.length && word < TOKENS; at++) {
    const letter = text.charCodeAt(at);
    if (letter === 0x20) word++;
    else tokens[word] = (31 * tokens[word] + letter) & 0xffff;
  }
  return { id, tokens };
}

const FORMATS = {
  text: {
    write: writeJsonLines,
    batches: (paths) =>
      Dataset.jsonLines(paths, { indexed: false })
        .shuffle({ seed: 1, bufferSize: 10_000 })
        .filter(({ language }) => language === 'en')
        .map(tokenize)
        .batch(BATCH),
    idsOf: ({ id }) => id.data,
    arrives: isKept,
  },
  shards: {
    write: (folder, megabytes) => writeTarShards(folder, megabytes, PHOTOS_FOLDER),
    batches: (paths, resized) =>
      Dataset.webDataset(paths, { indexed: false })
        .shuffle({ seed: 1, bufferSize: 1000 })
        .filter(({ cls }) => isKept(cls))
        .map({ jpg: [ops.decodeImage(), resized ? ops.resize([224, 224]) : ops.randomCrop([224, 224])] })
        .ignoreErrors()
        .batch(BATCH),
    idsOf: ({ cls }) => cls.data,
    arrives: (id) => isKept(id) && !isDamaged(id),
  },
};

export const folderOf = (format) => inRoot('.build/bench', format);
const sumOf = (numbers) => [...numbers].reduce((sum, number) => sum + number, 0);

function datasetOf({ format, paths, resized, service, trainers = 1, index }) {
  const batches = FORMATS[format].batches(paths, resized);
  const mine = trainers > 1 ? batches.shard(trainers, index, { dropRemainder: true }) : batches;
  return mine.distribute({ service, onNotice() {} });
}

/** One trainer's epoch. It keeps the states after the steps in `saveAt`. */
export async function train({ startAt, saveAt = [], ...args }) {
  await new Promise((resolve) => setTimeout(resolve, startAt - now()));
  const [before, start] = [process.cpuUsage(), now()];
  const [iterator, ids, saved] = [datasetOf(args).iterator(), [], []];
  for await (const batch of iterator) {
    const own = FORMATS[args.format].idsOf(batch).slice();
    if (saveAt.includes(ids.push(own) - 1)) saved.at(-1).firstId = own[0];
    if (saveAt.includes(ids.length)) saved.push({ state: iterator.state() });
  }
  const [{ user, system }, ms] = [process.cpuUsage(before), now() - start];
  const figures = { ms, cpuMs: (user + system) / 1000, peakMb: peakMb(process.pid) };
  const received = sumOf(receivedBytesByPort(process.pid).values());
  return { ...figures, received, saved, steps: ids.length, ids: ids.flatMap((own) => [...own]) };
}

export async function resume({ state, firstId, ...args }) {
  const dataset = datasetOf(args);
  const start = now();
  const iterator = dataset.iterator({ resume: state });
  const { value } = await iterator.next();
  const ms = now() - start;
  expectEqual(FORMATS[args.format].idsOf(value)[0], firstId, state.delivered);
  await iterator.return();
  return ms;
}

function checkEpoch(results, format, count) {
  const ids = results.flatMap((result) => result.ids);
  const wanted = Array.from({ length: count }, (_, id) => id).filter(FORMATS[format].arrives);
  const dropped = wanted.length - ids.length;
  if (new Set(ids).size !== ids.length || !ids.every(FORMATS[format].arrives))
    wrongData(0, 'an id came twice, or should not');
  if (dropped < 0 || dropped > (results.length - 1) * BATCH) wrongData(ids.length, `${dropped} elements are missing`);
  if (results.some(({ steps }) => steps !== results[0].steps)) wrongData(0, 'the trainers took unequal steps');
}

async function clusterOf(trial, grpcOnly) {
  // Children take it from here, and with it workers reach each other as they would between machines.
  process.env.TENSORFEED_SHARED_MEMORY = grpcOnly ? '0' : '1';
  return trial.cluster({ workers: WORKERS });
}

const epoch =
  (format, { trainers = 1, shardCount = SHARDS, grpcOnly = true, resumes = false, resized }) =>
  async (trial) => {
    try {
      const { paths, count } = corpusIn(folderOf(format), shardCount);
      const { target: service, workers } = await clusterOf(trial, grpcOnly);
      const workerCpuMs = () => sumOf(workers.map(({ pid }) => cpuMs(pid)));
      const saveAt = resumes ? [0.1, 0.9].map((share) => Math.ceil((0.9 * share * count) / BATCH)) : [];
      const [idleMs, args] = [
        workerCpuMs(),
        { format, paths, resized, service, trainers, saveAt, startAt: now() + 300 * trainers },
      ];
      const roles = Array.from({ length: trainers }, (_, index) =>
        trial.role(import.meta.url, 'train', { ...args, index }),
      );
      const results = await Promise.all(roles.map((role) => role.next()));
      checkEpoch(results, format, count);

      const most = (key) => Math.max(...results.map((result) => result[key]));
      const ports = workers.map(({ address }) => Number(address.split(':').at(-1)));
      const fromPeers = ({ pid }) => sumOf(ports.map((port) => receivedBytesByPort(pid).get(port) ?? 0));
      const figures = {
        seconds: most('ms') / 1000,
        trainerCpu: sumOf(results.map((result) => result.cpuMs)) / 1000,
        workerCpu: (workerCpuMs() - idleMs) / 1000,
        receivedMb: most('received') / 1e6,
        betweenMb: sumOf(workers.map(fromPeers)) / 1e6,
        readerMb: most('peakMb'),
        workerMb: Math.max(...workers.map(({ pid }) => peakMb(pid))),
      };
      for (const [at, saved] of results[0].saved.entries()) {
        await trial.close();
        const fresh = { format, paths, ...saved, service: (await clusterOf(trial, grpcOnly)).target };
        figures[['earlyMs', 'lateMs'][at]] = await trial.role(import.meta.url, 'resume', fresh).next();
      }
      return figures;
    } finally {
      delete process.env.TENSORFEED_SHARED_MEMORY;
    }
  };

const [LONE, SHARED_MEMORY, MANY, TENTH] = [
  'One trainer',
  'One trainer, by shared memory',
  `${TRAINERS} trainers`,
  'A tenth of the data',
];

/** Encoded images cross between workers too, so that figure depends on how much larger the decoded ones are. */
const RESIZED = 'A quarter, resized to float32';

const trainerShare =
  (label) =>
  ({ median }) =>
    (100 * median(label, 'trainerCpu')) / (median(label, 'trainerCpu') + median(label, 'workerCpu'));
const within = (label, over, under) => (figures) => figures.median(label, over) / figures.median(label, under);

function offload(format, what, more = {}) {
  const { prepare, cases, targets = [], ...rest } = more;
  return {
    name: `offload-${format}`,
    title: (options) => `${sizeMb(options)} MB of ${what}, on ${WORKERS} workers, over gRPC unless it says otherwise`,
    runs: 3,
    async prepare(options) {
      await prepare?.(options);
      const [folder, files] = [folderOf(format), [inRoot('bench/lib/corpora.mjs')]];
      unlessFresh({ stamp: path.join(folder, '..', `.${format}`), files, settings: [sizeMb(options)] }, () => {
        note(`writing ${what.split(',')[0]}`);
        FORMATS[format].write(folder, sizeMb(options));
      });
    },
    cases: {
      [LONE]: epoch(format, { resumes: true }),
      [SHARED_MEMORY]: epoch(format, { grpcOnly: false }),
      [MANY]: epoch(format, { trainers: TRAINERS }),
      [TENTH]: epoch(format, { shardCount: SHARDS / 10 }),
      ...cases,
    },
    columns: {
      seconds: 'Epoch, s',
      trainerCpu: "Trainers' CPU, s",
      workerCpu: "Workers' CPU, s",
      receivedMb: 'Most that a trainer received, MB',
      betweenMb: 'Between workers, MB',
      readerMb: 'Trainer peak, MB',
      workerMb: 'Worker peak, MB',
      earlyMs: 'Resume at 10%, ms',
      lateMs: 'Resume at 90%, ms',
    },
    targets: [
      { what: "The trainer's share of all CPU time", value: trainerShare(LONE), unit: '%', atMost: 10 },
      { what: 'The same by shared memory', value: trainerShare(SHARED_MEMORY), unit: '%', atMost: 10 },
      {
        what: `Workers' CPU time for ${TRAINERS} trainers against one`,
        value: ratioOf(MANY, LONE, 'workerCpu'),
        atMost: 1.25,
      },
      {
        what: `Bytes to each of ${TRAINERS} trainers against its part of all`,
        value: (figures) => TRAINERS * ratioOf(MANY, LONE, 'receivedMb')(figures),
        atMost: 1.05,
      },
      ...targets,
      {
        what: 'Time to the first batch, resumed at 90% against 10%',
        value: within(LONE, 'lateMs', 'earlyMs'),
        atMost: 1.5,
      },
      { what: "The trainer's peak against a tenth of the data", value: ratioOf(LONE, TENTH, 'readerMb'), atMost: 1.2 },
      { what: "A worker's peak against a tenth of the data", value: ratioOf(LONE, TENTH, 'workerMb'), atMost: 1.2 },
    ],
    ...rest,
  };
}

export const shards = offload(
  'shards',
  'tar shards of JPEGs, shuffled, filtered, decoded and cropped behind ignoreErrors, and batched',
  {
    usesPython: true,
    prepare: images.prepare,
    skip: images.skip,
    cases: { [RESIZED]: epoch('shards', { shardCount: SHARDS / 4, resized: true }) },
    targets: [LONE, RESIZED].map((label) => ({
      what: `Bytes between workers against those delivered, ${label === LONE ? 'as uint8 crops' : 'as float32'}`,
      value: within(label, 'betweenMb', 'receivedMb'),
      atMost: 0.2,
    })),
  },
);

export const OFFLOAD_WORKLOADS = [offload('text', 'JSON Lines, shuffled, filtered, tokenized and batched'), shards];
