// Runs every check, or those named, and goes on after one fails.
// Usage: node scripts/lint.mjs [--except] [CHECK...]
import { readFileSync } from 'node:fs';
import { inRoot } from './lib/paths.mjs';
import { chosen, main, note, run, StepError } from './lib/run.mjs';
import { checkApiReports } from './lint/api.mjs';
import { clangTidy } from './lint/clang-tidy.mjs';
import { layerViolations } from './lint/layers.mjs';
import { checkProtocol } from './lint/protocol.mjs';
import { checkPythonBuilder } from './python/builder.mjs';
import { checkReference } from './reference/pages.mjs';
import { pythonProgram } from './setup/conda.mjs';
import { allCppFiles, cppSources, typeScriptSources } from './lint/sources.mjs';

function layers() {
  const files = [...typeScriptSources(), ...cppSources()];
  const violations = layerViolations(new Map(files.map((file) => [file, readFileSync(inRoot(file), 'utf8')])));
  if (violations.length > 0) throw new StepError(violations.join('\n'));
}

const CHECKS = {
  eslint: () => run('eslint', ['--max-warnings=0', '.']),
  prettier: () => run('prettier', ['--check', '--log-level=warn', '.']),
  tsc() {
    run('tsc', ['--noEmit', '--incremental', 'false', '--tsBuildInfoFile', 'null']);
    run('tsc', ['--project', 'dashboard']);
  },
  layers,
  api: checkApiReports,
  reference: checkReference,
  protocol: checkProtocol,
  'python-api': checkPythonBuilder,
  ruff() {
    run(pythonProgram('ruff'), ['check', '--quiet', '.']);
    run(pythonProgram('ruff'), ['format', '--check', '--quiet', '.']);
  },
  mypy: () =>
    run(pythonProgram('mypy'), [
      '--config-file',
      'python/pyproject.toml',
      '--cache-dir',
      '.build/mypy',
      '--no-error-summary',
      'python/src',
      'examples/python',
    ]),
  'clang-format': () => run('clang-format', ['--dry-run', '--Werror', ...allCppFiles()]),
  'clang-tidy': clangTidy,
};

await main(async () => {
  for (const [name, check] of chosen(CHECKS, 'a check')) {
    note(`checking with ${name}`);
    await main(check);
  }
});
