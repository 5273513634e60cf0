// A Python trainer against a TypeScript one, on the same pipelines.
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { inRoot } from '../../scripts/lib/paths.mjs';
import { cachedPythonProgram } from '../../scripts/setup/conda.mjs';
import { seededRandom } from '../../test/servers/helpers.mjs';
import { expectSameSum } from '../lib/expect.mjs';
import { SAMPLE_STRIDE } from '../lib/noise.mjs';
import { cpuMs } from '../lib/proc.mjs';
import { now } from '../lib/timing.mjs';
import { ratioOf, useTransport } from '../lib/transports.mjs';
import { images, PHOTOS_FOLDER } from './kernels.mjs';

const MODULE = inRoot('bench/python/pipelines.mjs');
const FILES = { photos: PHOTOS_FOLDER, documents: inRoot('.build/bench/documents.jsonl') };

/** Token lists of log-normal lengths, with a median of 200. */
function writeDocuments() {
  const random = seededRandom(1);
  const lengthOf = () =>
    Math.ceil(200 * Math.exp(Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random())));
  const lineOf = () =>
    JSON.stringify({ tokens: Array.from({ length: lengthOf() }, () => Math.floor(50_000 * random())) });
  mkdirSync(path.dirname(FILES.documents), { recursive: true });
  writeFileSync(FILES.documents, Array.from({ length: 40_000 }, lineOf).join('\n'));
}

export async function read({ module, name, files, field, service, warm, count, servers, grpcOnly }) {
  useTransport({ grpcOnly });
  const elements = (await import(module))[name](files).distribute({ service }).iterator();
  const take = async (number) => {
    let sum = 0;
    for (let left = number; left > 0; left--) {
      const { data } = (await elements.next()).value[field];
      for (let at = 0; at < data.length; at += SAMPLE_STRIDE) sum += data[at];
    }
    return sum;
  };
  await take(warm);
  const clocks = () => [now(), cpuMs(process.pid), servers.reduce((sum, pid) => sum + cpuMs(pid), 0)];
  const before = clocks();
  const checksum = await take(count);
  const [ms, trainer, others] = clocks().map((value, at) => value - before[at]);
  await elements.return();
  return { rate: (1000 * count) / ms, share: (100 * trainer) / (trainer + others), checksum };
}

async function readInPython(trial, { grpcOnly, ...args }) {
  const variables = [`PYTHONPATH=${inRoot('python/src')}`, `TENSORFEED_SHARED_MEMORY=${grpcOnly ? 0 : 1}`];
  const child = trial.spawn('env', [
    ...variables,
    cachedPythonProgram('python'),
    inRoot('bench/python/read.py'),
    JSON.stringify(args),
  ]);
  const [printed, [status]] = await Promise.all([text(child.stdout), once(child, 'exit')]);
  if (status !== 0) throw new Error(`Python ended with status ${status}`);
  return JSON.parse(printed);
}

const READERS = {
  TypeScript: (trial, args) => trial.role(import.meta.url, 'read', args).next(),
  Python: readInPython,
};

function workload(name, { title, field, count, atLeast, mostShare, prepare, skip, ...rest }) {
  let expected;
  const reading =
    (reader, grpcOnly) =>
    async (trial, { quick }) => {
      const { target: service, dispatcher, workers } = await trial.cluster();
      const servers = [dispatcher, ...workers].map(({ pid }) => pid);
      const timed = Math.ceil(count / (quick ? 10 : 1));
      const args = {
        module: MODULE,
        name,
        files: FILES,
        field,
        service,
        warm: Math.ceil(timed / 4),
        count: timed,
        servers,
        grpcOnly,
      };
      const { checksum, ...figures } = await reader(trial, args);
      expected ??= checksum;
      expectSameSum(checksum, expected, expected);
      return figures;
    };
  const shareOf =
    (label) =>
    ({ median }) =>
      median(label, 'share');
  return {
    name: `python-${name}`,
    title,
    prepare,
    skip: (options) => (!cachedPythonProgram('python') && 'it needs the Python of the tests') || skip?.(options),
    cases: Object.fromEntries(
      Object.entries(READERS).flatMap(([language, reader]) => [
        [language, reading(reader, false)],
        [`${language} over gRPC`, reading(reader, true)],
      ]),
    ),
    columns: { rate: 'Elements a second', share: "The trainer's share of CPU time, %" },
    targets: [
      { what: "Python's rate against TypeScript's", value: ratioOf('Python', 'TypeScript'), atLeast },
      { what: 'The same over gRPC', value: ratioOf('Python over gRPC', 'TypeScript over gRPC'), atLeast },
      { what: "The Python trainer's share of all CPU time", value: shareOf('Python'), unit: '%', atMost: mostShare },
      { what: 'That share over gRPC', value: shareOf('Python over gRPC'), unit: '%', atMost: mostShare },
    ],
    ...rest,
  };
}

export const PYTHON_WORKLOADS = [
  workload('images', {
    title: 'JPEG files, shuffled, decoded, cropped to 224 by 224 and scaled, channels first, in batches of 64',
    field: 'image',
    count: 120,
    atLeast: 0.9,
    mostShare: 15,
    usesPython: true,
    prepare: images.prepare,
    skip: images.skip,
  }),
  workload('tokens', {
    title: 'Token lists in JSON Lines, shuffled, packed into rows of 2,048, in batches of 8',
    field: 'tokens',
    count: 4000,
    atLeast: 0.7,
    prepare: writeDocuments,
  }),
  workload('large', { title: 'Elements of 8 MB', field: 'noise', count: 3000, atLeast: 0.7 }),
];
