// Draws the ratios against the peers from the files that `npm run bench -- --json FILE` writes.
import { readFileSync, writeFileSync } from 'node:fs';
import { Command } from 'commander';
import { inRoot } from '../scripts/lib/paths.mjs';
import { main, note, StepError } from '../scripts/lib/run.mjs';
import { drawBars } from './lib/bars.mjs';

/** By title, the workloads of each panel with their labels. */
const PANELS = {
  "Times the speed of PyTorch's DataLoader": {
    'loader-folder': 'JPEG folder, augmented',
    'loader-shards': 'Tar shards of JPEGs',
    'loader-tokens-json': 'Tokens in JSON Lines',
    'loader-tokens-parquet': 'Tokens in Parquet',
    'loader-table-csv': 'CSV table',
    'loader-table-functions': 'CSV, with row functions',
    'loader-table-parquet': 'Parquet table',
  },
  "Times the speed of TensorFlow's tf.data service": {
    records: 'Single records',
    batches: 'Shuffled batches',
    large: 'Elements of 8 MB',
    huge: 'Elements of 256 MB',
    images: 'JPEG images',
    examples: 'TFRecord Examples',
  },
};
/** For each series of bars, the names of the targets that belong to it. */
const SERIES = {
  'On one host': ["Rate against the DataLoader's best", 'Rate against TensorFlow'],
  'Over gRPC': ['The same over gRPC', 'Rate over gRPC against TensorFlow'],
};

function resultsIn(file) {
  try {
    const { machine, results } = JSON.parse(readFileSync(file, 'utf8'));
    if (machine.includes('quick run')) note(`${file} is from a quick run, whose figures mean nothing`);
    return [...results];
  } catch (error) {
    throw new StepError(`expected a file from the benchmark's --json, received ${file} (${error.message})`);
  }
}

/** JSON has null for a ratio that was not measured. */
const barsOf = ({ targets }) =>
  Object.entries(SERIES).flatMap(([series, names]) => {
    const found = targets.find(({ what, value }) => names.includes(what) && value > 0);
    return found ? [{ series, value: found.value }] : [];
  });

await main(() => {
  const program = new Command('node bench/chart.mjs')
    .argument('<files...>', 'from --json; where several have measured a workload, the last counts')
    .option('--output <file>', 'the SVG file to write', inRoot('docs/performance.svg'))
    .parse();
  const results = program.args.flatMap(resultsIn);
  const rowOf = ([name, label]) => {
    const own = results.filter((result) => result.name === name).map(barsOf);
    const bars = own.findLast((found) => found.length > 0);
    if (!bars) note(`leaving out ${name}, which has no ratio against a peer`);
    return bars ? [{ label, bars }] : [];
  };
  const panels = Object.entries(PANELS)
    .map(([title, labels]) => ({ title, rows: Object.entries(labels).flatMap(rowOf) }))
    .filter(({ rows }) => rows.length > 0);
  if (panels.length === 0) throw new StepError('there is nothing to draw');
  writeFileSync(program.opts().output, drawBars(panels));
});
