import { spawnSync } from 'node:child_process';
import { closeSync, mkdirSync, openSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { inRoot } from '../lib/paths.mjs';
import { cachedPythonProgram } from '../setup/conda.mjs';
import { NO_CLOUD } from './no-cloud.mjs';

const LOG = inRoot('.build/test-logs/pytest');

/** Runs the Python client's tests that have the marker `long`, or those that lack it. */
export function runPythonTests(long) {
  const pytest = cachedPythonProgram('pytest');
  if (!pytest) return { passed: 0, failed: process.env.CI ? 1 : 0, skipped: 1, details: 'pytest has not been set up' };
  mkdirSync(path.dirname(LOG), { recursive: true });
  // A pipe would stay open for as long as any process that a test left behind.
  const log = openSync(LOG, 'w');
  const { status } = spawnSync(pytest, ['--quiet', '--tb=short', '-m', long ? 'long' : 'not long'], {
    cwd: inRoot('python'),
    env: { ...process.env, ...NO_CLOUD },
    stdio: ['ignore', log, log],
  });
  closeSync(log);
  const details = readFileSync(LOG, 'utf8');
  const countOf = (outcome) => Number(new RegExp(`(\\d+) ${outcome}\\b.* in [\\d.]+s`).exec(details)?.[1] ?? 0);
  return {
    passed: countOf('passed'),
    failed: countOf('failed') || Number(status !== 0),
    skipped: countOf('skipped'),
    details,
  };
}
