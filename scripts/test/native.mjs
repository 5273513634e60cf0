import { spawnSync } from 'node:child_process';
import path from 'node:path';
import { buildNativeTests, SANITIZE_DIR } from '../build/native.mjs';

/** Builds and runs the C++ tests. A sanitizer's report shows only in the exit status, and counts as a failure. */
export function runNativeTests() {
  buildNativeTests();
  const { stdout, stderr, status, signal, error } = spawnSync(path.join(SANITIZE_DIR, 'tensorfeed_tests'), {
    encoding: 'utf8',
    maxBuffer: Infinity,
    timeout: 600_000,
    killSignal: 'SIGKILL',
  });
  const count = (verdict) => stdout?.match(new RegExp(`^\\[ +${verdict} +\\] .* \\(\\d+ ms\\)$`, 'gm'))?.length ?? 0;
  const counts = { passed: count('OK'), failed: count('FAILED'), skipped: count('SKIPPED') };
  if (status !== 0 || counts.passed === 0) counts.failed ||= 1;
  const withoutPasses = stdout?.replace(/^\[ RUN +\].*\n\[ +OK \].*\n|^(\[-+\].*)?\n/gm, '') ?? '';
  return {
    ...counts,
    details: `${withoutPasses}${stderr ?? ''}(${error?.message ?? signal ?? `exit status ${status}`})`,
  };
}
