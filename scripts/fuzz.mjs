// Runs the libFuzzer targets of native/fuzz, one at a time, and stops at the first finding.
// Usage: [FUZZ_SECONDS=180] node scripts/fuzz.mjs [TARGET...]
import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { setPriority } from 'node:os';
import path from 'node:path';
import { buildFuzzers, FUZZ_DIR } from './build/native.mjs';
import { BUILD_PACKAGES } from './build/requirements.mjs';
import { inRoot } from './lib/paths.mjs';
import { chosen, main, note, StepError } from './lib/run.mjs';
import { installPackages } from './setup/debian.mjs';

const FIXTURES = inRoot('test/builtins/fixtures');
const SUFFIX = '_fuzz.cc';

/** Fills a corpus from the tests' fixtures. The other targets make their own seeds. */
const SEEDERS = {
  image(corpus) {
    for (const folder of ['images', 'formats']) cpSync(path.join(FIXTURES, folder), corpus, { recursive: true });
  },
  example(corpus) {
    const { examples } = JSON.parse(readFileSync(path.join(FIXTURES, 'expected.json'), 'utf8'));
    examples.forEach(({ record }, at) => writeFileSync(path.join(corpus, `seed-${at}`), record, 'base64'));
  },
};

/** The corpus is kept, so each run goes on from the last. */
function fuzz(name, seconds) {
  const program = path.join(FUZZ_DIR, `${name}_fuzz`);
  const corpus = path.join(FUZZ_DIR, 'corpus', name);
  mkdirSync(corpus, { recursive: true });
  SEEDERS[name]?.(corpus);
  const limits = [`-max_total_time=${seconds}`, '-max_len=8192', '-timeout=10', '-malloc_limit_mb=256'];
  const { status, stderr } = spawnSync(program, [...limits, `-artifact_prefix=${program}-`, corpus], {
    env: { ...process.env, TENSORFEED_FUZZ_CORPUS: corpus },
    encoding: 'utf8',
    maxBuffer: Infinity,
  });
  const [, inputs, edges] = /^#(\d+)\s+DONE\s+cov: (\d+)/m.exec(stderr) ?? [];
  if (status !== 0 || !inputs) {
    const report = stderr?.replace(/^(#\d+\t|\tNEW_FUNC).*\n/gm, '');
    throw new StepError(`${report}\nthe ${name} target failed. To see it again, run ${program} with the saved input`);
  }
  console.log(`${name}: ${inputs} inputs in ${seconds} s, ${edges} edges, no finding`);
}

await main(() => {
  const seconds = Number(process.env.FUZZ_SECONDS ?? 180);
  if (!Number.isInteger(seconds) || seconds < 1)
    throw new StepError(`expected a positive integer for FUZZ_SECONDS, received ${process.env.FUZZ_SECONDS}`);
  const sources = readdirSync(inRoot('native/fuzz')).filter((file) => file.endsWith(SUFFIX));
  const targets = chosen(Object.fromEntries(sources.map((file) => [path.basename(file, SUFFIX), file])), 'a target');
  installPackages([...BUILD_PACKAGES, 'clang', 'libclang-rt-dev']);
  setPriority(19);
  buildFuzzers();
  for (const [name] of targets) {
    note(`fuzzing ${name} for ${seconds} s`);
    fuzz(name, seconds);
  }
});
