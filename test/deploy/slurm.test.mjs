import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import t from 'tap';
import { inRoot } from '../../scripts/lib/paths.mjs';
import { isRunning, launch, temporaryFolder } from '../servers/helpers.mjs';

/** Starts two copies of its command, and passes SIGTERM on, as srun does. */
const SRUN = `#!/usr/bin/env bash
echo "$@" > arguments
while [[ $1 == --* ]]; do shift; done
trap 'kill $(jobs -p); wait' TERM
for task in 0 1; do "$@" --threads 1 & echo $! >> pids; done
wait
`;

const TRAINER = `
import { Dataset } from 'tensorfeed';
const read = (options) =>
  Dataset.range(4).map((x) => x * x).distribute({ service: process.env.TENSORFEED_DISPATCHER, ...options }).toArray();
const refusal = await read({ token: 'not-the-right-token' }).catch((error) => error.code);
console.log('trained on', JSON.stringify([await read(), refusal]));
process.exitCode = 7;
`;

function submit(t, variables, ...command) {
  const folder = temporaryFolder();
  const bin = path.join(folder, 'node_modules/.bin');
  mkdirSync(bin, { recursive: true });
  symlinkSync(inRoot(), path.join(folder, 'node_modules/tensorfeed'));
  symlinkSync(inRoot('dist/cli/main.js'), path.join(bin, 'tensorfeed'));
  writeFileSync(path.join(bin, 'srun'), SRUN, { mode: 0o755 });
  writeFileSync(path.join(folder, 'train.mjs'), TRAINER);
  const script = inRoot('deploy/slurm/tensorfeed.sbatch');
  return { folder, ...launch(t, ['-C', folder, 'TENSORFEED_HOST=127.0.0.1', ...variables, script, ...command], 'env') };
}

t.test('the batch script serves a trainer under a token of its own, and ends as that does', async (t) => {
  const { folder, ended } = submit(t, [], 'node', 'train.mjs');
  t.match(await ended, { status: 7, stdout: 'trained on [[0,1,4,9],"UNAUTHENTICATED"]' });
  const workers = readFileSync(path.join(folder, 'pids'), 'utf8').trim().split('\n');
  t.strictSame(workers.map(isRunning), [false, false]);
  // A failed node ends the job unless the job has this, and every worker unless their step has it too.
  t.match(readFileSync(inRoot('deploy/slurm/tensorfeed.sbatch'), 'utf8'), /^#!.*\n(#.*\n)*#SBATCH --no-kill\n/);
  t.match(readFileSync(path.join(folder, 'arguments'), 'utf8'), /--no-kill .*tensorfeed worker/);
});

t.test('it does not start the trainer without a dispatcher, nor a dispatcher without a trainer', async (t) => {
  const failed = await submit(t, ['TENSORFEED_WORK_DIR=train.mjs'], 'echo', 'trained').ended;
  t.match(failed, { status: 1, stdout: /^$/, stderr: 'The dispatcher did not start' });
  t.match(await submit(t, []).ended, { status: 2, stderr: "Expected the trainer's command" });
});
