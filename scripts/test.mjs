// Runs test files one at a time, as most start processes of their own. The default is `native quick short python`.
// Usage: node scripts/test.mjs [native | quick | short | python | long | python-long | FILE | FOLDER]...
import path from 'node:path';
import { inRoot, root } from './lib/paths.mjs';
import { main, StepError } from './lib/run.mjs';
import { filesUnder } from './lib/stamp.mjs';
import { hasShortVersion, isLong } from './test/long.mjs';
import { runNativeTests } from './test/native.mjs';
import { runPythonTests } from './test/pytest.mjs';
import { runTapFile } from './test/tap.mjs';

function suitesFor(target) {
  if (target === 'native') return [{ name: 'native/test', run: runNativeTests }];
  if (target === 'python') return [{ name: 'python/tests', run: () => runPythonTests(false) }];
  if (target === 'python-long') return [{ name: 'python/tests, long', run: () => runPythonTests(true) }];
  if (target === 'quick' || target === 'long')
    return suitesFor(inRoot('test')).filter(({ name }) => isLong(name) === (target === 'long'));
  if (target === 'short')
    return suitesFor(inRoot('test'))
      .filter(({ name }) => hasShortVersion(name))
      .map(({ name, run }) => ({ name: `${name}, short`, run, short: true }));
  const files = filesUnder(path.resolve(target)).filter((file) => file.endsWith('.test.mjs'));
  if (files.length === 0) throw new StepError(`found no *.test.mjs file at ${target}`);
  return files.map((file) => ({ name: path.relative(root, file), run: () => runTapFile(file) }));
}

await main(() => {
  const targets = process.argv.length > 2 ? process.argv.slice(2) : ['native', 'quick', 'short', 'python'];
  const total = { passed: 0, failed: 0, skipped: 0 };
  const networkThreads = process.env.TENSORFEED_NETWORK_THREADS;
  for (const { name, run, short } of targets.flatMap(suitesFor)) {
    process.env.TENSORFEED_TEST_LENGTH = short ? 'short' : 'full';
    // The default depends on the machine, and one thread works otherwise than several.
    process.env.TENSORFEED_NETWORK_THREADS = networkThreads ?? (isLong(name) ? '1' : '2');
    const start = performance.now();
    const result = run();
    const seconds = ((performance.now() - start) / 1000).toFixed(1);
    const skips = result.skipped > 0 ? `, ${result.skipped} skipped` : '';
    console.log(`${result.failed > 0 ? 'FAIL' : 'ok  '} ${name} (${result.passed} passed${skips}, ${seconds} s)`);
    if (result.failed > 0) console.log(result.details);
    for (const key of Object.keys(total)) total[key] += result[key];
  }
  const skips = total.skipped > 0 ? `, ${total.skipped} skipped` : '';
  console.log(`\n${total.passed} passed, ${total.failed} failed${skips}`);
  if (total.failed > 0) process.exitCode = 1;
});
