// Mixes, filters and packs Parquet text for four trainers. It then stops them, and goes on with two and another mix.
// Usage: node examples/language-model.mjs s3://BUCKET/FOLDER
// The first run writes two small corpora there. Any store or local folder will do.
import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { parseArgs, promisify } from 'node:util';
import { Dataset, LocalCluster } from 'tensorfeed';

const [LENGTH, END_OF_TEXT] = [512, 256];
const CORPORA = {
  stories: 'a the slow quick river engine garden letter carries follows mends hides under beside and'.split(' '),
  sums: '0 1 2 3 4 5 6 7 8 9 + - ='.split(' '),
};

// Each byte is a token. For a real tokenizer, use ops.tokenize().
const tokenize = ({ text }) => ({ tokens: Int32Array.from(Buffer.from(text)) });

function rowsOf(folder, weights) {
  const corpora = Object.keys(CORPORA).map((name) =>
    Dataset.parquet(`${folder}/${name}`, { columns: ['text'], where: [['quality', '>', 0.2]] }).shuffle({
      seed: 1,
      bufferSize: 1000,
    }),
  );
  return Dataset.sample(corpora, { weights, seed: 1 })
    .filter(({ text }) => text.length > 20)
    .map(tokenize)
    .pack(LENGTH, { separator: END_OF_TEXT, mode: 'bestFit' });
}

/** One trainer. Gives its steps, the tokens that it has seen, and its state. */
async function train({ folder, service, weights, trainers, rank, batchSize, steps = Infinity, resume }) {
  const batches = rowsOf(folder, weights).batch(batchSize).shard(trainers, rank).distribute({ service });
  const iterator = batches.iterator({ resume });
  let [step, tokens] = [0, 0];
  for await (const { segmentIds } of iterator) {
    tokens += segmentIds.data.filter((id) => id > 0).length;
    if (++step === steps) break;
  }
  return { step, tokens, state: iterator.state() };
}

/** Runs this file again for each trainer, as a process of its own. */
async function trainAll(job) {
  const start = async (_, rank) => {
    const args = [fileURLToPath(import.meta.url), `--job=${JSON.stringify({ ...job, rank })}`];
    return JSON.parse((await promisify(execFile)(process.execPath, args)).stdout);
  };
  const results = await Promise.all(Array.from({ length: job.trainers }, start));
  const tokens = results.reduce((sum, result) => sum + result.tokens, 0);
  console.log(`${job.trainers} trainers took ${results[0].step} steps, and saw ${tokens} tokens`);
  return { tokens, state: results[0].state };
}

async function main(folder) {
  const cluster = await LocalCluster.start({ workers: 2 });
  const service = cluster.target;
  try {
    for (const [name, words] of Object.entries(CORPORA)) {
      const documents = Dataset.range(3000).map((_, { random }) => ({
        text: Array.from({ length: 3 * 60 ** random() }, () => words[Math.floor(random() * words.length)]).join(' '),
        quality: random(),
      }));
      await documents.withOptions({ seed: 1 }).distribute({ service }).save(`${folder}/${name}`, { format: 'parquet' });
    }
    const first = await trainAll({ folder, service, weights: [3, 1], trainers: 4, batchSize: 4, steps: 20 });
    const second = await trainAll({ folder, service, weights: [1, 1], trainers: 2, batchSize: 8, resume: first.state });

    const used = rowsOf(folder, [1, 1]).map(({ segmentIds }) => segmentIds.data.filter((id) => id > 0).length);
    const { count, mean } = (await used.distribute({ service }).summarize()).value;
    const total = Math.round(count * mean);
    console.log(`Together they saw ${first.tokens + second.tokens} of the ${total} tokens`);
    if (first.tokens + second.tokens !== total) process.exitCode = 1;
  } finally {
    await cluster.stop();
  }
}

const { values, positionals } = parseArgs({ options: { job: { type: 'string' } }, allowPositionals: true });
if (values.job) console.log(JSON.stringify(await train(JSON.parse(values.job))));
else if (positionals.length === 1) await main(positionals[0].replace(/\/$/, ''));
else {
  console.error('Usage: node examples/language-model.mjs s3://BUCKET/FOLDER');
  process.exitCode = 2;
}
