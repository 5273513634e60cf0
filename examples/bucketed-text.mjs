// Three trainers read batches of sentences. A synchronous step lasts as long as its longest batch, so coordinated
// reads give every trainer a batch from the same length bucket at each step.
// Usage: node examples/bucketed-text.mjs [--uncoordinated]   (with the flag, the check at the end fails)
import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { parseArgs, promisify } from 'node:util';
import { Dataset, LocalCluster } from 'tensorfeed';

const READERS = 3;
const STEPS = 20;
const BOUNDARIES = [8, 16, 32];
const WORDS = 'a the slow quick river engine garden letter carries follows mends hides under beside and'.split(' ');

function writeSentence(_, { random }) {
  const length = Math.floor(4 * 16 ** random());
  return Array.from({ length }, () => WORDS[Math.floor(random() * WORDS.length)]).join(' ');
}

// Token 0 is left for padding.
const tokenize = (sentence) => ({ tokens: Int32Array.from(sentence.split(' '), (word) => WORDS.indexOf(word) + 1) });

/** One trainer. Gives the padded length of its batch at each step. */
async function read(service, consumerIndex, coordinated) {
  const batches = Dataset.range(10_000)
    .map(writeSentence)
    .map(tokenize)
    .repeat() // Coordinated reads need an endless dataset, so that no trainer runs out before another.
    .bucketByLength({ boundaries: BOUNDARIES, batchSize: 8 })
    .distribute({ service, jobName: 'text', ...(coordinated && { consumerIndex, numConsumers: READERS }) });

  const lengths = [];
  for await (const { tokens } of batches.take(STEPS)) lengths.push(tokens.shape[1]);
  return lengths;
}

/** Runs this file again for each trainer, as a process of its own. */
async function readInProcesses() {
  const cluster = await LocalCluster.start({ workers: 2 });
  const start = async (index) => {
    const args = [...process.argv.slice(2), `--service=${cluster.target}`, `--index=${index}`];
    const { stdout } = await promisify(execFile)(process.execPath, [fileURLToPath(import.meta.url), ...args]);
    return JSON.parse(stdout);
  };
  return Promise.all(Array.from({ length: READERS }, (_, index) => start(index))).finally(() => cluster.stop());
}

function compare(lengthsByReader) {
  let agreed = 0;
  for (let step = 0; step < STEPS; step++) {
    const lengths = lengthsByReader.map((own) => own[step]);
    const buckets = lengths.map((length) => BOUNDARIES.filter((boundary) => length >= boundary).length);
    if (new Set(buckets).size === 1 && !lengths.includes(undefined)) agreed++;
    console.log(`Step ${step + 1}: buckets ${buckets.join(' ')}, padded lengths ${lengths.join(' ')}`);
  }
  console.log(`All ${READERS} readers had the same bucket at ${agreed} of ${STEPS} steps`);
  if (agreed < STEPS) process.exitCode = 1;
}

const { service, index, uncoordinated } = parseArgs({
  options: { uncoordinated: { type: 'boolean' }, service: { type: 'string' }, index: { type: 'string' } },
}).values;

if (service) console.log(JSON.stringify(await read(service, Number(index), !uncoordinated)));
else compare(await readInProcesses());
