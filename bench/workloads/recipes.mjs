// The processor time that augmentations and tokenizing take, against torchvision's and Python's tokenizers'.
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { Dataset, ops, release } from 'tensorfeed';
import { inRoot } from '../../scripts/lib/paths.mjs';
import { cachedPythonProgram } from '../../scripts/setup/conda.mjs';
import { expectEqual } from '../lib/expect.mjs';
import { peakMb } from '../lib/proc.mjs';
import { ratioOf } from '../lib/transports.mjs';
import { images, PHOTOS_FOLDER as photos } from './kernels.mjs';

const BATCH = 64;
const TEXT = { documents: inRoot('.build/bench/prose.jsonl'), tokenizer: inRoot('.build/bench/tokenizer.json') };
/** As for the core. With glibc's defaults, each of PyTorch's batches would cost it fresh pages. */
const ALLOCATOR = {
  MALLOC_TRIM_THRESHOLD_: String(2 ** 30),
  MALLOC_MMAP_THRESHOLD_: String(2 ** 30),
  MALLOC_MMAP_MAX_: '0',
};

const peer = (name, args) =>
  JSON.parse(
    execFileSync(cachedPythonProgram('python'), [inRoot('bench/torchvision/peer.py'), name, JSON.stringify(args)], {
      env: { ...process.env, ...ALLOCATOR },
      stdio: ['ignore', 'pipe', 'inherit'],
    }),
  );

function cpuMs() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

/** For each of `count` elements of an endless dataset, after a quarter as many. Each stands for `each`. */
async function cpuMsOf(dataset, count, each = 1) {
  const iterator = dataset.iterator();
  const take = async (number) => {
    for (let left = number; left > 0; left--) release((await iterator.next()).value);
  };
  await take(count / 4);
  const start = cpuMs();
  await take(count);
  const ms = cpuMs() - start;
  await iterator.return();
  return ms / count / each;
}

const KERNELS = {
  colorJitter: ops.colorJitter({ brightness: 0.4, contrast: 0.4, saturation: 0.4, hue: 0.1 }),
  grayscale: ops.grayscale(),
  randomGrayscale: ops.randomGrayscale({ probability: 1 }),
  gaussianBlur: ops.gaussianBlur(23),
  randomSolarize: ops.randomSolarize(128, { probability: 1 }),
  randomAffine: ops.randomAffine(15, { translate: [0.1, 0.1], scale: [0.9, 1.1] }),
  'randomAffine, bilinear': ops.randomAffine(15, { translate: [0.1, 0.1], scale: [0.9, 1.1], method: 'bilinear' }),
  randomErasing: ops.randomErasing({ probability: 1 }),
  randAugment: ops.randAugment(),
  trivialAugment: ops.trivialAugment(),
  pad: ops.pad(4),
};
const MIXES = { mixUp: ops.mixUp({ classes: 1000 }), cutMix: ops.cutMix({ classes: 1000 }) };

/** The time in the last map, which leaves out the making of its input. Nothing in it waits, so that is processor time. */
async function stepMsOf(dataset, count, each) {
  const iterator = dataset.iterator();
  const msAfter = async (number) => {
    for (let left = number; left > 0; left--) release((await iterator.next()).value);
    return iterator.stats().operators.findLast(({ name }) => name === 'map').ms;
  };
  const before = await msAfter(count / 4);
  const after = await msAfter(count);
  await iterator.return();
  return (after - before) / count / each;
}

export async function timeKernels({ count }) {
  const crops = Dataset.imageFolder(photos)
    .take(BATCH)
    .map({ image: [ops.decodeImage(), ops.centerCrop(224)] });
  const [all] = await crops.batch(BATCH).toArray();
  const singles = Dataset.fromTensorSlices(all.image);
  const batches = Dataset.fromTensorSlices(all)
    .repeat()
    .map({ image: ops.cast('float32') })
    .batch(BATCH);
  const times = {};
  for (const [name, step] of Object.entries(KERNELS))
    times[name] = await stepMsOf(singles.repeat().map(step), count, 1);
  for (const [name, step] of Object.entries(MIXES)) times[name] = await stepMsOf(batches.map(step), count / 64, BATCH);
  return times;
}

export async function timeRecipe({ count }) {
  const batches = Dataset.imageFolder(photos)
    .repeat()
    .map({
      image: [
        ops.decodeImage(),
        ops.randomResizedCrop(224, { antialias: true, dtype: 'uint8' }),
        ops.randomFlip(),
        ops.randAugment(),
        ops.scale(1 / 255),
        ops.normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ops.randomErasing(),
        ops.transpose([2, 0, 1]),
      ],
    })
    .batch(BATCH)
    .map(MIXES.mixUp);
  return { ms: await cpuMsOf(batches, count, BATCH) };
}

export async function timeTokenizing({ documents, tokenizer }) {
  const texts = Dataset.jsonLines(documents);
  const rows = texts
    .map({ text: ops.tokenize(tokenizer) })
    .pack(2048, { fields: ['text'] })
    .batch(8);
  let [start, tokens] = [0, 0];
  for (let pass = 0; pass < 2; pass++) {
    [start, tokens] = [cpuMs(), 0];
    for await (const { text } of rows) tokens += text.data.length;
  }
  return { ms: (cpuMs() - start) / texts.cardinality(), tokens, peakMb: peakMb(process.pid) };
}

/** Real prose and code: the read-me files of the packages that are installed. */
function writeProse() {
  const folder = inRoot('node_modules');
  const pages = readdirSync(folder, { recursive: true }).filter((name) => /readme\.md$/i.test(name));
  const pieces = pages
    .sort()
    .flatMap((name) => readFileSync(path.join(folder, name), 'utf8').match(/.{1,2000}/gsu) ?? []);
  writeFileSync(
    TEXT.documents,
    pieces
      .slice(0, 4000)
      .map((text) => `${JSON.stringify({ text })}\n`)
      .join(''),
  );
  peer('train', TEXT);
}

const needsPython = () => !cachedPythonProgram('python') && 'it needs the Python of the tests';

function againstTorchvision(name, role, count, rest) {
  const argsOf = ({ quick }) => ({ count: quick ? count / 4 : count });
  return {
    name,
    runs: 3,
    usesPython: true,
    prepare: images.prepare,
    skip: (options) => needsPython() || images.skip(options),
    cases: {
      tensorfeed: (trial, options) => trial.role(import.meta.url, role, argsOf(options)).next(),
      torchvision: (_, options) => peer(name === 'recipe' ? name : 'kernels', { photos, ...argsOf(options) }),
    },
    ...rest,
  };
}

const NAMES = Object.keys({ ...KERNELS, ...MIXES });

export const RECIPE_WORKLOADS = [
  againstTorchvision('recipe', 'timeRecipe', 32, {
    title: 'Decode, randomResizedCrop, flip, randAugment, normalize, erase, channels first and mixUp, on one thread',
    columns: { ms: 'CPU ms an image' },
    targets: [{ what: "Speed against torchvision's", value: ratioOf('torchvision', 'tensorfeed', 'ms'), atLeast: 2 }],
  }),
  againstTorchvision('augmentations', 'timeKernels', 2048, {
    title: 'CPU milliseconds of each augmentation for an image of 224 by 224',
    columns: Object.fromEntries(NAMES.map((name) => [name, name])),
    targets: NAMES.map((name) => ({
      what: `${name}: speed against torchvision's`,
      value: ratioOf('torchvision', 'tensorfeed', name),
      atLeast: 1,
    })),
  }),
  {
    name: 'tokenize',
    title:
      'Documents of up to 2,000 characters in JSON Lines, through a byte-level BPE of 16,000 tokens, packed into rows of 2,048',
    runs: 3,
    skip: needsPython,
    prepare: writeProse,
    cases: {
      tensorfeed: async (trial) => {
        const figures = await trial.role(import.meta.url, 'timeTokenizing', TEXT).next();
        // Both leave out, or pad, less than a row.
        expectEqual(Math.abs(figures.tokens - peer('tokenize', TEXT).tokens) <= 2048, true, 0);
        return figures;
      },
      Python: () => peer('tokenize', TEXT),
    },
    columns: { ms: 'CPU ms a document', peakMb: 'Peak, MB' },
    targets: [
      { what: "Speed against Python's tokenizers", value: ratioOf('Python', 'tensorfeed', 'ms'), atLeast: 0.85 },
    ],
  },
];
